"""Readies rows for SGD: mixed chunks, held-out rows, lanes and the layout of the weights."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclf.errors import DataError, JobError
from streamclf.execution.encoding import encode
from streamclf.execution.fitting import Brief, Groundwork
from streamclf.execution.job import Job
from streamclf.execution.mixing import Chunks, Mixer, held_out_cell, mix
from streamclf.execution.scanning import Scan
from streamclf.execution.shuffle import Cell
from streamclf.execution.supports import tail_pairs
from streamclf.features.numbers import NumberEncoder
from streamclf.models.descent import Problem
from streamclf.models.layout import Layout, head_size
from streamclf.models.softmax import Softmax
from streamclf.options import SoftmaxOptions
from streamclf.store.model import Model
from streamclf.wording import readable_size

_MOST_HELD_OUT, _FEWEST_HELD_OUT = 10_000, 50  # rows
_SMALL_CORPUS = 200_000  # rows. Up to here, the final model is trained again on all rows
_RARE_CLASS = 200  # rows. A smaller class of a large corpus gives none up
_TINY_CLASS = 5  # rows. The same, for a small corpus
_ROWS_PER_LANE = 50_000  # by default; fewer are not worth a merge


class Prepared(NamedTuple):
    """Rows that are ready for any number of descents."""

    model: Model
    chunks: Chunks
    layout: Layout
    lanes: int
    held_out: Cell | None
    held_rows: int  # of the training rows
    retrain: bool  # whether those would be missed in the final model

    @property
    def problem(self) -> Problem:
        classes, chunks = self.model.classes, self.chunks
        squares = chunks.mean_squares if isinstance(self.model.encoder, NumberEncoder) else None
        return Problem(chunks.rows, chunks.entries, len(classes), classes.multilabel, squares)


def held_out_share(rows: int, options: SoftmaxOptions) -> float:
    share = min(options.holdout, _MOST_HELD_OUT / rows, 1 if rows <= _SMALL_CORPUS else 0.02)
    return share if share * rows >= _FEWEST_HELD_OUT else 0


def _choose_layout(
    job: Job, name: str, model: Model, chunks: Chunks, earlier: Model | None
) -> Layout:
    features, classes, room = model.encoder.width, len(model.classes), job.budget.half
    head = head_size(features, classes, room)
    if isinstance(model.encoder, NumberEncoder) and not model.encoder.sparse:
        head = features
    old = earlier.classifier.layout if earlier and isinstance(earlier.classifier, Softmax) else None
    if old:
        head = old.head if old.head < old.features else max(head, old.head)
    if 4 * head * classes > room:
        size = readable_size(4 * head * classes)
        raise JobError(f"The weights would take {size}, too much for this --memory. Raise it.")
    if head == features:
        return Layout.dense(features, classes)
    limit = max(room - 4 * head * classes - 80 * features, room // 4) // 24  # as they are chosen
    pairs = tail_pairs(job, f"{name}-pairs", chunks.cells, head, limit)
    if earlier and old:
        numbers = model.classes.numbers_of(earlier.classes.names)
        pairs = np.union1d(pairs, old.pairs() >> 16 << 16 | numbers[old.tail_classes])
    return Layout.from_pairs(features, classes, head, pairs)


def _validation_cell(job: Job, name: str, scanned: Scan, model: Model, mixer: Mixer) -> Cell:
    mixer = replace(mixer, group=name, share=1, fewest_rows=0)
    _, stored = encode(job, name, scanned, model, mixer)
    if unknown := scanned.census.rows - sum(each["held_rows"] for each in stored):
        job.inform(
            "Left out %s validation rows with weight 0 or a label never trained on.", f"{unknown:,}"
        )
    if not (cell := held_out_cell(job, name, stored)):
        raise DataError("The validation data has no label that the training data has.")
    return cell


def prepare(
    job: Job, name: str, ground: Groundwork, brief: Brief, options: SoftmaxOptions, share: float
) -> Prepared:
    """Pass 2. Without validation data, `share` of the rows are held out."""
    rows, classes = ground.scan.census.rows, ground.model.classes
    small, share = rows <= _SMALL_CORPUS, 0 if ground.validation else share
    fewest_rows = _RARE_CLASS
    if small:
        fewest_rows = 0 if classes.multilabel else _TINY_CLASS
    mixer = Mixer(job.workspace, name, brief.rows.seed, options.class_weight, share, fewest_rows)
    held_out = ground.validation and _validation_cell(
        job, f"{name}v", ground.validation, ground.model, mixer
    )
    model, stored = encode(job, name, ground.scan, ground.model, mixer, ground.sources)
    if not brief.tuning:
        job.workspace.delete_group(ground.scan.group)

    lanes = options.lanes or max(min(job.threads, rows // _ROWS_PER_LANE), 1)
    uneven = lanes & (lanes - 1)  # then smaller chunks share the work out better
    chunks = mix(job, name, stored, lanes * (4 if uneven else 1))
    layout = _choose_layout(job, name, model, chunks, brief.earlier)
    if not options.lanes and not job.cluster:
        lanes = max(min(lanes, int(1 / job.budget.share_of_lane(4 * layout.size))), 1)

    held_rows = sum(each["held_rows"] for each in stored)
    if not _FEWEST_HELD_OUT / 2 <= held_rows <= rows * 0.6:  # copies of a few rows can do that
        return Prepared(model, chunks, layout, lanes, held_out, 0, False)
    lost = Counter(label for each in stored for label in each["held_classes"])
    lopsided = held_rows > 2 * share * rows or any(4 * n > classes.rows[c] for c, n in lost.items())
    return Prepared(
        model, chunks, layout, lanes, held_out_cell(job, name, stored), held_rows, small or lopsided
    )
