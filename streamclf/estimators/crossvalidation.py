"""Measures a classifier on the rows that it is to be trained on, and finds doubtful labels."""

import logging
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack

from streamclf.errors import OptionError
from streamclf.estimators.inputs import as_corpus
from streamclf.estimators.neighbors import KNeighborsClassifier
from streamclf.estimators.softmax import SoftmaxClassifier
from streamclf.locations import absolute
from streamclf.metrics.figures import figures
from streamclf.metrics.folds import spread
from streamclf.metrics.report import render_report
from streamclf.metrics.thresholds import focus_for
from streamclf.options import NeighborOptions, RunOptions, SoftmaxOptions, check_names
from streamclf.options.evaluation import ThresholdOptions
from streamclf.options.folds import FoldOptions
from streamclf.options.keywords import ForCrossval
from streamclf.options.values import Path
from streamclf.readers.batch import Corpus
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.atomic import writing
from streamclf.store.mirrors import is_folder
from streamclf.store.outputs import check_output
from streamclf.store.packing import named_packing
from streamclf.store.writers import Writer, output_format, output_suffix
lazy from streamclf.execution.crossval.run import cross_validate

if TYPE_CHECKING:
    from streamclf.execution.crossval.run import Outcome

log = logging.getLogger(__name__)


def _estimator(kind: str, options: Mapping[str, Any]) -> SoftmaxClassifier | KNeighborsClassifier:
    check_names("crossval", options, [*SoftmaxClassifier.groups, NeighborOptions])
    softmax, neighbors = SoftmaxOptions.pick(options), NeighborOptions.pick(options)
    softmax.refuse("does not apply to crossval, which trains from the start", "online")
    neighbors.refuse("does not apply to crossval, which compares labels", "no_label")
    RunOptions.pick(options).refuse("does not apply to crossval", "resume")
    if kind == "knn":
        softmax.refuse("applies to softmax, not to --classifier knn")
    elif kind == "softmax":
        neighbors.refuse("needs --classifier knn")
    else:
        raise OptionError(f"--classifier must be softmax or knn, not {kind!r}.")
    chosen = KNeighborsClassifier if kind == "knn" else SoftmaxClassifier
    return chosen(**{name: own for name, own in options.items() if name in chosen._defaults()})


def _column_name(given: Any, keyword: str, corpus: Corpus) -> Any:
    """Values for each row become a column."""
    if given is None or isinstance(given, str | int):
        return given
    if not isinstance(corpus, MemoryCorpus):
        raise OptionError(
            f"--{keyword} must be the name of a column, for files, iterators and Dask collections."
            " Only data that is all in memory may have a value for each row in its place."
        )
    corpus.add_beside(name := f"{keyword} argument", given)
    return name


def _writer(output: str | None, verbatim: bool) -> Writer | None:
    if output and is_folder(output):
        raise OptionError(f"crossval writes one file, and {output} is a folder.")
    name = "results" + output_suffix(output or "-")
    if verbatim and not (output and output_format(name) == "csv"):
        raise OptionError("--verbatim applies to CSV output. The others are always unchanged.")
    return Writer(output_format(name), verbatim, named_packing(name)) if output else None


def _write_records(outcome: Outcome, writer: Writer, location: str | None) -> None:
    with writing(location) if location else nullcontext(sys.stdout.buffer) as file:
        _, guarded = writer.write(file, outcome.records(writer))
    if guarded:
        message = "Put an apostrophe before %s CSV cells that a spreadsheet would run; see %s."
        log.warning(message, f"{guarded:,}", "--verbatim")


def _result(outcome: Outcome, goal: ThresholdOptions) -> dict[str, Any]:
    known = outcome.classes.names, outcome.classes.rows, outcome.classes.multilabel
    folds = [{"fold": n} | figures(own, *known, goal) for n, own in enumerate(outcome.folds)]
    result = figures(outcome.whole, *known, goal)
    if outcome.rows_untested:
        result["rows_only_trained_on"] = outcome.rows_untested
    return result | {"folds": folds, "spread": spread(folds), "suspects": outcome.suspects}


def crossval(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    classifier: Literal["softmax", "knn"] = "softmax",
    folds: int | None = None,
    group: Any = None,
    time: Any = None,
    output: Path | None = None,
    verbatim: bool = False,
    report: Path | None = None,
    positive: Any = None,
    precision: float | None = None,
    recall: float | None = None,
    **options: Unpack[ForCrossval],
) -> dict[str, Any]:
    """`evaluate`'s figures, with each row answered by a model that was not trained on it.

    The result also has each of the `folds`' own figures, their `spread`, and the `suspects`, whose
    labels are most likely wrong. `output` is a file for every row's answer. `group` and `time` name
    a column; for data in memory they may be a value for each row. Any other option is one of the
    `classifier`'s.
    """
    estimator, corpus = _estimator(classifier, options), as_corpus(X, y, sample_weight)
    marks = {n: _column_name(own, n, corpus) for n, own in [("group", group), ("time", time)]}
    division = FoldOptions.pick({"folds": folds, **marks})
    goal = ThresholdOptions(positive, precision, recall)
    location = None if output in (None, "-") else estimator._destination(output or "")
    writer = _writer(location or ("-" if output else None), verbatim)
    page = estimator._destination(report) if report else None
    for each in filter(None, (location, page)):
        check_output(each, "file", [corpus])
    if location and page and absolute(location) == absolute(page):
        raise OptionError("--output and --report name the same file.")

    spec, focus = estimator._spec(corpus), partial(focus_for, goal, for_report=bool(page))
    own = (NeighborOptions if classifier == "knn" else SoftmaxOptions).pick(options)
    with estimator._job([corpus], location) as job:
        outcome = cross_validate(
            job, corpus, spec, own, division, focus, keeps_answers=bool(writer)
        )
        if writer:
            with job.phase("Writing"):
                _write_records(outcome, writer, location)
    result = _result(outcome, goal)
    if page:
        with writing(page) as file:
            file.write(render_report(result, outcome.whole, [], {}).encode())
    return result
