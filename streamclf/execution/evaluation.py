"""Compares a model's answers with the labels of a corpus."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from streamclf.arrays import Strings, owners_of
from streamclf.errors import DataError
from streamclf.execution.inference import Finding, Inference
from streamclf.metrics.tally import RANKS, Mistake, Tally, tally
from streamclf.models.answers import Answer
from streamclf.readers.batch import Batch, Skipped

log = logging.getLogger(__name__)

_QUOTED_BYTES = 600  # of a document that was got wrong

Scores = tuple[list[Tally], Skipped]  # a tally for each k


def _with_text(mistake: Mistake, batch: Batch) -> Mistake:
    if not isinstance(batch.inputs, Strings):
        return mistake
    start, stop = batch.inputs.offsets[mistake.row : mistake.row + 2]
    quoted = batch.inputs.data[start : min(stop, start + _QUOTED_BYTES)]
    text = quoted.tobytes().decode("utf-8", "ignore")
    return mistake._replace(text=text + "…" * bool(stop - start > _QUOTED_BYTES))


def _tally(finding: Finding, answers: Iterable[Answer]) -> Tally:
    classes = finding.model.classes
    batch = finding.batch
    labels = batch.labels
    assert labels
    if not classes.multilabel and (np.diff(labels.offsets)[labels.present] != 1).any():
        raise DataError(
            "The data has lists of labels, and the model predicts one label for each row."
        )
    numbers = classes.numbers_of(labels.names)
    names = classes.names + [labels.names[unknown] for unknown in np.flatnonzero(numbers < 0)]
    numbers[numbers < 0] = np.arange(len(classes), len(names))
    total = Tally()
    for answer in answers:
        scored = np.flatnonzero((batch.readable & labels.present)[answer.rows])
        own = labels.take(scored + answer.rows.start)
        ranking = answer.ranking(max(RANKS) if classes.multilabel else 1)[scored]
        truth = owners_of(own.offsets), numbers[own.codes]
        part = tally(answer.probabilities[scored], ranking, truth, names, classes.multilabel)
        part.rows_read = len(answer.informed)
        part.uninformed = int(np.count_nonzero(~answer.informed[scored]))
        part.mistakes = [each._replace(row=int(scored[each.row])) for each in part.mistakes]
        total.add(part)
    total.unlabelled = int(np.count_nonzero(batch.readable & ~labels.present))
    total.mistakes = [_with_text(each, batch) for each in total.mistakes]
    return total


def _score(ks: Sequence[int | None], finding: Finding, name: str) -> Scores:
    return [_tally(finding, finding.answers(k)) for k in ks], finding.batch.skipped


def _add_up(count: int, parts: Iterable[Scores]) -> list[Scores]:
    totals, skipped = [Tally() for _ in range(count)], Skipped()
    for tallies, own in parts:
        totals = [total.add(part) for total, part in zip(totals, tallies, strict=True)]
        skipped.add(own)
    return [(totals, skipped)]


def evaluate(inference: Inference, ks: Sequence[int | None]) -> list[Tally]:
    """For k-NN, one tally for each of `ks`, from a single search."""
    add_up = partial(_add_up, len(ks))
    [(tallies, skipped)] = add_up(inference.each("Evaluating", partial(_score, ks), add_up))
    if skipped.rows:
        log.warning("Skipped %s", skipped)
    if tallies[0].unlabelled:
        log.warning("Left out %s rows that have no label.", f"{tallies[0].unlabelled:,}")
    if not tallies[0].rows:
        raise DataError("There is no labelled row to evaluate on.")
    known = set(inference.model.get().classes.names)
    unknown = {label: rows for (label,), rows in tallies[0].truths.items() if label not in known}
    if unknown:
        message = "%s rows have labels that were never trained on, such as %r. They count as wrong."
        log.warning(message, f"{sum(unknown.values()):,}", min(unknown))
    return tallies
