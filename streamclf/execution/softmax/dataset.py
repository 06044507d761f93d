"""Readies rows for SGD: mixed chunks, held-out rows, lanes and the layout of the weights."""

from dataclasses import replace
from typing import NamedTuple

from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.second_pass import SecondPass
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.holdout import Holdout, choose_holdout, validation_holdout
from streamclf.execution.softmax.mixing import Chunks, Mixer, mix
from streamclf.execution.softmax.tail_weights import choose_layout
from streamclf.models.linear.descent import Problem
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.losses import loss_for
from streamclf.models.model import Model
from streamclf.options import SoftmaxOptions

# By default a lane has at least this many rows in all, and for each class. With fewer it learns too
# little on its own, and the merged model is worse than one that saw them in turn.
_LANE_ROWS, _LANE_ROWS_PER_CLASS = 250_000, 2000
_DENSE_LANE_ROWS = 50_000  # dense rows have few weights to learn


class Dataset(NamedTuple):
    """Rows that are ready for any number of descents."""

    model: Model
    chunks: Chunks
    layout: Layout
    lanes: int
    holdout: Holdout
    continues: bool  # see `Problem`

    @property
    def problem(self) -> Problem:
        classes, chunks = self.model.classes, self.chunks
        squares = None if self.model.encoder.unit_rows else chunks.mean_squares
        loss = loss_for(classes.multilabel)
        return Problem(chunks.rows, chunks.entries, len(classes), loss, squares, self.continues)


def _fewest_chunks(lanes: int) -> int:
    """Chunks come in powers of two. Other numbers of lanes need small ones to get like loads."""
    return lanes if lanes.bit_count() == 1 else 4 * lanes


def _default_lanes(job: Job, model: Model, rows: int) -> int:
    """On sparse rows, all the threads of a process share one lane."""
    if not model.encoder.sparse:
        return max(min(job.resources.threads, rows // _DENSE_LANE_ROWS), 1)
    repaid = rows // max(_LANE_ROWS, _LANE_ROWS_PER_CLASS * len(model.classes))
    return max(min(job.resources.processes, repaid), 1)


def _is_fitted_on(ground: Groundwork, spec: FitSpec) -> bool:
    return not spec.encoder or spec.encoder.documents == ground.scan.stats.rows


def prepare(
    job: Job, name: str, ground: Groundwork, spec: FitSpec, options: SoftmaxOptions, share: float
) -> Dataset:
    """Pass 2. Without validation data, `share` of the rows are held out."""
    share, holdout = 0 if ground.validation else share, None
    mixer = Mixer(job.workspace, name, spec.rows.seed, options.class_weight, share)
    if ground.validation:
        group = f"{name}-validation"
        encoding = SecondPass(job, group, ground.validation, ground.model)
        watched = encoding.map(replace(mixer, group=group, share=1), keep_spills=spec.tuning)
        holdout = validation_holdout(job, group, watched, ground.model)
    encoding = SecondPass(job, name, ground.scan, ground.model, ground.naming_sources)
    blocks = encoding.map(mixer, keep_spills=spec.tuning)
    model = encoding.named_model()
    if not spec.tuning:
        job.workspace.delete_group(ground.scan.group)

    lanes = options.lanes or _default_lanes(job, model, ground.scan.stats.rows)
    chunks = mix(job, name, blocks, _fewest_chunks(lanes))
    layout = choose_layout(job, name, model, chunks, spec.earlier)
    fitted = _is_fitted_on(ground, spec)
    holdout = holdout or choose_holdout(job, name, blocks, model, fitted_on_them=fitted)
    return Dataset(model, chunks, layout, lanes, holdout, bool(spec.earlier) or spec.incremental)
