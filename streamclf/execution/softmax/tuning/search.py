"""Searches options on held-out rows, changing one at a time and keeping what helps."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from streamclf.errors import OptionError
from streamclf.execution.passes.groundwork import lay_groundwork
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.tuning.moves import (
    MULTIPLES,
    Changes,
    sweep,
    text_changes,
    training_changes,
)
from streamclf.execution.softmax.tuning.trials import Trial, Trials
from streamclf.features.terms import growth_of
from streamclf.features.text import TextEncoder
from streamclf.options import SoftmaxOptions, TextOptions, TuneOptions
from streamclf.readers.batch import Corpus

log = logging.getLogger(__name__)

_TRIALS = 25  # that should fit in the time limit
_BYTES_PER_SECOND = 20e6  # of text, for one trial on one thread
_MOST_FOLDS = 5
_LEAD_THE_DEFAULTS = {"ngrams", "char_ngrams", "char_weight", "term_weights"}  # of other options


def _described(step: Mapping[str, Any]) -> str:
    words = []
    for name, value in step.items():
        if isinstance(value, float):
            words.append(f"{name} {'x' if name in MULTIPLES else ''}{value:.3g}")
        elif value is not None:
            words.append(f"{name} {value}")
    return ", ".join(words)


def _is_affordable(trials: Trials, best: Trial, changes: Changes) -> bool:
    try:
        effort = growth_of(trials.text_options(changes)) / growth_of(
            trials.text_options(best.changes)
        )
    except OptionError:  # it contradicts an option that the user fixed
        return False
    effort *= changes.get("epochs", 1) / best.changes.get("epochs", 1)
    return time.monotonic() + best.seconds * effort < trials.deadline


def _left_to_defaults(given: TextOptions, tried: TextOptions) -> Changes:
    """What it takes, beside the `given` options, to get the `tried` ones whatever the defaults."""
    changes = {n: value for n, value in tried.values().items() if value != getattr(given, n)}
    if not tried.romanize:
        changes.pop("romanize", None)
    if "char_ngrams" in changes:
        changes["char_ngrams"] = "-".join(map(str, tried.char_ngrams or ())) or "none"
    return changes


def _climb(
    trials: Trials, best: Trial, is_text: bool, fixed: Collection[str]
) -> tuple[Trial, list[dict[str, Any]]]:
    """Sweeps through the moves until none helps, or none fits in the time left."""
    record: list[dict[str, Any]] = [{"changes": {}, "value": best.value}]
    before_sweep = None
    while best is not before_sweep:
        before_sweep = best
        for move in sweep(is_text):
            step = move(MULTIPLES | best.changes | trials.text_options(best.changes).values())
            changes = {
                name: value for name, value in (best.changes | step).items() if value is not None
            }
            is_new = all(each["changes"] != changes for each in record)
            if not is_new or step.keys() & set(fixed) or not _is_affordable(trials, best, changes):
                continue
            trial = trials.run(changes, best)
            best = trial if trial and trial.merit > best.merit else best
            verdict = f"{trial.value:.4f}" if trial else "dropped"
            verdict += ", kept" if trial is best else ""
            log.info("Trial %d, %s: %s.", len(record), _described(step), verdict)
            record.append({"changes": changes, "value": trial and trial.value})
            trials.keep_only(best.changes)
    return best, record


def search_options(
    job: Job,
    corpus: Corpus,
    validation: Corpus | None,
    spec: FitSpec,
    options: SoftmaxOptions,
    tuning: TuneOptions,
    fixed: Collection[str],
) -> tuple[Changes, list[dict[str, Any]]]:
    """The best changes to the options that are not `fixed`, and a record of the trials."""
    if validation:
        options.refuse("and --validation exclude each other", "holdout")
    deadline, given = time.monotonic() + tuning.time_limit, spec.text
    affordable = tuning.time_limit / _TRIALS * _BYTES_PER_SECOND * job.executor.threads
    share = min(affordable / max(corpus.unpacked_size or 0, 1), 1)
    spec = replace(spec, rows=spec.rows.replace(sample=spec.rows.sample * share), tuning=True)
    if share < 1 and spec.text.char_ngrams is None:  # a sample must not pass for a small corpus
        spec = replace(spec, text=spec.text.replace(char_ngrams=()))
    ground = lay_groundwork(job, corpus, spec, validation)
    texts = [
        own
        for own in (getattr(ground.model.encoder, "texts", [ground.model.encoder]))
        if isinstance(own, TextEncoder)
    ]
    if texts:
        spec = replace(spec, text=texts[0].options)
    job.phase.silence()
    trials = Trials(job, ground, spec, options, tuning.objective, deadline)
    best = trials.run({}, None)
    assert best
    folds = min(int((deadline - time.monotonic()) / (2 * _TRIALS * best.seconds)), _MOST_FOLDS)
    if folds > 1 and not validation:
        trials.folds = folds
        best = trials.run({}, None) or best
    log.info("Defaults: held-out %s %.4f.", tuning.objective, best.value)

    best, record = _climb(trials, best, bool(texts) and not spec.encoder, fixed)
    changes = text_changes(best.changes)
    if changes.keys() & _LEAD_THE_DEFAULTS:
        changes |= _left_to_defaults(given, trials.text_options(changes))
    whole = best.problem._replace(
        rows=best.problem.rows / share, entries=best.problem.entries / share
    )
    return changes | training_changes(options, best.changes, whole), record
