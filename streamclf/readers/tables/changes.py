"""Refuses a column whose kind is no longer the one that a model was trained on."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.readers import columns, numerals
from streamclf.readers.columns import Cells
from streamclf.readers.tables.column import Column
from streamclf.spaces import BOOLEAN, CATEGORIES, CATEGORY, DURATION, FREE_TEXT, NUMBER, Kind

_FEWEST_UNLIKE_TEXTS = 10  # different numbers and no word. Fewer may be answers such as "42"


def changed(column: Column, kind: Kind, found: str) -> DataError:
    return column.refusal(f"holds {found}, and its kind in training was: {kind}.")


def _check_words(column: Column, kind: Kind) -> None:
    """One odd cell is merely a value that training never saw."""
    fewest = 1 if not column.is_written else _FEWEST_UNLIKE_TEXTS if kind == FREE_TEXT else 2
    if column.cells.rows < fewest:
        return
    for what, values in ("numbers", column.plain_numbers), ("dates", column.plain_dates):
        if values is not None:
            known = values[~np.isnan(values)]
            if len(np.unique(known) if kind == FREE_TEXT else known) >= fewest:
                raise changed(column, kind, what)


def _check_lists(column: Column) -> None:
    """A lone word stands for a list of one."""
    if column.as_lists is not None or not (looks := +column.seen.looks):
        return
    if "word" not in looks:
        raise changed(column, CATEGORIES, f"{max(looks, key=looks.__getitem__)}s")
    values = column.distinct[0]
    if (are_joined := numerals.matching(values, "[,;|]")).any():
        example = values[int(are_joined.argmax())].as_py()[:40]
        raise changed(column, CATEGORIES, f"joined text such as {example!r} and no list")


def check_kind(column: Column, kind: Kind) -> None:
    """Of the column as a whole. Single cells that do not fit are found as they are read."""
    if kind in (CATEGORY, FREE_TEXT):
        _check_words(column, kind)
    elif kind == CATEGORIES:
        _check_lists(column)
    elif kind.is_numeric and pa.types.is_duration(column.values.type):
        if column.seen.looks.total():
            raise changed(column, kind, "durations")
    elif kind.name in (NUMBER.name, DURATION.name) and column.has_only_booleans:
        raise changed(column, kind, "booleans")


def reject_amounts(cells: Cells, name: str, numbers: Array) -> None:
    """In a column of booleans, which may also be written as 0 and 1."""
    are_amounts = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
    cells.reject(are_amounts, f"column {name!r} holds a number, and was boolean in training")


def read_matrix(cells: Cells, names: Sequence[str], kinds: Sequence[Kind]) -> Array:
    """For a model of nothing but numbers, booleans and vectors."""
    is_plain = cells.rows and all(kind.width == 1 for kind in kinds)
    if (matrix := columns.plain_numbers(cells, names) if is_plain else None) is None:
        parts = []
        for name, kind in zip(names, kinds, strict=True):
            own = cells.columns[name].type
            if not (pa.types.is_floating(own) or pa.types.is_integer(own)):
                check_kind(Column(cells, name), kind)
            parts.append(columns.numbers_of_kind(cells, name, kind))
        matrix = columns.side_by_side(parts)
    start = 0
    for name, kind in zip(names, kinds, strict=True):
        if kind == BOOLEAN:
            reject_amounts(cells, name, matrix[:, start])
        start += kind.width
    return matrix
