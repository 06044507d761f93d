"""The losses that a linear model can minimise, each with all that depends on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.descent import losses as kernels
from streamclf.kernels.descent.losses import Targets
from streamclf.models.answers import SMALLEST_PROBABILITY
from streamclf.models.linear.calibration import Calibration, HeldOut, fit_sigmoids, fit_softmax
from streamclf.models.linear.examples import label_places
from streamclf.models.linear.layout import SHORTLIST


class Pace(NamedTuple):
    """Defaults for SGD on rows of unit length."""

    rate: float
    initial_accumulator: float
    bias_rate: float
    negligible: float  # an error this small moves no weights


class Loss(ABC):
    kind: ClassVar[str]  # as stored
    code: ClassVar[int]  # as kernels know it
    # What large corpora of text start with; see `kernels.descent.sgd.Settings`.
    margin: ClassVar[float] = 0
    shortlists: ClassVar[bool] = False  # rows score their candidate classes only

    @abstractmethod
    def probabilities(self, scores: Array, classes: int, calibration: Calibration) -> Array:
        """[rows, classes], from scores that are padded to whole vectors."""

    @abstractmethod
    def mean(self, probabilities: Array, targets: Targets) -> float:
        """The loss of some rows, by their weights."""

    @abstractmethod
    def calibrate(self, held_out: HeldOut, fallback: Calibration) -> Calibration:
        """The less evidence there is, the nearer the result stays to the `fallback`."""

    def sharpening(self, held_out: HeldOut, calibration: Calibration) -> float:
        """What the calibration multiplies a typical row's scores by."""
        return calibration.scale

    @abstractmethod
    def pace(self, classes: int, epochs: int) -> Pace: ...

    def starting_bias(self, class_rows: Sequence[int], rows: int) -> Array | None:
        """None for zeros."""
        return None

    def visits(self, class_rows: Sequence[int]) -> Array | None:
        """How often an epoch visits each row of a class. None for once."""
        return None


def _loss_of_present_labels(probabilities: Array, targets: Targets) -> float:
    rows, classes = label_places(targets)
    logs = np.log(probabilities[rows, classes].clip(SMALLEST_PROBABILITY), dtype=float)
    return float(-targets.weights[rows] @ logs / targets.weights.sum(dtype=float))


class SoftmaxLoss(Loss):
    """Cross-entropy of one softmax over all classes."""

    kind, code = "softmax", kernels.SOFTMAX
    margin = 4

    def probabilities(self, scores: Array, classes: int, calibration: Calibration) -> Array:
        out, own = np.empty_like(scores), calibration
        kernels.calibrated_softmax(scores, classes, own.scale, own.bend, own.clear_lead, out)
        return out[:, :classes]

    def mean(self, probabilities: Array, targets: Targets) -> float:
        return _loss_of_present_labels(probabilities, targets)

    def calibrate(self, held_out: HeldOut, fallback: Calibration) -> Calibration:
        return fit_softmax(self, held_out, fallback)

    def sharpening(self, held_out: HeldOut, calibration: Calibration) -> float:
        return calibration.scale / float(np.median(held_out.leads)) ** calibration.bend

    def pace(self, classes: int, epochs: int) -> Pace:
        # The right class must lead by about the logarithm of their number before it is likely.
        rate = math.log(classes + 2) / epochs ** (1 / 3)
        # A quick bias keeps lanes in step.
        return Pace(rate, 0.1, 0.1, 1e-3 if classes < 300 else 5e-3)

    def visits(self, class_rows: Sequence[int]) -> Array:
        """A row's weight is divided among its visits, so the objective stays the same. But AdaGrad
        takes more steps, which a class of a few rows among thousands needs to be predicted at all.
        """
        rows = np.maximum(class_rows, 1)
        return np.clip(np.minimum(16, rows.sum() // 100) // rows, 1, 16).astype(np.uint8)


class SigmoidLoss(Loss):
    """A sigmoid for each label, with the sum of their cross-entropies."""

    kind, code = "sigmoids", kernels.SIGMOIDS

    def probabilities(self, scores: Array, classes: int, calibration: Calibration) -> Array:
        out, own = np.empty_like(scores), calibration
        kernels.calibrated_sigmoids(scores, classes, own.scale, own.bend, own.shift, own.pull, out)
        return out[:, :classes]

    def mean(self, probabilities: Array, targets: Targets) -> float:
        absent = 1 - probabilities
        absent[label_places(targets)] = 1
        logs = np.log(absent.clip(1e-7)).sum(axis=1, dtype=float)
        of_absent = float(-targets.weights @ logs / targets.weights.sum(dtype=float))
        return _loss_of_present_labels(probabilities, targets) + of_absent

    def calibrate(self, held_out: HeldOut, fallback: Calibration) -> Calibration:
        return fit_sigmoids(self, held_out, fallback)

    def pace(self, classes: int, epochs: int) -> Pace:
        # The bias starts right, and quick steps would only shake it.
        return Pace(6 / epochs ** (1 / 3), 1.2, 0.005, 1e-3)

    def starting_bias(self, class_rows: Sequence[int], rows: int) -> Array:
        """Most labels are absent from most rows, which the bias can know at once."""
        present = np.array(class_rows)
        return np.log((present + 0.5) / (rows - present + 0.5))


class ShortlistLoss(Loss):
    """Scores are [rows, SHORTLIST + a vector]: the best, and then the log-sum-exp of all others.

    Probabilities have a last column for those others. Each of them is as much less likely than the
    shortlist's last class as its score says, less a discount, so the order of all classes is that
    of their scores.
    """

    shortlists = True
    epochs: ClassVar[int]  # by default, but for a huge corpus

    def _with_rest(self, leading: Array, scores: Array, calibration: Calibration) -> Array:
        gaps = scores[:, SHORTLIST] - scores[:, SHORTLIST - 1]
        return np.column_stack([leading, leading[:, -1] * np.exp(gaps - calibration.discount)])

    def starting_bias(self, class_rows: Sequence[int], rows: int) -> Array:
        """For good. A common class has more weights too, so its share would count twice in full."""
        shares = np.sqrt(np.maximum(class_rows, 0.5))
        return np.log(shares / shares.sum())

    def visits(self, class_rows: Sequence[int]) -> None:
        """Most classes are rare here, and the long steps learn one from a single visit."""


def _best(scores: Array) -> Array:
    return np.ascontiguousarray(scores[:, :SHORTLIST])


class ShortlistSoftmax(ShortlistLoss):
    kind, code = "shortlist-softmax", kernels.SOFTMAX
    margin = 20
    epochs = 3  # it learns only from rows that it gets wrong

    def probabilities(self, scores: Array, classes: int, calibration: Calibration) -> Array:
        leading = SoftmaxLoss().probabilities(_best(scores), classes, calibration)
        every = self._with_rest(leading, scores, calibration)
        every *= (1 - calibration.noise) / (1 + every[:, SHORTLIST:])
        every[:, SHORTLIST] += calibration.noise  # nearly all of which falls to the rest
        return every

    def mean(self, probabilities: Array, targets: Targets) -> float:
        return _loss_of_present_labels(probabilities, targets)

    def calibrate(self, held_out: HeldOut, fallback: Calibration) -> Calibration:
        return fit_softmax(self, held_out, fallback)

    def pace(self, classes: int, epochs: int) -> Pace:
        # A feature's rows are of many classes, each of which needs long steps of its own.
        return Pace(220 / epochs ** (1 / 3), 30.0, 1.0, 0.02)


class ShortlistSigmoids(ShortlistLoss):
    kind, code = "shortlist-sigmoids", kernels.SIGMOIDS
    epochs = 2

    def probabilities(self, scores: Array, classes: int, calibration: Calibration) -> Array:
        leading = SigmoidLoss().probabilities(_best(scores), classes, calibration)
        return self._with_rest(leading, scores, calibration)

    def mean(self, probabilities: Array, targets: Targets) -> float:
        """The rest are each so unlikely that -log(1 - p) is p."""
        absent = 1 - probabilities
        absent[label_places(targets)] = 1
        logs = np.log(absent[:, :SHORTLIST].clip(1e-7)).sum(axis=1, dtype=float)
        of_absent = np.average(probabilities[:, SHORTLIST] - logs, weights=targets.weights)
        return _loss_of_present_labels(probabilities, targets) + float(of_absent)

    def calibrate(self, held_out: HeldOut, fallback: Calibration) -> Calibration:
        return fit_sigmoids(self, held_out, fallback)

    def pace(self, classes: int, epochs: int) -> Pace:
        return Pace(40 / epochs ** (1 / 3), 0.3, 1.0, 0.02)


_ALL = SoftmaxLoss(), SigmoidLoss(), ShortlistSoftmax(), ShortlistSigmoids()
LOSSES: dict[str, Loss] = {each.kind: each for each in _ALL}


def loss_for(multilabel: bool, shortlists: bool = False) -> Loss:
    return LOSSES[("shortlist-" if shortlists else "") + ("sigmoids" if multilabel else "softmax")]
