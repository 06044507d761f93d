"""What to make of a model's answers: tables and arrays with one row for each row of input."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, offsets_of, owners_of, to_arrow
from streamclf.errors import OptionError
from streamclf.models.answers import Answers, Question
from streamclf.models.classifier import Evidence, Explaining
from streamclf.models.model import Model
from streamclf.options import OutputOptions
from streamclf.readers.batch import Batch

MULTILABEL_THRESHOLD = 0.5
_LISTED, _MOST_COMPARED = 10, 10_000  # classes, when a label is none of them


class BatchPrediction(NamedTuple):
    model: Model
    batch: Batch
    evidence: Evidence
    answers: Answers | None  # None if there was no question


class Formatter[Result](Protocol):
    """Says what to ask the classifier about a batch, and makes a result of the answers."""

    def question(self, model: Model, batch: Batch) -> Question | None: ...

    def format(self, prediction: BatchPrediction) -> Result: ...


def class_numbers(model: Model, labels: Sequence[str], flag: str) -> list[int]:
    names, numbers = (
        model.classes.names,
        model.classes.numbers_of([normalize("NFC", label.strip()) for label in labels]),
    )
    for label in compress(labels, numbers < 0):
        near = difflib.get_close_matches(label, names[:_MOST_COMPARED], _LISTED, 0)
        known = ", ".join(map(repr, names if len(names) <= _LISTED else near))
        known += " and others" if len(names) > _LISTED else ""
        hint = f" Repeat {flag} for each label." if "," in label else ""
        raise OptionError(f"{flag}: the model has no class {label!r}. It has {known}.{hint}")
    return numbers.tolist()


def pairs_with(classes: Sequence[int], rows: int) -> tuple[Array, Array]:
    """For a question: each row with each of the classes."""
    return np.repeat(np.arange(rows), len(classes)), np.tile(classes, rows)


def _table(batch: Batch, id_name: str | None, columns: Mapping[str, pa.Array]) -> pa.Table:
    if id_name:
        columns = {"id" if id_name in columns else id_name: batch.ids, **columns}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _first_choices(prediction: BatchPrediction, threshold: float) -> dict[str, pa.Array]:
    model, batch, _, answers = prediction
    assert answers
    probability = answers.probabilities[answers.firsts].astype(np.float32)
    is_given = batch.readable & (probability >= np.float32(threshold))
    return {
        "label": model.classes.to_arrow(answers.classes[answers.firsts], is_given),
        "probability": to_arrow(probability, batch.readable),
        "known_features": to_arrow(answers.informed & batch.readable),
    }


def _lists(prediction: BatchPrediction, floor: float) -> dict[str, pa.Array]:
    model, batch, _, answers = prediction
    assert answers
    probabilities = answers.probabilities.astype(np.float32)
    listed = (probabilities >= np.float32(floor)) & batch.readable[owners_of(answers.offsets)]
    offsets = to_arrow(offsets_of(listed)[answers.offsets])
    labels = model.classes.to_arrow(answers.classes[listed]).dictionary_decode()
    return {
        "labels": pa.LargeListArray.from_arrays(offsets, labels),
        "probabilities": pa.LargeListArray.from_arrays(offsets, to_arrow(probabilities[listed])),
    }


@dataclass(frozen=True)
class Predictions:
    options: OutputOptions = OutputOptions()  # noqa: RUF009
    id_name: str | None = None

    def _floor(self, model: Model) -> float | None:
        """Without --top-k, a multi-label model lists every label that is this likely."""
        if self.options.top_k or not model.classes.multilabel:
            return None
        return MULTILABEL_THRESHOLD if self.options.threshold is None else self.options.threshold

    def question(self, model: Model, batch: Batch) -> Question:
        scored = class_numbers(model, self.options.score or (), "--score")
        pairs = pairs_with(scored, len(batch)) if scored else None
        return Question(self.options.top_k or 1, self._floor(model), pairs)

    def columns(self, prediction: BatchPrediction) -> dict[str, pa.Array]:
        threshold, floor = self.options.threshold or 0, self._floor(prediction.model)
        columns = _first_choices(prediction, threshold)
        if self.options.top_k or floor is not None:
            columns |= _lists(prediction, threshold if floor is None else floor)
        for place, label in enumerate(labels := self.options.score or ()):
            assert prediction.answers
            scores = prediction.answers.of_pairs[place :: len(labels)].astype(np.float32)
            columns[f"score_{label}"] = to_arrow(scores, prediction.batch.readable)
        return columns

    def format(self, prediction: BatchPrediction) -> pa.Table:
        table = _table(prediction.batch, self.id_name, self.columns(prediction))
        if not self.options.top_k:
            return table
        longest = min(self.options.top_k, len(prediction.model.classes))
        return table.replace_schema_metadata({"list_length": str(longest)})


def _reasons(prediction: BatchPrediction, top: int | None) -> dict[str, pa.Array]:
    model, batch, evidence, answers = prediction

    def name_entries(columns: Array) -> pa.Array:
        if (names := model.encoder.name_entries(batch.inputs)) is not None:
            return names
        distinct, places = np.unique(columns, return_inverse=True)
        return Strings.of(model.name_columns(distinct)).to_arrow().take(to_arrow(places))

    chosen = answers.classes[answers.firsts] if answers else np.empty(0, int)
    return evidence.reasons(Explaining(chosen, batch.readable, name_entries, top))


@dataclass(frozen=True)
class Explanations:
    top: int | None = None
    id_name: str | None = None

    def question(self, model: Model, batch: Batch) -> Question:
        return Predictions().question(model, batch)

    def format(self, prediction: BatchPrediction) -> pa.Table:
        columns = Predictions().columns(prediction) | _reasons(prediction, self.top)
        return _table(prediction.batch, self.id_name, columns)


@dataclass(frozen=True)
class NeighborLists:
    """A k-NN model's reasons, without the vote."""

    id_name: str | None = None

    def question(self, model: Model, batch: Batch) -> None:
        return None

    def format(self, prediction: BatchPrediction) -> pa.Table:
        return _table(prediction.batch, self.id_name, _reasons(prediction, None))


class LabelArray:
    """Each row's label, or its list of labels."""

    def question(self, model: Model, batch: Batch) -> Question:
        return Question(floor=MULTILABEL_THRESHOLD if model.classes.multilabel else None)

    def format(self, prediction: BatchPrediction) -> Array:
        model, batch, _, answers = prediction
        assert answers
        if not model.classes.multilabel:
            return model.classes.typed[answers.classes]
        lists = np.empty(len(batch), object)
        for row, labels in enumerate(
            _lists(prediction, MULTILABEL_THRESHOLD)["labels"].to_pylist()
        ):
            lists[row] = labels
        return lists


class ProbabilityMatrix:
    def question(self, model: Model, batch: Batch) -> Question:
        return Question(matrix=True)

    def format(self, prediction: BatchPrediction) -> Array:
        assert prediction.answers
        matrix = prediction.answers.matrix.astype(float)
        if prediction.model.classes.multilabel:
            return matrix
        return matrix / matrix.sum(axis=1, keepdims=True)  # to add up to 1 in 64 bits too
