"""Rounds of SGD: each lane descends through its own chunks, then the lanes' changes are merged."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, repeat

import numpy as np

from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.lane_tasks import LaneTasks, Round, Snapshot, State
from streamclf.execution.softmax.mixing import Chunks
from streamclf.features.randomness import scramble
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import LESSON_BYTES
from streamclf.store.workspace import Files

_LANES_WITHOUT_SETTLING = 4


def _shard_cuts(layout: Layout, size: int) -> list[int]:
    """Ranges of features with about `size` weights and accumulators each."""
    features = np.unique(np.linspace(0, layout.features + 1, 4097).astype(np.int64))
    load = layout.starts(features) + 8 * features
    cuts = np.searchsorted(load, [*range(0, load[-1], size), load[-1]])
    return np.unique(features[cuts]).tolist()


class Trainer:
    """Runs epochs, as rounds of its lanes' tasks."""

    def __init__(self, job: Job, name: str, tasks: LaneTasks, chunks: Chunks, lanes: int) -> None:
        self.job, self.name, self.tasks = job, name, tasks
        self.chunks, self.lanes = chunks, lanes
        weight_bytes = 4 * (tasks.layout.size + tasks.layout.features)
        self.load = job.budget.load_of_lane(weight_bytes + chunks.bytes_in_hand + LESSON_BYTES)
        # Long enough that moving weights costs little; short enough that a failure loses little.
        lane_bytes = max(4 * weight_bytes, 16 * job.budget.chunk_bytes)
        rounds = -(-chunks.size // (lanes * lane_bytes))
        self.rounds = max(min(rounds, len(chunks.slabs) // lanes), 1)
        self._cuts = _shard_cuts(tasks.layout, job.budget.task_bytes // 64)
        if basis := tasks.basis:  # its columns are penalised together, in the first shard
            self._cuts = [cut for cut in self._cuts if not 0 < cut <= basis.columns[-1]]
        self._in_memory: tuple[State, list[Softmax]] = State(), []  # lanes that equal that state

    def snapshot(self, state: Snapshot) -> Snapshot:
        """The state, from memory if it is there. Otherwise this frees the lanes, to make room."""
        if isinstance(state, Softmax):
            return state
        if self._in_memory[0] != state:
            self._in_memory = state, []
        return next(iter(self._in_memory[1]), state)

    def _merge(self, this_round: Round, lanes: Sequence[Snapshot]) -> State:
        files = Files(this_round.name, [str(first) for first in self._cuts[:-1]])
        shards = [(name, *cut) for name, cut in zip(files.names, pairwise(self._cuts), strict=True)]
        # Lanes in memory take on every shard of the result, so none may be skipped as finished.
        step = None if isinstance(lanes[0], Softmax) else f"{this_round.name}-merge"
        self.job.map(partial(self.tasks.merge_shard, this_round, lanes), shards, step=step)
        return State(files, self._cuts)

    def _run_lanes(self, this_round: Round, portions: Sequence[Sequence[Slab]]) -> list[Softmax]:
        starts = self._in_memory[1] if self._in_memory[0] == this_round.start else []
        self._in_memory = State(), []
        items = list(zip(chain(starts, repeat(this_round.start)), portions, strict=False))
        return self.job.map(partial(self.tasks.run_lane, this_round), items, load=this_round.load)

    def _run_in_memory(self, this_round: Round, portions: Sequence[Sequence[Slab]]) -> State:
        """The lanes fit in this process together, so only their merge need be written."""
        lanes = self._run_lanes(this_round, portions)
        self._in_memory = self._merge(this_round, lanes), lanes
        return self._in_memory[0]

    def _run_through_files(self, this_round: Round, portions: Sequence[Sequence[Slab]]) -> State:
        self._in_memory, name = (State(), []), this_round.name
        files = Files(name, [f"lane{lane}" for lane in range(len(portions))])
        work = partial(self.tasks.run_and_write_lane, this_round)
        items = list(zip(files.names, portions, strict=True))
        self.job.map(work, items, step=f"{name}-lanes", load=this_round.load)
        lanes = [self.tasks.whole_state(name, item) for item in files.items]
        if not this_round.needs_merge(len(lanes)):
            return lanes[0]
        state = self._merge(this_round, lanes)
        for file in files.names:
            self.job.workspace.delete(file)
        return state

    def _run_round(self, this_round: Round, chunks: Sequence[Slab], is_last: bool) -> Snapshot:
        """Every way gives the same weights, so a job may resume in another."""
        portions = [chunks[lane :: self.lanes] for lane in range(min(self.lanes, len(chunks)))]
        fits_here = self.job.executor.shares_memory and len(portions) * self.load <= 1
        step = f"{this_round.name}-state"
        is_final = is_last and not this_round.needs_merge(len(portions))
        if is_final and fits_here and not self.job.has_finished(step):
            return self._run_lanes(this_round, portions)[0]  # the model's file is about to hold it
        run = self._run_in_memory if fits_here else self._run_through_files
        return self.job.remember(step, partial(run, this_round, portions))

    def discard(self, state: Snapshot, successor: Snapshot | None = None) -> None:
        """Unless its successor is only in memory, since a resumed job then needs this state."""
        if isinstance(state, State) and state.cuts and not isinstance(successor, Softmax):
            self.job.workspace.delete_group(state.files.group)

    def _steps(
        self, epoch: int, rates: tuple[float, float]
    ) -> Iterator[tuple[list[Slab], tuple[float, float]]]:
        """The chunks and rates of each round."""
        order = np.argsort(scramble(np.arange(len(self.chunks.slabs)), self.tasks.seed + epoch))
        slabs = [self.chunks.slabs[place] for place in order]
        # Each round but the last gives every lane the same number of chunks.
        turns = np.linspace(0, -(-len(slabs) // self.lanes), self.rounds + 1).round().astype(int)
        cuts = np.minimum(turns * self.lanes, len(slabs))
        at_cuts = np.interp(cuts, [0, len(slabs)], rates).tolist()
        for (first, last), own_rates in zip(pairwise(cuts), pairwise(at_cuts), strict=True):
            if self.lanes <= _LANES_WITHOUT_SETTLING or last - first < 2:
                yield slabs[first:last], own_rates
                continue
            # What is wrong with all rows alike, such as the balance of the classes, is corrected by
            # every lane, so the merge overshoots it. One lane alone then settles it.
            steps = [
                (slabs[first + 1 : last], own_rates),
                ([slabs[first]], (sum(own_rates) / 2, own_rates[1])),
            ]
            yield from steps[::-1] if self.tasks.recipe.is_penalised else steps

    def run_epoch(
        self, epoch: int, start: State, rates: tuple[float, float], rows: int, is_last: bool
    ) -> Snapshot:
        """The state after one pass over `rows` rows. `start` is left in place."""
        mean_rate, is_penalised = sum(rates) / 2, self.tasks.recipe.is_penalised
        if is_penalised:  # a penalty is weighed against all rows' gradients equally
            rates = mean_rate, mean_rate
        steps, state = list(self._steps(epoch, rates)), start
        for number, (slabs, own_rates) in enumerate(steps, 1):
            penalised_steps = rows * mean_rate if is_penalised and number == len(steps) else 0
            side_by_side = -(-min(self.lanes, len(slabs)) // self.job.executor.processes)
            name, load = f"{self.name}{epoch}.{number}", max(self.load, 1 / side_by_side)
            this_round = Round(name, epoch, state, own_rates, penalised_steps, load)
            after = self._run_round(this_round, slabs, is_last and number == len(steps))
            if state != start:
                self.discard(state, after)
            if isinstance(after, Softmax):
                return after
            state = after
        return state
