"""Data that is already in memory: lists, arrays, and pandas, Polars and Arrow tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Inputs, SparseRows, Strings, byte_count, row_count
from streamclf.errors import DataError
from streamclf.kernels.rows import take_rows
from streamclf.options import ColumnOptions
from streamclf.readers.assembly import assemble
from streamclf.readers.batch import Batch, Block, Corpus, Request, is_list
from streamclf.readers.columns import Cells, find_column, is_text, plain
from streamclf.readers.naming import choose_columns
from streamclf.readers.parquet import flattened

SOURCE = "the data"
GIVEN_WEIGHTS = "sample_weight"


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _spelled(value: Any) -> Any:
    """A value of a column that mixes types, as the text that a file would hold."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_spelled(item) for item in value]
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return None if _is_missing(value) else str(value).encode("utf-8", "replace").decode()


def to_column(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if not isinstance(values, list) and not hasattr(values, "iloc"):
            values = np.asarray(values) if hasattr(values, "__array__") else list(values)
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError):
            values = pa.array([_spelled(value) for value in values])
    if pa.types.is_dictionary(values.type):
        values = pa.chunked_array(getattr(values, "chunks", [values]), values.type)
        values = pa.chunked_array(
            [c.dictionary_decode() for c in values.chunks], values.type.value_type
        )
    if is_text(values.type):
        values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _named_columns(data: Any) -> Mapping[str, Any] | None:
    if isinstance(data, list) and data and isinstance(data[0], pa.RecordBatch):
        data = pa.Table.from_batches(data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = flattened(pa.table(data))
        return dict(zip(table.column_names, table.columns, strict=True))
    if hasattr(data, "columns"):
        return {str(name): data[name] for name in data.columns}
    return data if isinstance(data, Mapping) and not hasattr(data, "tocsr") else None


def _matrix(data: Any) -> Inputs:
    if hasattr(data, "tocsr") and data.ndim == 2:
        return SparseRows.from_scipy(data)
    try:
        matrix = np.asarray(data)
        matrix = matrix.astype(np.float64) if matrix.dtype.kind in "Ob" else matrix
    except ValueError as error:
        raise DataError(
            f"The data must be texts, or rows of numbers of one length: {error}"
        ) from None
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported.")
    if matrix.ndim != 2 or matrix.dtype.kind not in "iuf":
        raise DataError(
            f"Expected texts or a 2-D array of numbers, not {matrix.dtype} of shape {matrix.shape}."
            " Reshape your data to [rows, features]."
        )
    if not matrix.shape[1]:
        raise DataError(f"0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def to_inputs(data: Any) -> Inputs:
    """Texts or a matrix."""
    if isinstance(data, str | bytes):
        raise DataError("Expected many rows, not one string. Pass [text], or streamclf.read(path).")
    if isinstance(data, list | tuple) and all(type(text) is str for text in data):
        return Strings.of(data)
    if (
        isinstance(data, np.ndarray)
        and data.shape[1:] == (1,)
        and str in map(type, data[:1, 0].tolist())
    ):
        data = data[:, 0]
    if getattr(data, "ndim", 1) != 1 or hasattr(data, "tocsr"):
        return _matrix(data)
    if isinstance(data, list | tuple) and np.ndim(data[0]):
        return _matrix(data)
    column = to_column(data) if hasattr(data, "__iter__") else None
    if column is not None and (is_text(column.type) or column.null_count == len(column)):
        return Strings.from_arrow(column)
    return _matrix(column.to_pylist() if column is not None and is_list(column.type) else data)


def _to_labels(labels: Any) -> pa.Array:
    if len(shape := getattr(labels, "shape", ())) == 2:
        if shape[1] != 1:
            raise DataError("y must have one label, or one list of labels, for each row.")
        labels = np.asarray(labels)[:, 0]
    return to_column(labels)


def label_type(column: pa.Array) -> str:
    values = column.flatten() if is_list(column.type) else column
    if pa.types.is_floating(values.type):
        numbers = values.drop_null().to_numpy()
        if np.isinf(numbers).any() or (numbers % 1 > 0).any():
            raise DataError(
                "Unknown label type: continuous. Labels name classes; use text or integers."
            )
    elif not (pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        return "str"
    return np.dtype(values.type.to_pandas_dtype()).name


def _place(first: int, row: int) -> str:
    return f"{SOURCE}, row {first + row}"


@dataclass(frozen=True)
class MemorySplit:
    cells: Cells
    size: int
    width: int | None  # of a sparse matrix

    def parse(self, request: Request) -> Batch:
        batch = assemble([replace(self.cells, problems={})], request)
        batch.width = self.width
        if request.label:
            batch.label_type = label_type(self.cells.columns[request.label])
        return batch

    def blocks(self, request: Request) -> Iterator[Block]:
        yield Block(partial(self.parse, request), self.size, self.size)


class MemoryCorpus(Corpus):
    """Rows in memory. It is also one `Split`, as a Dask collection's partition."""

    def __init__(
        self,
        data: Any,
        labels: Any = None,
        weights: Any = None,
        columns: ColumnOptions | None = None,
    ) -> None:
        self.columns = columns or ColumnOptions()
        self._table = _named_columns(data)
        self._inputs = to_inputs(data) if self._table is None else None
        self._width = data.shape[1] if hasattr(data, "tocsr") else None
        self._labels = None if labels is None else _to_labels(labels)
        self._weights = None if weights is None else to_column(np.asarray(weights).ravel())
        self._converted: dict[str, pa.Array] = {}
        if self._inputs is not None:
            self.rows = row_count(self._inputs)
        else:
            self.rows = len(next(iter((self._table or {}).values()), ()))
        self.size: int = 8 * self.rows + (0 if self._inputs is None else byte_count(self._inputs))
        for name, given in [("labels", self._labels), ("weights", self._weights)]:
            if given is not None and len(given) != self.rows:
                raise DataError(f"There are {self.rows:,} rows, but {len(given):,} {name}.")

    def has_labels(self) -> bool:
        label = plain(self.columns.label or "label")
        return self._labels is not None or label in map(plain, self._table or {})

    def _column(self, name: str) -> pa.Array:
        names = list(self._table or {})
        found = names[find_column(name, names, SOURCE)]
        if found not in self._converted:
            self._converted[found] = to_column((self._table or {})[found])
            self.size += self._converted[found].nbytes
        return self._converted[found]

    def _default_columns(self, label: str) -> ColumnOptions:
        """For a table without a column named text: all columns, if they are of one kind."""
        others = {
            plain(name) for name in ("text", label, self.columns.id, self.columns.weight) if name
        }
        names = [name for name in self._table or {} if plain(name) not in others]
        if not names or "text" in map(plain, self._table or {}):
            return self.columns
        textual = [is_text(self._column(name).type) for name in names]
        if not any(textual):
            return self.columns.replace(features=names)
        return self.columns.replace(text=names) if len(names) == 1 else self.columns

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        named = self.columns
        if self._inputs is not None:
            if labelled and self._labels is None:
                raise DataError("This requires y to be passed, but the target y is None.")
            textual = isinstance(self._inputs, Strings)
            named = ColumnOptions(text="text") if textual else ColumnOptions(features="features")
        elif not (named.text or named.features or remembered.text or remembered.features):
            named = self._default_columns(named.label or "label")
        request = choose_columns(named, remembered, labelled, lambda _: list(self._table or {}))
        if self._weights is not None:
            request = replace(request, weight=GIVEN_WEIGHTS)
        if self._table is not None:
            self._columns(request)
        return request

    def _columns(self, request: Request) -> dict[str, pa.Array]:
        given = {request.label: self._labels, GIVEN_WEIGHTS: self._weights}
        if self._inputs is not None:
            request = replace(request, text=(), features=())
        return {n: self._column(n) if given.get(n) is None else given[n] for n in request.columns}

    def _slice(self, start: int, stop: int) -> Inputs | None:
        if not isinstance(self._inputs, Strings):
            return None if self._inputs is None else take_rows(self._inputs, slice(start, stop))
        offsets = self._inputs.offsets[start : stop + 1]
        return Strings(offsets - offsets[0], self._inputs.data[offsets[0] : offsets[-1]])

    def splits(self, request: Request) -> list[MemorySplit]:
        if not self.rows:
            return []
        columns = self._columns(request)
        texts = [Strings.from_arrow(c) for c in columns.values() if c.type == pa.large_string()]
        uneven = [part.offsets for part in [*texts, self._inputs] if isinstance(part, tuple)]
        load = np.arange(self.rows + 1) + sum(offsets - offsets[0] for offsets in uneven)
        count = self.size // request.block_bytes + 1
        cuts = np.unique(np.searchsorted(load, np.linspace(0, load[-1], count + 1))).tolist()
        splits = []
        for start, stop in pairwise(cuts):
            own = {name: column[start:stop] for name, column in columns.items()}
            cells = Cells(
                own, stop - start, partial(_place, start), inputs=self._slice(start, stop)
            )
            size = int(self.size * (load[stop] - load[start]) / load[-1])
            splits.append(MemorySplit(cells, size, self._width))
        return splits

    def blocks(self, request: Request) -> Iterator[Block]:
        for split in self.splits(request):
            yield from split.blocks(request)
