"""Calibrates a model that learns batch after batch, on rows' scores from before it learned them.

A row that comes again would flatter the model, so only its first visit counts. To tell that in
bounded memory, only rows with the smallest fingerprints are followed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.features.randomness import scramble
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.calibration import Calibration, HeldOut
from streamclf.models.linear.examples import joined, take_targets
from streamclf.models.linear.layout import halved
from streamclf.models.linear.losses import Loss

_MOST_PRINTS = 1 << 14
_MOST_ROWS, _MOST_CELLS = 3000, 1 << 20  # of scores, which the model's file has to hold
_GROWTH = 1.2  # of the visits, from one calibration to the next
_SHARPENING = 0.12  # new rows' scores grow with about this power of the passes over the same rows


class Scored(NamedTuple):
    prints: Array
    scores: Array  # [rows, classes padded to whole vectors]
    targets: Targets


@dataclass(frozen=True, eq=False)
class TrackRecord:
    loss: Loss
    inherited: Calibration  # of the model as it was when the record began
    unknown_rows: int  # that it had learned by then
    scores: Array  # float32 [rows, classes], of the latest first visits
    targets: Targets
    repeats: Array  # for each of those rows, the visits before it that were not first ones
    seen: Array  # the smallest fingerprints so far, ascending
    visits: int = 0  # to rows, but for those that wait
    visits_when_judged: int = 0
    waiting: tuple[Scored, ...] = ()  # to be sifted together, so that a batch costs next to nothing
    waiting_rows: int = 0
    judged: TrackRecord | None = None  # the earlier state whose `calibration` is in force

    @classmethod
    def begun(cls, loss: Loss, inherited: Calibration, unknown_rows: int) -> TrackRecord:
        targets = Targets(np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
        nothing = np.empty((0, 0), np.float32), targets, np.empty(0), np.empty(0, np.uint64)
        return cls(loss, inherited, unknown_rows, *nothing)

    @property
    def _distinct_rows(self) -> float:
        if len(self.seen) < _MOST_PRINTS:
            return len(self.seen)
        return _MOST_PRINTS * 2**64 / float(self.seen[-1])

    @property
    def _room(self) -> int:
        return min(_MOST_ROWS, _MOST_CELLS // self.scores.shape[1])

    def _first_visits(self, prints: Array, weights: Array) -> Array:
        """Their places, in the order of their fingerprints."""
        is_followed = weights > 0
        if len(self.seen) >= _MOST_PRINTS:
            is_followed &= prints < self.seen[-1]
        places = np.flatnonzero(is_followed)
        distinct, first = np.unique(prints[places], return_index=True)
        is_new = self.seen.searchsorted(distinct) == self.seen.searchsorted(distinct, "right")
        return places[first[is_new]]

    def _sifted(self) -> TrackRecord:
        """With no rows waiting."""
        if not self.waiting:
            return self
        prints, scores, targets = zip(*self.waiting, strict=True)
        keys, waited = scramble(np.concatenate(prints), 0), Targets(*joined(targets))
        new = self._first_visits(keys, waited.weights)
        seen = np.insert(self.seen, self.seen.searchsorted(keys[new]), keys[new])[:_MOST_PRINTS]
        room = min(self._room, len(seen) // 2 + 1)  # the first half met a much weaker model
        new = np.sort(new)[-room:]
        old = slice(max(len(self.scores) + len(new) - room, 0), None)
        added = (np.concatenate(scores) if scores[1:] else scores[0])[new, : self.scores.shape[1]]
        repeats = np.full(len(new), max(self.visits - self._distinct_rows, 0))
        parts = (
            take_targets(self.targets, np.arange(len(self.scores))[old]),
            take_targets(waited, new),
        )
        return replace(
            self,
            scores=np.concatenate([self.scores[old], added]),
            targets=Targets(*joined(parts)),
            repeats=np.append(self.repeats[old], repeats),
            seen=seen,
            visits=self.visits + int(np.count_nonzero(waited.weights)),
            waiting=(),
            waiting_rows=0,
        )

    def with_classes(self, classes: int, numbers: Array) -> TrackRecord:
        """Old class i is now `numbers[i]`. A new one gets each row's mean score."""
        own = self._sifted()
        scores = np.empty((len(own.scores), classes), np.float32)
        if len(scores):
            scores[:] = own.scores.mean(axis=1, keepdims=True)
            scores[:, numbers] = own.scores
        labels = numbers[own.targets.classes].astype(np.uint32)
        return replace(own, scores=scores, targets=own.targets._replace(classes=labels))

    def with_rows(self, scored: Scored) -> TrackRecord:
        rows = self.waiting_rows + len(scored.prints)
        own = replace(self, waiting=(*self.waiting, scored), waiting_rows=rows)
        return own._sifted() if rows >= self._room else own

    def after_batch(self, further_visits: int) -> TrackRecord:
        """`further_visits` are those of the batch's later epochs."""
        own = self
        if further_visits:
            own = replace(own := self._sifted(), visits=own.visits + further_visits)
        if (visits := own.visits + own.waiting_rows) < _GROWTH * own.visits_when_judged:
            return own
        return replace(own, visits_when_judged=visits, judged=replace(own, judged=None))

    @cached_property
    def calibration(self) -> Calibration:
        """Fitted only when it is needed, since that takes longer than learning a batch."""
        if self.waiting:
            return self._sifted().calibration
        (rows, classes), distinct = self.scores.shape, self._distinct_rows
        if not rows:
            return self.inherited
        scores = np.pad(self.scores, ((0, 0), (0, -classes % VECTOR_SIZE)))
        held_out, fitted = HeldOut.of(scores, classes, self.targets), self.inherited
        if distinct > self.unknown_rows:  # only so many of them must have been new to the model
            best = self.loss.calibrate(held_out, fitted)
            fitted = fitted.towards(best, 1 - self.unknown_rows / distinct)
        # Repeats since then have done some of the sharpening. A model that needs none has settled.
        then = self.unknown_rows + distinct + float(self.repeats.mean())
        growth = ((self.unknown_rows + self.visits) / then) ** _SHARPENING
        growth = max(min(growth, self.loss.sharpening(held_out, fitted)), 1)
        scale, shift, pull = (own / growth for own in (fitted.scale, fitted.shift, fitted.pull))
        return fitted._replace(scale=scale, shift=shift, pull=pull)

    def pack(self) -> dict[str, Array]:
        own = self._sifted()
        return {
            "inherited": np.array(own.inherited, float),
            "counts": np.array([own.unknown_rows, own.visits, own.visits_when_judged], np.int64),
            "scores": halved(own.scores),
            "label_counts": np.diff(own.targets.offsets).astype(np.uint32),
            "labels": own.targets.classes,
            "weights": own.targets.weights,
            "repeats": own.repeats,
            "seen": own.seen,
        }

    @classmethod
    def unpack(cls, arrays: Mapping[str, Array], loss: Loss, classes: int) -> TrackRecord:
        scores, repeats, seen = (
            arrays["scores"].astype(np.float32),
            arrays["repeats"],
            arrays["seen"],
        )
        counts, labels = (arrays[name].astype(np.uint32) for name in ("label_counts", "labels"))
        targets = Targets(offsets_of(counts), labels, arrays["weights"].astype(np.float32))
        if (
            scores.shape != (len(counts), classes)
            or not (repeats.shape == targets.weights.shape == counts.shape)
            or labels.shape != (targets.offsets[-1],)
            or labels.max(initial=0) >= classes
        ):
            raise ValueError("the record of scores does not fit the classes")
        inherited = Calibration(*arrays["inherited"].tolist())
        unknown_rows, *visits = arrays["counts"].tolist()
        return cls(loss, inherited, unknown_rows, scores, targets, repeats, seen, *visits)
