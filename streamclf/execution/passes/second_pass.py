"""Pass 2: turn each spilled block into encoded rows, and hand them to whatever stores them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.tree import collect_files, concatenate
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.counts import narrowest
from streamclf.features.encoder import Arrays
from streamclf.features.text import TextEncoder
from streamclf.kernels.descent.losses import Targets
from streamclf.models.model import Model
from streamclf.store.workspace import Workspace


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


type StoreMany[Stored] = Callable[[Iterator[EncodedBlock]], list[Stored]]
Numbered = tuple[int, SpilledBlock]  # its number is its source, in counts of keys


@dataclass(frozen=True)
class _Encoding:
    workspace: Workspace
    spills: str
    names: str  # the group for the names of new columns
    model: Broadcast[Model]
    naming: Broadcast[Arrays] | None
    exporting: bool
    counting: bool

    def _columns_to_name(self, number: int, width: int) -> Array | None:
        if not self.naming:
            return None
        sources, wanted = self.naming.get()["sources"], np.zeros(width, bool)
        np.equal(sources, number, out=wanted[width - len(sources) :])
        return wanted

    def encode(self, numbered: Numbered) -> EncodedBlock:
        (number, block), model = numbered, self.model.get()
        spill, encoder = Spill.read(self.workspace, f"{self.spills}/{block.name}"), model.encoder
        unnamed = self._columns_to_name(number, encoder.width)
        if self.counting:
            assert isinstance(encoder, TextEncoder)
            rows, names = encoder.count_prepared(spill.inputs, unnamed)
        else:
            rows, names = encoder.encode_prepared(
                spill.inputs, spill.space, unnamed, self.exporting
            )
        if names:
            self.workspace.write(f"{self.names}/{block.name}", names)
        report_progress(len(spill.places))
        return EncodedBlock(block, spill, rows, model)

    def store_one[Stored](self, store: Callable[[EncodedBlock], Stored], block: Numbered) -> Stored:
        return store(self.encode(block))

    def store_many[Stored](
        self, store: StoreMany[Stored], blocks: Sequence[Numbered]
    ) -> list[Stored]:
        return store(map(self.encode, blocks))


def _each[Stored](
    store: Callable[[EncodedBlock], Stored], blocks: Iterator[EncodedBlock]
) -> list[Stored]:
    return list(map(store, blocks))


@dataclass
class SecondPass:
    """Call `map`, `map_batches` or `in_order`, and then `named_model`."""

    job: Job
    step: str
    scan: Scan
    model: Model
    naming_sources: Array | None = None
    exporting: bool = False
    counting: bool = False  # see `TextEncoder.count_prepared`

    def _encoding(self) -> _Encoding:
        job, step, naming = self.job, self.step, None
        if self.naming_sources is not None:
            sources = narrowest(self.naming_sources)
            naming = job.broadcast_arrays(f"{step}-sources", {"sources": sources})
        model = broadcast_model(job, f"{step}-encoder", self.model)
        groups = self.scan.group, f"{step}-names"
        return _Encoding(job.workspace, *groups, model, naming, self.exporting, self.counting)

    def _load(self, *blocks: Numbered) -> float:
        largest = max(block.size for _, block in blocks)
        return self.job.budget.load_of_block(largest * self.model.encoder.growth)

    def map_batches[Stored](
        self, store: StoreMany[Stored], most: int, *, keep_spills: bool
    ) -> list[Stored]:
        """What `store` gave for up to `most` blocks at a time, which must be JSON and records."""
        job, scan = self.job, self.scan
        batches = job.batched(list(enumerate(scan.blocks)), most)
        spills = [[f"{scan.group}/{block.name}" for _, block in batch] for batch in batches]
        with job.phase("Encoding", scan.stats.rows, "rows"):
            stored = job.map(
                partial(self._encoding().store_many, store),
                batches,
                step=self.step,
                load=lambda batch: self._load(*batch),
                consumes=[] if keep_spills else spills,
            )
        return [each for of_batch in stored for each in of_batch]

    def map[Stored](
        self, store: Callable[[EncodedBlock], Stored], *, keep_spills: bool
    ) -> list[Stored]:
        return self.map_batches(partial(_each, store), 1, keep_spills=keep_spills)

    def in_order(self, store: Callable[[EncodedBlock], Arrays]) -> Iterator[Arrays]:
        """One block at a time, for results that do not fit in memory together."""
        job, blocks = self.job, list(enumerate(self.scan.blocks))
        with job.phase("Encoding", self.scan.stats.rows, "rows"):
            work = partial(self._encoding().store_one, store)
            yield from job.map_in_order(work, blocks, self.step, self._load)

    def named_model(self) -> Model:
        job, group = self.job, f"{self.step}-names"
        with job.phase("Encoding"):
            parts = collect_files(job, job.workspace.files(group), concatenate)
            encoder = self.model.encoder.with_names(parts, job.map_here)
        job.forget_broadcasts()
        return replace(self.model, encoder=encoder)
