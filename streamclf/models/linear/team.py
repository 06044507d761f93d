"""Threads that descend through chunks together, on one set of weights."""

import heapq
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, aligned, offsets_of
from streamclf.kernels import sgd, stripes
from streamclf.kernels.linear import ENTRIES_AHEAD
from streamclf.kernels.losses import Targets
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.descent import Recipe
from streamclf.models.linear.examples import Examples, take_targets
from streamclf.models.linear.softmax import Softmax

_ROWS_BETWEEN_REPORTS = 1 << 14
_HINDERED = 0.4  # a thread that sleeps for this share of a chunk is waiting on one without a core
_CHUNKS_BEFORE_RETRYING = 8
_SLACK = ENTRIES_AHEAD + VECTOR_SIZE  # after a stripe, for kernels to look ahead into


class Lesson(NamedTuple):
    """A chunk's rows, in the order in which they will be visited."""

    rows: Rows  # if sparse, with offsets for each stripe: [stripes, visits + 1]
    targets: Targets
    order: Array  # of dense rows, which are left where they are


def _balanced(counts: Array, threads: int) -> Array:
    """Each band's stripe: the busiest band first, to whichever has least so far."""
    owners, loads = np.zeros(len(counts), np.uint8), [(0, stripe) for stripe in range(threads)]
    for band in np.argsort(-counts, kind="stable").tolist() if threads > 1 else ():
        load, owners[band] = loads[0]
        heapq.heapreplace(loads, (load + int(counts[band]) + 1, loads[0][1]))
    return owners


class Team:
    """A context. The calling thread is its first member."""

    def __init__(self, model: Softmax, recipe: Recipe, threads: int) -> None:
        self._model, self._recipe, self.threads = model, recipe, threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))
        self._owners: dict[int, Array] = {}  # for each number of stripes
        self._stripes, self._unhindered = threads, 0
        self._has_failed = False
        rows, width = recipe.batch_size, len(model.weights.bias)
        sums = aligned(threads * rows * width, np.float32).reshape(threads, rows, width)
        self._shared = stripes.Exchange(
            aligned(threads * stripes.APART, np.int64),
            sums,
            sums.view(np.int32),
            aligned(rows * width, np.float32).reshape(rows, width),
            np.zeros(rows, np.float32),
            np.zeros((rows, 2 + width // VECTOR_SIZE), np.int32),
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

    def lesson(self, examples: Examples, order: Array) -> Lesson:
        rows = examples.rows
        if not isinstance(rows, SparseRows):
            return Lesson(rows, examples.targets, order)
        counts = np.zeros(stripes.BANDS, np.int64)
        stripes.count_bands(rows, np.bincount(order, minlength=len(rows.offsets) - 1), counts)
        count = self._stripes
        if count not in self._owners:  # any will do, but a thread's cache holds what it had last
            self._owners[count] = _balanced(counts, count)
        owners = self._owners[count]
        starts = offsets_of(np.bincount(owners, counts, count).astype(np.int64))
        offsets = np.empty((count, len(order) + 1), np.int64)
        offsets[:, 0] = starts[:-1]
        out = SparseRows(offsets, *(np.empty(starts[-1] + _SLACK, own.dtype) for own in rows[1:]))
        out.columns[-_SLACK:] = out.values[-_SLACK:] = 0
        stripes.split_rows(rows, order, owners, starts[:-1].astype(np.uint64), out)
        return Lesson(out, take_targets(examples.targets, order), order)

    def _run_stripe(
        self, lesson: Lesson, settings: sgd.Settings, report: Callable[[int], None], thread: int
    ) -> float:
        """Returns the seconds for which this thread slept."""
        assert isinstance(lesson.rows, SparseRows)
        count = len(lesson.rows.offsets)
        stripe = lesson.rows._replace(offsets=lesson.rows.offsets[thread])
        counters, sums, integers, *rest = self._shared
        shared = stripes.Exchange(
            counters[: count * stripes.APART], sums[:count], integers[:count], *rest
        )
        slept = 0.0
        moves = np.ones(np.diff(stripe.offsets).max() + VECTOR_SIZE, np.float32)
        weights = self._model.weights, self._model.accumulators
        most, reported = 2 * (_ROWS_BETWEEN_REPORTS // settings.batch_size + 1), 0
        while not self._has_failed:
            before = shared.steps[thread * stripes.APART]
            own = stripe, lesson.targets, settings, *weights, shared, thread, most, moves
            is_finished = stripes.descend_stripe(*own)
            steps = shared.steps[thread * stripes.APART]
            if not thread:
                done = min(int(steps) // 2 * settings.batch_size, len(lesson.order))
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
        elif self._unhindered % _CHUNKS_BEFORE_RETRYING == 0:
            self._stripes = min(self._stripes * 2, self.threads)

    def descend(
        self, lesson: Lesson, rates: tuple[float, float], report: Callable[[int], None]
    ) -> None:
        """Update the model in place, the rate moving between `rates`. `report` counts rows."""
        model, recipe, (rows, targets, order) = self._model, self._recipe, lesson
        if not len(order):
            return
        # Heavy rows must not throw the bias about.
        weights = targets.weights if isinstance(rows, SparseRows) else targets.weights[order]
        pace = recipe.bias_rate / recipe.rate / max(float(np.square(weights).mean()), 1)
        size, margin_pace = recipe.batch_size, recipe.margin / recipe.rate
        settings = sgd.Settings(*rates, size, model.loss.code, pace, recipe.negligible, margin_pace)
        if isinstance(rows, SparseRows):
            self._shared.steps[:] = 0
            started, run = time.perf_counter(), partial(self._run_stripe, lesson, settings, report)
            slept = self.each(run, range(len(rows.offsets)))
            self._adapt(max(slept) / (time.perf_counter() - started))
            return
        errors, matrix = self._shared.errors, model.layout.matrix(model.parameters)
        weighing = model.weights, model.accumulators
        sgd.descend_dense(rows, targets, order, settings, *weighing, errors, matrix)
        report(len(order))
