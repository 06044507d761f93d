"""Filters data in memory and Dask collections, into containers like their own."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclf.estimators.inputs import as_corpus
from streamclf.execution.dask_collections import filter_partitions
from streamclf.execution.predict.filtering import report_cut
from streamclf.execution.predict.inference import Inference
from streamclf.execution.predict.ranking import find_cut
from streamclf.models.selection import Verdicts, above, count_of
from streamclf.readers.copies.memory import chosen_rows

if TYPE_CHECKING:
    from streamclf.estimators.classifier import Classifier

_NO_ROWS = np.empty((0, 2), np.float32)


def kept_in_memory(
    classifier: "Classifier", data: Any, verdicts: Verdicts, top: float | None
) -> Any:
    scores, kept = classifier._array(verdicts, _NO_ROWS, data).T
    if top and len(scores):
        count = count_of(top, len(scores))
        threshold = np.partition(scores, -count)[-count]
        report_cut(threshold, int((scores >= threshold).sum()) - count)
        kept = above(scores, threshold, count - int((scores > threshold).sum()))
    return chosen_rows(data, kept > 0)


def _kept_of_partition(judge: Any, cut: tuple[float, int] | None, part: Any) -> Any:
    scores, kept = judge(part).T
    return chosen_rows(part, above(scores, *cut) if cut else kept > 0)


def kept_lazily(classifier: "Classifier", data: Any, verdicts: Verdicts, top: float | None) -> Any:
    """Finding the threshold of a `top` share computes the collection once, at once."""
    work = partial(_kept_of_partition, classifier._on_partitions(verdicts, _NO_ROWS))
    if not top:
        return filter_partitions(data, lambda number: partial(work, None))
    with classifier._job([corpus := as_corpus(data)]) as job:
        inference = Inference(job, classifier._model, corpus, classifier._examiner())
        cut = find_cut(inference, verdicts, top)
    report_cut(cut.threshold, cut.ties_left)
    ties = dict(enumerate(cut.ties_of_split))
    return filter_partitions(data, lambda n: partial(work, (cut.threshold, ties.get(n, 0))))
