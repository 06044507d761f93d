"""Trains and scores one set of options after another, from a corpus that is tokenised once."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

from streamclf.errors import DataError, OptionError
from streamclf.execution.passes.fit_encoder import fit_encoder
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.reduce.shuffle import delete_slabs
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.dataset import Dataset, prepare
from streamclf.execution.softmax.epochs import run_epochs
from streamclf.execution.softmax.holdout import Holdout
from streamclf.execution.softmax.lane_tasks import LaneTasks, Snapshot
from streamclf.execution.softmax.train import make_trainer, starting_state
from streamclf.execution.softmax.tuning.moves import Changes, text_changes, training_changes
from streamclf.metrics.figures import figures
from streamclf.metrics.tally import Truth, tally
from streamclf.models.classes import Classes
from streamclf.models.linear.calibration import Assessment, Calibration
from streamclf.models.linear.descent import Problem
from streamclf.models.linear.examples import label_places
from streamclf.options import SoftmaxOptions, TextOptions

_MOST_HELD_OUT = 40_000  # rows
_LOSS_WEIGHT = 0.2  # counts of right answers are noisy, so the loss has a say too
_HOPELESS = 1.1  # times the best trial's loss at the same stage


class Trial(NamedTuple):
    changes: Changes
    value: float  # of the objective
    merit: float
    curve: list[float]  # the held-out loss after each epoch
    problem: Problem
    seconds: float = 0


def _measure(
    tasks: LaneTasks, holdout: Holdout, classes: Classes, calibration: Calibration, state: Snapshot
) -> dict[str, Any]:
    examples = holdout.read(tasks.workspace)
    classifier = replace(tasks.classifier(state), calibration=calibration)
    rows, labels = label_places(examples.targets)
    truth = Truth(rows, labels.astype(int), classes.names, len(classes), classes.multilabel)
    result = tally(classifier.examine(examples.plain_rows).answer(truth.question()), truth)
    return figures(result, classes.names, classes.rows, classes.multilabel)


@dataclass
class Trials:
    job: Job
    ground: Groundwork
    spec: FitSpec
    options: SoftmaxOptions
    objective: str
    deadline: float
    folds: int = 1  # held-out sets that each trial is judged on

    def __post_init__(self) -> None:
        self._numbers = count()
        self._datasets: dict[tuple[TextOptions, int], Dataset] = {}
        self._latest = self.spec.text, self.ground._replace(naming_sources=None)

    def text_options(self, changes: Changes) -> TextOptions:
        changes = text_changes(changes)
        if changes.get("char_ngrams") == "none":  # and so is what the defaults chose for them
            changes |= {"char_weight": None, "romanize": False}
        return self.spec.text.replace(**changes)

    def _with_dictionary(self, text: TextOptions) -> Groundwork:
        if self._latest[0] != text:
            job = self.job
            ground = self._latest[1]
            group = f"counts{next(self._numbers)}"
            spec, classes = replace(self.spec, text=text), len(ground.model.classes)
            encoder = fit_encoder(job, ground.scan, spec, classes, group).encoder
            job.workspace.delete_group(f"{group}-kept")
            self._latest = text, ground._replace(model=replace(ground.model, encoder=encoder))
        return self._latest[1]

    def _rows(self, text: TextOptions, fold: int) -> Dataset:
        if (text, fold) not in self._datasets:
            ground, name = self._with_dictionary(text), f"rows{next(self._numbers)}"
            rows = self.spec.rows.replace(seed=(self.spec.rows.seed + fold) % 2**32)
            share = min(0.2, _MOST_HELD_OUT / ground.scan.stats.rows)
            spec = replace(self.spec, text=text, rows=rows)
            self._datasets[text, fold] = prepare(self.job, name, ground, spec, self.options, share)
        return self._datasets[text, fold]

    def keep_only(self, changes: Changes) -> None:
        """Delete the rows that were encoded under other text options."""
        for key in [key for key in self._datasets if key[0] != self.text_options(changes)]:
            delete_slabs(self.job.workspace, self._datasets.pop(key).chunks.slabs)

    def _is_lost(self, rival: list[float] | None, epochs: int, history: list[Assessment]) -> bool:
        if rival is None:
            return False
        if time.monotonic() > self.deadline:
            return True
        if not rival or 3 * len(history) < epochs:  # too early to tell
            return False
        same_stage = (len(history) * len(rival) - 1) // epochs
        return history[-1].loss > _HOPELESS * rival[same_stage]

    def _run_fold(self, changes: Changes, fold: int, rival: list[float] | None) -> Trial | None:
        job, dataset = self.job, self._rows(self.text_options(changes), fold)
        if not (holdout := dataset.holdout).file:
            raise DataError("There are too few distinct rows to tune on. Train with the defaults.")
        options = self.options.replace(**training_changes(self.options, changes, dataset.problem))
        name = f"trial{next(self._numbers)}-"
        trainer = make_trainer(job, name, dataset, self.spec, options, all_rows=False)
        is_lost = partial(self._is_lost, rival, trainer.tasks.recipe.epochs)
        start = starting_state(trainer, dataset, None)
        rows, stopping = dataset.chunks.rows - holdout.rows, options.early_stopping
        outcome = run_epochs(
            trainer, start, rows, holdout=holdout, early_stopping=stopping, give_up=is_lost
        )
        trainer.discard(start)
        if is_lost(outcome.history):
            trainer.discard(outcome.state)
            return None
        last = outcome.history[outcome.epochs - 1]
        work = partial(_measure, trainer.tasks, holdout, dataset.model.classes, last.calibration)
        [measured] = job.map(work, [trainer.snapshot(outcome.state)], load=trainer.load)
        trainer.discard(outcome.state)
        if (value := measured.get(self.objective)) is None:
            raise OptionError(f"--objective {self.objective} needs exactly two classes.")
        merit = (0 if self.objective == "log_loss" else value) - _LOSS_WEIGHT * math.log1p(
            last.loss
        )
        return Trial(
            changes, value, merit, [each.loss for each in outcome.history], dataset.problem
        )

    def run(self, changes: Changes, best: Trial | None) -> Trial | None:
        """None if it was dropped: clearly behind the `best`, or out of time."""
        started, folds = time.monotonic(), []
        for fold in range(self.folds):
            rival = best and ([] if fold else best.curve)  # a curve is known for the first only
            if not (result := self._run_fold(changes, fold, rival)):
                return None
            folds.append(result)
        value = fmean(each.value for each in folds)
        merit = fmean(each.merit for each in folds)
        return folds[0]._replace(value=value, merit=merit, seconds=time.monotonic() - started)
