"""Weighs each term by what it says about the class, from counts over the mixed chunks."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from streamclf.arrays import Array, aligned
from streamclf.budget import machine_cores
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import current_turns
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.kernels.descent import information
from streamclf.models.linear.layout import TAIL_CLASSES, Layout
from streamclf.models.linear.team import LESSON_BYTES
from streamclf.store.workspace import Workspace

_DOUBT = 4.0  # each term counts as if it were in so many more documents, of classes in proportion
_POWER = 1 / 3  # the weight only leans SGD's first steps one way, so a mild one is enough
_FLOOR = 0.001  # keeps a term that says nothing alone, since it may in company


_COUNTS_AT_ONCE = 1 << 19  # that stay in the cache while they are added up and measured

Tally = tuple[Array, Array]  # see `count_classes`


def _added(tallies: Sequence[Tally], first: int, last: int) -> Array:
    total = np.zeros(last - first, np.uint32)
    for counts, carries in tallies:
        total += counts[first:last]
        if carries[first:last].any():
            total += carries[first:last] << 8
    return total


def _ranges(layout: Layout) -> list[tuple[int, int]]:
    """Of features, each within the head or the tail."""
    of_head = range(0, layout.head, max(_COUNTS_AT_ONCE // layout.classes, 1))
    of_tail = range(layout.head, layout.features, _COUNTS_AT_ONCE // TAIL_CLASSES)
    return list(pairwise([*of_head, *of_tail, layout.features]))


@dataclass(frozen=True)
class _Counting:
    workspace: Workspace
    layout: Broadcast[Arrays]
    left_out: Holdout | None
    prior: Array
    rows_at_once: int
    most_threads: int

    def _count(self, layout: Layout, slabs: Sequence[Slab]) -> Tally:
        size = layout.size + layout.features - layout.head
        counts, carries = aligned(size, np.uint8), aligned(size, np.uint32)
        for slab in slabs:
            chunk = read_examples(self.workspace, slab)
            is_used = chunk.targets.weights > 0
            if self.left_out:
                is_used &= ~self.left_out.leaves_out(chunk)
            used = np.flatnonzero(is_used)
            for first in range(0, len(used), self.rows_at_once):
                some = chunk.unpacked(Packing(), used[first : first + self.rows_at_once])
                information.count_classes(some.rows, some.targets, layout.view(counts), carries)
        return counts, carries

    def _measure(
        self, layout: Layout, tallies: Sequence[Tally], features: tuple[int, int]
    ) -> Array:
        (first, last), head = features, layout.head
        offsets = layout.starts(np.arange(first, last + 1))
        classes, others = layout.tail_classes[:0], np.empty(0, np.uint32)
        if first >= head:
            classes = layout.tail_classes[layout.tail_offsets[first - head] :]
            others = _added(tallies, layout.size + first - head, layout.size + last - head)
        counts, found = _added(tallies, offsets[0], offsets[-1]), np.empty(last - first, np.float32)
        information.divergences(
            offsets - offsets[0], counts, classes, others, self.prior, _DOUBT, found
        )
        return ((found + _FLOOR) ** _POWER).astype(np.float16)

    def __call__(self, task: tuple[str, Sequence[Slab]]) -> None:
        (name, slabs), layout = task, Layout.of(self.layout.get())
        threads = max(
            min(current_turns().threads, machine_cores(), self.most_threads, len(slabs)), 1
        )
        portions = [slabs[first::threads] for first in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            tallies = list(pool.map(partial(self._count, layout), portions))
            weights = list(pool.map(partial(self._measure, layout, tallies), _ranges(layout)))
        self.workspace.write(name, {"weights": np.concatenate(weights)})


def class_information(
    job: Job,
    name: str,
    chunks: Chunks,
    layout: Broadcast[Arrays],
    class_rows: Sequence[int],
    left_out: Holdout | None,
) -> Array:
    """A weight for each term. Held-out rows are left out, or they would vouch for themselves."""
    rows = np.maximum(class_rows, 1)
    thread_bytes = 2 * Layout.of(layout.get()).size + chunks.bytes_in_hand + LESSON_BYTES
    counting = _Counting(
        job.workspace,
        layout,
        left_out,
        (rows / rows.sum()).astype(np.float32),
        rows_at_once=max(LESSON_BYTES // 4 * chunks.rows // chunks.size, 1),
        most_threads=int(1 / job.budget.load_of_lane(thread_bytes)),
    )
    with job.phase("Weighing terms"):
        job.map(counting, [(file := f"{name}/weights", chunks.slabs)], step=name, load=1)
        return job.workspace.open(file).read()["weights"]
