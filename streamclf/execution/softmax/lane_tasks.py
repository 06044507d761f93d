"""The tasks of training: a lane's descent through its chunks, and the merge of a shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, aligned
from streamclf.budget import machine_cores
from streamclf.errors import DataError
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.tasks import current_turns, report_progress
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.mixing import read_examples
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.features.randomness import scramble
from streamclf.kernels.descent import lanes
from streamclf.kernels.descent.lanes import Moved
from streamclf.models.linear.basis import Basis
from streamclf.models.linear.candidate_team import team_for
from streamclf.models.linear.descent import Recipe
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.losses import Loss
from streamclf.models.linear.merging import Penalty, Shard, merge
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import Lesson, Team
from streamclf.records import record
from streamclf.store.container import ArrayWriter
from streamclf.store.workspace import Files, Workspace


@record
class State(NamedTuple):
    """Weights in the workspace: file i has the features from `cuts[i]`. No files means zeros."""

    files: Files = Files("", ())
    cuts: Sequence[int] = ()


Snapshot = State | Softmax  # in the workspace, or in this process


Rates = tuple[float, float]  # at the start and at the end


class _Stretch(NamedTuple):
    """Few enough rows to stay in the cache while they are unpacked, dealt out and learned."""

    chunk: Examples
    order: Array
    rates: Rates


class Round(NamedTuple):
    name: str
    epoch: int
    start: State
    rates: Rates
    penalised_steps: float  # see `Penalty`
    load: float = 1  # a lane's part of its process's threads and memory


@dataclass(frozen=True)
class LaneTasks:
    """All that a task needs to train, small enough to send with each."""

    workspace: Workspace
    layout_arrays: Broadcast[Arrays]
    recipe: Recipe
    loss: Loss
    mean_weight: float
    visits: Array | None  # see `Loss.visits`
    seed: int
    left_out: Holdout | None
    most_threads: int  # that one minibatch has work for
    packing: Broadcast[Arrays]
    lesson_rows: int  # whole minibatches
    at_once: int  # chunks, each with a lesson, that a lane may hold if it has its process to itself
    shared_basis: Broadcast[Arrays] | None = None  # in which every `Snapshot` is

    @property
    def basis(self) -> Basis | None:
        return Basis(**self.shared_basis.get()) if self.shared_basis else None

    @property
    def layout(self) -> Layout:
        return Layout.of(self.layout_arrays.get())

    def read(self, state: State, first: int, last: int) -> tuple[Array, Array]:
        """The parameters and accumulators of a range of features."""
        start, stop = self.layout.starts(np.array([first, last]))
        parameters = aligned(stop - start, np.float32, zeroed=not state.cuts)
        accumulators = aligned(last - first, np.float32, zeroed=False)  # a band to a cache line
        accumulators.fill(self.recipe.initial_accumulator)
        for name, (own_first, own_last) in zip(
            state.files.names, pairwise(state.cuts), strict=True
        ):
            low, high = max(first, own_first), min(last, own_last)
            if low < high:
                base, begin, end = self.layout.starts(np.array([own_first, low, high])) - start
                own_accumulators = accumulators[low - first : high - first]
                file = self.workspace.open(name)
                with file.opened() as handle:
                    file.read_into(handle, "parameters", begin - base, parameters[begin:end])
                    file.read_into(handle, "accumulators", low - own_first, own_accumulators)
        return parameters, accumulators

    def write(self, name: str, parameters: Array, accumulators: Array) -> None:
        if not np.isfinite(accumulators.max(initial=0)):
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        self.workspace.write(name, {"parameters": parameters, "accumulators": accumulators})

    def whole_state(self, group: str, item: str) -> State:
        """Of one file with all the weights."""
        return State(Files(group, [item]), [0, self.layout.features + 1])

    def model(self, state: Snapshot) -> Softmax:
        if isinstance(state, Softmax):
            return state
        parameters, accumulators = self.read(state, 0, self.layout.features + 1)
        return Softmax(self.layout, parameters, accumulators, self.loss)

    def classifier(self, state: Snapshot) -> Softmax:
        """For rows as the encoder gives them."""
        return basis.leave(self.model(state)) if (basis := self.basis) else self.model(state)

    def _stretches(self, epoch: int, chunk: tuple[Slab, Rates]) -> list[_Stretch]:
        """A chunk's rows in this epoch's order."""
        slab, rates = chunk
        examples = read_examples(self.workspace, slab)
        order = np.argsort(scramble(examples.keys, self.seed + epoch))
        order = order[~self.left_out.leaves_out(examples)[order]] if self.left_out else order
        targets = examples.targets
        visits = np.ones(len(examples.keys), np.uint8)
        if self.visits is not None:
            visits = self.visits[targets.classes]
        np.divide(targets.weights, np.float32(self.mean_weight) * visits, out=targets.weights)
        order = order.repeat(visits[order])
        cuts = [*range(0, len(order), self.lesson_rows), len(order)]
        at_cuts = np.interp(cuts, [0, len(order)], rates).tolist()
        return [
            _Stretch(examples, order[first:last], own)
            for (first, last), own in zip(pairwise(cuts), pairwise(at_cuts), strict=True)
        ]

    def _lesson(self, team: Team, touched: Array | None, stretch: _Stretch) -> tuple[Lesson, Rates]:
        examples = stretch.chunk.unpacked(Packing(**self.packing.get()), stretch.order)
        if basis := self.basis:
            examples = examples._replace(rows=basis.apply(examples.plain_rows))
        if touched is not None and isinstance(examples.rows, SparseRows):
            lanes.mark(examples.rows.columns, touched)
        elif touched is not None:
            touched.fill(True)
        return team.lesson(examples), stretch.rates

    def _descend(
        self, this_round: Round, model: Softmax, slabs: Sequence[Slab], touched: Array | None = None
    ) -> None:
        rates = pairwise(np.linspace(*this_round.rates, len(slabs) + 1).tolist())
        threads = min(int(current_turns().threads * this_round.load), machine_cores())
        at_once = max(min(threads, int(self.at_once * this_round.load)), 1)
        read = partial(self._stretches, this_round.epoch)
        threads = max(min(threads, self.most_threads), 1)
        with team_for(model, self.recipe, threads, at_once) as team:
            stretches = chain.from_iterable(team.in_turns(read, zip(slabs, rates, strict=True)))
            for lesson, own_rates in team.in_turns(partial(self._lesson, team, touched), stretches):
                team.descend(lesson, own_rates, report_progress)

    def run_alone(self, this_round: Round, lane: tuple[Snapshot, Sequence[Slab]]) -> Softmax:
        """A round that needs no merge. Weights that are in memory change in place."""
        self._descend(this_round, model := self.model(lane[0]), lane[1])
        return model

    def run_alone_and_write(self, this_round: Round, slabs: Sequence[Slab]) -> State:
        model = self.run_alone(this_round, (this_round.start, slabs))
        state = self.whole_state(this_round.name, "weights")
        self.write(state.files.names[0], model.parameters, model.accumulators)
        return state

    def run_lanes(
        self, this_round: Round, cuts: Sequence[int], batch: Sequence[tuple[str, Sequence[Slab]]]
    ) -> None:
        """One after another. Each writes what it changed, for each shard between the `cuts`."""
        model, offsets = self.model(this_round.start), self.layout.starts(np.arange(cuts[-1] + 1))
        weights, sizes = (model.parameters, model.accumulators), np.diff(offsets)
        start = model.parameters.copy(), model.accumulators.copy()
        for name, slabs in batch:
            touched = np.zeros(cuts[-1], bool)
            touched[-1] = True  # the bias
            self._descend(this_round, model, slabs, touched)
            with self.workspace.create(name) as file:
                writer = ArrayWriter(file, checked=False)
                for first, last in pairwise(cuts):
                    own = np.flatnonzero(touched[first:last]).astype(np.uint32) + np.uint32(first)
                    moved = Moved(own, np.empty(sizes[own].sum(), "f4"), np.empty(len(own), "f4"))
                    lanes.take_back(offsets, start, weights, moved)
                    writer.add(
                        f"{first}/", moved._replace(features=own - np.uint32(first))._asdict()
                    )
                writer.finish(None)

    def merge_shard(self, this_round: Round, moves: Files, shard: tuple[str, int, int]) -> None:
        (name, first, last), recipe = shard, self.recipe
        offsets = self.layout.starts(np.arange(first, last + 1))
        weights = self.read(this_round.start, first, last)
        merge(
            Shard(offsets - offsets[0], *weights, has_bias=last > self.layout.features),
            (Moved(**self.workspace.open(lane).read(f"{first}/")) for lane in moves.names),
            sum(this_round.rates) / 2,
            Penalty(
                recipe.l1, recipe.l2, this_round.penalised_steps, None if first else self.basis
            ),
        )
        self.write(name, *weights)

    def write_shard(self, model: Softmax, shard: tuple[str, int, int]) -> None:
        name, first, last = shard
        start, stop = self.layout.starts(np.array([first, last]))
        self.write(name, model.parameters[start:stop], model.accumulators[first:last])
