"""The two jobs that learn as they read: a stream of any length, and one small update."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np

from streamclf.budget import Budget
from streamclf.errors import DataError, OptionError
from streamclf.execution.dask_corpus import DaskCorpus
from streamclf.execution.online.arrivals import Arrival, Course, arrivals, totals_of
from streamclf.execution.online.learner import DIVERGED, Learner, OnlineTraining, has_shortlists
from streamclf.execution.online.watching import CANNOT_LEARN_SORTED, LabelOrder, Progressive
from streamclf.execution.passes.corpus_stats import BlockStats, CorpusStats
from streamclf.execution.passes.groundwork import request_for
from streamclf.execution.passes.label_checks import new_ids
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.job import Job
from streamclf.features.defaults import settled
from streamclf.features.terms import growth_of
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.options import RunOptions, SoftmaxOptions, TextOptions
from streamclf.readers.batch import Corpus, RowReport
from streamclf.spelling import label_key

log = logging.getLogger(__name__)

_LEARNED_KINDS = ("text", "numbers")  # of encoder
_OF_HELD_OUT_ROWS = ("holdout", "early_stopping")
_OF_ALL_WEIGHTS = ("l1", "l2", "max_model_size")
_HASH_BITS = 21  # by default
_BLOCK_BYTES = 4 << 20  # smaller blocks have more words of their own; larger ones leave the cache
_SMALLEST_BLOCK = 1 << 14  # what even one row holds in memory, as bytes of input


def check_online(
    corpora: Sequence[Corpus], spec: FitSpec, options: SoftmaxOptions, run: RunOptions
) -> None:
    """Refuse whatever needs more than one pass, or more than one process."""
    if corpora[1:]:
        raise OptionError("--validation does not apply to --online, which tests on every row.")
    options.refuse("does not apply to --online, which tests on every row", *_OF_HELD_OUT_ROWS)
    options.refuse("does not apply to --online, which makes one pass", "epochs", "lanes")
    options.refuse("visits every weight, which --online does not do", *_OF_ALL_WEIGHTS)
    run.refuse("does not apply to --online, which runs in one process", "scheduler")
    run.refuse("does not apply to --online, which keeps no scratch data", "work_dir", "resume")
    if isinstance(corpus := corpora[0], DaskCorpus) or corpus.vectoriser:
        raise OptionError("--online cannot read a Dask collection, or the output of vectorize.")
    if getattr(corpus, "classes", None):
        raise OptionError(f"--class gives one label after another. {CANNOT_LEARN_SORTED}")
    if spec.earlier and spec.earlier.encoder.kind not in _LEARNED_KINDS:
        raise OptionError("--online learns text or numbers, and cannot continue a table's model.")
    if (columns := corpus.columns).text and columns.features:
        raise OptionError("--online learns text or numbers, so it takes --text or --features.")
    columns.refuse("does not apply to --online, which learns text or numbers", "categories")
    spec.rows.refuse("does not apply to --online, which takes no look at all rows", "bins", "pairs")


def _text_options(spec: FitSpec, options: SoftmaxOptions, budget: Budget) -> TextOptions:
    """A stream has no end of new terms, so they are hashed: by default into as many buckets as
    pay, if each has room for a vector of classes.
    """
    if spec.earlier:
        return spec.text
    if spec.text.term_weights == "class":
        raise OptionError("--term-weights class needs a look at all rows before any is learned.")
    if not options.online or spec.text.hash_bits:
        return settled(spec.text)
    reason = "needs a dictionary, and --online hashes its terms"
    spec.text.refuse(reason, "min_df", "max_df", "max_features")
    if spec.text.idf == "dictionary":
        raise OptionError(f"--idf dictionary {reason}.")
    bits = min(_HASH_BITS, budget.max_features(VECTOR_SIZE).bit_length() - 1)
    return settled(spec.text).replace(hash_bits=bits)


def _course(
    job: Job, corpus: Corpus, spec: FitSpec, options: SoftmaxOptions, threads: int
) -> Course:
    request, text = request_for(job, corpus, spec), _text_options(spec, options, job.budget)
    block_bytes = min(job.budget.block_bytes, _BLOCK_BYTES) / request.growth
    request = replace(request, block_bytes=int(block_bytes), is_awaited=True, kinds=())
    return Course(job, corpus, request, spec, text, options, threads)


def is_small_update(job: Job, corpus: Corpus, spec: FitSpec, options: SoftmaxOptions) -> bool:
    """Whether `update` can hold these rows at once, and do all that the options ask."""
    if spec.encoder or (spec.earlier and spec.earlier.encoder.kind not in _LEARNED_KINDS):
        return False
    if has_shortlists(spec.earlier) and not options.online:
        return False
    if options.lanes or any(getattr(options, name) for name in _OF_ALL_WEIGHTS):
        return False
    if not job.executor.shares_memory or corpus.size is None or isinstance(corpus, DaskCorpus):
        return False
    if spec.text.term_weights == "class" and not spec.earlier:
        return False
    request = request_for(job, corpus, spec)  # a table's size is known once its columns are
    if (request.kinds and not options.online) or spec.rows.bins or spec.rows.pairs:
        return False
    return job.budget.load_of_block((corpus.unpacked_size or 0) * growth_of(spec.text)) <= 1


def update(
    job: Job, corpus: Corpus, spec: FitSpec, options: SoftmaxOptions, learner: Learner
) -> Model:
    """Nothing changes until all rows have been read and found sound."""
    course = _course(job, corpus, spec, options, job.here.threads)
    with job.phase("Training"):
        parts = list(arrivals(course))
        stats, report = totals_of(parts)
        stats.account("training data", report)
        if not any(part.spill.weights.any() for part in parts):
            raise DataError("Every row has a weight of zero. Check --weight and --class-weight.")
        return learner.learn(course, parts)


class _Stream:
    """The state of one run. `take` and `finish` each leave it whole."""

    def __init__(self, course: Course, keep: Callable[[Model], None]) -> None:
        self._course, self._keep, self._learner = course, keep, Learner(course.spec.earlier)
        self._progress, self._order = Progressive(), LabelOrder()
        self._stats, self._report = CorpusStats(), RowReport()
        self._held: deque[Arrival] = deque()  # rows of the first class wait for a second
        self._held_bytes = self._dropped = self._kept_at = 0
        self._is_sound = True
        # Rows of JSON may lack a field, so a mistyped name shows only in that no row ever has it.
        self._unseen, self._has_put_off = course.request.columns, False

    def _count(self, arrival: Arrival) -> None:
        stats, had_skipped = self._stats, self._report.skipped
        self._unseen = [name for name in self._unseen if name in arrival.absent]
        stats.add(arrival.stats)
        read = sum(block.read for block in stats.blocks)
        stats.blocks = [BlockStats("", read, stats.rows, 0)]  # so that the list does not grow
        self._report.add(arrival.report)
        if self._report.skipped and not had_skipped:  # the full count may be long in coming
            log.warning("Skipping malformed rows, starting with:\n  %s", self._report.places[0])

    def _can_begin(self) -> bool:
        """A softmax over one class has no errors to learn from."""
        return bool(self._learner.model) or len({*map(label_key, self._stats.label_rows)}) > 1

    def _hold(self, arrival: Arrival) -> None:
        budget, growth = self._course.job.budget, self._course.request.growth
        self._held.append(arrival)
        self._held_bytes += max(arrival.size, _SMALLEST_BLOCK)
        while len(self._held) > 1 and budget.load_of_block(self._held_bytes * growth) > 0.5:
            if not self._dropped:
                message = "The first %s rows all have one label, so the earliest are left out. %s"
                log.warning(message, f"{self._stats.rows:,}", CANNOT_LEARN_SORTED)
            oldest = self._held.popleft()
            self._held_bytes -= max(oldest.size, _SMALLEST_BLOCK)
            self._dropped += oldest.stats.rows

    def _learn(self) -> None:
        parts, self._held, self._held_bytes = list(self._held), deque(), 0
        self._is_sound = False  # until the weights are whole again
        self._learner.learn(self._course, parts, self._progress.add)
        self._is_sound = True
        self._progress.report()

    def take(self, arrival: Arrival) -> None:
        if arrival.singly and (model := self._learner.model) and not model.classes.multilabel:
            arrival = arrival.singly()
        self._count(arrival)
        if arrival.stats.rows:
            self._order.add(arrival)
            self._hold(arrival._replace(singly=None))
            if self._can_begin():
                self._learn()
        if arrival.fault:
            raise arrival.fault
        every = self._course.options.save_every
        if every and self._progress.rows // every > self._kept_at // every and self._may_save():
            self.save()

    def _as_ids(self) -> str | None:
        course, stats, model = self._course, self._stats, self._learner.model
        if not model or stats.has_label_columns:
            return None
        labels = sum(stats.label_rows.values())
        return new_ids(course.spec.classes, model.classes, labels, course.request.labels[0])

    def _may_save(self) -> bool:
        if finding := self._as_ids():  # though so may be the first rows of very many classes
            if not self._has_put_off:
                log.warning("Nothing is saved until labels repeat. %s", finding)
            self._has_put_off = True
            return False
        if self._unseen and not self._has_put_off:
            message = "No row has had the field %r yet, so nothing is saved until one does."
            log.warning(message, self._unseen[0])
            self._has_put_off = True
        return not self._unseen

    def _model(self) -> Model:
        model, progress = self._learner.model, self._progress
        assert model
        softmax = model.classifier
        assert isinstance(softmax, Softmax)
        if not np.isfinite(softmax.accumulators.max()):
            raise DataError(DIVERGED)
        if self._course.options.calibrate:
            softmax = replace(softmax, calibration=progress.calibration(softmax))
        training = OnlineTraining(**model.training) | OnlineTraining(
            rows=progress.rows,
            rows_skipped=self._report.skipped,
            rows_without_label=self._stats.unlabelled,
            progressive_accuracy=progress.accuracy,
        )
        return replace(model, classifier=softmax, training=training)

    def save(self) -> None:
        self._keep(self._model())
        self._kept_at = self._progress.rows

    def rescue(self) -> None:
        """Keep what was learned before the run was cut short."""
        if self._is_sound and self._progress.rows and self._may_save():
            self._stats.account("training data", self._report)
            self._progress.report(at_once=True)
            self.save()
            log.warning("The model was kept as it stood after %s rows.", f"{self._kept_at:,}")
            self._order.remind()

    def finish(self) -> None:
        self._stats.account("training data", self._report)
        if self._unseen:
            raise DataError(
                f"No row has the field {self._unseen[0]!r}. Name the columns with --text, --label"
                " or --features."
            )
        if (earlier := self._course.spec.earlier) and self._course.request.index_shift is None:
            earlier.check_indexes(self._report, whole=True)  # no single block could tell
        if self._held:  # of one class, which this refuses
            self._learn()
        if self._dropped:
            log.warning("Left out the first %s rows, all of one label.", f"{self._dropped:,}")
        assert self._learner.model
        if finding := self._as_ids():
            raise DataError(finding)
        if isinstance(named := self._course.options.class_weight, dict):
            numbers = self._learner.model.classes.numbers_of(list(named))
            for name in np.array(list(named))[numbers < 0].tolist():
                log.warning("--class-weight names %r, which no row had.", name)
        self._progress.report(at_once=True)
        self.save()
        self._order.remind()


def train_online(
    job: Job,
    corpus: Corpus,
    spec: FitSpec,
    options: SoftmaxOptions,
    keep: Callable[[Model], None],
) -> None:
    """`keep` is given the model every `save_every` rows, at the end, and on an interruption."""
    # Reading takes about as long as learning, so each has half of the threads.
    course = _course(job, corpus, spec, options, max(job.here.threads // 2, 1))
    course = course._replace(request=replace(course.request, hands_on_faults=True))
    stream = _Stream(course, keep)
    # Only the main thread is interrupted. So another learns, and is never stopped halfway.
    with ThreadPoolExecutor(1) as learning, closing(arrivals(course)) as blocks:
        try:
            with job.phase("Training", corpus.size, "B"):
                for arrival in blocks:
                    learning.submit(stream.take, arrival).result()
                    job.phase.advance(arrival.consumed)
        except (KeyboardInterrupt, DataError) as error:
            if options.save_every or isinstance(error, KeyboardInterrupt):
                learning.submit(stream.rescue).result()
            raise
        with job.phase("Saving"):
            learning.submit(stream.finish).result()
