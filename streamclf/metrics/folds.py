"""What cross-validation adds to an evaluation: the spread over folds, and doubtful labels."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.metrics.tally import Truth
from streamclf.models.answers import Answers
from streamclf.models.results import MULTILABEL_THRESHOLD

SUSPECTS = 40


class Verdicts(NamedTuple):
    """What a model that never saw some rows says of each."""

    label_probability: Array  # of its least likely label; NaN if its list of labels is empty
    predicted: Array
    probability: Array

    @classmethod
    def of(cls, answers: Answers, truth: Truth) -> Verdicts:
        """From the answers to `truth.question`."""
        least = np.full(count := len(answers.informed), np.inf, np.float32)
        np.minimum.at(least, truth.rows, answers.of_pairs[truth.pairs(count)[2]].astype(np.float32))
        least[least == np.inf] = np.nan
        probability = answers.probabilities[answers.firsts].astype(np.float32)
        return cls(least, answers.classes[answers.firsts].astype(np.int32), probability)

    def most_doubtful(self, multilabel: bool) -> Array:
        """Among the rows with a label that the model would not have given."""
        bar = MULTILABEL_THRESHOLD if multilabel else self.probability
        rows = np.flatnonzero(self.label_probability < bar)
        return rows[np.lexsort((-self.probability[rows], self.label_probability[rows]))[:SUSPECTS]]


class Suspect(NamedTuple):
    """A row whose label may be wrong."""

    row: int
    fold: int
    label: Any  # or a list of them, of the type that they had in memory
    label_probability: float
    predicted_label: Any
    probability: float


def likeliest_wrong(suspects: Iterable[Suspect]) -> list[Suspect]:
    ranked = sorted(suspects, key=lambda own: (own.label_probability, -own.probability, own.row))
    return ranked[:SUSPECTS]


def spread(folds: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """Of each figure that at least two folds have."""
    result = {}
    for name in dict.fromkeys(name for fold in folds for name in fold["intervals"]):
        values = [fold[name] for fold in folds if fold.get(name) is not None]
        if len(values) > 1:
            ends = {"lowest": min(values), "highest": max(values)}
            result[name] = {"mean": fmean(values), "deviation": stdev(values), **ends}
    return result


def suspects_table(suspects: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """A heading, and a line for each."""
    names = [name for name in (suspects[0] if suspects else ()) if name != "fold"]

    def cell(name: str, value: Any) -> Any:
        if name == "label_probability":  # which a few decimals would show as 0
            return f"{value:#.2g}"
        if name in ("row", "probability"):
            return value
        # Labels and ids may be numbers, but are no amounts to round or to group by thousands.
        items = value if isinstance(value, list) else [value]
        return ", ".join(str(item) for item in items if item is not None)

    heading = [name.replace("_", " ") for name in names]
    return heading, [[cell(name, own[name]) for name in names] for own in suspects]
