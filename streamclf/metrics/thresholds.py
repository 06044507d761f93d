"""Finds the threshold that reaches a precision or a recall."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.errors import OptionError
from streamclf.metrics.curves import Points
from streamclf.metrics.intervals import of_share
from streamclf.metrics.tally import Focus, Tally
from streamclf.models.classes import Classes
from streamclf.options.evaluation import ThresholdOptions
from streamclf.spelling import label_key

_NAMED_CLASSES = 5


def positive_class(names: Sequence[str], training_rows: Sequence[int]) -> int:
    """Of two: the one called 1 or true beside a 0, -1 or false; otherwise the rarer."""
    for number in (0, 1):
        if label_key(names[1 - number]) in ("0", "-1", "false"):
            return number
    return int(training_rows[1] <= training_rows[0])


def named_class(label: str, classes: Classes) -> int:
    if (number := int(classes.numbers_of([label])[0])) < 0:
        near = difflib.get_close_matches(label, classes.names, _NAMED_CLASSES, cutoff=0)
        known = ("are " if len(near) == len(classes) else "include ") + ", ".join(map(repr, near))
        raise OptionError(f"--positive names {label!r}, which is no class. The classes {known}.")
    return number


def focus_for(options: ThresholdOptions, classes: Classes, *, for_report: bool) -> Focus:
    """What the rows must be tallied for."""
    if options.positive is not None:
        return Focus(curves=True, positive=named_class(options.positive, classes))
    if for_report and len(classes) == 2 and not classes.multilabel:
        return Focus(curves=True, positive=positive_class(classes.names, classes.rows))
    is_asked = options.precision is not None
    return Focus(
        for_report or is_asked, every_label=for_report or (is_asked and classes.multilabel)
    )


def _point(points: Points, place: int, shares: dict[str, tuple[int, int]]) -> dict[str, Any]:
    """Each of the `shares` is a part and a whole."""
    values = {name: part / max(whole, 1) for name, (part, whole) in shares.items()}
    intervals = {name: of_share(values[name], whole) for name, (_, whole) in shares.items()}
    figures = {"threshold": float(points.thresholds[place]), **values}
    return figures | {"rows_kept": shares["coverage"][0], "intervals": intervals}


def choose_threshold(tally: Tally, options: ThresholdOptions, classes: Classes) -> dict[str, Any]:
    """If no threshold reaches the goal, `closest` is the one that comes nearest."""
    label = None
    if options.positive is not None:
        label = classes.names[named_class(options.positive, classes)]
    of_labels = label is not None or classes.multilabel  # and not of each row's one answer
    points = (tally.found if of_labels else tally.confident).points()
    wanted = tally.truths.total() if label is None else tally.truths[label,]

    def at(place: int) -> dict[str, Any]:
        kept, right = int(points.kept[place]), int(points.right[place])
        shares = {"precision": (right, kept)} | ({"recall": (right, wanted)} if of_labels else {})
        rows = tally.confident.kept_at(points.thresholds[place]) if label is None else kept
        return _point(points, place, shares | {"coverage": (rows, tally.rows)})

    name, goal = ("recall", options.recall) if options.recall else ("precision", options.precision)
    assert goal
    values = points.right / max(wanted, 1) if options.recall else points.precision
    reaching = np.flatnonzero(values >= goal)
    result = {"label": label, "goal": {name: goal}, "reached": bool(len(reaching))}
    if not len(reaching):
        best = np.flatnonzero((values == values.max(initial=0)) & (points.right > 0))
        return result | {"threshold": None, "closest": at(best[-1]) if len(best) else None}
    if options.recall:
        return result | at(reaching[0])
    # Of the thresholds that find as many, the highest lets in the fewest wrong ones.
    return result | at(reaching[points.right[reaching].argmax()] if of_labels else reaching[-1])


def _percent(point: dict[str, Any], name: str) -> str:
    low, high = point["intervals"][name]
    return f"{point[name]:.2%} ({low:.2%} to {high:.2%})"


def describe(choice: dict[str, Any]) -> str:
    """A choice of threshold, in a sentence or two."""
    [(name, goal)] = choice["goal"].items()
    wish = f"{name} {goal}" + ("" if choice["label"] is None else f" for {choice['label']!r}")
    if not (point := choice if choice["reached"] else choice["closest"]):
        return f"No threshold reaches {wish}: no row has that label, or no answer is right."
    threshold = np.format_float_positional(point["threshold"], trim="-")
    shown = [f"{own} {_percent(point, own)}" for own in ("precision", "recall") if own in point]
    kept = f"{point['rows_kept']:,} rows, or {_percent(point, 'coverage')}"
    if "recall" not in point:  # of each row's one answer
        shown = [f"an accuracy of {_percent(point, 'precision')}"]
    outcome = f"It gives {' and '.join(shown)}, and keeps {kept}."
    if choice["reached"]:
        return f"Threshold {threshold} reaches {wish}. {outcome}"
    return f"No threshold reaches {wish}. The closest is {threshold}. {outcome}"
