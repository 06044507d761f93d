"""Rounds of SGD: each lane descends through its own chunks, then the lanes' changes are merged."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, repeat

import numpy as np

from streamclf.execution.job import Job
from streamclf.execution.lanes import Round, Snapshot, State, Trainer
from streamclf.execution.mixing import Chunks
from streamclf.execution.shuffle import Cell
from streamclf.features.counts import scramble
from streamclf.models.layout import Layout
from streamclf.models.softmax import Softmax

_LANES_WITHOUT_SETTLING = 4


def _shard_cuts(layout: Layout, size: int) -> list[int]:
    """Ranges of features with about `size` weights and accumulators each."""
    features = np.unique(np.linspace(0, layout.features + 1, 4097).astype(np.int64))
    load = layout.starts(features) + 8 * features
    cuts = np.searchsorted(load, [*range(0, load[-1], size), load[-1]])
    return np.unique(features[cuts]).tolist()


class Descent:
    """Runs a trainer's epochs."""

    def __init__(self, job: Job, name: str, trainer: Trainer, chunks: Chunks, lanes: int) -> None:
        self.job, self.name, self.trainer = job, name, trainer
        self.chunks, self.lanes = chunks, lanes
        weight_bytes = 4 * (trainer.layout.size + trainer.layout.features)
        self.share = job.budget.share_of_lane(weight_bytes)
        # Long enough that moving weights costs little; short enough that a failure loses little.
        lane_bytes = max(4 * weight_bytes, 16 * job.budget.chunk_bytes)
        rounds = -(-chunks.size // (lanes * lane_bytes))
        self.rounds = max(min(rounds, len(chunks.cells) // lanes), 1)
        self._cuts = _shard_cuts(trainer.layout, job.budget.chunk_bytes // 16)
        self._in_memory: tuple[State, list[Softmax]] = State(), []  # lanes that equal that state

    def snapshot(self, state: State) -> Snapshot:
        """The state, from memory if it is there. Otherwise the memory is freed, to read it."""
        if self._in_memory[0] != state:
            self._in_memory = state, []
        return next(iter(self._in_memory[1]), state)

    def _merge(self, round: Round, lanes: Sequence[Snapshot]) -> State:
        shards = [(f"{round.name}/{first}", first, last) for first, last in pairwise(self._cuts)]
        self.job.map(f"{round.name}-merge", partial(self.trainer.merge_shard, round, lanes), shards)
        return State([name for name, _, _ in shards], self._cuts)

    def _run_in_memory(self, round: Round, shares: Sequence[Sequence[Cell]]) -> State:
        """The lanes fit in this process together, so only their merge need be written."""
        if self.job.has_finished(f"{round.name}-merge", len(self._cuts) - 1):
            return self._merge(round, [])
        starts = self._in_memory[1] if self._in_memory[0] == round.start else []
        self._in_memory = State(), []
        tasks = list(zip(chain(starts, repeat(round.start)), shares, strict=False))
        lanes = self.job.map("", partial(self.trainer.run_lane, round), tasks, self.share)
        state = self._merge(round, lanes)
        if not self.job.resumed:  # which may have skipped some shards
            self._in_memory = state, lanes
        return state

    def _run_through_files(self, round: Round, shares: Sequence[Sequence[Cell]]) -> State:
        self._in_memory = State(), []
        files = [f"{round.name}/lane{lane}" for lane in range(len(shares))]
        work = partial(self.trainer.run_and_write_lane, round)
        tasks = list(zip(files, shares, strict=True))
        self.job.map(f"{round.name}-lanes", work, tasks, self.share)
        lanes = [State([name], [0, self._cuts[-1]]) for name in files]
        if not round.needs_merge(len(lanes)):
            return lanes[0]
        state = self._merge(round, lanes)
        for name in files:
            self.job.workspace.delete(name)
        return state

    def _run_round(self, round: Round, cells: Sequence[Cell]) -> State:
        shares = [cells[lane :: self.lanes] for lane in range(min(self.lanes, len(cells)))]
        if self.job.cluster or len(shares) * self.share > 1:
            return self._run_through_files(round, shares)
        return self._run_in_memory(round, shares)

    def discard(self, state: State) -> None:
        if state.files:
            self.job.workspace.delete_group(state.files[0].split("/")[0])

    def _steps(
        self, epoch: int, rates: tuple[float, float]
    ) -> Iterator[tuple[list[Cell], tuple[float, float]]]:
        """The chunks and rates of each round."""
        order = np.argsort(scramble(np.arange(len(self.chunks.cells)), self.trainer.seed + epoch))
        cells = [self.chunks.cells[place] for place in order]
        # Each round but the last gives every lane the same number of chunks.
        turns = np.linspace(0, -(-len(cells) // self.lanes), self.rounds + 1).round().astype(int)
        cuts = np.minimum(turns * self.lanes, len(cells))
        at_cuts = np.interp(cuts, [0, len(cells)], rates).tolist()
        for (first, last), own_rates in zip(pairwise(cuts), pairwise(at_cuts), strict=True):
            if self.lanes <= _LANES_WITHOUT_SETTLING or last - first < 2:
                yield cells[first:last], own_rates
                continue
            # What is wrong with all rows alike, such as the balance of the classes, is corrected by
            # every lane, so the merge overshoots it. One lane alone then settles it.
            steps = [
                (cells[first + 1 : last], own_rates),
                ([cells[first]], (sum(own_rates) / 2, own_rates[1])),
            ]
            yield from steps[::-1] if self.trainer.recipe.is_penalised else steps

    def run_epoch(self, epoch: int, start: State, rates: tuple[float, float], rows: int) -> State:
        """The state after one pass over `rows` rows. `start` is left in place."""
        mean_rate, is_penalised = sum(rates) / 2, self.trainer.recipe.is_penalised
        if is_penalised:  # a penalty is weighed against all rows' gradients equally
            rates = mean_rate, mean_rate
        steps, state = list(self._steps(epoch, rates)), start
        for number, (cells, own_rates) in enumerate(steps, 1):
            penalised_steps = rows * mean_rate * (is_penalised and number == len(steps))
            round = Round(f"{self.name}{epoch}.{number}", epoch, state, own_rates, penalised_steps)
            state = self._run_round(round, cells)
            if round.start != start:
                self.discard(round.start)
        return state
