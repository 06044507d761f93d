"""Between the passes: fits an encoder to the blocks that the first one spilled."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import chain, count
from operator import attrgetter
from typing import Any

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.sampling import sample_rows
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.key_counts import (
    BYTES_PER_KEY,
    SOURCES,
    commonest_keys,
    write_counts,
)
from streamclf.execution.reduce.tree import reduce_files
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.counts import Survivors, add_up
from streamclf.features.encoder import Arrays, EncoderSpec, Fitted
from streamclf.features.registry import encoder_for
from streamclf.features.terms import growth_of
from streamclf.kernels.counting import Counts
from streamclf.spaces import TABLE, TEXT, FeatureSpace
from streamclf.store.workspace import Files, Workspace


def _composed(outer: Callable[[Any], Any], inner: Callable[[Spill], Any], spill: Spill) -> Any:
    return outer(inner(spill))


def _count(
    workspace: Workspace,
    groups: tuple[str, str],
    count: Callable[[Any], Counts],
    most_keys: int,
    blocks: Sequence[tuple[int, SpilledBlock]],
) -> dict[str, int]:
    """The runs that it wrote, with their sizes. Most keys of neighbouring blocks need one entry."""
    (spills, group), runs = groups, {}
    parts: list[Counts] = []
    for number, block in blocks:
        if not parts:
            run = str(number)
        parts.append(count(Spill.read(workspace, f"{spills}/{block.name}")))
        parts[-1].sources.fill(number)
        report_progress(1)
        added, waiting = len(parts[0].keys), sum(len(part.keys) for part in parts[1:])
        is_last = number == blocks[-1][0]
        if is_last or waiting > min(added, most_keys // 3):
            parts = [add_up([parts[0], add_up(parts[1:])])] if parts[1:] else parts
        if is_last or (len(parts) == 1 and len(parts[0].keys) > most_keys):
            write_counts(workspace, f"{group}/{run}", parts[0])
            runs[run] = len(parts.pop().keys)
    return runs


def _summarise(
    workspace: Workspace, spills: str, group: str, summarise: Callable[[Any], Arrays], block: str
) -> None:
    spill = Spill.read(workspace, f"{spills}/{block}")
    workspace.write(f"{group}/{block}", summarise(spill))


class _CorpusTotals:
    def __init__(self, job: Job, scan: Scan, group: str, growth: float) -> None:
        self._job, self._scan, self._growth = job, scan, growth
        self._groups = chain([group], (f"{group}.{number}" for number in count(2)))
        stats = scan.stats
        self.rows, self.entries, self.width = stats.rows, stats.entries, stats.width
        self.space, self.headings = stats.space, scan.headings
        self._select: Callable[[Spill], Any] = attrgetter("inputs")

    def part(
        self, select: Callable[[Any], Any], space: FeatureSpace, width: int, entries: int
    ) -> _CorpusTotals:
        part = copy(self)
        part.space, part.width, part.entries = space, width, entries
        part._select = partial(_composed, select, self._select)
        return part

    def sample(self, rows: int, summarise: Callable[[Any], Arrays]) -> Arrays:
        self._job.limit_blas()  # its threads would only get in each other's way on so few rows
        with self._job.phase("Measuring the columns"):
            return sample_rows(self._job, self._scan, next(self._groups), rows, summarise)

    def _load(self) -> float:
        largest = max(block.size for block in self._scan.blocks)
        return self._job.budget.load_of_block(largest * self._growth)

    def commonest_keys(
        self,
        count: Callable[[Any], Counts],
        prune: Callable[[Counts], Counts],
        limit: int,
        favoured: Array | None = None,
    ) -> Survivors:
        job, scan, group = self._job, self._scan, next(self._groups)
        # No model exists yet, so each thread borrows its share of the room for one.
        most_keys = job.budget.half // job.budget.busy_threads // BYTES_PER_KEY
        count = partial(_composed, count, self._select)
        work = partial(_count, job.workspace, (scan.group, group), count, most_keys)
        with job.phase("Counting", len(scan.blocks), "blocks"):
            tasks = job.batched(list(enumerate(scan.blocks)), SOURCES)
            load = max(self._load(), 1 / job.budget.busy_threads)
            written = job.map(work, tasks, step=group, load=load)
        sizes = {run: size for runs in written for run, size in runs.items()}
        runs, keys = Files(group, list(sizes)), sum(sizes.values())
        return commonest_keys(job, "Building the dictionary", runs, keys, prune, limit, favoured)

    def summary(
        self, summarise: Callable[[Any], Arrays], combine: Callable[[Sequence[Arrays]], Arrays]
    ) -> Arrays:
        job, files = self._job, self._scan.files(next(self._groups))
        summarise = partial(_composed, summarise, self._select)
        work = partial(_summarise, job.workspace, self._scan.group, files.group, summarise)
        with job.phase("Measuring the columns"):
            job.map(work, files.items, step=files.group, load=self._load())
            return reduce_files(job, files, combine)


def fit_encoder(
    job: Job, scan: Scan, spec: FitSpec, classes: int, group: str = "counts", is_fold: bool = False
) -> Fitted:
    space, earlier = scan.stats.space, spec.earlier.encoder if spec.earlier else None
    if not (spec.needs.classifies or earlier) and space not in (TEXT, TABLE):
        raise DataError(f"A vectoriser needs text or a table, but was given {space}.")
    for name in ("bins", "pairs") if spec.earlier else ():
        if getattr(spec.rows, name) not in (None, spec.earlier and spec.earlier.options.get(name)):
            spec.rows.refuse("was settled by the earlier model, and cannot change", name)
    if spec.encoder:
        if not spec.earlier or spec.encoder.kind == "text":
            spec.rows.refuse("does not apply to a vectoriser's rows", "scale", "bins", "pairs")
        spec.encoder.check(space)
        return Fitted(spec.encoder)
    if earlier:
        earlier.check(space)
    room = job.budget.max_features(spec.needs.weights_per_feature(classes))
    wanted = EncoderSpec(
        spec.text,
        spec.rows,
        room,
        job.budget.total,
        spec.needs.stores_rows,
        spec.incremental,
        not spec.needs.classifies,
        classes,
        finds_copies=spec.needs.keeps_single_terms,
        may_lack_values=is_fold and space == TABLE,
    )
    totals = _CorpusTotals(job, scan, group, growth_of(spec.text))
    return (type(earlier) if earlier else encoder_for(space, spec.rows)).fit(
        totals, wanted, earlier
    )
