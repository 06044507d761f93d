"""A view sorts the values of a column into cells, such as bins or weekdays. Each cell is a term."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.kernels import tables as kernels
from streamclf.spaces import Kind

WAYS = {
    "category": kernels.CATEGORY,
    "gap": kernels.GAP,
    "bin": kernels.BIN,
    "value": kernels.VALUE,
    "hour": kernels.HOUR,
    "weekday": kernels.WEEKDAY,
    "month": kernels.MONTH,
    "day of month": kernels.DAY_OF_MONTH,
    "day of year": kernels.DAY_OF_YEAR,
    "week": kernels.WEEK,
    "date": kernels.DATE,
    "date and hour": kernels.DATE_AND_HOUR,
}
# A term's value for k-NN. Rows that differ in a category are then as far apart as by one standard
# deviation of a number.
HALF_A_DIFFERENCE = 0.5**0.5
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = "January February March April May June July August September October November December"
_DAY = 86_400
_FLOAT32_ERROR = 2.0**-23


class View(NamedTuple):
    column: int
    way: str  # among `WAYS`
    edges: tuple[float, ...] = ()  # between bins; each belongs to the bin above it


Group = tuple[View, ...]  # one view, or a pair


def for_kernels(views: Sequence[View]) -> kernels.Views:
    edges = np.array([edge for view in views for edge in view.edges], np.float64)
    # 0.7 in 32 bits is a little less than 0.7, and must still fall in the bin that starts there.
    edges -= np.abs(edges) * _FLOAT32_ERROR * (edges != np.floor(edges))
    return kernels.Views(
        np.array([view.column for view in views], np.int64),
        np.array([WAYS[view.way] for view in views], np.int64),
        offsets_of([len(view.edges) for view in views]),
        edges,
    )


def cells_of(numbers: Array, prints: Array, views: kernels.Views) -> Array:
    """[views, rows]."""
    cells = np.empty((len(views.ways), len(numbers)), np.uint64)
    kernels.find_cells(np.array(numbers, np.float64, order="C"), prints, views, cells)
    return cells


def _moment(seconds: float) -> str:
    """A time without a date was read as one on the first day of 1970."""
    if not -62e9 < seconds < 253e9:
        return f"{seconds:.0f} s after 1970"
    written = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ", "minutes")
    return written[11:] if 0 < seconds < _DAY else written.removesuffix(" 00:00")


def _bin(edges: Sequence[float], cell: int, is_date: bool) -> str:
    spell = _moment if is_date else "{:.12g}".format
    if not cell:
        return f"{'before' if is_date else 'below'} {spell(edges[0])}"
    if cell == len(edges):
        return f"{spell(edges[-1])} or {'later' if is_date else 'more'}"
    return f"{spell(edges[cell - 1])} to {spell(edges[cell])}"


def _part_of_date(way: str, cell: int) -> str:
    months = _MONTHS.split()
    match way:
        case "hour":
            return f"at {cell:02}:00 to {cell + 1:02}:00"
        case "weekday":
            return f"on a {_WEEKDAYS[cell]}"
        case "month":
            return f"in {months[cell - 1]}"
        case "day of month":
            return f"on day {cell} of a month"
        case "day of year":
            return f"on {cell % 100} {months[cell // 100 - 1]}"
        case "week":
            return f"in the week from {_moment((7 * cell - 3) * _DAY)}"
        case "date":
            return f"on {_moment(cell * _DAY)}"
    return f"on {_moment(cell // 24 * _DAY)} {_part_of_date('hour', cell % 24)}"


def describe_cell(view: View, cell: int, name: str, kind: str, text: str) -> str:
    """Such as `amount 120 to 480`. `cell` is signed, and `text` is the value of a category."""
    if view.way in ("category", "gap") and not cell:
        return f"{name} is {'empty' if kind == 'list of categories' else 'missing'}"
    if view.way == "category":
        return f"{name} {'has' if kind == 'list of categories' else '='} {text}"
    if view.way == "value":
        return f"{name} = {str(bool(cell)).lower() if kind == 'boolean' else cell}"
    if view.way == "bin":
        return f"{name} {_bin(view.edges, cell, Kind(kind).is_moment)}"
    return f"{name} {_part_of_date(view.way, cell)}"
