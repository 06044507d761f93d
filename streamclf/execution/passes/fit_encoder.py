"""Between the passes: adds up what the first one measured, and fits an encoder to that."""

from collections.abc import Callable, Sequence

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.passes.first_pass import Scan
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.reduce.key_counts import commonest_keys
from streamclf.execution.reduce.tree import reduce_files
from streamclf.execution.runtime.job import Job
from streamclf.features.counts import Survivors
from streamclf.features.encoder import Arrays, EncoderSpec, Fitted
from streamclf.features.registry import ENCODERS
from streamclf.kernels.counting import Counts
from streamclf.spaces import TEXT

MEASURES = "counts"  # the group of the first pass's measures


class _CorpusTotals:
    def __init__(self, job: Job, scan: Scan, group: str) -> None:
        self._job, self._scan, self._group = job, scan, group
        stats = scan.stats
        self.rows, self.entries, self.width = stats.rows, stats.entries, stats.width
        self.space = stats.space

    def commonest_keys(
        self, prune: Callable[[Counts], Counts], limit: int, favoured: Array | None = None
    ) -> Survivors:
        runs, keys = self._scan.files(self._group), self._scan.stats.counted_keys
        title = "Building the dictionary"
        return commonest_keys(self._job, title, runs, keys, prune, limit, favoured)

    def summary(self, combine: Callable[[Sequence[Arrays]], Arrays]) -> Arrays:
        return reduce_files(self._job, self._scan.files(f"{self._group}-summaries"), combine)


def fit_encoder(job: Job, scan: Scan, spec: FitSpec, classes: int, group: str = MEASURES) -> Fitted:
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
    return ENCODERS[space.kind].fit(_CorpusTotals(job, scan, group), wanted, earlier)
