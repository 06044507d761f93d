"""Line charts as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array

_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 506, 10, 240
_NARROWEST = 0.005  # of an axis. On less, mere noise would look like a trend


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)


def round_ticks(low: float, high: float) -> list[float]:
    """About five, from at most `low` to at least `high`, in steps of 1, 2 or 5 in one digit."""
    least = max(high - low, _NARROWEST) / 5
    unit = 10 ** math.floor(math.log10(least))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least)
    return [step * count for count in range(math.floor(low / step), math.floor(high / step) + 2)]


class Chart(NamedTuple):
    """Its methods give the shapes that `svg` puts on the axes."""

    x: Axis
    y: Axis

    def _left(self, x: Array | Sequence[float]) -> list[float]:
        return np.interp(x, [self.x.ticks[0], self.x.ticks[-1]], [_LEFT, _RIGHT]).round(1).tolist()

    def _top(self, y: Array | Sequence[float]) -> list[float]:
        return np.interp(y, [self.y.ticks[0], self.y.ticks[-1]], [_BOTTOM, _TOP]).round(1).tolist()

    def _points(self, xs: Array | Sequence[float], ys: Array | Sequence[float]) -> str:
        return " ".join(f"{x},{y}" for x, y in zip(self._left(xs), self._top(ys), strict=True))

    def line(self, xs: Array | Sequence[float], ys: Array | Sequence[float], kind: str = "") -> str:
        return f'<polyline class="{kind}" points="{self._points(xs, ys)}"/>'

    def band(self, xs: Array, lows: Array, highs: Array) -> str:
        outline = self._points(np.append(xs, xs[::-1]), np.append(lows, highs[::-1]))
        return f'<polygon points="{outline}"/>'

    def dots(self, xs: Array | Sequence[float], ys: Array | Sequence[float]) -> str:
        places = zip(self._left(xs), self._top(ys), strict=True)
        return "".join(f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in places)

    def mark(self, x: float, y: float, tip: str, kind: str) -> str:
        """A point that shows the `tip` under the pointer."""
        [left], [top] = self._left([x]), self._top([y])
        return f'<circle class="{kind}" cx="{left}" cy="{top}" r="5"><title>{tip}</title></circle>'

    def svg(self, *shapes: str) -> str:
        parts = []
        for y, top in zip(self.y.ticks, self._top(self.y.ticks), strict=True):
            parts.append(f'<line class="grid" x1="{_LEFT}" x2="{_RIGHT}" y1="{top}" y2="{top}"/>')
            parts.append(f'<text x="{_LEFT - 8}" y="{top + 4}" text-anchor="end">{y:.4g}</text>')
        for x, left in zip(self.x.ticks, self._left(self.x.ticks), strict=True):
            parts.append(f'<text x="{left}" y="258" text-anchor="middle">{x:g}</text>')
        parts.append(f'<text x="291" y="278" text-anchor="middle">{self.x.title}</text>')
        upright = 'transform="translate(11 125) rotate(-90)" text-anchor="middle"'
        parts.append(f"<text {upright}>{self.y.title}</text>")
        label = f"{self.y.title} against {self.x.title}"
        content = "".join([*parts, *shapes])
        return f'<svg viewBox="0 0 520 285" role="img" aria-label="{label}">{content}</svg>'
