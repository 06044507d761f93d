"""Epoch after epoch of SGD, watched on held-out rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamclf.execution.lanes import Snapshot, State, Trainer
from streamclf.execution.mixing import read_examples
from streamclf.execution.rounds import Descent
from streamclf.execution.shuffle import Cell
from streamclf.models.calibration import Assessment, assess
from streamclf.models.examples import Examples

_PATIENCE = 3  # epochs
_CLEARLY_WORSE = 0.02  # of the best loss; less may be noise, which the falling rate will settle


class Outcome(NamedTuple):
    state: State
    epochs: int  # that made the state
    history: list[Assessment]


def read_held_out(trainer: Trainer, cell: Cell, room: int) -> Examples:
    """In an order of their own, and few enough that scores for every class fit in `room` bytes."""
    examples = read_examples(trainer.workspace, cell)
    examples = examples.take(np.argsort(examples.keys)[: room // (4 * trainer.shape[0])])
    np.divide(
        examples.targets.weights, examples.targets.weights.max(), out=examples.targets.weights
    )
    return examples


def _assess(trainer: Trainer, cell: Cell, room: int, state: Snapshot) -> list[Any]:
    held_out = read_held_out(trainer, cell, room)
    scores = trainer.model(state).scores(held_out.rows)
    return list(assess(scores, trainer.shape[0], trainer.independent, held_out.targets))


def best_epoch(history: list[Assessment]) -> int:
    """The last epoch, counted from 1, that is not clearly worse than the best."""
    best = min(history)
    noise = 1 / math.sqrt(1 + best.rows * best.loss)  # a few mistakes make a rough measure
    bar = best.loss * (1 + max(_CLEARLY_WORSE, noise)) + 1e-3
    return max(n for n, each in enumerate(history, 1) if not each.loss > bar)


def run_epochs(
    descent: Descent,
    start: State,
    rows: int,
    *,
    held_out: Cell | None = None,
    early_stopping: bool = False,
    stop_after: int | None = None,
    steady: bool = False,
    give_up: Callable[[list[Assessment]], bool] = lambda history: False,
) -> Outcome:
    """The rate falls linearly to zero over the recipe's epochs, unless it is `steady`."""
    job = descent.job
    trainer = descent.trainer
    recipe = trainer.recipe
    rates = np.linspace(recipe.rate, 0, recipe.epochs + 1)
    rates = np.full_like(rates, recipe.rate / 2) if steady else rates
    epochs, state = stop_after or recipe.epochs, start
    kept = Outcome(start, 0, [])
    with job.phase("Training", rows * epochs, "rows"):
        for epoch in range(1, epochs + 1):
            before, best = (state, kept.state), epoch
            state = descent.run_epoch(epoch, state, (rates[epoch - 1], rates[epoch]), rows)
            if held_out:
                work = partial(_assess, trainer, held_out, job.budget.chunk_bytes // 2)
                step = f"{descent.name}{epoch}-assess"
                [figures] = job.map(step, work, [descent.snapshot(state)], descent.share)
                kept.history.append(latest := Assessment(*figures))
                if epoch % (epochs // 10 + 1) == 0 or epoch == epochs:  # about ten lines in all
                    message = "Epoch %d of %d: held-out loss %.4f, accuracy %.2f%%."
                    job.inform(message, epoch, epochs, latest.loss, 100 * latest.accuracy)
                best = best_epoch(kept.history) if early_stopping else epoch
            if best == epoch:
                kept = Outcome(state, epoch, kept.history)
            for old in before:
                if old not in (start, kept.state):
                    descent.discard(old)
            if epoch - best >= _PATIENCE or give_up(kept.history):
                break
    if kept.epochs < len(kept.history):
        job.inform("Held-out loss rose after epoch %d, so training ends there.", kept.epochs)
    return kept
