"""Weighs each term by what it says about the class, from counts over the mixed chunks."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from streamclf.arrays import Array, SparseRows, aligned
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import current_turns
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.mixing import Chunks, read_examples
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.kernels import information
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.team import LESSON_BYTES
from streamclf.store.workspace import Workspace

_DOUBT = 4.0  # each term counts as if it were in so many more documents, of classes in proportion
_POWER = 0.25  # the weight only leans SGD's first steps one way, so a mild one is enough
_FLOOR = 0.001  # keeps a term that says nothing alone, since it may in company


@dataclass(frozen=True)
class _Counting:
    workspace: Workspace
    layout: Broadcast[Arrays]
    left_out: Holdout | None
    prior: Array
    rows_at_once: int
    most_threads: int

    def _count(self, layout: Layout, slabs: Sequence[Slab]) -> Array:
        """The counts in the layout's places, followed by those that have none."""
        counts = aligned(layout.size + layout.features - layout.head, np.uint32)
        for slab in slabs:
            chunk = read_examples(self.workspace, slab)
            used = chunk.targets.weights > 0
            used = np.flatnonzero(
                used & ~self.left_out.leaves_out(chunk) if self.left_out else used
            )
            for first in range(0, len(used), self.rows_at_once):
                some = chunk.unpacked(Packing(), used[first : first + self.rows_at_once])
                assert isinstance(some.rows, SparseRows)
                own = layout.view(counts), counts[layout.size :]
                information.count_classes(some.rows, some.targets, *own)
        return counts

    def __call__(self, task: tuple[str, Sequence[Slab]]) -> None:
        (name, slabs), layout = task, Layout.of(self.layout.get())
        threads = max(min(current_turns().threads, self.most_threads, len(slabs)), 1)
        divergences = np.empty(layout.features, np.float32)

        def add(cut: tuple[int, int]) -> None:
            for part in parts:
                counts[slice(*cut)] += part[slice(*cut)]

        def measure(cut: tuple[int, int]) -> None:
            own = layout.view(counts), counts[layout.size :], self.prior, _DOUBT
            information.divergences(*own, cut[0], divergences[slice(*cut)])

        with ThreadPoolExecutor(threads) as pool:
            portions = [slabs[first::threads] for first in range(threads)]
            counts, *parts = pool.map(partial(self._count, layout), portions)
            for work, size in [(add, len(counts)), (measure, layout.features)]:
                list(
                    pool.map(work, pairwise(np.linspace(0, size, 8 * threads, dtype=int).tolist()))
                )
        self.workspace.write(name, {"weights": (divergences + _FLOOR) ** _POWER})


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
    thread_bytes = 4 * Layout.of(layout.get()).size + chunks.bytes_in_hand + LESSON_BYTES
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
