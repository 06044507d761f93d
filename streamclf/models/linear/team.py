"""Threads that descend through rows together, on one set of weights."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, aligned, offsets_of
from streamclf.kernels.descent import dense, sgd, stripes
from streamclf.kernels.descent.linear import ENTRIES_AHEAD
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.rows import take_rows
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.descent import Problem, Recipe
from streamclf.models.linear.examples import Examples, take_targets
from streamclf.models.linear.softmax import Softmax

_ROWS_BETWEEN_REPORTS = 1 << 14
_HINDERED = 0.4  # a thread that sleeps for this share of a lesson is waiting on one without a core
_LESSONS_BEFORE_RETRYING = 64
# A longer lesson falls out of the cache before it is learned; shorter ones keep threads in Python.
_LESSON_ENTRIES = 1 << 19
LESSON_BYTES = 24 * _LESSON_ENTRIES  # as unpacked, as dealt out, and the one before
_SLACK = ENTRIES_AHEAD + VECTOR_SIZE  # after a stripe, for kernels to look ahead into


class Lesson(NamedTuple):
    """Some rows, in the order in which they will be visited."""

    rows: Rows  # if sparse, with offsets for each stripe: [stripes, visits + 1]
    targets: Targets
    stripes: int


def lesson_rows(recipe: Recipe, problem: Problem) -> int:
    batches = _LESSON_ENTRIES / (problem.entries / problem.rows + 4) / recipe.batch_size
    return max(int(batches), 1) * recipe.batch_size


def _balanced(counts: Array, threads: int) -> Array:
    """Each band's stripe: the busiest band first, to whichever has least so far."""
    owners, loads = np.zeros(len(counts), np.uint8), [(0, stripe) for stripe in range(threads)]
    for band in np.argsort(-counts, kind="stable").tolist():
        load, owners[band] = loads[0]
        heapq.heapreplace(loads, (load + int(counts[band]) + 1, loads[0][1]))
    return owners


class Team:
    """A context. The calling thread is its first member."""

    def __init__(self, model: Softmax, recipe: Recipe, threads: int, preparers: int = 1) -> None:
        """The `threads` descend together. Work that needs no meetings may have more `preparers`."""
        self._model, self._recipe, self.threads, self._preparers = model, recipe, threads, preparers
        self._pool = ThreadPoolExecutor(max(threads, preparers, 2) - 1)
        self._owners: dict[int, Array] = {}  # for each number of stripes
        self._stripes, self._unhindered = threads, 0
        self._has_failed = False
        self._steps = aligned(threads * stripes.APART, np.int64)

    @cached_property
    def _shared(self) -> stripes.Exchange:
        threads, rows, width = self.threads, self._recipe.batch_size, len(self._model.weights.bias)
        sums = aligned(threads * rows * width, np.float32).reshape(threads, rows, width)
        return stripes.Exchange(
            self._steps,
            sums,
            sums.view(np.int32),
            aligned(rows * width, np.float32).reshape(rows, width),
            np.zeros(rows, np.float32),
            np.zeros((rows, 2 + width // VECTOR_SIZE), np.int32),
            np.empty((0, width), np.float32),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """All at once, so there may be no more items than threads."""

        def run(item: Any) -> Any:
            try:
                return function(item)
            except BaseException:
                self._has_failed = True  # or the others would wait for this one for ever
                raise

        others = [self._pool.submit(run, item) for item in items[1:]]
        return [run(items[0]), *(other.result() for other in others)]

    def in_turns(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """In order. All preparers work on the next few items whenever the caller needs one."""
        items = iter(items)
        while some := list(islice(items, self._preparers)):
            results = self.each(function, some)[::-1]
            while results:
                yield results.pop()

    def lesson(self, examples: Examples, order: Array | None = None) -> Lesson:
        rows, targets, count = examples.plain_rows, examples.targets, self._stripes
        if order is not None:
            rows, targets = take_rows(rows, order), take_targets(targets, order)
        if not isinstance(rows, SparseRows):
            return Lesson(rows, targets, min(count, -(-rows.shape[1] // dense.BAND)))
        if count == 1:
            entries = (np.append(own, np.zeros(_SLACK, own.dtype)) for own in rows[1:])
            return Lesson(SparseRows(rows.offsets[None], *entries), targets, 1)
        counts = np.zeros(stripes.BANDS, np.int64)
        stripes.count_bands(rows.columns, counts)
        if count not in self._owners:  # any will do, but a thread's cache holds what it had last
            self._owners[count] = _balanced(counts, count)
        owners = self._owners[count]
        starts = offsets_of(np.bincount(owners, counts, count).astype(np.int64))
        offsets = np.empty((count, len(rows.offsets)), np.int64)
        offsets[:, 0] = starts[:-1]
        out = SparseRows(offsets, *(np.empty(starts[-1] + _SLACK, own.dtype) for own in rows[1:]))
        out.columns[-_SLACK:] = out.values[-_SLACK:] = 0
        stripes.split_rows(rows, owners, starts[:-1].astype(np.uint64), out)
        return Lesson(out, targets, count)

    def _stripe(self, lesson: Lesson, thread: int) -> tuple[Any, Any, Array]:
        """Sparse, dense, and the scratch space for moves."""
        if isinstance(rows := lesson.rows, SparseRows):
            longest = np.diff(offsets := rows.offsets[thread]).max()
            return rows._replace(offsets=offsets), None, np.ones(longest + VECTOR_SIZE, np.float32)
        bands = -(-rows.shape[1] // dense.BAND)
        first, last = (bands * n // lesson.stripes * dense.BAND for n in (thread, thread + 1))
        gradients = np.empty((dense.AT_ONCE, self._shared.errors.shape[1]), np.float32)
        stripe = dense.DenseStripe(rows, first, min(last, rows.shape[1]), gradients)
        return None, stripe, np.empty(0, np.float32)

    def _steppers(
        self, lesson: Lesson, settings: sgd.Settings, most: int, scores: Array | None
    ) -> list[Callable[[], bool]]:
        """For each thread, what takes up to `most` steps and tells whether the lesson is over."""
        count, (steps, sums, integers, *rest) = lesson.stripes, self._shared
        shared = stripes.Exchange(
            steps[: count * stripes.APART], sums[:count], integers[:count], *rest
        )
        shared = shared if scores is None else shared._replace(scores=scores)
        common = lesson.targets, settings, self._model.weights, self._model.accumulators, shared
        owned = [self._stripe(lesson, thread) for thread in range(count)]
        return [
            partial(stripes.descend_stripe, *stripe, *common, thread, most, moves)
            for thread, (*stripe, moves) in enumerate(owned)
        ]

    def _run_stripe(
        self,
        steppers: Sequence[Callable[[], bool]],
        rows: int,
        report: Callable[[int], None],
        thread: int,
    ) -> float:
        """Returns the seconds for which this thread slept."""
        slept, reported = 0.0, 0
        while not self._has_failed:
            before = self._steps[thread * stripes.APART]
            is_finished = steppers[thread]()
            steps = self._steps[thread * stripes.APART]
            if not thread:
                done = min(int(steps) // 2 * self._recipe.batch_size, rows)
                report(done - reported)
                reported = done
            if is_finished:
                break
            if steps == before:  # the thread that this one waits for may need its core
                started = time.perf_counter()
                time.sleep(1e-5)
                slept += time.perf_counter() - started
        return slept

    def _adapt(self, share_asleep: float) -> None:
        """On a machine that is busy with other work, fewer threads wait less for each other."""
        self._unhindered = 0 if share_asleep > _HINDERED else self._unhindered + 1
        if not self._unhindered:
            self._stripes = max(self._stripes // 2, 1)
        elif self._unhindered % _LESSONS_BEFORE_RETRYING == 0:
            self._stripes = min(self._stripes * 2, self.threads)

    def descend(
        self,
        lesson: Lesson,
        rates: tuple[float, float],
        report: Callable[[int], None],
        scores: Array | None = None,
    ) -> None:
        """Update the model in place, the rate moving between `rates`. `report` counts rows.

        `scores` [rows, classes padded to whole vectors] gets each row's from before it was learned.
        """
        model, recipe, weights = self._model, self._recipe, lesson.targets.weights
        if not len(weights):
            return
        # Heavy rows must not throw the bias about.
        pace = recipe.bias_rate / recipe.rate / max(float(np.square(weights).mean()), 1)
        size, margin_pace = recipe.batch_size, recipe.margin / recipe.rate
        settings = sgd.Settings(*rates, size, model.loss.code, pace, recipe.negligible, margin_pace)
        self._steps[:] = 0
        steppers = self._steppers(lesson, settings, 2 * (_ROWS_BETWEEN_REPORTS // size + 1), scores)
        run = partial(self._run_stripe, steppers, len(weights), report)
        started = time.perf_counter()
        slept = self.each(run, range(lesson.stripes))
        self._adapt(max(slept) / (time.perf_counter() - started))
