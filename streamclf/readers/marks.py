"""The column that cross-validation divides rows by: their group, or their time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, is_list, offsets_of, to_arrow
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


def _instants(column: Column) -> Array | None:
    """Seconds in UTC, for times with a zone. As features they are read on the local clock."""
    values, zoned = column.values, pa.timestamp("ns", "UTC")
    if column.is_written:
        is_filled = np.diff(Strings.from_arrow(values).offsets) > 0
        values = values.take(to_arrow(np.arange(len(values)), is_filled))
    elif not getattr(values.type, "tz", None):
        return None
    with suppress(pa.ArrowInvalid):
        values.drop_null()[:1].cast(zoned)  # a cast that fails still goes through every cell
        return floats(values.cast(zoned).cast(pa.int64())) / 1e9
    return None


def _with_days(column: Column) -> Column:
    """A month such as 2024-03 starts on its first day."""
    days = pc.replace_substring_regex(column.values, r"^(\d{4}-\d\d)$", r"\1-01")
    return Column(replace(column.cells, columns={column.name: days}), column.name)


def _times(cells: Cells, name: str) -> Array:
    column, times = _column(cells, name, "--time"), np.full((3, cells.rows), np.nan)
    if (instants := _instants(column)) is not None:
        times[[MONTH_FIRST, DAY_FIRST]] = instants
    elif (numbers := column.plain_numbers) is not None:
        times[NUMBER] = numbers
    else:
        if column.is_written and column.plain_dates is None:
            times[NUMBER], column = floats(parse_numbers(column.values)[0]), _with_days(column)
        times[MONTH_FIRST], times[DAY_FIRST] = column.dates(False)[0], column.dates(True)[0]
    times[np.isinf(times)] = np.nan
    cause = f"column {name!r} holds neither a date nor a number, which --time needs"
    cells.reject(np.isnan(times).all(axis=0), cause)
    return times.T


def read_times(parts: Sequence[Cells], name: str) -> Array:
    """[rows, ways], with NaN where a way does not fit. Only all rows show the right one."""
    return np.concatenate([_times(cells, name) for cells in parts])
