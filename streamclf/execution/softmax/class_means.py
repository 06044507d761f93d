"""One pass for the mean of each class's numbers, from which training on many classes starts."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamclf.arrays import Array
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.softmax.lane_tasks import LaneTasks, State
from streamclf.execution.softmax.mixing import read_examples
from streamclf.execution.softmax.rounds import Trainer
from streamclf.features.packing import Packing
from streamclf.kernels.descent.losses import SIGMOIDS
from streamclf.models.linear.discriminant import ClassSums, sums_bytes


def _sums(tasks: LaneTasks, columns: Array, slabs: Sequence[Slab]) -> ClassSums:
    """Held-out rows are left out, or they would vouch for themselves."""
    sums, packing = ClassSums(tasks.layout.classes, columns), Packing(**tasks.packing.get())
    for slab in slabs:
        chunk = read_examples(tasks.workspace, slab)
        order = np.argsort(chunk.keys)  # sums of floats depend on it
        order = order[~tasks.left_out.leaves_out(chunk)[order]] if tasks.left_out else order
        for first in range(0, len(order), tasks.lesson_rows):
            some = chunk.unpacked(packing, order[first : first + tasks.lesson_rows])
            rows = basis.apply(some.plain_rows) if (basis := tasks.basis) else some.plain_rows
            sums.add(rows, some.targets)
    return sums


def _write_start(
    tasks: LaneTasks, columns: Array, group: str, task: tuple[State, Sequence[Slab]]
) -> State:
    start, slabs = task
    sums = _sums(tasks, columns, slabs)
    if not sums.rows.any():
        return start
    found = sums.discriminant(one_against_all=tasks.loss.code == SIGMOIDS)
    model = tasks.model(start)
    tasks.layout.matrix(model.parameters)[columns] = found.weights
    model.bias[:] = found.bias
    # The rows have been seen once, so the first steps must be no longer than after an epoch.
    model.accumulators[columns] += sums.squares / tasks.mean_weight
    state = tasks.whole_state(group, "weights")
    tasks.write(state.files.names[0], model.parameters, model.accumulators)
    return state


def start_from_means(trainer: Trainer, start: State, columns: Array) -> State:
    """`start` with weights for these columns of the head, and the bias that goes with them."""
    job, tasks, name = trainer.job, trainer.tasks, f"{trainer.name}-means"
    if not len(columns) or sums_bytes(tasks.layout.classes, len(columns)) > job.budget.half:
        return start
    job.limit_blas()
    with job.phase("Averaging classes"):
        work = partial(_write_start, tasks, columns, name)
        return job.map(work, [(start, trainer.chunks.slabs)], step=name, load=1)[0]
