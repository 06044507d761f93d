"""Pass 2: turn each spilled block into encoded rows, and hand them to whatever stores them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows
from streamclf.execution.counting import source_number
from streamclf.execution.dictionary import with_names
from streamclf.execution.job import Job
from streamclf.execution.scanning import Part, Scan, Spill
from streamclf.execution.sharing import share_arrays, share_model
from streamclf.execution.tasks import Shared, report_progress
from streamclf.features.terms import CountedTerms, count_terms
from streamclf.features.text import TextEncoder
from streamclf.features.tokens import Tokens
from streamclf.kernels.sgd import Targets
from streamclf.kernels.spelling import first_uses
from streamclf.readers.batch import Batch
from streamclf.store.model import Model
from streamclf.store.workspace import Workspace


class Encoded(NamedTuple):
    part: Part
    spill: Spill
    rows: Rows
    model: Model  # without its classifier

    def targets(self) -> Targets:
        labels = self.spill.labels
        assert labels
        classes = self.model.classes.numbers_of(labels.names)[labels.codes]
        return Targets(labels.offsets, classes.astype(np.uint32), self.spill.weights)


@dataclass(frozen=True)
class _Encoding:
    workspace: Workspace
    source: str
    step: str
    model: Shared[Model]
    naming: Shared[Mapping[str, Array]]
    store: Callable[[Encoded], Any]
    exporting: bool

    def _spell(self, part: Part, counted: CountedTerms, columns: Array, width: int) -> str:
        """Write the new terms that this part is to name. Returns the file, if there are any."""
        sources = self.naming.get()["sources"]
        wanted = np.zeros(width, bool)
        np.equal(sources, source_number(part.name), out=wanted[width - len(sources) :])
        uses = np.empty(np.count_nonzero(wanted), np.int64)
        if not len(uses):
            return ""
        uses = uses[: first_uses(columns, np.packbits(wanted, bitorder="little"), uses)]
        names = counted.spell(uses)
        arrays = {"columns": columns[uses], "lengths": np.diff(names.offsets).astype(np.uint16)}
        file = f"{self.step}-names/{part.name}"
        self.workspace.write(file, arrays | {"data": names.data})
        return file

    def _encode(self, part: Part, inputs: Tokens | Rows, model: Model) -> tuple[Rows, str]:
        encoder = model.encoder
        if not isinstance(inputs, Tokens):
            encoded = isinstance(inputs, SparseRows) and isinstance(encoder, TextEncoder)
            return model.encode(Batch(inputs, np.empty(0), encoded=encoded)), ""
        if not isinstance(encoder, TextEncoder):
            return encoder.encode(inputs.spelling), ""  # which it refuses
        counted = count_terms(inputs, encoder.options)
        look_up = encoder.look_up_for_export if self.exporting else encoder.look_up
        columns, idf = look_up(counted.terms.keys)
        spelled = self._spell(part, counted, columns, encoder.width)
        return encoder.weigh(counted, columns, idf), spelled

    def __call__(self, part: Part) -> tuple[Any, str]:
        spill = Spill.read(self.workspace, f"{self.source}/{part.name}")
        model = self.model.get()
        rows, spelled = self._encode(part, spill.inputs, model)
        stored = self.store(Encoded(part, spill, rows, model))
        report_progress(len(spill.places))
        return stored, spelled


def encode(
    job: Job,
    step: str,
    scan: Scan,
    model: Model,
    store: Callable[[Encoded], Any],
    sources: Array | None = None,
    *,
    exporting: bool = False,
    collect: Callable[[Any], Any] | None = None,
) -> tuple[Model, list[Any]]:
    """The model with its terms named by their `sources`, and what `store` gave for each part.

    Without a cluster, `collect` may take those as they come, in order; they need not be JSON.
    """

    def share(part: Part) -> float:
        return job.budget.share_of_block(part.size * model.growth)

    with job.phase("Encoding", scan.census.rows, "rows"):
        unnamed = {"sources": np.empty(0) if sources is None else sources}
        naming = share_arrays(job, f"{step}-sources", unnamed)
        shared = share_model(job, f"{step}-encoder", model)
        work = _Encoding(job.workspace, scan.group, step, shared, naming, store, exporting)
        if collect:
            results = [(collect(own), names) for own, names in job.each(work, scan.parts, share)]
        else:
            spills = [f"{scan.group}/{part.name}" for part in scan.parts]
            results = job.map(step, work, scan.parts, share, spills)
        if isinstance(model.encoder, TextEncoder):
            files = [names for _, names in results if names]
            model = replace(model, encoder=with_names(job, model.encoder, files))
        job.forget_shared()
    return model, [stored for stored, _ in results]
