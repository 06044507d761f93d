"""Between the passes: fits an encoder to the blocks that the first one spilled."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count
from typing import Any

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.passes.first_pass import Scan
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.key_counts import commonest_keys, write_counts
from streamclf.execution.reduce.tree import reduce_files
from streamclf.execution.runtime.job import Job
from streamclf.features.counts import Survivors
from streamclf.features.encoder import Arrays, EncoderSpec, Fitted
from streamclf.features.registry import ENCODERS
from streamclf.features.terms import growth_of
from streamclf.kernels.counting import Counts
from streamclf.spaces import TEXT
from streamclf.store.workspace import Files, Workspace


def _count(
    workspace: Workspace, spills: str, group: str, count: Callable[[Any], Counts], block: str
) -> int:
    counts = count(Spill.read(workspace, f"{spills}/{block}").inputs)
    write_counts(workspace, f"{group}/{block}", counts)
    return len(counts.keys)


def _summarise(
    workspace: Workspace, spills: str, group: str, summarise: Callable[[Any], Arrays], block: str
) -> None:
    spill = Spill.read(workspace, f"{spills}/{block}")
    workspace.write(f"{group}/{block}", summarise(spill.inputs))


class _CorpusTotals:
    def __init__(self, job: Job, scan: Scan, group: str, growth: float) -> None:
        self._job, self._scan, self._growth = job, scan, growth
        self._groups = chain([group], (f"{group}.{number}" for number in count(2)))
        stats = scan.stats
        self.rows, self.entries, self.width = stats.rows, stats.entries, stats.width
        self.space = stats.space

    def _measure(self, task: Callable[..., Any], function: Any) -> tuple[Files, list[Any]]:
        job, scan, files = self._job, self._scan, self._scan.files(next(self._groups))
        work = partial(task, job.workspace, scan.group, files.group, function)
        load = job.budget.load_of_block(max(block.size for block in scan.blocks) * self._growth)
        return files, job.map(work, files.items, step=files.group, load=load)

    def commonest_keys(
        self,
        count: Callable[[Any], Counts],
        prune: Callable[[Counts], Counts],
        limit: int,
        favoured: Array | None = None,
    ) -> Survivors:
        with self._job.phase(title := "Building the dictionary"):
            runs, keys = self._measure(_count, count)
        return commonest_keys(self._job, title, runs, sum(keys), prune, limit, favoured)

    def summary(
        self, summarise: Callable[[Any], Arrays], combine: Callable[[Sequence[Arrays]], Arrays]
    ) -> Arrays:
        with self._job.phase("Measuring the columns"):
            return reduce_files(self._job, self._measure(_summarise, summarise)[0], combine)


def fit_encoder(job: Job, scan: Scan, spec: FitSpec, classes: int, group: str = "counts") -> Fitted:
    space, earlier = scan.stats.space, spec.earlier.encoder if spec.earlier else None
    if not spec.needs.classifies and space != TEXT:
        raise DataError(f"A vectoriser needs text, but was given {space}.")
    if spec.encoder:
        spec.rows.refuse("applies to numbers, and this is text", "scale")
        spec.encoder.check(space)
        return Fitted(spec.encoder)
    if earlier:
        earlier.check(space)
    room = job.budget.max_features(spec.needs.weights_per_feature(classes))
    wanted = EncoderSpec(
        spec.text, spec.rows, room, job.budget.total, spec.needs.stores_rows, spec.incremental
    )
    totals = _CorpusTotals(job, scan, group, growth_of(spec.text))
    return ENCODERS[space.kind].fit(totals, wanted, earlier)
