"""Turns the cells of any format into one batch."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from streamclf.arrays import Inputs, SparseRows, Strings, offsets_of
from streamclf.errors import DataError
from streamclf.readers import columns
from streamclf.readers.batch import REPORTED_PLACES, Batch, Labels, Request, Skipped, is_list
from streamclf.readers.columns import Cells


def too_large(place: str, request: Request) -> DataError:
    return DataError(
        f"{place}: a row is longer than {request.max_row_bytes / 1e6:.0f} MB, the limit under"
        " this --memory. Split the document, or look for an unclosed quote."
    )


def _inputs(cells: Cells, request: Request) -> Inputs:
    inputs = cells.inputs
    if inputs is None and request.features:
        inputs = columns.number_matrix(cells, request.features)
    elif inputs is None:
        inputs = columns.joined_text(cells, request.text)
    if not isinstance(inputs, Strings):
        return columns.without_infinities(cells, inputs)
    lengths = np.diff(inputs.offsets)
    if lengths.max(initial=0) > request.max_row_bytes:
        raise too_large(cells.place(int(lengths.argmax())), request)
    return inputs


def _width(inputs: Inputs) -> int | None:
    return inputs.shape[1] if isinstance(inputs, np.ndarray) else None


def _join_inputs(parts: Sequence[Inputs], cells: Sequence[Cells]) -> Inputs:
    first = parts[0]
    for part, own in zip(parts, cells, strict=True):
        if type(part) is not type(first) or _width(part) != _width(first):
            raise DataError(f"{own.place(0)}: its rows differ in kind or width from earlier ones.")
    if len(parts) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, Strings):
        return Strings.from_arrow(pa.concat_arrays([Strings(*part).to_arrow() for part in parts]))
    offsets, indexes, values = zip(*parts, strict=True)
    lengths = np.concatenate([np.diff(part) for part in offsets])
    return SparseRows(offsets_of(lengths), np.concatenate(indexes), np.concatenate(values))


def _as_lists(column: pa.Array) -> pa.Array:
    if not is_list(column.type):
        offsets = np.arange(len(column) + 1)
        column = pa.LargeListArray.from_arrays(offsets, column, mask=column.is_null())
    return column.cast(pa.large_list(pa.large_string()))


def _join_column(parts: Sequence[Cells], name: str) -> pa.Array:
    """Files may disagree on a column's type; text can hold them all."""
    arrays = [cells.columns[name] for cells in parts]
    arrays = [a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in arrays]
    if len({array.type for array in arrays}) > 1:
        listed = any(is_list(array.type) for array in arrays)
        arrays = [_as_lists(a) if listed else a.cast(pa.large_string()) for a in arrays]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _labels(parts: Sequence[Cells], name: str) -> Labels:
    column = _join_column(parts, name)
    try:
        return Labels.from_arrow(column)
    except pa.ArrowException:
        message = f"{parts[0].place(0)}: column {name!r} holds {column.type}, which is no label."
        raise DataError(message) from None


def _ids(parts: Sequence[Cells], name: str) -> pa.Array:
    ids = _join_column(parts, name)
    if all(name in cells.integers for cells in parts):
        with suppress(pa.ArrowException):  # too large, or not all numbers after all
            numbers = ids.cast(pa.int64())
            return numbers if numbers.cast(ids.type).equals(ids) else ids
    return ids


def _report(cells: Cells, skip_bad_rows: bool) -> Skipped:
    first = sorted(cells.problems)[: REPORTED_PLACES if skip_bad_rows else 1]
    places = [f"{cells.place(row)}: {cells.problems[row]}" for row in first]
    if places and not skip_bad_rows:
        raise DataError(f"{places[0]}. Mend the row, or pass --skip-bad-rows.")
    return Skipped(len(cells.problems), places)


def assemble(parts: Sequence[Cells], request: Request, skip_bad_rows: bool = False) -> Batch:
    inputs = _join_inputs([_inputs(cells, request) for cells in parts], parts)
    batch = Batch(inputs, np.ones(sum(cells.rows for cells in parts), bool))
    if request.weight:
        batch.weights = np.concatenate([columns.row_weights(c, request.weight) for c in parts])
    if request.labels:
        batch.labels = _labels(parts, request.labels[0])
    if request.id:
        batch.ids = _ids(parts, request.id)
    for cells, start in zip(parts, offsets_of([cells.rows for cells in parts]), strict=False):
        batch.skipped.add(_report(cells, skip_bad_rows))
        batch.readable[[start + row for row in cells.problems]] = False
    return batch
