"""Trains softmax regression: from the groundwork to a finished model."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamclf.errors import DataError, OptionError
from streamclf.execution.epochs import Outcome, run_epochs
from streamclf.execution.fitting import Brief, lay_groundwork
from streamclf.execution.job import Job
from streamclf.execution.lanes import State, Trainer
from streamclf.execution.mixing import read_examples
from streamclf.execution.preparing import Prepared, held_out_share, prepare
from streamclf.execution.rounds import Descent
from streamclf.execution.sharing import share_arrays
from streamclf.execution.shuffle import delete_cells
from streamclf.features.numbers import NumberEncoder
from streamclf.models.descent import choose_recipe, visits_by_class
from streamclf.models.softmax import Softmax
from streamclf.options import SoftmaxOptions
from streamclf.readers.batch import Corpus
from streamclf.store.model import Model
from streamclf.store.shrinking import shrink


def plan_descent(
    job: Job, name: str, prepared: Prepared, options: SoftmaxOptions, seed: int, *, sparing: bool
) -> Descent:
    model, chunks, layout = prepared.model, prepared.chunks, prepared.layout
    independent = model.classes.multilabel
    recipe = choose_recipe(options, prepared.problem)
    tail = share_arrays(
        job,
        f"{name}-tail",
        {"tail_offsets": layout.tail_offsets, "tail_classes": layout.tail_classes},
    )
    shape = layout.classes, layout.head
    trainer = Trainer(
        job.workspace,
        shape,
        tail,
        recipe,
        independent,
        chunks.mean_weight,
        visits_by_class(model.classes.rows),
        seed,
        sparing,
    )
    return Descent(job, name, trainer, chunks, prepared.lanes)


def starting_state(trainer: Trainer, model: Model, earlier: Model | None) -> State:
    if not earlier and not (trainer.independent and trainer.recipe.bias_rate):
        return State()
    if not earlier:  # most labels are absent from most rows, which the bias can know at once
        start, rows = trainer.model(State()), np.array(model.classes.rows)
        start.bias[:] = np.log((rows + 0.5) / (model.training["rows"] - rows + 0.5))
        return trainer.write("start/weights", start.parameters, start.accumulators)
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
        "history": [{"loss": each.loss, "accuracy": each.accuracy} for each in outcome.history],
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
    ground = lay_groundwork(job, corpus, brief, validation)
    if options.max_model_size and isinstance(ground.model.encoder, NumberEncoder):
        raise OptionError("--max-model-size prunes terms, so it applies to text only.")
    rows = ground.scan.census.rows
    prepared = prepare(
        job, "rows", ground, brief, options, 0 if steady else held_out_share(rows, options)
    )
    model, held_out = prepared.model, prepared.held_out
    del ground  # and with it the dictionary's look-up table

    seed = brief.rows.seed
    descent = plan_descent(job, "epoch", prepared, options, seed, sparing=prepared.held_rows > 0)
    start = starting_state(descent.trainer, model, brief.earlier)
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
        classifier = descent.trainer.model(descent.snapshot(state))
        if not np.isfinite([classifier.parameters.min(), classifier.parameters.max()]).all():
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        if options.calibrate and outcome.history:
            classifier = replace(
                classifier, calibration=outcome.history[outcome.epochs - 1].calibration
            )
        model = replace(model, classifier=classifier, training=_record(descent, prepared, outcome))
        if options.max_model_size:
            sample = read_examples(job.workspace, prepared.chunks.cells[0]).rows
            return shrink(model, options.max_model_size, sample)
        delete_cells(job.workspace, prepared.chunks.cells)  # which makes room for the model's file
    return model
