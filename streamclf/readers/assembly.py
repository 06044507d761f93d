"""Turns the cells of any format into one batch."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Inputs, SparseRows, Strings, Table, is_list, offsets_of
from streamclf.errors import DataError, OptionError
from streamclf.readers import columns
from streamclf.readers.batch import REPORTED_PLACES, Batch, Request, RowReport
from streamclf.readers.columns import Cells
from streamclf.readers.labels import (
    AS_WRITTEN,
    Labels,
    as_lists,
    distinct_texts,
    flag_of,
    is_text_without_quotes,
)
from streamclf.readers.libsvm_indexes import IndexUse, shifted
from streamclf.spaces import TABLE, TEXT, FeatureSpace
lazy from streamclf.readers.marks import read_groups, read_times
lazy from streamclf.readers.tables.changes import read_matrix
lazy from streamclf.readers.tables.reading import join_tables, read_table


def too_large(place: str, request: Request) -> DataError:
    return DataError(
        f"{place}: a row is longer than {request.max_row_bytes / 1e6:.0f} MB, the limit under"
        " this --memory. Split the document, or look for an unclosed quote."
    )


def _inputs(cells: Cells, request: Request, report: RowReport) -> Inputs:
    inputs = cells.inputs
    if inputs is None and request.kinds and request.index_shift is None:
        table, census = read_table(cells, request)
        report.census.add(census)
        lengths = np.diff(table.texts.offsets)
        if lengths.max() > request.max_row_bytes:
            rows = np.flatnonzero((table.codes == lengths.argmax()).any(axis=1))
            raise too_large(cells.place(int(rows.min(initial=cells.rows - 1))), request)
        return table
    if request.index_shift is not None and not isinstance(inputs, SparseRows):
        raise OptionError("--index-shift applies to LIBSVM files and sparse matrices only.")
    if inputs is None and 0 < len(request.features) == len(request.matrix_kinds):
        inputs = read_matrix(cells, request.features, request.matrix_kinds)
    elif inputs is None and request.features:
        inputs = columns.number_matrix(cells, request.features)
    elif inputs is None:
        inputs = columns.joined_text(cells, request.text)
    if request.index_shift is not None and isinstance(inputs, SparseRows):
        inputs = shifted(inputs, request.index_shift, cells.libsvm_file or "the data")
    if not isinstance(inputs, Strings | Table):
        return columns.without_infinities(cells, inputs)
    assert isinstance(inputs, Strings)
    lengths = np.diff(inputs.offsets)
    if lengths.max(initial=0) > request.max_row_bytes:
        raise too_large(cells.place(int(lengths.argmax())), request)
    return inputs


def space_of(inputs: Inputs) -> FeatureSpace:
    if isinstance(inputs, Strings):
        return TEXT
    if isinstance(inputs, Table):
        return TABLE
    if isinstance(inputs, SparseRows):
        return FeatureSpace("numbers", sparse=True)
    return FeatureSpace("numbers", width=inputs.shape[1])


def _join_inputs(parts: Sequence[Inputs], cells: Sequence[Cells]) -> Inputs:
    first = parts[0]
    for part, own in zip(parts, cells, strict=True):
        if space_of(part) != space_of(first):
            raise DataError(f"{own.place(0)}: its rows differ in kind or width from earlier ones.")
    if len(parts) == 1:
        return first
    if isinstance(first, Table):
        return join_tables([Table(*part) for part in parts])
    if isinstance(first, np.ndarray):
        return np.concatenate([np.asarray(part) for part in parts])
    if isinstance(first, Strings):
        return Strings.from_arrow(pa.concat_arrays([Strings(*part).to_arrow() for part in parts]))
    offsets, indexes, values = zip(*parts, strict=True)
    lengths = np.concatenate([np.diff(part) for part in offsets])
    return SparseRows(offsets_of(lengths), np.concatenate(indexes), np.concatenate(values))


def _join_column(parts: Sequence[Cells], name: str) -> pa.Array:
    """Files may disagree on a column's type; text can hold them all."""
    arrays = [cells.columns[name] for cells in parts]
    arrays = [a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in arrays]
    if len({array.type for array in arrays}) > 1:
        listed = any(is_list(array.type) for array in arrays)
        arrays = [as_lists(a) if listed else a.cast(pa.large_string()) for a in arrays]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _label_flags(cells: Cells, names: Sequence[str]) -> tuple[Array, Array]:
    """[rows, names] from a 0/1 column for each label, and the rows that are not blank in all."""
    flags, filled = np.zeros((2, cells.rows, len(names)), bool)
    for number, name in enumerate(names):
        texts, places = distinct_texts(_join_column([cells], name))
        wrong = [text for text in texts if text.strip() and flag_of(text) is None]
        if wrong and all(flag_of(text) is None for text in texts) and cells.rows > 1:
            raise DataError(
                f"{cells.place(0)}: column {name!r} holds {wrong[0][:40]!r}. Several --label"
                " columns must each hold 0 or 1; for labels by name, join them in one column and"
                " pass --label-separator."
            )
        for text in wrong:
            cause = f"{text[:40]!r} in label column {name!r} is neither 0 nor 1"
            cells.reject(places == texts.index(text), cause)
        flags[:, number] = np.array([bool(flag_of(text)) for text in texts], bool)[places]
        filled[:, number] = np.array([bool(text.strip()) for text in texts], bool)[places]
    return flags, np.count_nonzero(filled, axis=1) > 0


def _with_names_of_places(labels: Labels, names: Sequence[str] | None) -> Labels:
    if not labels.vector_length or names is None:
        return labels
    if len(names) != labels.vector_length:
        own = f"has {len(names)} labels" if names else "knows its labels by name"
        raise DataError(
            f"the labels are 0/1 vectors of {labels.vector_length}, and the model {own}."
            " Write them as they were in training."
        )
    return labels._replace(names=list(names))


def _labels(parts: Sequence[Cells], request: Request, cleaned: bool) -> Labels:
    names, place = request.labels, parts[0].place
    try:
        if len(names) > 1:
            flags, present = zip(*(_label_flags(cells, names) for cells in parts), strict=True)
            return Labels.of_flags(names, np.concatenate(flags), np.concatenate(present))
        column = _join_column(parts, names[0])
        try:
            separator = AS_WRITTEN if parts[0].libsvm_file else request.label_separator
            if request.bare_labels and not request.multilabel and is_text_without_quotes(column):
                separator = separator or AS_WRITTEN  # such as the interval [0, 10]
            shortest = 2 if pa.types.is_fixed_size_list(column.type) else request.shortest_vector
            labels = Labels.from_arrow(column, separator, cleaned=cleaned, shortest_vector=shortest)
            return _with_names_of_places(labels, request.vector_names)
        except DataError as error:
            raise DataError(f"{place(0)} and on: {error.in_flags}") from None
    except pa.ArrowException:
        kinds = ", ".join(str(parts[0].columns[name].type) for name in names)
        raise DataError(f"{place(0)}: column {names[0]!r} holds {kinds}, not labels.") from None


def _ids(parts: Sequence[Cells], name: str) -> pa.Array:
    ids = _join_column(parts, name)
    if all(name in cells.integers for cells in parts):
        with suppress(pa.ArrowException):  # too large, or not all numbers after all
            numbers = ids.cast(pa.int64())
            return numbers if numbers.cast(ids.type).equals(ids) else ids
    return ids


def _place_among(places: Sequence[Callable[[int], str]], starts: Array, row: int) -> str:
    part = int(np.searchsorted(starts, row, "right")) - 1
    return places[part](row - int(starts[part]))


def reject(batch: Batch, problems: Mapping[int, str]) -> None:
    """Skips these rows, or else ends the batch at the first of them, which is then its fault."""
    first = sorted(problems)[: REPORTED_PLACES if batch.skip_bad_rows else 1]
    places = [f"{batch.place(row)}: {problems[row]}" for row in first]
    if batch.skip_bad_rows:
        batch.report.add(RowReport(len(problems), places))
        batch.readable[list(problems)] = False
    elif problems:
        remedy = ", or pass --skip-bad-rows" if batch.skip_bad_rows is False else ""
        batch.fault = DataError(f"{places[0]}. Mend the row{remedy}.")
        batch.readable[first[0] :] = False


def assemble(parts: Sequence[Cells], request: Request, skip_bad_rows: bool | None = None) -> Batch:
    """`skip_bad_rows` is None for data in memory, which has no such option."""
    report = RowReport()
    own_inputs = [_inputs(cells, request, report) for cells in parts]
    inputs = _join_inputs(own_inputs, parts)
    batch = Batch(inputs, np.ones(sum(cells.rows for cells in parts), bool), space_of(inputs))
    batch.report = report
    batch.is_libsvm = all(cells.libsvm_file for cells in parts)
    if request.weight:
        batch.weights = np.concatenate([columns.row_weights(c, request.weight) for c in parts])
    if request.labels:
        batch.labels = labels = _labels(parts, request, cleaned=skip_bad_rows is not None)
        if batch.is_libsvm and (labels.listed or request.multilabel):
            # The format has no other way to write an empty list.
            batch.labels = labels._replace(present=np.ones_like(labels.present), listed=True)
    if request.id:
        batch.ids = _ids(parts, request.id)
    if request.group or request.time:
        batch.groups = read_groups(parts, request.group) if request.group else None
        batch.times = read_times(parts, request.time) if request.time else None
    if request.copies:
        batch.originals = [cells.originals for cells in parts]
    starts = offsets_of([cells.rows for cells in parts])
    batch.place = partial(_place_among, [cells.place for cells in parts], starts)
    batch.absent = frozenset.intersection(*(cells.absent for cells in parts))
    batch.skip_bad_rows = skip_bad_rows
    problems: dict[int, str] = {}
    for cells, own, start in zip(parts, own_inputs, starts.tolist(), strict=False):
        problems |= {start + row: cause for row, cause in cells.problems.items()}
        if isinstance(own, SparseRows):
            report.add(RowReport(indexes={cells.libsvm_file or "the data": IndexUse.of(own)}))
    reject(batch, problems)
    if not request.hands_on_faults:
        if batch.fault:
            raise batch.fault
        batch.place = str  # it would keep the bytes that the rows were parsed from
    return batch
