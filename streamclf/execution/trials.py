"""Trains and scores one set of options after another, from a corpus that is tokenised once."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from streamclf.errors import DataError, OptionError
from streamclf.execution.dictionary import build_dictionary
from streamclf.execution.epochs import read_held_out, run_epochs
from streamclf.execution.fitting import Brief, Groundwork
from streamclf.execution.job import Job
from streamclf.execution.lanes import Snapshot, Trainer
from streamclf.execution.preparing import Prepared, prepare
from streamclf.execution.scanning import Part, Spill, count_block
from streamclf.execution.shuffle import Cell, delete_cells
from streamclf.execution.softmax import plan_descent, starting_state
from streamclf.features.tokens import Tokens
from streamclf.metrics.figures import figures
from streamclf.metrics.tally import RANKS, tally
from streamclf.models.calibration import Assessment, Calibration
from streamclf.models.descent import Problem
from streamclf.models.examples import label_places
from streamclf.models.layout import weights_per_feature
from streamclf.models.tuning import Changes, text_changes, training_changes
from streamclf.options import SoftmaxOptions, TextOptions
from streamclf.store.model import Classes
from streamclf.store.workspace import Workspace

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


def _recount(workspace: Workspace, source: str, group: str, text: TextOptions, part: Part) -> int:
    tokens = Spill.read(workspace, f"{source}/{part.name}").inputs
    assert isinstance(tokens, Tokens)
    return count_block(workspace, group, part.name, tokens, text)


def _measure(
    trainer: Trainer,
    cell: Cell,
    room: int,
    classes: Classes,
    calibration: Calibration,
    state: Snapshot,
) -> dict[str, Any]:
    examples, model = read_held_out(trainer, cell, room), trainer.model(state)
    scores = model.scores(examples.rows)
    probabilities = calibration.probabilities(scores, len(classes), classes.multilabel)
    ranking = np.argsort(-probabilities, axis=1)[:, : max(RANKS)]
    rows, labels = label_places(examples.targets)
    result = tally(
        probabilities, ranking, (rows, labels.astype(int)), classes.names, classes.multilabel
    )
    return figures(result, classes.names, classes.rows, classes.multilabel)


@dataclass
class Trials:
    job: Job
    ground: Groundwork
    brief: Brief
    options: SoftmaxOptions
    objective: str
    deadline: float
    folds: int = 1  # held-out sets that each trial is judged on

    def __post_init__(self) -> None:
        self._numbers = count()
        self._prepared: dict[tuple[TextOptions, int], Prepared] = {}
        self._latest = self.brief.text, self.ground._replace(sources=None)

    def text_options(self, changes: Changes) -> TextOptions:
        return self.brief.text.replace(**text_changes(changes))

    def _with_dictionary(self, text: TextOptions) -> Groundwork:
        if self._latest[0] != text:
            job = self.job
            ground = self._latest[1]
            group = f"counts{next(self._numbers)}"
            work = partial(_recount, job.workspace, ground.scan.group, group, text)
            census = replace(
                ground.scan.census, counted_keys=sum(job.map("", work, ground.scan.parts))
            )
            scan = ground.scan._replace(census=census)
            weights = weights_per_feature(len(ground.model.classes))
            encoder = build_dictionary(job, scan, text, weights, group=group).encoder
            job.workspace.delete_group(f"{group}-kept")
            self._latest = text, ground._replace(model=replace(ground.model, encoder=encoder))
        return self._latest[1]

    def _rows(self, text: TextOptions, fold: int) -> Prepared:
        if (text, fold) not in self._prepared:
            ground, name = self._with_dictionary(text), f"rows{next(self._numbers)}"
            rows = self.brief.rows.replace(seed=(self.brief.rows.seed + fold) % 2**32)
            share = min(0.2, _MOST_HELD_OUT / ground.scan.census.rows)
            prepared = prepare(
                self.job, name, ground, replace(self.brief, rows=rows), self.options, share
            )
            self._prepared[text, fold] = prepared
        return self._prepared[text, fold]

    def keep_only(self, changes: Changes) -> None:
        """Delete the rows that were encoded under other text options."""
        for key in [key for key in self._prepared if key[0] != self.text_options(changes)]:
            delete_cells(self.job.workspace, self._prepared.pop(key).chunks.cells)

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
        job, prepared = self.job, self._rows(self.text_options(changes), fold)
        if not (held_out := prepared.held_out):
            raise DataError("There are too few distinct rows to tune on. Use train instead.")
        options = self.options.replace(**training_changes(self.options, changes, prepared.problem))
        name, seed = f"trial{next(self._numbers)}-", self.brief.rows.seed
        descent = plan_descent(job, name, prepared, options, seed, sparing=True)
        is_lost = partial(self._is_lost, rival, descent.trainer.recipe.epochs)
        start = starting_state(descent.trainer, prepared.model, None)
        rows = prepared.chunks.rows - prepared.held_rows
        stopping = options.early_stopping
        outcome = run_epochs(
            descent, start, rows, held_out=held_out, early_stopping=stopping, give_up=is_lost
        )
        if is_lost(outcome.history):
            descent.discard(outcome.state)
            return None
        last = outcome.history[outcome.epochs - 1]
        room = job.budget.chunk_bytes // 2
        work = partial(_measure, descent.trainer, held_out, room, prepared.model.classes)
        weights = descent.snapshot(outcome.state)
        [measured] = job.map("", partial(work, last.calibration), [weights], descent.share)
        descent.discard(outcome.state)
        if (value := measured.get(self.objective)) is None:
            raise OptionError(f"--objective {self.objective} needs exactly two classes.")
        merit = value * (self.objective != "log_loss") - _LOSS_WEIGHT * math.log1p(last.loss)
        return Trial(
            changes, value, merit, [each.loss for each in outcome.history], prepared.problem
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
