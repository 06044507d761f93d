"""What an update takes over from the earlier model."""

from dataclasses import replace

from streamclf.arrays import Rows
from streamclf.models.answers import Question
from streamclf.models.linear.calibration import UNCALIBRATED, Calibration
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model


def rows_before(earlier: Model | None) -> int:
    return earlier.training.get("rows_in_all", earlier.training["rows"]) if earlier else 0


def inherited_calibration(rows: int, earlier: Model | None) -> Calibration:
    """For an update with too few rows to be calibrated on. It fades as new rows outnumber old."""
    if not earlier:
        return UNCALIBRATED
    assert isinstance(earlier.classifier, Softmax)
    return earlier.classifier.current_calibration.towards(
        UNCALIBRATED, rows / (rows + rows_before(earlier))
    )


def _confidence(classifier: Softmax, rows: Rows) -> float:
    return float(classifier.examine(rows).answer(Question(1)).probabilities.mean())


def calibration_of_update(updated: Softmax, held: Rows, rows: int, earlier: Model) -> Calibration:
    """The `held` rows may be ones that the earlier model learned, which would flatter it.

    So they make it surer than it was only as far as the update's `rows` must be new.
    """
    assert isinstance(earlier.classifier, Softmax)
    before, fitted = earlier.classifier.current_calibration, updated.calibration
    as_before = replace(updated, calibration=before)
    if before == UNCALIBRATED or _confidence(updated, held) <= _confidence(as_before, held):
        return fitted
    return before.towards(fitted, max(1 - rows_before(earlier) / rows, 0))
