"""The column that cross-validation divides rows by: their group, or their time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, is_list, offsets_of
from streamclf.errors import DataError
from streamclf.readers.columns import Cells
from streamclf.readers.numerals import parse_numbers
from streamclf.readers.tables.column import Column
from streamclf.readers.tables.dates import floats

MONTH_FIRST, DAY_FIRST, NUMBER = range(3)  # the ways to read a time


class Groups(NamedTuple):
    names: Strings
    codes: Array  # each row's place among the names; -1 if its cell is blank


def _column(cells: Cells, name: str, flag: str) -> Column:
    if name not in cells.columns:
        raise DataError(f"{cells.place(0)}: this format has no column {name!r} for {flag}.")
    column = Column(cells, name)
    if is_list(column.values.type) or pa.types.is_struct(column.values.type):
        raise column.refusal(f"holds {column.values.type}, and {flag} needs one value in a row.")
    return column


def read_groups(parts: Sequence[Cells], name: str) -> Groups:
    names, codes = zip(*(_column(cells, name, "--group").distinct for cells in parts), strict=True)
    starts = offsets_of([len(own) for own in names])
    moved = [np.where(own < 0, -1, own + start) for own, start in zip(codes, starts, strict=False)]
    return Groups(Strings.from_arrow(pa.concat_arrays(names)), np.concatenate(moved))


def _times(cells: Cells, name: str) -> Array:
    column, times = _column(cells, name, "--time"), np.full((3, cells.rows), np.nan)
    if (numbers := column.plain_numbers) is not None:
        times[NUMBER] = numbers
    else:
        if column.is_written and column.plain_dates is None:
            times[NUMBER] = floats(parse_numbers(column.values)[0])
        times[[MONTH_FIRST, DAY_FIRST]] = [column.dates(own, "UTC")[0] for own in (False, True)]
    times[np.isinf(times)] = np.nan
    cause = f"column {name!r} holds neither a date nor a number, which --time needs"
    cells.reject(np.isnan(times).all(axis=0), cause)
    return times.T


def read_times(parts: Sequence[Cells], name: str) -> Array:
    """[rows, ways], with NaN where a way does not fit. Only all rows show the right one."""
    return np.concatenate([_times(cells, name) for cells in parts])
