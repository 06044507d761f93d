"""Short stand-ins for dense rows, whose distances are lower bounds on those of the rows.

A sketch is a row's projection on some orthonormal axes, followed by the length of what is left. By
the Cauchy-Schwarz inequality, the dot product of two sketches is at least that of their rows. That
holds for any axes, and principal components make it tight.
"""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels.search.nearest import ROUNDING, SCAN, Estimates

_SIZES = (16, 32, 64, 128)  # of sketches; each serves rows that are at least twice as wide
_AXES_SAMPLE = 2048  # rows, from which the axes are found
_UNDERFLOW, _OVERFLOW = 1e-37, 1e37  # near float32's limits


def _margin(width: int) -> float:
    """Bounds the rounding of a float32 dot product, relative to the rows' squared lengths."""
    return (width + 16) * ROUNDING


def halves_of(squares: Array, width: int, margins: float = 1) -> Array:
    """Half of each squared length, less some margins for rounding, and then slack.

    Where products could overflow it is NaN, which rules nothing out.
    """
    halves = np.zeros(len(squares) + SCAN, np.float32)
    lowered = squares * (1 - margins * _margin(width)) / 2 - width * _UNDERFLOW
    halves[: len(squares)] = np.where(squares < _OVERFLOW, lowered, np.nan)
    return halves


def sizes_for(width: int) -> list[int]:
    return [size for size in _SIZES if 2 * size <= width]


def spaced(count: int, most: int) -> slice:
    """At most so many of some rows, from all over them."""
    return slice(0, count, -(-count // most))


def principal_axes(rows: Array, count: int) -> Array:
    """float32 [count, width], strongest first, from one step of subspace iteration on a sample."""
    sample = np.nan_to_num(rows[spaced(len(rows), _AXES_SAMPLE)], posinf=0, neginf=0)
    sample /= np.abs(sample).max() or 1
    start = sample[np.arange(count) * len(sample) // count]
    axes = np.linalg.qr((sample.T @ (sample @ start.T)).astype(float))[0]
    projected = sample @ axes.astype(np.float32)
    turn = np.linalg.eigh((projected.T @ projected).astype(float))[1][:, ::-1]
    return (axes @ turn).T.astype(np.float32, order="C")


def sketch(projected: Array, squares: Array, width: int, size: int) -> Estimates:
    """From the rows' projections on `size` axes or more, and the rows' squared lengths."""
    sketches = projected[:, :size].copy()
    # The error of a projection is at most half a margin for each axis, and they add up as squares.
    margins = np.sqrt(size) + 2
    captured = np.einsum("ij,ij->i", sketches[:, :-1], sketches[:, :-1])
    sketches[:, -1] = np.sqrt(squares * (1 + margins * _margin(width)) - captured + _UNDERFLOW)
    return Estimates(sketches, halves_of(squares, width, margins))
