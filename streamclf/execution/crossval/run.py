"""Cross-validation: one first pass, then a model for each fold, trained on the other folds."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamclf import heap
from streamclf.errors import DataError, OptionError
from streamclf.execution.crossval.annex import annexed
from streamclf.execution.crossval.apart import Apart
from streamclf.execution.crossval.periods import cut_into_periods
from streamclf.execution.crossval.records import described, encoded_records, text_column
from streamclf.execution.crossval.roster import RosterScanner
from streamclf.execution.crossval.testing import Findings, answer_for_fold
from streamclf.execution.crossval.together import Together, can_share_rows
from streamclf.execution.crossval.units import stratify
from streamclf.execution.knn.build import index_rows
from streamclf.execution.knn.search import Searching
from streamclf.execution.passes.dry_run import check_scratch_space
from streamclf.execution.passes.groundwork import Groundwork, lay_groundwork, request_for
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.predict.inference import Examiner, Scoring
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.train import learn, prepare_for_training
from streamclf.features.tables.encoder import TableEncoder
from streamclf.metrics.tally import Focus, Tally
from streamclf.models.classes import Classes
from streamclf.models.model import Model
from streamclf.options import NeighborOptions, SoftmaxOptions
from streamclf.options.folds import FoldOptions
from streamclf.readers.batch import Corpus, Request
from streamclf.readers.columns import plain
from streamclf.store.writers import EncodedTable, Writer

log = logging.getLogger(__name__)

ClassifierOptions = SoftmaxOptions | NeighborOptions


class Outcome(NamedTuple):
    classes: Classes
    folds: list[Tally]
    whole: Tally
    suspects: list[dict[str, Any]]
    rows_untested: int  # the earliest, which are only trained on
    records: Callable[[Writer], Iterator[EncodedTable]]  # while the job lasts


def _request(job: Job, corpus: Corpus, spec: FitSpec, folds: FoldOptions) -> Request:
    if isinstance(spec.encoder, TableEncoder):
        raise OptionError(
            "crossval cannot take vectorize's output of a table: its bins and pairs were chosen"
            " with the labels of all rows, which would flatter the figures. Give it the table."
        )
    if corpus.vectoriser:
        folds.refuse("names a column, and vectorize's output has none", "group", "time")
    if (folds.group or folds.time) and not corpus.paths:
        # A file is checked as it is opened, but a partition or a batch may lack any column.
        corpus.request(Request(group=folds.group, time=folds.time), labelled=True)
    request = request_for(job, corpus, spec)
    if plain(folds.group or folds.time or "") in map(plain, request.labels):
        flag = "--group" if folds.group else "--time"
        raise OptionError(f"{flag} names the label, so no fold would train on its own classes.")
    return replace(request, id=corpus.columns.id, group=folds.group, time=folds.time)


def _warn_of_rare_classes(classes: Classes, count: int) -> None:
    if len(rare := np.flatnonzero(np.isin(classes.rows, range(1, count)))):
        message = (
            "%s classes, such as %r, have fewer rows than there are folds. Some folds lack them."
        )
        log.warning(message, f"{len(rare):,}", classes.names[rare[0]])


def _train_softmax(
    job: Job, ground: Groundwork, spec: FitSpec, options: SoftmaxOptions, all_rows: int
) -> Model:
    """It is calibrated if a model of `all_rows` would be, so that a threshold carries over."""
    return learn(job, prepare_for_training(job, ground, spec, options, all_rows), spec, options)


def _divide(
    job: Job, ground: Groundwork, spec: FitSpec, options: ClassifierOptions, folds: FoldOptions
) -> Apart | Together:
    """Gives each row its fold, and returns the way to train on the others."""
    dealt = None
    with job.phase("Dividing the rows"):
        if folds.time:
            cut_into_periods(job, ground.scan, folds.time, folds.folds)
        else:
            dealt = stratify(job, ground, folds, spec.rows.seed)
    _warn_of_rare_classes(ground.model.classes, folds.folds)
    if isinstance(options, NeighborOptions):
        fit = partial(index_rows, options=options)
    elif dealt and can_share_rows(ground, options):
        return Together(job, ground, spec, options, dealt)
    else:
        fit = partial(_train_softmax, spec=spec, options=options, all_rows=ground.scan.stats.rows)
    return Apart(job.workspace, ground, spec, fit, only_earlier=bool(folds.time))


def _examiner(ground: Groundwork, options: ClassifierOptions) -> Examiner:
    if isinstance(options, SoftmaxOptions):
        return Scoring()
    return Searching(options, 0 if ground.model.encoder.sparse else ground.model.encoder.width)


def cross_validate(
    job: Job,
    corpus: Corpus,
    spec: FitSpec,
    options: ClassifierOptions,
    folds: FoldOptions,
    focus_for: Callable[[Classes], Focus],
    *,
    keeps_answers: bool,
) -> Outcome:
    request = _request(job, corpus, spec, folds)
    check_scratch_space(job, corpus, request, spec, for_folds=True)
    ground = lay_groundwork(job, corpus, spec, request=request, scanning=RosterScanner)
    scan, classes, examiner = ground.scan, ground.model.classes, _examiner(ground, options)
    focus, way = focus_for(classes), _divide(job, ground, spec, options, folds)
    inform, job.phase.inform = job.phase.inform, log.debug  # of each fold's epochs
    if not ground.model.encoder.unit_rows:  # a fold's own encoder may give dense rows
        job.limit_blas()
    quoted_column = text_column(ground)
    del ground  # the budget has room for one dictionary, and each fold needs that
    job.forget_broadcasts()
    heap.trim()

    def test(fold: int) -> Findings:
        with annexed(job, f"fold{fold}", way.shared_groups) as own:
            try:
                trained = way.train(own, fold)
            except DataError as error:
                raise DataError(f"Fold {fold} cannot be trained. {error.in_flags}") from None
            with job.phase("Testing", None, "rows"):
                asked = fold, trained, examiner, focus
                return answer_for_fold(own, job.workspace, *asked, keeps_answers=keeps_answers)

    findings = []
    for fold in range(folds.folds):
        findings.append(found := test(fold))
        heap.trim()  # Arrow, which writes the answers, cannot reuse what training freed
        rows = found.tally.rows_read = found.tally.rows
        message = "Fold %d: accuracy %.2f%% on %s rows."
        inform(message, fold, 100 * found.tally.hits[0] / rows, f"{rows:,}")
    whole, suspects = Findings.total(findings)
    whole.unlabelled = scan.stats.unlabelled
    whole.rows_read += whole.unlabelled + scan.report.skipped
    return Outcome(
        classes,
        [own.tally for own in findings],
        whole,
        described(job, corpus, request, scan, quoted_column, suspects),
        scan.stats.rows - whole.rows,
        partial(encoded_records, job, scan, classes, request.id),
    )
