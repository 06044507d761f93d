"""Trains softmax regression: from the groundwork to a finished model."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamclf.errors import DataError, JobError, OptionError
from streamclf.execution.encoding import encode
from streamclf.execution.epochs import Outcome, run_epochs
from streamclf.execution.fitting import Brief, Groundwork, lay_groundwork, remembered_columns
from streamclf.execution.job import Job
from streamclf.execution.mixing import Chunks, Mixer, held_out_cell, mix, read_examples
from streamclf.execution.rounds import Descent, State, Trainer
from streamclf.execution.scanning import scan
from streamclf.execution.shuffle import Cell
from streamclf.execution.supports import tail_pairs
from streamclf.features.numbers import NumberEncoder
from streamclf.models.descent import choose_recipe
from streamclf.models.layout import Layout, head_size
from streamclf.models.softmax import Softmax
from streamclf.options import RowOptions, SoftmaxOptions
from streamclf.readers.batch import Corpus
from streamclf.store.model import Model
from streamclf.store.shrinking import shrink
from streamclf.wording import readable_size

_MOST_HELD_OUT, _FEWEST_HELD_OUT = 10_000, 50  # rows
_SMALL_CORPUS = 200_000  # rows. Up to here, the final model is trained again on all rows
_RARE_CLASS = 200  # rows. A smaller class of a large corpus gives none up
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


def held_out_share(rows: int, options: SoftmaxOptions) -> float:
    share = min(options.holdout, _MOST_HELD_OUT / rows, 1 if rows <= _SMALL_CORPUS else 0.02)
    return share if share * rows >= _FEWEST_HELD_OUT else 0


def _rounds_for(lanes: int) -> int:
    """In an epoch, at least. Many lanes drift apart unless they are merged more often."""
    return int(__import__("os").environ.get("RO", 1)) if lanes > 4 else 1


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


def prepare(
    job: Job, name: str, ground: Groundwork, brief: Brief, options: SoftmaxOptions, share: float
) -> Prepared:
    """Pass 2, holding out `share` of the rows."""
    rows, classes = ground.scan.census.rows, ground.model.classes
    small = rows <= _SMALL_CORPUS
    fewest_rows = _RARE_CLASS if not small else 0 if classes.multilabel else 5
    mixer = Mixer(job.workspace, name, brief.rows.seed, options.class_weight, share, fewest_rows)
    model, stored = encode(job, name, ground.scan, ground.model, mixer, ground.sources)

    lanes = options.lanes or max(min(job.threads, rows // _ROWS_PER_LANE), 1)
    uneven = lanes & (lanes - 1)  # then smaller chunks share the work out better
    chunks = mix(job, name, stored, lanes * max(_rounds_for(lanes), 4 if uneven else 1))
    layout = _choose_layout(job, name, model, chunks, brief.earlier)
    if not options.lanes and not job.cluster:
        lanes = max(min(lanes, int(1 / job.budget.share_of_lane(4 * layout.size))), 1)

    held_rows = sum(each["held_rows"] for each in stored)
    if not _FEWEST_HELD_OUT / 2 <= held_rows <= rows * 0.6:  # copies of a few rows can do that
        return Prepared(model, chunks, layout, lanes, None, 0, False)
    lost = Counter(label for each in stored for label in each["held_classes"])
    lopsided = held_rows > 2 * share * rows or any(4 * n > classes.rows[c] for c, n in lost.items())
    return Prepared(
        model, chunks, layout, lanes, held_out_cell(job, name, stored), held_rows, small or lopsided
    )


def plan_descent(
    job: Job, name: str, prepared: Prepared, options: SoftmaxOptions, seed: int, *, sparing: bool
) -> Descent:
    model, chunks, layout = prepared.model, prepared.chunks, prepared.layout
    independent = model.classes.multilabel
    squares = chunks.mean_squares if isinstance(model.encoder, NumberEncoder) else None
    recipe = choose_recipe(options, chunks.rows, layout.classes, independent, squares)
    tail = job.share_arrays(
        f"{name}-tail", {"tail_offsets": layout.tail_offsets, "tail_classes": layout.tail_classes}
    )
    shape = layout.classes, layout.head
    trainer = Trainer(
        job.workspace, shape, tail, recipe, independent, chunks.mean_weight, seed, sparing
    )
    return Descent(job, name, trainer, chunks, prepared.lanes, _rounds_for(prepared.lanes))


def _validation_cell(
    job: Job,
    validation: Corpus,
    ground: Groundwork,
    model: Model,
    brief: Brief,
    options: SoftmaxOptions,
) -> Cell:
    growth = ground.request.growth
    request = job.request(validation, remembered_columns(model), labelled=True, growth=growth)
    rows = RowOptions(seed=brief.rows.seed)
    scanned = scan(
        job, validation, request, brief.text, rows, what="validation data", counting=False
    )
    mixer = Mixer(job.workspace, "validation", rows.seed, options.class_weight, 1)
    _, stored = encode(
        job, "validation", scanned, replace(model, encoder=replace(model.encoder)), mixer
    )
    if unknown := scanned.census.rows - sum(each["held_rows"] for each in stored):
        job.inform(
            "Left out %s validation rows with weight 0 or a label never trained on.", f"{unknown:,}"
        )
    if not (cell := held_out_cell(job, "validation", stored)):
        raise DataError("The validation data has no label that the training data has.")
    return cell


def _starting_state(trainer: Trainer, model: Model, earlier: Model | None) -> State:
    if not earlier:
        return State()
    assert isinstance(earlier.classifier, Softmax)
    if model.classes.multilabel != earlier.classes.multilabel:
        raise DataError(
            "The new data has lists of labels, and the earlier model one label for each row."
        )
    numbers = model.classes.numbers_of(earlier.classes.names)
    grown = earlier.classifier.regrown(trainer.layout, numbers, trainer.recipe.initial_accumulator)
    return trainer.write("start/weights", grown.parameters, grown.accumulators)


def _record(descent: Descent, prepared: Prepared, outcome: Outcome) -> dict[str, Any]:
    recipe = descent.trainer.recipe
    return {
        **prepared.model.training,
        "rows_held_out": 0 if prepared.retrain else prepared.held_rows,
        "epochs": outcome.epochs,
        "planned_epochs": recipe.epochs,
        "rate": recipe.rate,
        "batch_size": recipe.batch_size,
        "lanes": descent.lanes,
        "chunks": len(descent.chunks.cells),
        "rounds_per_epoch": descent.rounds,
        "history": [each._asdict() for each in outcome.history],
    }


def train_softmax(
    job: Job,
    corpus: Corpus,
    brief: Brief,
    options: SoftmaxOptions,
    validation: Corpus | None = None,
    *,
    steady: bool = False,
) -> Model:
    """With a `steady` rate, the model is ready for more rows; otherwise it is finished."""
    if validation:
        options.refuse("and --validation exclude each other", "holdout")
    ground = lay_groundwork(job, corpus, brief)
    if options.max_model_size and isinstance(ground.model.encoder, NumberEncoder):
        raise OptionError("--max-model-size prunes terms, so it applies to text only.")
    rows = ground.scan.census.rows
    prepared = prepare(
        job,
        "rows",
        ground,
        brief,
        options,
        0 if validation or steady else held_out_share(rows, options),
    )
    job.workspace.delete_group(ground.scan.group)
    model, held_out = prepared.model, prepared.held_out
    if validation:
        held_out = _validation_cell(job, validation, ground, model, brief, options)
    del ground  # and with it the dictionary's look-up table

    seed = brief.rows.seed
    descent = plan_descent(job, "epoch", prepared, options, seed, sparing=prepared.held_rows > 0)
    start = _starting_state(descent.trainer, model, brief.earlier)
    outcome = run_epochs(
        descent,
        start,
        rows - prepared.held_rows,
        held_out=held_out,
        early_stopping=options.early_stopping,
        steady=steady,
    )
    state = outcome.state
    if prepared.retrain:
        job.inform("Training again with the held-out rows.")
        descent = plan_descent(job, "final", prepared, options, seed, sparing=False)
        state = run_epochs(descent, start, rows, stop_after=outcome.epochs).state

    with job.phase("Finishing"):
        classifier = descent.trainer.model(state)
        if not np.isfinite([classifier.parameters.min(), classifier.parameters.max()]).all():
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        if options.calibrate and outcome.history:
            classifier = replace(
                classifier, temperature=outcome.history[outcome.epochs - 1].temperature
            )
        model = replace(model, classifier=classifier, training=_record(descent, prepared, outcome))
        if options.max_model_size:
            model = shrink(
                model,
                options.max_model_size,
                read_examples(job.workspace, prepared.chunks.cells[0]).rows,
            )
    return model
