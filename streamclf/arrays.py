"""The array shapes that every layer shares."""

import mmap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
lazy from scipy.sparse import csr_matrix

type Array = npt.NDArray[Any]
CACHE_LINE = 64
_HUGE = 32 << 20  # bytes. Tables and weights this large are quicker to search in huge pages
_DTYPES = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
}


def aligned(count: int, dtype: npt.DTypeLike, *, zeroed: bool = True) -> Array:
    """An array that starts on a cache line, so that 16 floats cost one miss and not two."""
    size = count * np.dtype(dtype).itemsize
    if size >= _HUGE and hasattr(mmap, "MADV_HUGEPAGE"):
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):  # a kernel may be built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(pages, dtype)
    raw = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype)


def read_only(array: Array) -> Array:
    """Kernels are compiled anew for read-only arrays, so those that may get one always do."""
    view = array.view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """[2, 3] -> [0, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def largest(counts: Array) -> int:
    """0 if there are none. For one row, `max` takes ten times as long to get started."""
    return counts.item(counts.argmax()) if len(counts) else 0


def owners_of(offsets: Array) -> Array:
    """[0, 2, 5] -> [0, 0, 1, 1, 1]: the row that each entry belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def is_list(kind: pa.DataType) -> bool:
    checks = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(check(kind) for check in checks)


def _bitmap(flags: Array | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, present: Array | None = None) -> pa.Array:
    """Numbers or booleans as Arrow. Unlike `pa.array`, this never stops to import pandas."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [_bitmap(present), data])


def to_numpy(values: pa.Array) -> Array:
    """A read-only view of Arrow numbers without nulls; like `to_arrow`, free of pandas."""
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).view(bool)
    if not len(values):
        return np.empty(0, np.int64)
    if values.null_count:
        raise ValueError("An Arrow array with nulls has no NumPy view.")
    dtype = _DTYPES[values.type]
    data = memoryview(values.buffers()[1]).toreadonly()
    return np.frombuffer(data, dtype, len(values), values.offset * dtype.itemsize)


class Strings(NamedTuple):
    """UTF-8 strings end to end: string i is `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Array  # int64 [strings + 1]
    data: Array  # uint8

    @classmethod
    def of(cls, texts: Iterable[str]) -> Strings:
        encoded = [text.encode("utf-8", "replace") for text in texts]
        offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(encoded) + 1)
        return cls(offsets, np.frombuffer(b"".join(encoded), np.uint8))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Strings:
        """A view of an Arrow array's strings, in which a null is empty."""
        array = array.cast(pa.large_string())
        if array.null_count:
            array = array.fill_null("")
        if not len(array):
            return cls.of([])
        _, offsets, data = array.buffers()
        return cls(
            np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8).copy(),
            np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8),
        )

    def to_arrow(self, present: Array | None = None) -> pa.Array:
        buffers = [_bitmap(present), pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)


class SparseRows(NamedTuple):
    """Compressed sparse rows. A row names a column at most once, in no particular order."""

    offsets: Array  # int64 [rows + 1]
    columns: Array  # uint32
    values: Array  # float32

    def to_scipy(self, width: int) -> Any:
        parts = self.values.copy(), self.columns.astype(np.int32), self.offsets
        matrix = csr_matrix(parts, shape=(len(self.offsets) - 1, width))
        matrix.sort_indices()
        return matrix

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseRows:
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        with np.errstate(over="ignore"):  # readers refuse the infinities that result
            values = matrix.data.astype(np.float32)
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), values)


class Lists(NamedTuple):
    """Row i has the items `codes[offsets[i]:offsets[i + 1]]`; an empty list has the blank one."""

    offsets: Array  # int64 [rows + 1]
    codes: Array  # int32, among the texts of a table


class Table(NamedTuple):
    """Columns of any kind, which go by their places."""

    numbers: Array  # [rows, columns]. NaN is no number, and a date is the seconds since 1970
    codes: Array  # int32 [rows, columns] among the texts; [rows, 0] if no column has text
    texts: Strings  # the first is blank, and stands for no text
    lists: Mapping[int, Lists]
    vectors: Mapping[int, Array]  # [rows, width]

    @classmethod
    def of_numbers(cls, numbers: Array) -> Table:
        return cls(numbers, np.zeros((len(numbers), 0), np.int32), Strings.of([""]), {}, {})

    @property
    def size(self) -> int:
        """About the bytes that it is written in: a text counts wherever it stands."""
        lengths, codes = np.diff(self.texts.offsets), [own.codes for own in self.lists.values()]
        written = sum(int(lengths[own].sum()) for own in (self.codes, *codes))
        numbers = self.numbers.nbytes - self.numbers.itemsize * int(np.count_nonzero(self.codes))
        return written + numbers + sum(own.nbytes for own in self.vectors.values())

    def codes_of(self, column: int) -> Array:
        return self.codes[:, column] if self.codes.size else np.zeros(len(self.numbers), np.int32)

    def lists_of(self, column: int) -> Lists:
        """A single value is a list of one."""
        if column in self.lists:
            return self.lists[column]
        return Lists(np.arange(len(self.numbers) + 1), self.codes_of(column).copy())

    def matrix(self, columns: Sequence[int]) -> Array:
        """The numbers of some columns, in ascending order, with vectors spread out."""
        numbers, vectors = self.numbers, self.vectors
        if not any(column in columns for column in vectors):
            return numbers if len(columns) == numbers.shape[1] else numbers.take(columns, axis=1)
        parts = [vectors.get(column, numbers[:, column : column + 1]) for column in columns]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


type Rows = SparseRows | Array  # sparse, or dense [rows, width]
type Inputs = Strings | Table | Rows


def row_count(rows: Inputs) -> int:
    if isinstance(rows, Table):
        return len(rows.numbers)
    return len(rows) if isinstance(rows, np.ndarray) else len(rows.offsets) - 1


def byte_count(rows: Inputs) -> int:
    if isinstance(rows, Table):
        return rows.size
    if isinstance(rows, Strings):
        return int(rows.offsets[-1] - rows.offsets[0])
    return rows.nbytes if isinstance(rows, np.ndarray) else sum(part.nbytes for part in rows)


def pack_rows(rows: Rows) -> dict[str, Array]:
    return dict(rows._asdict()) if isinstance(rows, SparseRows) else {"matrix": rows}


def unpack_rows(arrays: Mapping[str, Array]) -> Rows:
    if "matrix" in arrays:
        return arrays["matrix"]
    return SparseRows(arrays["offsets"], arrays["columns"], arrays["values"])
