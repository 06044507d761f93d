"""Compares a model's answers with the labels of a corpus."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamclf.arrays import Strings, owners_of
from streamclf.errors import DataError
from streamclf.execution.predict.inference import Inference
from streamclf.metrics.tally import Focus, Mistake, Tally, Truth, tally
from streamclf.models.answers import Answers, Question
from streamclf.models.model import Model
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.results import BatchPrediction
from streamclf.readers.batch import Batch
from streamclf.spelling import label_key
from streamclf.wording import counted

log = logging.getLogger(__name__)

_QUOTED_BYTES = 600  # of a document that was got wrong


def quoted(texts: Strings, row: int) -> str:
    start, stop = texts.offsets[row : row + 2]
    text = texts.data[start : min(stop, start + _QUOTED_BYTES)].tobytes().decode("utf-8", "ignore")
    return text + "…" if stop - start > _QUOTED_BYTES else text


def _with_text(mistake: Mistake, batch: Batch) -> Mistake:
    if not isinstance(batch.inputs, Strings):
        return mistake
    return mistake._replace(text=quoted(batch.inputs, mistake.row))


def _truth(model: Model, batch: Batch, focus: Focus) -> tuple[Truth, np.ndarray]:
    """Of the rows that can be scored, and their places in the batch."""
    classes = model.classes
    assert batch.labels
    scored = np.flatnonzero(batch.readable & batch.labels.present)
    labels = batch.labels.take(scored)
    if not classes.multilabel and (np.diff(labels.offsets) != 1).any():
        raise DataError("The data has lists of labels, and the model predicts one for each row.")
    numbers, unknown = classes.numbers_of(labels.names), dict[str, int]()
    for place in np.flatnonzero(numbers < 0):
        key = label_key(labels.names[place])
        numbers[place] = unknown.setdefault(key, len(classes) + len(unknown))
    pairs, names = (owners_of(labels.offsets), numbers[labels.codes]), [*classes.names, *unknown]
    return Truth(*pairs, names, len(classes), classes.multilabel, focus), scored


def _tally(model: Model, batch: Batch, answers: Answers, focus: Focus) -> Tally:
    truth, scored = _truth(model, batch, focus)
    result = tally(
        answers.of_rows(scored), truth, None if batch.weights is None else batch.weights[scored]
    )
    result.rows_read = len(batch)
    result.unlabelled = int(np.count_nonzero(batch.readable)) - len(scored)
    mistakes = (each._replace(row=int(scored[each.row])) for each in result.mistakes)
    result.mistakes = [_with_text(each, batch) for each in mistakes]
    return result


@dataclass(frozen=True)
class _Tallies:
    ks: Sequence[int]  # if there are any, one search for neighbours gives a tally for each
    focus: Focus

    def question(self, model: Model, batch: Batch) -> Question:
        truth, scored = _truth(model, batch, self.focus)
        return truth.question(scored)

    def format(self, prediction: BatchPrediction) -> list[Tally]:
        model, batch, evidence, answers = prediction
        assert answers
        if not self.ks:
            return [_tally(model, batch, answers, self.focus)]
        assert isinstance(evidence, Votes)
        question = self.question(model, batch)
        each = (evidence.of_nearest(k).answer(question) for k in self.ks)
        return [_tally(model, batch, own, self.focus) for own in each]


def _add_up(count: int, parts: Iterable[list[Tally]]) -> list[list[Tally]]:
    totals = [Tally() for _ in range(count)]
    for tallies in parts:
        totals = [total.add(part) for total, part in zip(totals, tallies, strict=True)]
    return [totals]


def evaluate(inference: Inference, ks: Sequence[int], focus: Focus) -> list[Tally]:
    """One tally; for k-NN, one for each of `ks`."""
    add_up = partial(_add_up, len(ks) or 1)
    [tallies] = add_up(inference.map("Evaluating", _Tallies(ks, focus), fold=add_up))
    if tallies[0].unlabelled:
        log.warning("Left out %s with no label.", counted(tallies[0].unlabelled, "row"))
    if not tallies[0].rows:
        raise DataError("There is no labelled row to evaluate on.")
    known = set(inference.model.classes.names)
    unknown = {label: rows for (label,), rows in tallies[0].truths.items() if label not in known}
    if unknown:
        message = "Labels that were never trained on, such as %r, occur %s and count as wrong."
        log.warning(message, min(unknown), counted(sum(unknown.values()), "time"))
    return tallies
