"""Converts lists, arrays, records, and pandas, Polars and Arrow data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Rows, SparseRows, Strings, is_list, to_arrow
from streamclf.errors import DataError
from streamclf.readers.columns import flattened, is_text, plain
from streamclf.readers.tables.periods import with_periods_as_dates

_NAME_TYPE = b"name_type"  # of a label's column, whose name Arrow holds as text


def is_polars_lazy_frame(data: Any) -> bool:
    return hasattr(type(data), "collect_schema") and hasattr(data, "collect")


def _as_array(values: Any) -> Any:
    """A mask is kept, since it marks values as missing."""
    return values if hasattr(values, "compressed") else np.asarray(values)


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _is_period(value: Any) -> bool:
    return type(value).__name__ == "Period"


def _without_pandas_types(values: Any) -> Any:
    """A period as its start, and an interval, such as `pd.cut` makes, as its name."""
    name = str(getattr(values, "dtype", ""))
    if not hasattr(values, "isna"):
        return values
    if name == "category":
        own = getattr(values, "cat", values)
        is_usual = not str(own.categories.dtype).startswith(("period", "interval"))
        return values if is_usual else own.rename_categories(_spelled)
    if name.startswith("period"):
        return getattr(values, "dt", values).to_timestamp()
    return list(map(_spelled, values)) if name.startswith("interval") else values


def _spelled(value: Any) -> Any:
    """A value of a column that mixes types, as the text that a file would hold."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_spelled(item) for item in value]
    if _is_period(value):
        return str(value.start_time)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return None if _is_missing(value) else str(value).encode("utf-8", "replace").decode()


def _mixed_column(values: Any) -> pa.Array:
    spelled = [_spelled(value) for value in values]
    if any(isinstance(value, list) for value in spelled):
        spelled = [[value] if isinstance(value, str) else value for value in spelled]
    return pa.array(spelled)


def to_column(values: Any) -> pa.Array:
    if hasattr(values, "to_arrow"):  # Polars
        values = values.to_arrow()
    if hasattr(getattr(values, "dtype", None), "fill_value"):  # a sparse column of pandas
        values = np.asarray(values)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _without_pandas_types(values)
        if not isinstance(values, list) and not hasattr(values, "iloc"):
            values = _as_array(values) if hasattr(values, "__array__") else list(values)
        try:
            values = pa.array(values, from_pandas=True)
        except pa.ArrowException, UnicodeError, OverflowError, TypeError:
            values = _mixed_column(values)
    if pa.types.is_dictionary(values.type):
        values = pa.chunked_array(getattr(values, "chunks", [values]), values.type)
        values = pa.chunked_array(
            [c.dictionary_decode() for c in values.chunks], values.type.value_type
        )
    if is_text(values.type):
        values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _fields(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _columns_of_records(records: Sequence[Any]) -> dict[str, list[Any]]:
    """Nested fields get dotted names, and a field that changes its case stays one column."""
    columns: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"Row {row} is a {type(record).__name__}, among dictionaries.")
        for name, value in _fields(record):
            if name not in columns:
                columns[name] = [None] * len(records)
            columns[name][row] = value
    firsts: dict[str, str] = {}
    for name in list(columns):
        first = firsts.setdefault(plain(name), name)
        pairs = list(zip(columns[first], columns[name], strict=True)) if first != name else []
        if pairs and all(one is None or other is None for one, other in pairs):
            columns[first] = [other if one is None else one for one, other in pairs]
            del columns[name]
    return columns


def is_one_record(data: Any) -> bool:
    """And not a dictionary of columns."""
    if not isinstance(data, Mapping) or hasattr(data, "tocsr"):
        return False
    values = data.values()
    return any(isinstance(v, str | bytes | Mapping) or not hasattr(v, "__len__") for v in values)


def _columns_of_mapping(data: Mapping[Any, Any]) -> Mapping[str, Any]:
    """Of a dictionary of columns, or of one record."""
    if is_one_record(data):
        return _columns_of_records([data])
    lengths = {str(name): len(values) for name, values in data.items()}
    if len({*lengths.values()}) > 1:
        raise DataError(f"The columns differ in length: {lengths}. For one record, pass [record].")
    return {str(name): values for name, values in data.items()}


def named_columns(data: Any) -> Mapping[str, Any] | None:
    """None for data that is no table."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(first, pa.RecordBatch):
        data = pa.Table.from_batches(data)
    if isinstance(first, Mapping):
        return _columns_of_records(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = flattened(with_periods_as_dates(pa.table(data)))
        return dict(zip(table.column_names, table.columns, strict=True))
    if hasattr(data, "columns"):
        if len(set(data.columns)) < len(data.columns):
            raise DataError("The table has two columns of the same name. Rename one.")
        return {str(name): data[name] for name in data.columns}
    is_mapping = isinstance(data, Mapping) and not hasattr(data, "tocsr")
    return _columns_of_mapping(data) if is_mapping else None


def _sparse_matrix(data: Any) -> SparseRows:
    try:
        # SciPy builds a matrix from any three arrays, and would then read outside them.
        getattr(data, "check_format", bool)(True)
    except ValueError as error:
        raise DataError(f"The sparse matrix is inconsistent: {error}.") from None
    return SparseRows.from_scipy(data)


def _matrix(data: Any) -> Rows:
    if hasattr(data, "tocsr") and data.ndim == 2:
        return _sparse_matrix(data)
    try:
        matrix = _as_array(data)
        matrix = matrix.astype(float).filled(np.nan) if hasattr(matrix, "filled") else matrix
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


def _check_ordered(values: Any) -> None:
    if isinstance(values, set | frozenset):
        raise DataError("A set has no order, so results could not line up with it. Pass a list.")


def to_inputs(data: Any) -> Strings | Rows:
    """Texts or a matrix."""
    _check_ordered(data)
    if isinstance(data, str | bytes):
        raise DataError("Expected many rows, not one string. Pass [text], or streamclf.read(path).")
    if isinstance(data, list | tuple) and all(type(text) is str for text in data):
        return Strings.of(data)
    is_one_column = isinstance(data, np.ndarray) and data.shape[1:] == (1,)
    if is_one_column and len(data) and isinstance(data[0, 0], str):
        data = data[:, 0]
    if getattr(data, "ndim", 1) != 1 or hasattr(data, "tocsr"):
        return _matrix(data)
    if isinstance(data, list | tuple) and np.ndim(data[0]):
        return _matrix(data)
    column = to_column(data) if hasattr(data, "__iter__") else None
    if column is not None and (is_text(column.type) or column.null_count == len(column)):
        return Strings.from_arrow(column)
    return _matrix(column.to_pylist() if column is not None and is_list(column.type) else data)


def _label_matrix(labels: Any) -> pa.Array:
    """A 0/1 column for each label, as vectors; or as a struct, if the columns have names."""
    columns = named_columns(labels)
    if columns is not None:
        matrix = np.column_stack([np.asarray(column) for column in columns.values()])
    else:
        matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    flags = None
    with suppress(TypeError, ValueError):
        is_set = matrix == 1
        flags = is_set if any((is_set | (matrix == no)).all() for no in (0, -1)) else None
    if flags is None:
        raise DataError("y must have one label, a list of labels or a 0/1 vector for each row.")
    if columns is None:
        return pa.FixedSizeListArray.from_arrays(to_arrow(flags.ravel()), flags.shape[1])
    are_numbered = all(isinstance(name, int | np.integer) for name in labels.columns)
    notes = {_NAME_TYPE: b"int64" if are_numbered else b"str"}
    fields = [pa.field(name, pa.bool_(), metadata=notes) for name in columns]
    return pa.StructArray.from_arrays([to_arrow(own) for own in flags.T.copy()], fields=fields)


def to_labels(labels: Any) -> pa.Array:
    _check_ordered(labels)
    if isinstance(labels, str):
        raise DataError(
            f"y must hold the labels. To name their column: streamclf.read(X, label={labels!r})."
        )
    if is_polars_lazy_frame(labels):
        labels = labels.collect()
    if np.isscalar(labels):
        raise DataError(f"y must hold a label for each row. For one row, pass [{labels!r}].")
    shape: Any = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] != 1:
        return _label_matrix(labels)
    return to_column(_as_array(labels)[:, 0] if len(shape) == 2 else labels)


def name_of(labels: Any) -> str | None:
    """Of a Series, or of a table's only column."""
    names = (
        list(labels.columns)
        if hasattr(type(labels), "columns")
        else [getattr(labels, "name", None)]
    )
    return str(names[0]) if len(names) == 1 and names[0] is not None else None


def is_column_of(data: Mapping[str, Any], name: str, labels: pa.Array) -> bool:
    """Whether the labels are a copy of the column of that name."""
    with suppress(pa.ArrowException):
        return name in data and bool(to_column(data[name]).cast(labels.type).equals(labels))
    return False


def label_type(column: pa.Array) -> str:
    if pa.types.is_struct(column.type):
        return str((column.type[0].metadata or {}).get(_NAME_TYPE, b"str"), "ascii")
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
