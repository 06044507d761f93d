"""Pass 2: turn each spilled block into encoded rows, and hand them to whatever stores them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streamclf.arrays import Array, Rows
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.key_counts import source_number
from streamclf.execution.reduce.tree import collect_files, concatenate
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.encoder import Arrays
from streamclf.kernels.losses import Targets
from streamclf.models.model import Model
from streamclf.store.workspace import Workspace

Stored = TypeVar("Stored")


class EncodedBlock(NamedTuple):
    block: SpilledBlock
    spill: Spill
    rows: Rows
    model: Model  # without its classifier

    @property
    def row_numbers(self) -> Array:
        """Among all rows of the input."""
        return self.block.first_row + self.spill.places

    def targets(self) -> Targets:
        labels = self.spill.labels
        assert labels
        classes = self.model.classes.numbers_of(labels.names)[labels.codes]
        return Targets(labels.offsets, classes.astype(np.uint32), self.spill.weights)


@dataclass(frozen=True)
class _Encoding(Generic[Stored]):
    workspace: Workspace
    spills: str
    names: str  # the group for the names of new columns
    model: Broadcast[Model]
    naming: Broadcast[Arrays] | None
    store: Callable[[EncodedBlock], Stored]
    exporting: bool

    def _columns_to_name(self, block: SpilledBlock, width: int) -> Array | None:
        if not self.naming:
            return None
        sources, wanted = self.naming.get()["sources"], np.zeros(width, bool)
        np.equal(sources, source_number(block.name), out=wanted[width - len(sources) :])
        return wanted

    def __call__(self, block: SpilledBlock) -> Stored:
        spill, model = Spill.read(self.workspace, f"{self.spills}/{block.name}"), self.model.get()
        unnamed = self._columns_to_name(block, model.encoder.width)
        rows, names = model.encoder.encode_prepared(
            spill.inputs, spill.space, unnamed, self.exporting
        )
        if names:
            self.workspace.write(f"{self.names}/{block.name}", names)
        stored = self.store(EncodedBlock(block, spill, rows, model))
        report_progress(len(spill.places))
        return stored


@dataclass
class SecondPass:
    """Call `map` or `in_order`, and then `named_model`."""

    job: Job
    step: str
    scan: Scan
    model: Model
    naming_sources: Array | None = None
    exporting: bool = False

    def _work(self, store: Callable[[EncodedBlock], Stored]) -> _Encoding[Stored]:
        job, step, naming = self.job, self.step, None
        if self.naming_sources is not None:
            naming = job.broadcast_arrays(f"{step}-sources", {"sources": self.naming_sources})
        model = broadcast_model(job, f"{step}-encoder", self.model)
        groups = self.scan.group, f"{step}-names"
        return _Encoding(job.workspace, *groups, model, naming, store, self.exporting)

    def _load(self, block: SpilledBlock) -> float:
        return self.job.budget.load_of_block(block.size * self.model.encoder.growth)

    def map(self, store: Callable[[EncodedBlock], Stored], *, keep_spills: bool) -> list[Stored]:
        """What `store` gave for each block, which must be JSON and records."""
        job, scan = self.job, self.scan
        spills = [] if keep_spills else scan.files(scan.group).names
        with job.phase("Encoding", scan.stats.rows, "rows"):
            work = self._work(store)
            return job.map(work, scan.blocks, step=self.step, load=self._load, consumes=spills)

    def in_order(self, store: Callable[[EncodedBlock], Arrays]) -> Iterator[Arrays]:
        """The same one at a time, for results that do not fit in memory together."""
        job, scan = self.job, self.scan
        with job.phase("Encoding", scan.stats.rows, "rows"):
            yield from job.map_in_order(self._work(store), scan.blocks, self.step, self._load)

    def named_model(self) -> Model:
        job, group = self.job, f"{self.step}-names"
        with job.phase("Encoding"):
            parts = collect_files(job, job.workspace.files(group), concatenate)
            encoder = self.model.encoder.with_names(parts, job.map_here)
        job.forget_broadcasts()
        return replace(self.model, encoder=encoder)
