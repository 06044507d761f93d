"""The tasks of training: a lane's descent through its chunks, and the merge of a shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, aligned
from streamclf.errors import DataError
from streamclf.execution.mixing import read_examples
from streamclf.execution.shuffle import Cell
from streamclf.execution.tasks import Shared, report_progress
from streamclf.features.counts import scramble
from streamclf.models.descent import Recipe, descend, merge
from streamclf.models.layout import Layout
from streamclf.models.softmax import Softmax
from streamclf.store.workspace import Workspace

_ROWS_BETWEEN_REPORTS = 1 << 14


class State(NamedTuple):
    """Weights in the workspace: file i has the features from `cuts[i]`. No files means zeros."""

    files: Sequence[str] = ()
    cuts: Sequence[int] = ()


Snapshot = State | Softmax  # in the workspace, or in this process


class Round(NamedTuple):
    name: str
    epoch: int
    start: State
    rates: tuple[float, float]
    penalised_steps: float  # see `merge`

    def needs_merge(self, lanes: int) -> bool:
        return lanes > 1 or self.penalised_steps > 0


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
        start, stop = self.layout.starts(np.array([first, last]))
        parameters = aligned(stop - start, np.float32, zeroed=not state.files)
        accumulators = np.full(last - first, self.recipe.initial_accumulator, np.float32)
        for name, (own_first, own_last) in zip(state.files, pairwise(state.cuts), strict=True):
            low, high = max(first, own_first), min(last, own_last)
            if low < high:
                base, begin, end = self.layout.starts(np.array([own_first, low, high])) - start
                own_accumulators = accumulators[low - first : high - first]
                file = self.workspace.open(name)
                with file.opened() as handle:
                    file.read_into(handle, "parameters", begin - base, parameters[begin:end])
                    file.read_into(handle, "accumulators", low - own_first, own_accumulators)
        return parameters, accumulators

    def write(self, name: str, parameters: Array, accumulators: Array) -> State:
        if not np.isfinite(accumulators.max(initial=0)):
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        self.workspace.write(name, {"parameters": parameters, "accumulators": accumulators})
        return State([name], [0, len(accumulators)])

    def model(self, state: Snapshot) -> Softmax:
        if isinstance(state, Softmax):
            return state
        parameters, accumulators = self.read(state, 0, self.layout.features + 1)
        return Softmax(self.layout, parameters, accumulators, self.independent)

    def _descend(self, model: Softmax, cell: Cell, epoch: int, rates: Array) -> None:
        examples = read_examples(self.workspace, cell)
        order = np.argsort(scramble(examples.keys, self.seed + epoch))
        order = order[~examples.held_out[order]] if self.sparing else order
        targets = examples.targets
        visits = np.ones(len(examples.keys), np.uint8)
        if not self.independent:
            visits = self.visits[targets.classes]
        np.divide(targets.weights, np.float32(self.mean_weight) * visits, out=targets.weights)
        order = order.repeat(visits[order])
        cuts = np.append(np.arange(0, len(order), _ROWS_BETWEEN_REPORTS), len(order))
        at_cuts = np.interp(cuts, [0, max(len(order), 1)], rates).tolist()
        for (start, stop), own_rates in zip(pairwise(cuts), pairwise(at_cuts), strict=True):
            descend(model, examples, order[start:stop], self.recipe, own_rates)
            report_progress(int(stop - start))

    def run_lane(self, round: Round, lane: tuple[Snapshot, Sequence[Cell]]) -> Softmax:
        """Weights that are in memory change in place."""
        start, cells = lane
        model = self.model(start)
        rates = np.linspace(*round.rates, len(cells) + 1)
        for number, cell in enumerate(cells):
            self._descend(model, cell, round.epoch, rates[number : number + 2])
        return model

    def run_and_write_lane(self, round: Round, lane: tuple[str, Sequence[Cell]]) -> None:
        name, cells = lane
        model = self.run_lane(round, (round.start, cells))
        self.write(name, model.parameters, model.accumulators)

    def _shard_of(self, first: int, last: int, weights: Snapshot) -> tuple[Array, Array]:
        if isinstance(weights, State):
            return self.read(weights, first, last)
        start, stop = self.layout.starts(np.array([first, last]))
        return weights.parameters[start:stop], weights.accumulators[first:last]

    def merge_shard(
        self, round: Round, lanes: Sequence[Snapshot], shard: tuple[str, int, int]
    ) -> None:
        """Lanes that are in memory take on the result, and so are ready for the next round."""
        name, first, last = shard
        shard_of = partial(self._shard_of, first, last)
        if not round.needs_merge(len(lanes)):
            self.write(name, *shard_of(lanes[0]))
            return
        offsets = self.layout.starts(np.arange(first, last + 1))
        has_bias = last > self.layout.features
        settings = sum(round.rates) / 2, round.penalised_steps, has_bias, self.recipe
        merged = merge(shard_of(round.start), map(shard_of, lanes), offsets - offsets[0], *settings)
        self.write(name, *merged)
        for lane in lanes:
            if isinstance(lane, Softmax):
                parameters, accumulators = shard_of(lane)
                parameters[:], accumulators[:] = merged
