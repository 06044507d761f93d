"""Searches options on held-out rows, changing one at a time and keeping what helps."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from streamclf.errors import DataError, OptionError
from streamclf.execution.dictionary import build_dictionary
from streamclf.execution.epochs import read_held_out, run_epochs
from streamclf.execution.fitting import Brief, Groundwork, lay_groundwork
from streamclf.execution.job import Job
from streamclf.execution.rounds import State, Trainer
from streamclf.execution.scanning import Part, Spill, count_block
from streamclf.execution.shuffle import Cell, delete_cells
from streamclf.execution.softmax import Prepared, plan_descent, prepare, starting_state
from streamclf.features.terms import growth_of
from streamclf.features.text import TextEncoder
from streamclf.features.tokens import Tokens
from streamclf.metrics.figures import figures
from streamclf.metrics.tally import RANKS, tally
from streamclf.models.calibration import Assessment, Calibration
from streamclf.models.descent import Problem, choose_recipe
from streamclf.models.examples import label_places
from streamclf.models.layout import weights_per_feature
from streamclf.models.tuning import MULTIPLES, Changes, moves
from streamclf.options import SoftmaxOptions, TextOptions, TuneOptions
from streamclf.readers.batch import Corpus
from streamclf.store.model import Classes
from streamclf.store.workspace import Workspace

log = logging.getLogger(__name__)

_TRIALS = 25  # that should fit in the time limit
_BYTES_PER_SECOND = 20e6  # of text, for one trial on one thread
_MOST_FOLDS, _MOST_HELD_OUT = 5, 40_000
_LOSS_WEIGHT = 0.2  # counts of right answers are noisy, so the loss has a say too
_HOPELESS = 1.1  # times the best trial's loss at the same stage


class Trial(NamedTuple):
    changes: Changes
    value: float  # of the objective
    merit: float
    curve: list[float]  # the first fold's held-out loss after each epoch
    seconds: float
    problem: Problem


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
    state: State,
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


def _resolved(options: SoftmaxOptions, changes: Changes, problem: Problem) -> Changes:
    """The training options that some multiples of the defaults come to."""
    chosen: Changes = {}
    if "epochs" in changes:
        chosen["epochs"] = round(choose_recipe(options, problem).epochs * changes["epochs"])
    if "rate" in changes:
        chosen["rate"] = float(
            f"{choose_recipe(options.replace(**chosen), problem).rate * changes['rate']:.3g}"
        )
    if "l2" in changes:
        chosen["l2"] = float(f"{changes['l2'] / problem.rows:.2g}")
    return chosen


def _text_changes(changes: Changes) -> Changes:
    return {name: value for name, value in changes.items() if name not in MULTIPLES}


@dataclass
class _Search:
    job: Job
    ground: Groundwork
    brief: Brief
    options: SoftmaxOptions
    objective: str
    deadline: float

    def __post_init__(self) -> None:
        self.folds, self._numbers = 1, count()
        self._prepared: dict[tuple[TextOptions, int], Prepared] = {}
        self._grounds: dict[TextOptions, Groundwork] = {self.brief.text: self.ground}

    def _with_dictionary(self, text: TextOptions) -> Groundwork:
        """From the tokens that the first pass left."""
        job, ground, group = self.job, self.ground, f"counts{next(self._numbers)}"
        if not isinstance(ground.model.encoder, TextEncoder) or self.brief.encoder:
            return ground
        if text not in self._grounds:
            work = partial(_recount, job.workspace, ground.scan.group, group, text)
            keys = sum(job.map("", work, ground.scan.parts))
            scan = ground.scan._replace(census=replace(ground.scan.census, counted_keys=keys))
            weights = weights_per_feature(len(ground.model.classes))
            encoder = build_dictionary(job, scan, text, weights, group=group).encoder
            self._grounds = {text: ground._replace(model=replace(ground.model, encoder=encoder))}
        return self._grounds[text]

    def _rows(self, text: TextOptions, fold: int) -> Prepared:
        if (text, fold) not in self._prepared:
            ground, name = (
                self._with_dictionary(text)._replace(sources=None),
                f"rows{next(self._numbers)}",
            )
            brief = replace(
                self.brief, rows=self.brief.rows.replace(seed=(self.brief.rows.seed + fold) % 2**32)
            )
            share = min(0.2, _MOST_HELD_OUT / ground.scan.census.rows)
            prepared = prepare(self.job, name, ground, brief, self.options, share)
            if not prepared.held_out:
                raise DataError("There are too few distinct rows to tune on. Use train instead.")
            self._prepared[text, fold] = prepared
        return self._prepared[text, fold]

    def keep_only(self, changes: Changes) -> None:
        text = self.brief.text.replace(**_text_changes(changes))
        for key in [key for key in self._prepared if key[0] != text]:
            delete_cells(self.job.workspace, self._prepared.pop(key).chunks.cells)

    def run(self, changes: Changes, best: Trial | None) -> Trial | None:
        """None if it was dropped: clearly behind the `best`, or out of time."""
        started, job = time.monotonic(), self.job
        text, values, merits, curve = self.brief.text.replace(**_text_changes(changes)), [], [], []
        for fold in range(self.folds):
            prepared = self._rows(text, fold)
            options = self.options.replace(**_resolved(self.options, changes, prepared.problem))
            descent = plan_descent(
                job,
                f"trial{next(self._numbers)}-",
                prepared,
                options,
                self.brief.rows.seed,
                sparing=True,
            )
            epochs = descent.trainer.recipe.epochs

            def give_up(
                history: list[Assessment], first: bool = not fold, epochs: int = epochs
            ) -> bool:
                if not best:
                    return False
                rival = best.curve[(len(history) * len(best.curve) - 1) // epochs]
                behind = (
                    first and 3 * len(history) >= epochs and history[-1].loss > _HOPELESS * rival
                )
                return behind or time.monotonic() > self.deadline

            start = starting_state(descent.trainer, prepared.model, None)
            rows, stopping = prepared.chunks.rows - prepared.held_rows, options.early_stopping
            outcome = run_epochs(
                descent,
                start,
                rows,
                held_out=prepared.held_out,
                early_stopping=stopping,
                give_up=give_up,
            )
            if give_up(outcome.history):
                descent.discard(outcome.state)
                return None
            last, classes = outcome.history[outcome.epochs - 1], prepared.model.classes
            work = partial(
                _measure,
                descent.trainer,
                prepared.held_out,
                job.budget.chunk_bytes // 2,
                classes,
                last.calibration,
            )
            [measured] = job.map("", work, [outcome.state], descent.share)
            descent.discard(outcome.state)
            if measured.get(self.objective) is None:
                raise OptionError(
                    f"--objective {self.objective} needs held-out rows of exactly two classes."
                )
            values.append(measured[self.objective])
            scale = max(last.loss, 1) if classes.multilabel else 1
            merits.append(
                (self.objective != "log_loss") * values[-1]
                - _LOSS_WEIGHT * np.log1p(last.loss) / scale
            )
            curve = curve or [each.loss for each in outcome.history]
        return Trial(
            changes,
            float(np.mean(values)),
            float(np.mean(merits)),
            curve,
            time.monotonic() - started,
            prepared.problem,
        )


def _sample_share(job: Job, corpus: Corpus, tuning: TuneOptions) -> float:
    affordable = tuning.time_limit / _TRIALS * _BYTES_PER_SECOND * job.threads
    return min(affordable / max(corpus.unpacked_size or 0, 1), 1)


def search_options(
    job: Job,
    corpus: Corpus,
    validation: Corpus | None,
    brief: Brief,
    options: SoftmaxOptions,
    tuning: TuneOptions,
    fixed: Collection[str],
) -> tuple[Changes, list[dict[str, Any]]]:
    """The best changes to the options that are not `fixed`, and a record of the trials."""
    deadline, share = time.monotonic() + tuning.time_limit, _sample_share(job, corpus, tuning)
    brief = replace(brief, rows=brief.rows.replace(sample=brief.rows.sample * share), tuning=True)
    ground = lay_groundwork(job, corpus, brief, validation)
    is_text = isinstance(ground.model.encoder, TextEncoder) and not brief.encoder
    job.silence()
    search = _Search(job, ground, brief, options, tuning.objective, deadline)
    best = search.run({}, None)
    assert best
    folds = min(int((deadline - time.monotonic()) / (_TRIALS * 2 * best.seconds)), _MOST_FOLDS)
    if folds > 1 and not validation:
        search.folds = folds
        best = search.run({}, None) or best
    log.info("Defaults: held-out %s %.4f.", tuning.objective, best.value)

    trials: list[dict[str, Any]] = [{"changes": {}, "value": best.value}]
    tried, improved = [{}], True
    while improved:
        improved = False
        for move in moves(is_text):
            text = brief.text.replace(**_text_changes(best.changes))
            step = move(
                {
                    **text.values(),
                    **MULTIPLES,
                    **{n: v for n, v in best.changes.items() if n in MULTIPLES},
                }
            )
            changes = {
                name: value for name, value in (best.changes | step).items() if value is not None
            }
            if changes in tried or step.keys() & set(fixed):
                continue
            try:
                effort = growth_of(brief.text.replace(**_text_changes(changes))) / growth_of(text)
            except OptionError:  # it contradicts an option that the user fixed
                continue
            if time.monotonic() + best.seconds * effort * (1 + ("epochs" in step)) > deadline:
                continue
            tried.append(changes)
            trial = search.run(changes, best)
            trials.append({"changes": changes, "value": trial and trial.value})
            verdict = f"{trial.value:.4f}" if trial else "dropped"
            if trial and trial.merit > best.merit:
                best, improved, verdict = trial, True, verdict + ", kept"
            log.info("Trial %d, %s: %s.", len(trials) - 1, _described(step), verdict)
            search.keep_only(best.changes)
    whole = best.problem._replace(
        rows=best.problem.rows / share, entries=best.problem.entries / share
    )
    return _text_changes(best.changes) | _resolved(options, best.changes, whole), trials


def _described(step: Mapping[str, Any]) -> str:
    shown = {name: value for name, value in step.items() if value is not None}
    return ", ".join(
        f"{name} x{value:.2g}" if name in MULTIPLES else f"{name} {value}"
        for name, value in shown.items()
    )
