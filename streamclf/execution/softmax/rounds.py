"""Rounds of SGD: each lane descends through its own chunks, then the lanes' changes are merged."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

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
_LONE_ROUND = 4  # times as long: it ends in a checkpoint only, which no other lane waits for
_SETTLING_ROWS, _MOST_SETTLING = 100_000, 0.1  # a moment's work, however many lanes wait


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
        self._load_with_start = self.load + job.budget.load_of_lane(weight_bytes)
        # Long enough that moving weights costs little; short enough that a failure loses little.
        lane_bytes = max(4 * weight_bytes, 16 * job.budget.chunk_bytes)
        lane_bytes *= _LONE_ROUND if lanes == 1 else 1
        rounds = -(-chunks.size // (lanes * lane_bytes))
        self.rounds = max(min(rounds, len(chunks.slabs) // lanes), 1)
        self._cuts = _shard_cuts(tasks.layout, job.budget.chunk_bytes // 16)
        if basis := tasks.basis:  # its columns are penalised together, in the first shard
            self._cuts = [cut for cut in self._cuts if not 0 < cut <= basis.columns[-1]]
        self._in_memory: tuple[State, Softmax] | None = None  # the same weights

    def snapshot(self, state: Snapshot) -> Snapshot:
        """The state, from memory if it is there. Otherwise this frees that, to make room."""
        if self._in_memory and self._in_memory[0] == state:
            return self._in_memory[1]
        self._in_memory = None
        return state

    def _shards(self, name: str) -> tuple[State, list[tuple[str, int, int]]]:
        files = Files(name, [str(first) for first in self._cuts[:-1]])
        cuts = zip(files.names, pairwise(self._cuts), strict=True)
        return State(files, self._cuts), [(file, *cut) for file, cut in cuts]

    def _run_here(self, this_round: Round, slabs: Sequence[Slab]) -> Softmax:
        lane, self._in_memory = (self.snapshot(this_round.start), slabs), None
        return self.job.map(partial(self.tasks.run_alone, this_round), [lane], load=1)[0]

    def _run_alone(self, this_round: Round, slabs: Sequence[Slab]) -> State:
        if not self.job.executor.shares_memory:
            work = partial(self.tasks.run_alone_and_write, this_round)
            return self.job.map(work, [slabs], step=f"{this_round.name}-lanes", load=1)[0]
        model, (state, shards) = self._run_here(this_round, slabs), self._shards(this_round.name)
        self.job.map(partial(self.tasks.write_shard, model), shards)
        self._in_memory = state, model
        return state

    def _run_and_merge(self, this_round: Round, portions: Sequence[Sequence[Slab]]) -> State:
        job, name, self._in_memory = self.job, this_round.name, None
        moves = Files(f"{name}-moves", [str(lane) for lane in range(len(portions))])
        # Each task reads all the weights once, so there are only as many as can run side by side.
        each_process = min(job.budget.threads, max(int(1 / self._load_with_start), 1))
        count = min(job.resources.processes * each_process, len(portions))
        lanes = list(zip(moves.names, portions, strict=True))
        this_round = this_round._replace(load=1 / -(-count // job.resources.processes))
        work = partial(self.tasks.run_lanes, this_round, self._cuts)
        batches = [lanes[first::count] for first in range(count)]
        job.map(work, batches, step=f"{name}-lanes", load=this_round.load)
        state, shards = self._shards(name)
        work = partial(self.tasks.merge_shard, this_round, moves)
        job.map(work, shards, step=f"{name}-merge", load=job.budget.chunk_bytes / job.budget.half)
        job.workspace.delete_group(moves.group)
        return state

    def _run_round(self, this_round: Round, chunks: Sequence[Slab], is_last: bool) -> Snapshot:
        """Threads and clusters give the same weights, so a job may resume on the other."""
        job, step = self.job, f"{this_round.name}-state"
        portions = [chunks[lane :: self.lanes] for lane in range(min(self.lanes, len(chunks)))]
        if len(portions) > 1 or this_round.penalised_steps:
            return job.remember(step, partial(self._run_and_merge, this_round, portions))
        if is_last and job.executor.shares_memory and not job.has_finished(step):
            return self._run_here(this_round, chunks)  # the model's file is about to hold them
        return job.remember(step, partial(self._run_alone, this_round, chunks))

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
            share = min(_SETTLING_ROWS / self.chunks.rows, _MOST_SETTLING)
            alone = max(round(share * (last - first)), 1)
            steps = [
                (slabs[first + alone : last], own_rates),
                (slabs[first : first + alone], (sum(own_rates) / 2, own_rates[1])),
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
            this_round = Round(
                f"{self.name}{epoch}.{number}", epoch, state, own_rates, penalised_steps
            )
            after = self._run_round(this_round, slabs, is_last and number == len(steps))
            if state != start:
                self.discard(state, after)
            if isinstance(after, Softmax):
                return after
            state = after
        return state
