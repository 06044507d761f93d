"""Epoch after epoch of SGD, watched on held-out rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import SparseRows
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.lane_tasks import LaneTasks, Snapshot, State
from streamclf.execution.softmax.rounds import Trainer
from streamclf.models.linear.calibration import (
    UNCALIBRATED,
    Assessment,
    Calibration,
    HeldOut,
    assess,
)
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.shortlists import assess_shortlists
from streamclf.models.linear.softmax import Softmax

_PATIENCE = 3  # epochs
_CLEARLY_WORSE = 0.02  # of the best loss; less may be noise, which the falling rate will settle


class Outcome(NamedTuple):
    state: Snapshot
    epochs: int  # that made the state
    history: list[Assessment]


def _assess(
    tasks: LaneTasks, holdout: Holdout, fallback: Calibration, room: int, state: Snapshot
) -> Assessment:
    return assess_on(holdout.read(tasks.workspace), tasks.classifier(state), fallback, room)


def assess_on(
    examples: Examples, classifier: Softmax, fallback: Calibration, room: int
) -> Assessment:
    """On as many rows as can have their scores in `room` bytes."""
    classes = classifier.layout.classes
    if classifier.loss.shortlists:
        rows = SparseRows(*examples.plain_rows)
        return assess_shortlists(classifier, rows, examples.targets, fallback)
    most = max(room // (4 * classes), 1)
    examples = examples.take(np.arange(min(len(examples.keys), most)))
    scores = classifier.scores(examples.plain_rows)
    return assess(classifier.loss, HeldOut.of(scores, classes, examples.targets), fallback)


def best_epoch(history: list[Assessment]) -> int:
    """The last epoch, counted from 1, that is not clearly worse than the best."""
    best = min(history)
    noise = 1 / math.sqrt(1 + best.rows * best.loss)  # a few mistakes make a rough measure
    bar = best.loss * (1 + max(_CLEARLY_WORSE, noise)) + 1e-3
    return max(n for n, each in enumerate(history, 1) if not each.loss > bar)


def run_epochs(
    trainer: Trainer,
    start: State,
    rows: int,
    *,
    holdout: Holdout | None = None,
    fallback: Calibration = UNCALIBRATED,
    early_stopping: bool = False,
    stop_after: int | None = None,
    constant_rate: bool = False,
    give_up: Callable[[list[Assessment]], bool] = lambda history: False,
) -> Outcome:
    """The rate falls linearly to zero over the recipe's epochs, unless it is constant."""
    job, recipe = trainer.job, trainer.tasks.recipe
    rates = np.linspace(recipe.rate, 0, recipe.epochs + 1)
    rates = np.full_like(rates, recipe.rate / 2) if constant_rate else rates
    epochs = stop_after or recipe.epochs
    # A penalty is applied once an epoch, which makes the loss swing until the rate has fallen.
    early_stopping &= not recipe.is_penalised
    state: Snapshot = start
    kept = Outcome(start, 0, [])
    with job.phase("Training", rows * epochs, "rows"):
        for epoch in range(1, epochs + 1):
            before, best = (state, kept.state), epoch
            assert isinstance(state, State)
            own_rates = rates[epoch - 1], rates[epoch]
            state = trainer.run_epoch(epoch, state, own_rates, rows, epoch == epochs)
            if holdout and holdout.file:
                work = partial(
                    _assess, trainer.tasks, holdout, fallback, job.budget.chunk_bytes // 2
                )
                step = f"{trainer.name}{epoch}-assess"
                [latest] = job.map(work, [trainer.snapshot(state)], step=step, load=trainer.load)
                kept.history.append(latest)
                if epoch % (epochs // 10 + 1) == 0 or epoch == epochs:  # about ten lines in all
                    message = "Epoch %d of %d: held-out loss %.4f, accuracy %.2f%%."
                    job.phase.inform(message, epoch, epochs, latest.loss, 100 * latest.accuracy)
                best = best_epoch(kept.history) if early_stopping else epoch
            if best == epoch:
                kept = Outcome(state, epoch, kept.history)
            for old in before:
                if old not in (start, kept.state):
                    trainer.discard(old, state)
            if epoch - best >= _PATIENCE or give_up(kept.history):
                break
    if kept.epochs < len(kept.history):
        job.phase.inform("Held-out loss rose after epoch %d, so training ends there.", kept.epochs)
    return kept
