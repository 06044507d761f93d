"""The column that cross-validation divides rows by: their group, or their time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, is_list, offsets_of
from streamclf.errors import DataError
from streamclf.readers.columns import Cells
from streamclf.readers.numerals import matching, parse_numbers, with_decimal_points
from streamclf.readers.tables.column import Column
from streamclf.readers.tables.dates import floats

MONTH_FIRST, DAY_FIRST, NUMBER = range(3)  # the ways to read a time
_YEAR = r"(19\d\d|20\d\d)"
_MONTH = rf"^\s*(?:(\d\d?)[-/.]{_YEAR}|{_YEAR}/(\d\d?))\s*$"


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


def _numbers(column: Column) -> Array | float:
    if column.plain_numbers is not None:
        return column.plain_numbers
    if not column.is_written or column.plain_dates is not None:
        return np.nan
    texts, are_unclear = column.values, np.zeros(column.cells.rows, bool)
    if notation := column.cells.notations.get(column.name):
        texts, are_unclear = with_decimal_points(texts, notation)
    return np.where(are_unclear, np.nan, floats(parse_numbers(texts)[0]))


def _with_months_as_dates(column: Column) -> Column:
    """A feature such as 03.2024 is a number, but as a time it is March."""
    if not column.is_written or not matching(column.values, _MONTH).any():
        return column
    dates = pc.replace_substring_regex(column.values, _MONTH, r"\2\3-\1\4-01")
    return Column(replace(column.cells, columns={column.name: dates}), column.name)


def _times(cells: Cells, name: str) -> Array:
    column, times = _column(cells, name, "--time"), np.full((3, cells.rows), np.nan)
    times[NUMBER], dated = _numbers(column), _with_months_as_dates(column)
    if dated.plain_numbers is None:
        times[[MONTH_FIRST, DAY_FIRST]] = [dated.dates(own, "UTC")[0] for own in (False, True)]
    times[np.isinf(times)] = np.nan
    cause = f"column {name!r} holds neither a date nor a number, which --time needs"
    cells.reject(np.isnan(times).all(axis=0), cause)
    return times.T


def read_times(parts: Sequence[Cells], name: str) -> Array:
    """[rows, ways], with NaN where a way does not fit. Only all rows show the right one."""
    return np.concatenate([_times(cells, name) for cells in parts])
