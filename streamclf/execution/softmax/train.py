"""Trains softmax regression: from the groundwork to a finished model."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError, OptionError
from streamclf.execution.passes.groundwork import Groundwork, lay_groundwork
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.reduce.shuffle import delete_slabs
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.class_means import start_from_means
from streamclf.execution.softmax.class_totals import class_totals
from streamclf.execution.softmax.dataset import Dataset, prepare, with_all_rows
from streamclf.execution.softmax.epochs import Outcome, run_epochs
from streamclf.execution.softmax.holdout import held_out_share, is_trained_again
from streamclf.execution.softmax.lane_tasks import LaneTasks, State
from streamclf.execution.softmax.mixing import class_weights
from streamclf.execution.softmax.rounds import Trainer
from streamclf.execution.softmax.small_model import assess_shrunk, shrunk_and_reported
from streamclf.execution.softmax.updates import (
    calibration_of_update,
    inherited_calibration,
    rows_before,
)
from streamclf.models.linear.calibration import UNCALIBRATED
from streamclf.models.linear.descent import FEW_CLASSES, choose_recipe, useful_threads
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import LESSON_BYTES, lesson_rows
from streamclf.models.model import Model, Training
from streamclf.options import SoftmaxOptions
from streamclf.readers.batch import Corpus


def _mean_weight(dataset: Dataset, earlier: Model | None) -> float:
    """Of all rows so far, so that a weight means the same in an update as it did before."""
    rows, own = dataset.chunks.rows, dataset.chunks.mean_weight
    if not earlier:
        return own
    weights = own, earlier.training.get("mean_weight", own)
    return float(np.average(weights, weights=[rows, rows_before(earlier)]))


def make_trainer(
    job: Job, name: str, dataset: Dataset, spec: FitSpec, options: SoftmaxOptions, *, all_rows: bool
) -> Trainer:
    layout, loss = dataset.layout, dataset.problem.loss
    recipe = choose_recipe(options, dataset.problem)
    room = job.budget.room_beside(4 * (layout.size + layout.features))
    tasks = LaneTasks(
        workspace=job.workspace,
        layout_arrays=dataset.layout_arrays,
        recipe=recipe,
        loss=loss,
        mean_weight=_mean_weight(dataset, spec.earlier),
        visits=loss.visits(dataset.model.classes.rows),
        seed=spec.rows.seed,
        left_out=None if all_rows or not dataset.holdout.rows else dataset.holdout,
        most_threads=useful_threads(recipe, dataset.problem),
        packing=dataset.packing,
        lesson_rows=lesson_rows(recipe, dataset.problem),
        at_once=room // (dataset.chunks.bytes_in_hand + LESSON_BYTES),
        shared_basis=dataset.basis,
    )
    return Trainer(job, name, tasks, dataset.chunks, dataset.lanes)


def _plain_start(
    tasks: LaneTasks, model: Model, earlier: Model | None, totals: Array | None
) -> State:
    bias, class_rows = None, model.classes.rows
    if totals is not None:
        # A shortlist's bias stays as it starts, so SGD cannot bring any weights into it.
        factors = class_weights(model.classes, model.options.get("class_weight"))
        class_rows = (factors * totals * (sum(class_rows) / (totals.sum() or 1))).tolist()
    if not earlier or totals is not None:
        bias = tasks.loss.starting_bias(class_rows, model.training["rows"])
    if earlier:
        assert isinstance(earlier.classifier, Softmax)
        numbers = model.classes.numbers_of(earlier.classes.names)
        start = earlier.classifier.regrown(tasks.layout, numbers, tasks.recipe.initial_accumulator)
        if not tasks.recipe.bias_rate:
            start.bias[:] = 0
        elif bias is not None:
            start.bias[:] = bias
        start = basis.enter(start) if (basis := tasks.basis) else start
    elif bias is not None and tasks.recipe.bias_rate:
        start = tasks.model(State())
        start.bias[:] = bias
    else:
        return State()
    tasks.write("start/weights", start.parameters, start.accumulators)
    return tasks.whole_state("start", "weights")


def starting_state(
    trainer: Trainer, dataset: Dataset, earlier: Model | None, totals: Array | None = None
) -> State:
    """`totals` are the `class_totals`, if they are at hand."""
    tasks, recipe = trainer.tasks, trainer.tasks.recipe
    if totals is None and tasks.loss.shortlists:
        totals = class_totals(trainer, dataset.model, earlier)
    start = _plain_start(tasks, dataset.model, earlier, totals)
    # A penalty would shrink the means' weights, and leave the bias that offsets them.
    keeps_bias = recipe.bias_rate and not recipe.is_penalised
    if earlier or not keeps_bias or tasks.layout.classes <= FEW_CLASSES:
        return start
    return start_from_means(trainer, start, dataset.measured)


def _training(trainer: Trainer, dataset: Dataset, outcome: Outcome, spec: FitSpec) -> Training:
    tasks = trainer.tasks
    return dataset.model.training | Training(
        rows_held_out=tasks.left_out.rows if tasks.left_out else 0,
        epochs=outcome.epochs,
        planned_epochs=tasks.recipe.epochs,
        rate=tasks.recipe.rate,
        batch_size=tasks.recipe.batch_size,
        lanes=trainer.lanes,
        chunks=len(trainer.chunks.slabs),
        rounds_per_epoch=trainer.rounds,
        history=[{"loss": each.loss, "accuracy": each.accuracy} for each in outcome.history],
        rows_in_all=dataset.chunks.rows + rows_before(spec.earlier),
        mean_weight=tasks.mean_weight,
    )


def prepare_for_training(
    job: Job, ground: Groundwork, spec: FitSpec, options: SoftmaxOptions, as_if_rows: int = 0
) -> Dataset:
    """With `as_if_rows`, it holds out the share that a corpus of so many rows would."""
    if options.max_model_size and not ground.model.encoder.unit_rows:
        raise OptionError("--max-model-size prunes terms, so it applies to text only.")
    if spec.earlier and ground.model.classes.multilabel != spec.earlier.classes.multilabel:
        raise DataError("The new data has lists of labels, and the earlier model one for each row.")
    share = held_out_share(as_if_rows or ground.scan.stats.rows, options, len(ground.model.classes))
    share = 0 if spec.incremental else share
    return prepare(job, "rows", ground, spec, options, share)


def train_softmax(
    job: Job,
    corpus: Corpus,
    spec: FitSpec,
    options: SoftmaxOptions,
    validation: Corpus | None = None,
) -> Model:
    if validation:
        options.refuse("and --validation exclude each other", "holdout")
    # The groundwork's encoder has a look-up table, which must be gone when training starts.
    dataset = prepare_for_training(
        job, lay_groundwork(job, corpus, spec, validation), spec, options
    )
    return learn(job, dataset, spec, options)


def learn(job: Job, dataset: Dataset, spec: FitSpec, options: SoftmaxOptions) -> Model:
    holdout, rows = dataset.holdout, dataset.chunks.rows
    trainer = make_trainer(job, "epoch", dataset, spec, options, all_rows=False)
    totals = (
        class_totals(trainer, dataset.model, spec.earlier)
        if trainer.tasks.loss.shortlists
        else None
    )
    start = starting_state(trainer, dataset, spec.earlier, totals)
    calibration = inherited_calibration(rows, spec.earlier)
    outcome = run_epochs(
        trainer,
        start,
        rows - holdout.rows,
        holdout=holdout,
        fallback=calibration,
        early_stopping=options.early_stopping,
        constant_rate=spec.incremental,
    )
    state, size = outcome.state, options.max_model_size
    latest = outcome.history[outcome.epochs - 1] if outcome.history else None
    if size and latest:  # now, while the held-out rows are still unseen
        with job.phase("Shrinking"):
            judge = partial(assess_shrunk, trainer, dataset, state, size, calibration)
            latest = job.remember("shrunk", judge)
    if holdout.rows and is_trained_again(rows, len(dataset.model.classes)):
        job.phase.inform("Training again with the held-out rows.")
        # The first weights have served, and the next need their room.
        outcome = outcome._replace(state=(state := trainer.snapshot(start)))
        dataset = with_all_rows(job, "final", dataset)
        trainer = make_trainer(job, "final", dataset, spec, options, all_rows=True)
        if len(dataset.measured):  # their means now take in the held-out rows
            start = starting_state(trainer, dataset, spec.earlier)
        state = run_epochs(trainer, start, rows, stop_after=outcome.epochs).state

    with job.phase("Finishing"):
        classifier = trainer.tasks.classifier(trainer.snapshot(state))
        if not np.isfinite([classifier.parameters.min(), classifier.parameters.max()]).all():
            raise DataError("Training diverged. Lower --rate, or scale the numbers and weights.")
        if latest and spec.earlier and holdout.rows:
            judged = replace(classifier, calibration=latest.calibration)
            held = holdout.read(job.workspace).plain_rows
            calibration = calibration_of_update(judged, held, rows, spec.earlier)
        elif latest:
            calibration = latest.calibration
        elif options.calibrate and calibration != UNCALIBRATED and not spec.incremental:
            job.phase.inform("With no rows held out, the earlier model's calibration is kept.")
        if options.calibrate:
            classifier = replace(classifier, calibration=calibration)
        if totals is not None and not np.array_equal(totals, dataset.model.classes.rows):
            classifier = replace(classifier, class_totals=totals)
        training = _training(trainer, dataset, outcome, spec)
        model = replace(dataset.model, classifier=classifier, training=training)
        if size:
            return shrunk_and_reported(job, dataset, model, size, latest)
        # This makes room for the model's file. But weights that are only in memory would be lost
        # if saving failed, and the resumed job would need the rows to make them again.
        if isinstance(state, State):
            delete_slabs(job.workspace, dataset.chunks.slabs)
    return model
