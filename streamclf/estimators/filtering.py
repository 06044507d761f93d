"""A classifier's `filter`: to an output, or into a container like the data's own."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclf.errors import OptionError
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.dask_collections import filter_partitions
from streamclf.execution.predict.filtering import Filtering, report_cut
from streamclf.execution.predict.inference import Inference
from streamclf.execution.predict.ranking import find_cut
from streamclf.execution.runtime.executor import is_lazy
from streamclf.models.selection import Verdicts, above, count_of
from streamclf.options.output import FilterOptions
from streamclf.options.values import Path
from streamclf.readers.batch import Corpus
from streamclf.readers.conversion import is_one_record
from streamclf.readers.copies.memory import chosen_rows
from streamclf.readers.iterables import batch_source

if TYPE_CHECKING:
    from streamclf.estimators.classifier import Classifier

_NO_ROWS = np.empty((0, 2), np.float32)


def _kept_in_memory(
    classifier: Classifier, data: Any, verdicts: Verdicts, top: float | None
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


def _kept_lazily(classifier: Classifier, data: Any, verdicts: Verdicts, top: float | None) -> Any:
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


def filter_rows(
    classifier: Classifier,
    data: Any,
    options: FilterOptions,
    output: Path | None,
    rejects: Path | None,
) -> Any:
    model, examiner = classifier._model, classifier._examiner()
    verdicts = Verdicts.of(options, model)
    data = [data] if is_one_record(data) else data
    if output is None and rejects is not None:
        raise OptionError("--rejects needs -o, where the kept rows go.")
    if output is None and is_lazy(data):
        return _kept_lazily(classifier, data, verdicts, options.top)
    if output is None and not isinstance(data, Corpus) and not batch_source(data):
        return _kept_in_memory(classifier, data, verdicts, options.top)

    outputs = [classifier._destination(path) for path in (output, rejects) if path is not None]
    corpus, filtering = as_corpus(data), Filtering.to(outputs, verdicts, options.top)
    filtering.check(corpus, resuming=vars(classifier)["resume"])
    settings = None
    if filtering.is_mirror:
        settings = repr([verdicts, options.top, len(outputs), examiner, model.fingerprint()])
    with classifier._job(
        [corpus], filtering.beside, settings, on_disk=bool(outputs), mirrors=filtering.is_mirror
    ) as job:
        inference = Inference(
            job, model, corpus, examiner, copies=True, by_file=filtering.is_mirror
        )
        return filtering.write(inference) if outputs else filtering.table(inference)
