"""The figures that `evaluate` reports."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.metrics import intervals
from streamclf.metrics.intervals import Interval
from streamclf.metrics.tally import RANKS, Tally
from streamclf.metrics.thresholds import choose_threshold, named_class, positive_class
from streamclf.models.classes import Classes
from streamclf.options.evaluation import ThresholdOptions

_CONFUSIONS = 10
Measured = dict[str, tuple[float | None, Interval | None]]  # figures, each with its interval


def _ratio(part: Any, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _per_class(tally: Tally) -> list[dict[str, Any]]:
    """For every label that is true or predicted at least once."""
    table = []
    for key in sorted(tally.truths.keys() | tally.guesses.keys()):
        right = tally.pairs[key * 2]
        true = tally.truths[key]
        guessed = tally.guesses[key]
        precision, recall = _ratio(right, guessed), _ratio(right, true)
        f1 = _ratio(2 * right, true + guessed)
        table.append(
            {"label": key[0], "precision": precision, "recall": recall, "f1": f1, "rows": true}
        )
    return table


def _ranking_figures(logits: Counter[int], positive: int) -> Measured:
    keys = np.array(list(logits), int)
    counts = np.array(list(logits.values()), float)
    _, places = np.unique((keys >> 1) * (-1 if positive else 1), return_inverse=True)
    is_positive = keys & 1 == positive
    hits = np.bincount(places, np.where(is_positive, counts, 0))
    alarms = np.bincount(places, np.where(is_positive, 0, counts))
    if not hits.sum() or not alarms.sum():
        return {"roc_auc": (None, None), "average_precision": (None, None)}
    found, count = np.cumsum(hits), float(hits.sum())
    auc = _ratio(alarms @ (found - hits / 2), count * alarms.sum())
    variance, fewer = intervals.auc_variance(hits, alarms, auc), min(count, float(alarms.sum()))
    average = min(_ratio(hits @ (found / (found + np.cumsum(alarms))), count), 1.0)
    return {
        "roc_auc": (auc, intervals.of_score(auc, variance, fewer)),
        "average_precision": (average, intervals.of_share(average, count)),
    }


def _common_figures(tally: Tally, table: Sequence[dict[str, Any]]) -> Measured:
    accuracy, loss = _ratio(tally.hits[0], tally.rows), _ratio(tally.loss, tally.rows)
    measured: Measured = {"accuracy": (accuracy, intervals.of_share(accuracy, tally.rows))}
    f1 = {each["label"]: each["f1"] for each in table}
    macro = _ratio(sum(f1.values()), len(f1))
    weighted = _ratio(sum(each["f1"] * each["rows"] for each in table), tally.truths.total())
    for name, mean in (("macro_f1", macro), ("weighted_f1", weighted)):
        variance = intervals.f1_variance(tally, f1, weighted=name == "weighted_f1")
        measured[name] = mean, intervals.of_score(mean, variance, tally.rows)
    variance = intervals.ratio_variance(tally, "log_loss", loss, tally.rows)
    error = _ratio(np.abs(tally.bins[1] - tally.bins[2]).sum(), tally.rows)
    return measured | {
        "log_loss": (loss, intervals.of_mean(loss, variance)),
        "calibration_error": (error, intervals.of_calibration_error(error, tally)),
    }


def _multilabel_figures(tally: Tally, classes: int) -> Measured:
    labels = tally.truths.total()
    ratios = {"micro_f1": (2 * tally.pairs.total(), labels + tally.guesses.total())}
    for rank, hits in zip(RANKS, tally.hits, strict=True):
        ratios[f"precision_at_{rank}"] = hits, tally.rows * min(rank, classes)
        ratios[f"recall_at_{rank}"] = hits, labels
    measured: Measured = {}
    for name, (part, whole) in ratios.items():
        variance = intervals.ratio_variance(tally, name, ratio := _ratio(part, whole), whole)
        measured[name] = ratio, intervals.of_score(ratio, variance, tally.rows)
    return measured


def figures(
    tally: Tally,
    names: Sequence[str],
    training_rows: Sequence[int],
    multilabel: bool,
    options: ThresholdOptions = ThresholdOptions(),  # noqa: B008
) -> dict[str, Any]:
    """The rows must have been tallied with `focus_for` the same options."""
    classes = Classes(list(names), list(training_rows), multilabel=multilabel)
    table, known, is_binary = _per_class(tally), set(names), len(names) == 2 and not multilabel
    measured = _common_figures(tally, table)
    if multilabel:
        measured |= _multilabel_figures(tally, len(names))
    result: dict[str, Any] = {"rows": tally.rows}
    result |= {name: value for name, (value, _) in measured.items()}
    if options.positive is not None or is_binary:
        if options.positive is None:
            positive = positive_class(names, training_rows)
        else:
            positive = named_class(options.positive, classes)
        result["positive_label"] = names[positive]
        measured |= _ranking_figures(tally.logits, positive if is_binary else 1)
        result |= {name: value for name, (value, _) in measured.items()}
    result["intervals"] = {name: interval for name, (_, interval) in measured.items() if interval}
    if options.precision or options.recall:
        result["threshold"] = choose_threshold(tally, options, classes)
    confusions = sorted(
        (-rows, pair[0], pair[1]) for pair, rows in tally.pairs.items() if pair[0] != pair[1]
    )
    return result | {
        "rows_without_label": tally.unlabelled,
        "rows_skipped": tally.rows_read - tally.rows - tally.unlabelled,
        "rows_without_known_features": tally.uninformed,
        "unknown_labels": {
            key[0]: n for key, n in sorted(tally.truths.items()) if key[0] not in known
        },
        "classes": table,
        "confusions": [
            {"label": label, "predicted": predicted, "rows": -rows}
            for rows, label, predicted in confusions[:_CONFUSIONS]
        ],
    }
