"""Readies rows for SGD: mixed chunks, held-out rows, lanes and the layout of the weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.execution.passes.first_pass import Scan
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.second_pass import SecondPass
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.conditioning import find_basis, sample_of
from streamclf.execution.softmax.holdout import Holdout, choose_holdout, validation_holdout
from streamclf.execution.softmax.mixing import Chunks, FoldsOf, MixedBlock, Mixer, mix
from streamclf.execution.softmax.tail_weights import choose_layout
from streamclf.execution.softmax.term_weights import class_information
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.features.text import TextEncoder
from streamclf.models.linear.conditioning import measured_columns
from streamclf.models.linear.descent import Problem
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.losses import loss_for
from streamclf.models.model import Model
from streamclf.options import SoftmaxOptions
from streamclf.spaces import TEXT

# By default a lane has at least this many rows in all, and for each class. With fewer it learns too
# little on its own, and the merged model is worse than one that saw them in turn.
_LANE_ROWS, _LANE_ROWS_PER_CLASS = 2_000_000, 2000
_EVENING_CHUNKS = 512  # smaller ones would cost more to read than even loads save
_BLOCKS_IN_A_RUN = 32  # at most. Fewer runs need fewer reads, and less often a merge


class Dataset(NamedTuple):
    """Rows that are ready for any number of descents."""

    model: Model
    chunks: Chunks
    packing: Broadcast[Arrays]  # the fields of a `Packing`
    layout_arrays: Broadcast[Arrays]
    lanes: int
    holdout: Holdout
    continues: bool  # see `Problem`
    basis: Broadcast[Arrays] | None = None  # the fields of a `Basis`
    unweighted: TextEncoder | None = None  # the model's encoder before its terms were weighed
    measured: Array = np.empty(0, int)  # the columns of the head in which most rows have a number

    @property
    def layout(self) -> Layout:
        return Layout.of(self.layout_arrays.get())

    @property
    def problem(self) -> Problem:
        classes, encoder, chunks = self.model.classes, self.model.encoder, self.chunks
        squares = None if encoder.unit_rows else chunks.mean_squares
        loss = loss_for(classes.multilabel, self.layout.shortlists)
        sizes = chunks.rows, chunks.entries, len(classes)
        return Problem(
            *sizes, loss, squares, self.continues, encoder.sparse, encoder.kind == "table"
        )


def _fewest_chunks(lanes: int) -> int:
    """Chunks come in powers of two. Other numbers of lanes need small ones to get like loads."""
    return lanes if lanes.bit_count() == 1 else max(min(4 * lanes, _EVENING_CHUNKS), lanes)


def _default_lanes(job: Job, model: Model, rows: int) -> int:
    """All the threads of a process share one lane."""
    repaid = rows // max(_LANE_ROWS, _LANE_ROWS_PER_CLASS * len(model.classes))
    return max(min(job.resources.processes, repaid), 1)


def _is_fitted_on(ground: Groundwork, spec: FitSpec) -> bool:
    return not spec.encoder or spec.encoder.documents == ground.scan.stats.rows


def encode(
    job: Job,
    name: str,
    scan: Scan,
    ground: Groundwork,
    spec: FitSpec,
    options: SoftmaxOptions,
    share: float,
    folds_of: FoldsOf | None = None,
) -> tuple[list[MixedBlock], SecondPass, Packing]:
    encoder, packing = ground.model.encoder, Packing()
    if isinstance(encoder, TextEncoder) and scan.stats.space == TEXT:
        packing = encoder.packing()
    naming = ground.naming_sources if scan is ground.scan else None
    counting = bool(len(packing.column_weights))
    encoding = SecondPass(job, name, scan, ground.model, naming, counting=counting)
    settings = spec.rows.seed, options.class_weight, share, Packing(packing.levels)
    mixer = Mixer(job.workspace, name, *settings, job.budget.task_bytes // 4, folds_of)
    blocks = encoding.map_batches(mixer, _BLOCKS_IN_A_RUN, keep_spills=spec.tuning)
    return blocks, encoding, packing


def prepare(
    job: Job, name: str, ground: Groundwork, spec: FitSpec, options: SoftmaxOptions, share: float
) -> Dataset:
    """Pass 2. Without validation data, `share` of the rows are held out."""
    share, holdout = 0 if ground.validation else share, None
    if watched := ground.validation:
        group = f"{name}-validation"
        blocks, _, packing = encode(job, group, watched, ground, spec, options, share=1)
        holdout = validation_holdout(job, group, blocks, ground.model, packing)
    blocks, encoding, packing = encode(job, name, ground.scan, ground, spec, options, share)
    model = encoding.named_model()
    if not spec.tuning:
        job.workspace.delete_group(ground.scan.group)
    fitted = _is_fitted_on(ground, spec)
    return ready(job, name, blocks, model, packing, spec, options, fitted=fitted, holdout=holdout)


def ready(
    job: Job,
    name: str,
    blocks: list[MixedBlock],
    model: Model,
    packing: Packing,
    spec: FitSpec,
    options: SoftmaxOptions,
    *,
    fitted: bool,
    holdout: Holdout | None = None,
) -> Dataset:
    """Of the blocks that `encode` stored. `fitted` tells whether the encoder counted just those."""
    lanes = options.lanes or _default_lanes(job, model, sum(block.rows for block in blocks))
    chunks = mix(job, name, blocks, _fewest_chunks(lanes))
    holdout = holdout or choose_holdout(job, name, blocks, model, packing, fitted_on_them=fitted)
    sample = None if model.encoder.unit_rows else sample_of(job, chunks, packing)
    layout = choose_layout(job, name, model, chunks, holdout, spec.earlier, sample)
    continues = bool(spec.earlier) or spec.incremental
    basis = None
    if sample and spec.rows.scale is not False:
        is_matrix = model.encoder.kind == "numbers"
        found, chunks = find_basis(
            sample, chunks, layout.head, has_bias=options.bias, is_matrix=is_matrix
        )
        basis = job.broadcast_arrays(f"{name}-basis", found.pack()) if found else None
    shared = job.broadcast_arrays(f"{name}-layout", layout.to_arrays())
    dataset = Dataset(model, chunks, Broadcast({}), shared, lanes, holdout, continues, basis)
    if sample:
        dataset = dataset._replace(measured=measured_columns(sample.plain_rows, layout.head))
    encoder = model.encoder
    if isinstance(encoder, TextEncoder) and encoder.options.term_weights == "class":
        dataset = _weighed(job, name, dataset._replace(unweighted=encoder), holdout)
        change = Packing(**dataset.packing.get()).column_weights / packing.column_weights
        return dataset._replace(holdout=holdout.reweighted(job, name, np.nan_to_num(change)))
    if spec.text.term_weights == "class":
        raise OptionError("--term-weights class applies to models of text alone.")
    return dataset._replace(packing=job.broadcast_arrays(f"{name}-packing", packing._asdict()))


def _weighed(job: Job, name: str, dataset: Dataset, left_out: Holdout | None) -> Dataset:
    assert dataset.unweighted
    counted = dataset.chunks, dataset.layout_arrays, dataset.model.classes.rows, left_out
    encoder = dataset.unweighted.with_term_weights(
        class_information(job, f"{name}-terms", *counted)
    )
    packing = job.broadcast_arrays(f"{name}-packing", encoder.packing()._asdict())
    return dataset._replace(model=replace(dataset.model, encoder=encoder), packing=packing)


def with_all_rows(job: Job, name: str, dataset: Dataset) -> Dataset:
    """For training on the held-out rows too."""
    return _weighed(job, name, dataset, None) if dataset.unweighted else dataset
