"""Rounds of SGD: each lane descends through its own chunks, then the lanes' changes are merged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, aligned
from streamclf.errors import DataError
from streamclf.execution.job import Job
from streamclf.execution.mixing import Chunks, read_examples
from streamclf.execution.shuffle import Cell
from streamclf.execution.tasks import Shared, report_progress
from streamclf.features.counts import scramble
from streamclf.models.descent import Recipe, descend, merge
from streamclf.models.layout import Layout
from streamclf.models.softmax import Softmax
from streamclf.store.workspace import Workspace

_ROWS_BETWEEN_REPORTS = 1 << 14
_LANES_WITHOUT_SETTLING = 4


class State(NamedTuple):
    """Weights in the workspace: file i has the features from `cuts[i]`. No files means zeros."""

    files: Sequence[str] = ()
    cuts: Sequence[int] = ()


class Round(NamedTuple):
    name: str
    epoch: int
    start: State
    rates: tuple[float, float]
    penalised_steps: float  # see `merge`


@dataclass(frozen=True)
class Trainer:
    """All that a task needs to train, small enough to send with each."""

    workspace: Workspace
    shape: tuple[int, int]  # classes, head
    tail: Shared[Mapping[str, Array]]
    recipe: Recipe
    independent: bool
    mean_weight: float
    visits: Array  # see `visits_by_class`
    seed: int
    sparing: bool  # whether held-out rows are left out

    @property
    def layout(self) -> Layout:
        tail = self.tail.get()
        return Layout(*self.shape, tail["tail_offsets"], tail["tail_classes"])

    def read(self, state: State, first: int, last: int) -> tuple[Array, Array]:
        """The parameters and accumulators of a range of features."""
        layout = self.layout
        start, stop = layout.starts(np.array([first, last]))
        parameters = aligned(stop - start, np.float32, zeroed=not state.files)
        accumulators = np.full(last - first, self.recipe.initial_accumulator, np.float32)
        for name, (own_first, own_last) in zip(state.files, pairwise(state.cuts), strict=True):
            low, high = max(first, own_first), min(last, own_last)
            if low < high:
                base, begin, end = layout.starts(np.array([own_first, low, high]))
                file = self.workspace.open(name)
                with file.opened() as handle:
                    file.read_into(
                        handle, "parameters", begin - base, parameters[begin - start : end - start]
                    )
                    file.read_into(
                        handle,
                        "accumulators",
                        low - own_first,
                        accumulators[low - first : high - first],
                    )
        return parameters, accumulators

    def write(self, name: str, parameters: Array, accumulators: Array) -> State:
        if not np.isfinite(accumulators.max(initial=0)):
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        self.workspace.write(name, {"parameters": parameters, "accumulators": accumulators})
        return State([name], [0, len(accumulators)])

    def model(self, state: State) -> Softmax:
        return Softmax(
            self.layout, *self.read(state, 0, self.layout.features + 1), self.independent
        )

    def _descend(self, model: Softmax, cell: Cell, epoch: int, rates: Array) -> None:
        examples = read_examples(self.workspace, cell)
        order = np.argsort(scramble(examples.keys, self.seed + epoch))
        order = order[~examples.held_out[order]] if self.sparing else order
        targets = examples.targets
        visits = (
            np.ones(len(examples.keys), np.uint8)
            if self.independent
            else self.visits[targets.classes]
        )
        np.divide(targets.weights, np.float32(self.mean_weight) * visits, out=targets.weights)
        order = order.repeat(visits[order])
        cuts = np.append(np.arange(0, len(order), _ROWS_BETWEEN_REPORTS), len(order))
        at_cuts = np.interp(cuts, [0, max(len(order), 1)], rates).tolist()
        for (start, stop), own_rates in zip(pairwise(cuts), pairwise(at_cuts), strict=True):
            descend(model, examples, order[start:stop], self.recipe, own_rates)
            report_progress(int(stop - start))

    def run_lane(self, round: Round, cells: Sequence[Cell]) -> Softmax:
        model, rates = self.model(round.start), np.linspace(*round.rates, len(cells) + 1)
        for number, cell in enumerate(cells):
            self._descend(model, cell, round.epoch, rates[number : number + 2])
        return model

    def run_and_write_lane(self, round: Round, lane: tuple[str, Sequence[Cell]]) -> None:
        model = self.run_lane(round, lane[1])
        self.write(lane[0], model.parameters, model.accumulators)

    def merge_shard(
        self, round: Round, lanes: Sequence[State | Softmax], shard: tuple[str, int, int]
    ) -> None:
        name, first, last = shard
        offsets, has_bias = (
            self.layout.starts(np.arange(first, last + 1)),
            last > self.layout.features,
        )

        def part_of(lane: State | Softmax) -> tuple[Array, Array]:
            if isinstance(lane, State):
                return self.read(lane, first, last)
            return lane.parameters[offsets[0] : offsets[-1]], lane.accumulators[first:last]

        settings = sum(round.rates) / 2, round.penalised_steps, has_bias, self.recipe
        merged = merge(part_of(round.start), map(part_of, lanes), offsets - offsets[0], *settings)
        self.write(name, *merged)


def _shard_cuts(layout: Layout, size: int) -> list[int]:
    """Ranges of features with about `size` weights and accumulators each."""
    features = np.unique(np.linspace(0, layout.features + 1, 4097).astype(np.int64))
    load = layout.starts(features) + 8 * features
    return np.unique(
        features[np.searchsorted(load, [*range(0, load[-1], size), load[-1]])]
    ).tolist()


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

    def _run_round(self, round: Round, cells: Sequence[Cell]) -> State:
        job, trainer, merging = self.job, self.trainer, f"{round.name}-merge"
        shares = [cells[lane :: self.lanes] for lane in range(min(self.lanes, len(cells)))]
        shards = [(f"{round.name}/{first}", first, last) for first, last in pairwise(self._cuts)]
        is_merged, files = len(shares) > 1 or round.penalised_steps, []
        lanes: Sequence[State | Softmax]
        if is_merged and not job.cluster and len(shares) * self.share <= 1:
            # The lanes fit in this process together, so only their merge need be written.
            undone = [] if job.has_finished(merging, len(shards)) else shares
            lanes = job.map("", partial(trainer.run_lane, round), undone, self.share)
        else:
            files = [f"{round.name}/lane{lane}" for lane in range(len(shares))]
            tasks = list(zip(files, shares, strict=True))
            work = partial(trainer.run_and_write_lane, round)
            job.map(f"{round.name}-lanes", work, tasks, self.share)
            lanes = written = [State([name], [0, self._cuts[-1]]) for name in files]
            if not is_merged:
                return written[0]
        job.map(merging, partial(trainer.merge_shard, round, lanes), shards)
        for name in files:
            job.workspace.delete(name)
        return State([name for name, _, _ in shards], self._cuts)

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
