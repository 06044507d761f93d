"""A model's findings as tables, with one row for each row of input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, SparseRows, Strings, offsets_of, owners_of, to_arrow
from streamclf.execution.inference import Finding
from streamclf.features.text import TextEncoder
from streamclf.models.answers import Answer
from streamclf.models.softmax import Softmax
from streamclf.options import OutputOptions
from streamclf.store.index import Index
from streamclf.store.model import Classes, Model


def _labels(classes: Classes, numbers: Array, present: Array | None = None) -> pa.Array:
    is_text = classes.type == "str"
    names = Strings.of(classes.names).to_arrow() if is_text else to_arrow(classes.typed)
    return pa.DictionaryArray.from_arrays(to_arrow(numbers.astype(np.int32), present), names)


def _lists(lengths: Array, items: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(to_arrow(offsets_of(lengths)), items)


def _structs(fields: Mapping[str, pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _table(finding: Finding, id_name: str | None, columns: Mapping[str, pa.Array]) -> pa.Table:
    if id_name:
        columns = {"id" if id_name in columns else id_name: finding.batch.ids, **columns}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _shortlist(
    answer: Answer, readable: Array, options: OutputOptions, multilabel: bool
) -> list[Array]:
    """First choices and their figures; then the lengths, classes and probabilities of lists."""
    floor = options.threshold or 0
    count = options.top_k or 1
    if multilabel and not options.top_k:
        floor = 0.5 if options.threshold is None else options.threshold
        count = max(int((answer.probabilities >= floor).sum(axis=1).max(initial=0)), 1)
    ranking = answer.ranking(count)
    probabilities = np.take_along_axis(answer.probabilities, ranking, 1).astype(np.float32)
    listed = (probabilities >= np.float32(floor)) & readable[answer.rows, None]
    firsts = [ranking[:, 0], probabilities[:, 0], answer.informed]
    return [*firsts, listed.sum(axis=1), ranking[listed], probabilities[listed]]


def _decisions(finding: Finding, options: OutputOptions) -> tuple[Array, dict[str, pa.Array]]:
    classes, readable = finding.model.classes, finding.batch.readable
    parts = [
        _shortlist(answer, readable, options, classes.multilabel) for answer in finding.answers()
    ]
    first, probability, informed, lengths, listed, probabilities = map(
        np.concatenate, zip(*parts, strict=True)
    )
    columns = {
        "label": _labels(
            classes, first, readable & (probability >= np.float32(options.threshold or 0))
        ),
        "probability": to_arrow(probability, readable),
        "known_features": to_arrow(informed & readable),
    }
    if options.top_k or classes.multilabel:
        columns["labels"] = _lists(lengths, _labels(classes, listed).dictionary_decode())
        columns["probabilities"] = _lists(lengths, to_arrow(probabilities))
    return first, columns


def predictions(options: OutputOptions, id_name: str | None, finding: Finding) -> pa.Table:
    table = _table(finding, id_name, _decisions(finding, options)[1])
    longest = options.top_k and min(options.top_k, len(finding.model.classes))
    return table.replace_schema_metadata({"list_length": str(longest)}) if longest else table


def _neighbor_lists(finding: Finding) -> pa.Array:
    index = finding.model.classifier
    neighbors = finding.neighbors
    classes = finding.model.classes
    assert isinstance(index, Index) and neighbors
    found = neighbors.found & finding.batch.readable[:, None]
    places = to_arrow(np.flatnonzero(found))
    fields = {"row": to_arrow(neighbors.rows[found])}
    if index.meta["id_type"]:
        fields["id"] = index.ids_of(neighbors).take(places)
    offsets, numbers = index.labels_of(neighbors)
    labels = _lists(np.diff(offsets), _labels(classes, numbers).dictionary_decode()).take(places)
    fields["label"] = labels if classes.multilabel else labels.flatten()
    fields["distance"] = to_arrow(neighbors.distances[found])
    return _lists(found.sum(axis=1), _structs(fields))


def neighbors(id_name: str | None, finding: Finding) -> pa.Table:
    return _table(finding, id_name, {"neighbors": _neighbor_lists(finding)})


def feature_names(model: Model, columns: Array) -> list[str]:
    if isinstance(model.encoder, TextEncoder):
        return model.encoder.name_columns(columns)
    names = model.columns["features"]
    return [names[c] if len(names) == model.encoder.width else f"[{c}]" for c in columns.tolist()]


def _named_entries(finding: Finding) -> tuple[SparseRows, pa.Array]:
    """Terms are spelled from the document itself, so hashing hides none."""
    model, rows = finding.model, finding.rows
    if not isinstance(rows, SparseRows):
        columns = np.tile(np.arange(rows.shape[1]), len(rows))
        rows = SparseRows(np.arange(len(rows) + 1) * rows.shape[1], columns, rows.ravel())
    if isinstance(model.encoder, TextEncoder) and not finding.batch.encoded:
        counted = model.encoder.count(finding.batch.inputs)
        known = model.encoder.look_up(counted.terms.keys)[0] >= 0
        terms = counted.bags.terms
        return rows, counted.spell(terms[known[terms]]).to_arrow()
    distinct, places = np.unique(rows.columns, return_inverse=True)
    return rows, Strings.of(feature_names(model, distinct)).to_arrow().take(to_arrow(places))


def explanations(top: int | None, id_name: str | None, finding: Finding) -> pa.Table:
    """For softmax, bias + the terms' contributions + the other terms' = the label's score."""
    first, columns = _decisions(finding, OutputOptions())
    classifier, readable = finding.model.classifier, finding.batch.readable
    if not isinstance(classifier, Softmax):
        return _table(finding, id_name, columns | {"neighbors": _neighbor_lists(finding)})
    rows, names = _named_entries(finding)
    owners = owners_of(rows.offsets)
    parts = classifier.weights_at(rows.columns, first[owners]) * rows.values.astype(float)
    bias = classifier.bias[first].astype(float)
    order = np.lexsort((-np.abs(parts), owners))
    ranks = np.arange(len(order)) - rows.offsets[owners]
    is_shown = (ranks < (top or len(order))) & readable[owners]
    shown, others = order[is_shown], order[~is_shown]
    terms = _structs({"term": names.take(to_arrow(shown)), "contribution": to_arrow(parts[shown])})
    columns["score"] = to_arrow(bias + np.bincount(owners, parts, len(first)), readable)
    columns["bias"] = to_arrow(bias, readable)
    columns["terms"] = _lists(np.bincount(owners[shown], minlength=len(first)), terms)
    columns["other_terms"] = to_arrow(
        np.bincount(owners[others], parts[others], len(first)), readable
    )
    return _table(finding, id_name, columns)


def _largest(row: Any, count: int) -> tuple[Array, Array]:
    """The columns and values of a dense or SciPy row's largest positive entries."""
    values = row if isinstance(row, np.ndarray) else row.data
    best = np.flatnonzero(values > 0)
    if len(best) > count:
        best = best[np.argpartition(-values[best], count)[:count]]
    best = best[np.argsort(-values[best], kind="stable")]
    return best if isinstance(row, np.ndarray) else row.indices[best], values[best]


def strongest_terms(model: Model, count: int) -> dict[Any, list[tuple[str, float]]]:
    """For each class, the features with the largest positive weights."""
    assert isinstance(model.classifier, Softmax)
    coefficients, strongest = model.classifier.coefficients(), {}
    for number, label in enumerate(model.classes.typed.tolist()):
        columns, weights = _largest(coefficients[number], count)
        strongest[label] = list(zip(feature_names(model, columns), weights.tolist(), strict=True))
    return strongest
