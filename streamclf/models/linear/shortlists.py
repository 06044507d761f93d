"""The likeliest few of very many classes, found among each row's candidates."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, aligned, offsets_of, owners_of, row_count
from streamclf.kernels.descent import candidates as kernels
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.rows import take_rows
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.answers import (
    SMALLEST_PROBABILITY,
    Answers,
    Distribution,
    Question,
    answer_from,
    stretches,
)
from streamclf.models.linear.calibration import Assessment, Calibration, HeldOut, assess
from streamclf.models.linear.evidence import LinearEvidence
from streamclf.models.linear.layout import SHORTLIST

if TYPE_CHECKING:
    from streamclf.models.linear.softmax import Softmax

_WIDEST = 2048  # classes of a row; more are ranked sooner by scoring all
_NO_PAIRS = np.empty(0, np.int64), np.empty(0, np.int64)


def priors_of(bias: Array) -> kernels.Priors:
    ranking = np.argsort(-bias, kind="stable").astype(np.uint32)
    top = float(bias[ranking[0]])
    return kernels.Priors(ranking, top + float(np.log(np.exp(bias - top).sum(dtype=float))))


def scratch_for(classes: int) -> kernels.Candidates:
    kinds = np.float32, np.uint32, np.float32, np.float32
    return kernels.Candidates(*(aligned(classes + 2 * VECTOR_SIZE, kind) for kind in kinds))


class _Found(NamedTuple):
    """For some rows: their best classes, and the scores of some (row, class) pairs."""

    best: kernels.Shortlists
    asked: SparseRows

    @classmethod
    def of(
        cls, softmax: Softmax, rows: SparseRows, width: int, pairs: tuple[Array, Array] = _NO_PAIRS
    ) -> _Found:
        count, (owners, classes) = row_count(rows), pairs
        offsets = offsets_of(np.bincount(owners, minlength=count))
        asked = SparseRows(offsets, classes.astype(np.uint32), np.empty(len(classes), np.float32))
        lists = np.empty((count, width), np.uint32), np.empty((count, width), np.float32)
        best = kernels.Shortlists(*lists, np.empty(count, np.float32))
        model, scratch = (softmax.weights, softmax.priors), scratch_for(softmax.layout.classes)
        kernels.shortlist_rows(rows, *model, asked, SHORTLIST, scratch, best)
        return cls(best, asked)

    @property
    def summary(self) -> Array:
        """The scores as a shortlist's loss takes them."""
        scores = np.zeros((len(self.best.rest), SHORTLIST + VECTOR_SIZE), np.float32)
        scores[:, :SHORTLIST] = self.best.scores[:, :SHORTLIST]
        scores[:, SHORTLIST] = self.best.rest
        return scores

    @property
    def places(self) -> Array:
        """Of the pairs in their rows' shortlists; `SHORTLIST` for those that are not there."""
        listed = self.best.classes[owners_of(self.asked.offsets), :SHORTLIST]
        matches = listed == self.asked.columns[:, None]
        return np.where(matches.any(axis=1), matches.argmax(axis=1), SHORTLIST)


def assess_shortlists(
    softmax: Softmax, rows: SparseRows, targets: Targets, fallback: Calibration
) -> Assessment:
    """A true class that is not shortlisted counts as the rest, and then for its share of that."""
    owners = owners_of(targets.offsets)
    found = _Found.of(softmax, rows, SHORTLIST, (owners, targets.classes))
    places = found.places
    held_out = HeldOut.of(found.summary, SHORTLIST, targets._replace(classes=places))
    result = assess(softmax.loss, held_out, fallback)
    within_rest = np.where(places < SHORTLIST, 0, found.best.rest[owners] - found.asked.values)
    loss = result.loss + targets.weights[owners] @ within_rest / targets.weights.sum(dtype=float)
    return result._replace(loss=float(f"{loss:.6g}"))


class ShortlistEvidence(LinearEvidence):
    """Answers that cost as much as a row has candidates, unless they are about every class."""

    def _calibrated(self, found: _Found) -> Array:
        """[rows, SHORTLIST + 1]: the last column is the expected number of all other classes."""
        softmax = self.softmax
        return softmax.loss.probabilities(found.summary, SHORTLIST, softmax.calibration)

    def _with_noise(self, probabilities: Array) -> Array:
        return probabilities + self.softmax.calibration.noise / self.softmax.layout.classes

    def _beyond(self, found: _Found, leading: Array, scores: Array, rows: Array | slice) -> Array:
        """The probabilities of [rows, any] scores that are not shortlisted."""
        last, gaps = leading[rows, -2:-1], scores - found.best.scores[rows, SHORTLIST - 1, None]
        return last * np.exp(np.minimum(gaps, 0) - self.softmax.calibration.discount)

    def _distributions(self) -> Iterator[Distribution]:
        for stretch in stretches(row_count(self.rows), self.softmax.layout.classes):
            rows = SparseRows(*take_rows(self.rows, stretch))
            found = _Found.of(self.softmax, rows, SHORTLIST)
            leading = self._calibrated(found)
            scores = self.softmax.scores(rows)[:, : self.softmax.layout.classes]
            every = self._beyond(found, leading, scores, slice(None))
            np.put_along_axis(every, found.best.classes, leading[:, :SHORTLIST], axis=1)
            preference = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=float)
            yield Distribution(
                stretch, self._with_noise(every), preference, np.diff(rows.offsets) > 0
            )

    def _of_pairs(self, found: _Found, leading: Array, absence: bool) -> tuple[Array, Array]:
        owners, places = owners_of(found.asked.offsets), found.places
        beyond = self._beyond(found, leading, found.asked.values[:, None], owners)[:, 0]
        of_pairs = self._with_noise(np.where(places < SHORTLIST, leading[owners, places], beyond))
        if not absence:
            return of_pairs, np.empty(0)
        logs = np.log((1 - leading).clip(SMALLEST_PROBABILITY), dtype=float)
        logs[owners, places] = 0
        # The rest are each so unlikely that log(1 - p) is -p.
        asked = np.bincount(owners, np.where(places < SHORTLIST, 0, beyond), len(leading))
        return of_pairs, logs[:, :SHORTLIST].sum(axis=1) - (leading[:, SHORTLIST] - asked).clip(0)

    def _answer(self, stretch: slice, width: int, question: Question) -> list[Array] | None:
        """The parts of `Answers`; None if some row has `width` classes that reach the floor."""
        rows = SparseRows(*take_rows(self.rows, stretch))
        owners, classes = question.pairs or _NO_PAIRS
        within = slice(*np.searchsorted(owners, [stretch.start, stretch.stop]))
        pairs = owners[within] - stretch.start, classes[within]
        found = _Found.of(self.softmax, rows, width, pairs)
        leading = self._calibrated(found)
        later = self._beyond(found, leading, found.best.scores[:, SHORTLIST:], slice(None))
        probabilities = self._with_noise(np.hstack([leading[:, :SHORTLIST], later]))
        lengths = np.full(len(leading), question.top)
        if question.floor is not None:
            likely = (probabilities >= np.float32(question.floor)).sum(axis=1)
            if (likely == width).any():
                return None
            lengths = np.maximum(lengths, likely)
        listed = np.arange(width) < lengths[:, None]
        best = found.best.classes[listed].astype(np.int64), probabilities[listed]
        of_pairs = self._of_pairs(found, leading, question.absence)
        return [lengths, *best, np.diff(rows.offsets) > 0, *of_pairs]

    def answer(self, question: Question) -> Answers:
        width = max(question.top, SHORTLIST)
        while width <= min(_WIDEST, self.softmax.layout.classes) and not question.matrix:
            cuts = stretches(row_count(self.rows), width)
            tries = [self._answer(stretch, width, question) for stretch in cuts]
            if len(parts := [part for part in tries if part]) == len(tries):
                lengths, *rest = map(np.concatenate, zip(*parts, strict=True))
                return Answers(offsets_of(lengths), *rest)
            width *= 4
        return answer_from(self._distributions(), question)
