"""The figures that `evaluate` reports."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.metrics.tally import RANKS, Tally
from streamclf.spelling import label_key

_CONFUSIONS = 10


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


def positive_class(names: Sequence[str], training_rows: Sequence[int]) -> int:
    """Of two: the one called 1 or true beside a 0, -1 or false; otherwise the rarer."""
    for number in (0, 1):
        if label_key(names[1 - number]) in ("0", "-1", "false"):
            return number
    return int(training_rows[1] <= training_rows[0])


def _ranking_figures(logits: Counter[int], positive: int) -> dict[str, float | None]:
    keys = np.array(list(logits), int)
    counts = np.array(list(logits.values()), float)
    _, places = np.unique((keys >> 1) * (-1 if positive else 1), return_inverse=True)
    is_positive = keys & 1 == positive
    hits = np.bincount(places, np.where(is_positive, counts, 0))
    alarms = np.bincount(places, np.where(is_positive, 0, counts))
    if not hits.sum() or not alarms.sum():
        return {"roc_auc": None, "average_precision": None}
    found = np.cumsum(hits)
    return {
        "roc_auc": _ratio(alarms @ (found - hits / 2), hits.sum() * alarms.sum()),
        "average_precision": _ratio(hits @ (found / (found + np.cumsum(alarms))), hits.sum()),
    }


def figures(
    tally: Tally, names: Sequence[str], training_rows: Sequence[int], multilabel: bool
) -> dict[str, Any]:
    table, labels, known = _per_class(tally), tally.truths.total(), set(names)
    result: dict[str, Any] = {
        "rows": tally.rows,
        "accuracy": _ratio(tally.hits[0], tally.rows),
        "macro_f1": _ratio(sum(each["f1"] for each in table), len(table)),
        "weighted_f1": _ratio(sum(each["f1"] * each["rows"] for each in table), labels),
        "log_loss": _ratio(tally.loss, tally.rows),
        "calibration_error": _ratio(np.abs(tally.bins[1] - tally.bins[2]).sum(), tally.rows),
    }
    if multilabel:
        result["micro_f1"] = _ratio(2 * tally.pairs.total(), labels + tally.guesses.total())
        for rank, hits in zip(RANKS, tally.hits, strict=True):
            result[f"precision_at_{rank}"] = _ratio(hits, tally.rows * min(rank, len(names)))
            result[f"recall_at_{rank}"] = _ratio(hits, labels)
    elif len(names) == 2:
        positive = positive_class(names, training_rows)
        result |= {"positive_label": names[positive], **_ranking_figures(tally.logits, positive)}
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
