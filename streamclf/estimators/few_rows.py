"""A few rows in memory as a batch, at once: starting a job would take longer than answering them.

Plain values take a short cut. Whatever needs converting, or an error message, is left to the
readers, so the answers are the same either way.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Inputs, SparseRows, Strings, row_count
from streamclf.execution.runtime.executor import is_lazy
from streamclf.models.model import Model
from streamclf.options import ColumnOptions
from streamclf.readers.assembly import space_of
from streamclf.readers.batch import Batch
from streamclf.readers.columns import LARGEST_NUMBER
from streamclf.readers.iterables import batch_source
from streamclf.readers.memory import MemoryCorpus
from streamclf.readers.tables.records import table_of_records
from streamclf.spaces import BOOLEAN

_FEW_ROWS, _FEW_BYTES = 1000, 1 << 18
_FEW_RECORDS = 100  # of a table. Arrow converts more of them sooner
_SMALL_INDEX = 1 << 24  # bytes. A job would divide the search of a larger one among its threads
_held_whole: set[type] = set()  # pandas and Polars are slow to say what an object lacks


def _items(column: Any) -> Sequence[Any] | None:
    """Of a list, or of a column of NumPy, pandas, Polars or Arrow."""
    if type(column) in (list, tuple):
        return column if len(column) <= _FEW_ROWS else None
    if isinstance(column, np.ndarray) and column.ndim != 1:
        return None
    for method in ("tolist", "to_list"):
        if hasattr(type(column), method):
            return getattr(column, method)() if len(column) <= _FEW_ROWS else None
    return column.to_pylist() if isinstance(column, pa.ChunkedArray) else None


def _is_table(data: Any) -> bool:
    return hasattr(type(data), "columns")


def _names(table: Any) -> list[Any]:
    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    return names if type(names) is list else names.tolist()


def _records(data: Any, names: Sequence[str]) -> list[Sequence[Any]] | None:
    """Each row's values of the named fields, from dictionaries or a table."""
    if _is_table(data):
        own = _names(data)
        if len(set(own)) < len(own) or not set(own).issuperset(names):
            return None
        if hasattr(type(data), "iloc") and len(data) == 1:  # pandas is slow to make a Series
            return [[data.iat[0, own.index(name)] for name in names]]
        columns: list[Any] = [_items(data[name]) for name in names]
        return None if None in columns else list(zip(*columns, strict=True))
    records = [data] if type(data) is dict else data
    if type(records) is not list or any(type(record) is not dict for record in records):
        return None
    return [list(map(record.get, names)) for record in records]


def _texts(data: Any, names: Sequence[str]) -> Strings | None:
    if hasattr(type(data), "iloc") and data.ndim == 1 and data.index.dtype.kind not in "iu":
        return None  # it may be one row of a table
    texts = _items(data)
    if not texts or type(texts[0]) is not str:
        records = names and _records(data, names)
        if not records or any(type(text) is not str for own in records for text in own):
            return None
        texts = ["\n".join(own) for own in records]
    if {*map(type, texts)} != {str} or sum(map(len, texts)) > _FEW_BYTES:
        return None
    return Strings.of(texts)


def _matrix(data: Any, names: Sequence[str], width: int) -> Array | None:
    if type(data) is np.ndarray:
        return data
    if _is_table(data) and _names(data) == list(names):  # taking columns one by one is slow
        if hasattr(type(data), "to_numpy"):
            return data.to_numpy()
        if isinstance(data, pa.Table) and len(batches := data.to_batches()) == 1:
            with suppress(pa.ArrowException):  # not all are numbers
                return batches[0].to_tensor(null_to_nan=True).to_numpy()
    is_nested = type(data) is list and type(data[0]) in (list, tuple)
    rows = data if is_nested else _records(data, names)
    if not rows or any(type(row) not in (list, tuple) or len(row) != width for row in rows):
        return None
    are_plain = all({*map(type, row)} <= {int, float} for row in rows)
    return np.array(rows) if are_plain else None


def _has_infinity(values: Array) -> bool:
    return bool(np.count_nonzero(np.abs(values) > np.float32(LARGEST_NUMBER)))


def _numbers(data: Any, names: Sequence[str], width: int) -> Array | None:
    matrix = _matrix(data, names, width)
    if matrix is None or matrix.shape[1:] != (width,) or matrix.dtype.kind not in "iuf":
        return None
    return None if _has_infinity(matrix) else matrix


def _sparse_row(data: Any, width: int) -> SparseRows | None:
    """SciPy builds a matrix from any three arrays, so these are checked."""
    columns, values = data.indices, data.data
    if data.shape != (1, width) or values.dtype.kind != "f" or _has_infinity(values):
        return None
    if not data.indptr.tolist() == [0, len(columns)] == [0, len(values)]:
        return None
    own = columns.tolist()
    if not own or own != sorted(set(own)) or own[0] < 0 or own[-1] >= width:
        return None
    offsets = np.array([0, len(own)], np.int64)
    return SparseRows(offsets, columns.astype(np.uint32), values.astype(np.float32))


def _table(data: Any, model: Model) -> Inputs | None:
    names = model.columns.text + model.columns.features
    if not (records := _records(data, names)):
        return None
    dictionaries = [] if _is_table(data) else [data] if type(data) is dict else data
    lacks_a_column = any(name not in own for own in dictionaries for name in names)
    return None if lacks_a_column else table_of_records(records, model.kinds)


def _plain_inputs(data: Any, rows: int, model: Model) -> Inputs | None:
    encoder = model.encoder
    if encoder.kind == "text":
        return _texts(data, model.columns.text)
    if model.kinds:
        return _table(data, model) if rows <= _FEW_RECORDS else None
    if hasattr(type(data), "tocsr"):  # after LIBSVM files, it matters where indexes count from
        is_plain = data.format == "csr" and encoder.kind == "numbers" and not model.columns.libsvm
        return _sparse_row(data, encoder.width) if is_plain else None
    if type(data) is not np.ndarray and BOOLEAN in model.matrix_kinds:
        return None  # the readers check that they still are
    if 8 * rows * encoder.input_width <= _FEW_BYTES:
        return _numbers(data, model.columns.features, encoder.input_width)
    return None


def _length(data: Any) -> int:
    """0 for anything that is not held in memory, or has no rows."""
    if type(data) is list:
        return len(data)
    if type(data) is dict:
        return 1  # columns that turn out longer go to a job after all
    if isinstance(data, np.ndarray):
        return len(data) if data.ndim else 0
    if type(data) not in _held_whole:
        if is_lazy(data) or batch_source(data):
            return 0
        _held_whole.add(type(data))
    if hasattr(type(data), "tocsr"):
        return data.shape[0]
    return len(data) if hasattr(type(data), "__len__") else 0


def _read(data: Any, model: Model) -> Batch | None:
    corpus = MemoryCorpus.of_part(data, None, None, ColumnOptions(), may_lack_columns=False)
    if not 0 < corpus.rows <= _FEW_ROWS:
        return None
    request = corpus.request(model.request, labelled=False)
    if corpus.size > _FEW_BYTES:  # known only now that the columns are chosen
        return None
    batch = corpus.splits(request)[0].parse(request)
    model.check_indexes(batch.report, whole=True)
    return batch


def _is_row_of_table(data: Any, model: Model) -> bool:
    """In pandas that is a Series, with the columns' names as its index."""
    if not hasattr(type(data), "iloc") or _is_table(data) or is_lazy(data):
        return False
    names = model.columns.text + model.columns.features
    return data.index.dtype.kind not in "iu" and all(name in data.index for name in names)


def batch_of_few(data: Any, model: Model) -> Batch | None:
    """None if the data needs a job."""
    if model.file and model.file.size > _SMALL_INDEX:
        return None
    if _is_row_of_table(data, model):
        data = [data.to_dict()]
    if not 0 < (rows := _length(data)) <= _FEW_ROWS:
        return None
    if (inputs := _plain_inputs(data, rows, model)) is None:
        return _read(data, model)
    return Batch(inputs, ~np.zeros(row_count(inputs), bool), space_of(inputs))
