"""What a stream shows of itself as it is learned: the model's accuracy, and the rows' order."""

import logging
import time
import warnings
from collections import Counter, deque

import numpy as np

from streamclf.errors import KeywordHandler
from streamclf.execution.online.arrivals import Arrival
from streamclf.kernels.descent.losses import Targets
from streamclf.models.linear.calibration import Calibration, HeldOut
from streamclf.models.linear.examples import joined, take_targets
from streamclf.models.linear.softmax import Softmax
from streamclf.wording import in_keywords

log = logging.getLogger(__name__)

CANNOT_LEARN_SORTED = (
    "Input sorted by label cannot be learned in one pass, since the model forgets all but the last"
    " labels. Shuffle the rows, or use plain train, without --online, which mixes them itself."
)
_SECONDS_BETWEEN_REPORTS = 10
_CALIBRATED_ROWS, _CALIBRATED_CELLS = 5000, 1 << 21  # more would cost time and change nothing
# Rows are sorted if their label changes a tenth as often as chance would have it, and chance would
# have had enough changes to tell.
_SORTED_BELOW, _CHANGES_TO_TELL = 0.1, 20


class Progressive:
    """Judges the model by its scores for each row before it learned that row."""

    def __init__(self) -> None:
        self.rows = self._right = 0
        self._reported, self._reported_at = (0, 0), time.monotonic()
        self._latest: deque[HeldOut] = deque()
        self._latest_rows = 0

    @property
    def accuracy(self) -> float:
        return self._right / self.rows

    def add(self, seen: HeldOut) -> None:
        self.rows += len(seen.scores)
        self._right += int(np.count_nonzero(seen.is_right))
        if self._latest and self._latest[0].classes != seen.classes:
            self._latest, self._latest_rows = deque(), 0
        self._latest.append(seen)
        self._latest_rows += len(seen.scores)
        while self._latest_rows - len(self._latest[0].scores) >= self._wanted:
            self._latest_rows -= len(self._latest.popleft().scores)

    @property
    def _wanted(self) -> int:
        """The first half of a stream was scored by a much weaker model."""
        return min(
            _CALIBRATED_ROWS, _CALIBRATED_CELLS // self._latest[0].classes, self.rows // 2 + 1
        )

    def calibration(self, softmax: Softmax) -> Calibration:
        """Fitted to the latest rows, which were as good as held out."""
        scores = np.concatenate([each.scores for each in self._latest])
        targets = Targets(*joined([each.targets for each in self._latest]))
        chosen = np.flatnonzero(targets.weights)[-self._wanted :]
        if not len(chosen):
            return softmax.calibration
        latest = HeldOut.of(scores[chosen], softmax.layout.classes, take_targets(targets, chosen))
        return softmax.loss.calibrate(latest, softmax.calibration)

    def report(self, *, at_once: bool = False) -> None:
        """Whenever the rows have doubled, and every few seconds."""
        (rows, right), waited = self._reported, time.monotonic() - self._reported_at
        is_due = at_once or self.rows >= 2 * rows or waited > _SECONDS_BETWEEN_REPORTS
        if is_due and self.rows > rows:
            latest = 100 * (self._right - right) / (self.rows - rows)
            message = "%s rows: progressive accuracy %.2f%%; %.2f%% on the last %s."
            log.info(
                message, f"{self.rows:,}", 100 * self.accuracy, latest, f"{self.rows - rows:,}"
            )
            self._reported, self._reported_at = (self.rows, self._right), time.monotonic()


class LabelOrder:
    """Warns of rows that come sorted by their label, or by the first of their labels."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._changes, self._last, self._has_warned = 0, "", False

    def add(self, arrival: Arrival) -> None:
        labels = arrival.spill.labels
        if self._has_warned or not labels or not len(labels.codes):
            return
        codes = labels.codes[labels.offsets[:-1][np.diff(labels.offsets) > 0]]
        self._rows.update(dict(zip(labels.names, np.bincount(codes).tolist(), strict=False)))
        self._changes += np.count_nonzero(np.diff(codes)) + (labels.names[codes[0]] != self._last)
        self._last, rows = labels.names[codes[-1]], self._rows.total()
        by_chance = rows - sum(count**2 for count in self._rows.values()) / rows
        if by_chance >= _CHANGES_TO_TELL and self._changes - 1 < _SORTED_BELOW * by_chance:
            log.warning("The rows come in long runs of one label. %s", CANNOT_LEARN_SORTED)
            self._has_warned = True

    def remind(self) -> None:
        """At the end, since progress reports have scrolled the first warning away."""
        if not self._has_warned:
            return
        message = (
            "Because of the rows' order, this model is probably far worse than its"
            f" progressive accuracy says. {CANNOT_LEARN_SORTED}"
        )
        log.warning(message)
        handlers = logging.getLogger("streamclf").handlers + logging.getLogger().handlers
        if all(isinstance(handler, KeywordHandler) for handler in handlers):  # nobody sees the log
            warnings.warn(in_keywords(message), stacklevel=1)
