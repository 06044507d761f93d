"""Turns the cells of a block into a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Lists, Strings, Table, offsets_of
from streamclf.readers import columns
from streamclf.readers.batch import Request
from streamclf.readers.columns import Cells
from streamclf.readers.tables.census import SHOWN_STRAYS, Census, unclear_order
from streamclf.readers.tables.changes import changed, check_kind, reject_amounts
from streamclf.readers.tables.column import Column, plain_numbers_among
from streamclf.spaces import (
    BOOLEAN,
    CATEGORIES,
    CLOCK,
    CODES,
    NUMBER,
    UNSETTLED,
    VECTOR,
    Kind,
)


class _Builder:
    """A table, column by column."""

    def __init__(self, rows: int, width: int) -> None:
        self._numbers = np.full((width, rows), np.nan)
        self._codes: dict[int, Array] = {}
        self._texts, self._text_count = [Strings.of([""]).to_arrow()], 1
        self._lists: dict[int, Lists] = {}
        self._vectors: dict[int, Array] = {}

    def _codes_for(self, values: pa.Array, places: Array) -> Array:
        codes = np.where(places < 0, 0, places + self._text_count).astype(np.int32)
        self._texts.append(values)
        self._text_count += len(values)
        return codes

    def _add_numbers(self, place: int, column: Column, kind: Kind, cells: Cells) -> None:
        is_vector = kind.name == VECTOR.name
        if is_vector and column.as_vectors is not None:
            converted = replace(cells, columns={column.name: column.as_vectors})
            numbers = columns.numbers_of_kind(converted, column.name, kind)
        elif is_vector or column.plain_numbers is None:
            numbers = columns.numbers_of_kind(cells, column.name, kind)
        else:
            numbers = column.plain_numbers[:, None]
        numbers = np.asarray(columns.without_infinities(cells, numbers))
        self._numbers[place] = numbers[:, 0]  # of a vector, this tells whether it is missing
        if is_vector:
            self._vectors[place] = numbers
        elif kind == BOOLEAN:
            reject_amounts(cells, column.name, numbers[:, 0])

    def _add_dates(self, place: int, column: Column, kind: Kind, cells: Cells) -> None:
        if not column.is_written and column.plain_dates is None and column.seen.looks.total():
            raise changed(column, kind, str(column.values.type))
        day_first = kind.day_first
        if day_first is None and column.plain_dates is None:  # training saw no such dates
            orders = column.seen.orders
            day_first = orders["day first"] > orders["month first"]
            if orders["either"] and not (orders["day first"] or orders["month first"]):
                raise unclear_order(column.name, cells.place(0))
        seconds, are_strays = column.dates(day_first, kind.zone)
        self._numbers[place] = np.floor(seconds)
        order = "" if day_first is None else f" with the {'day' if day_first else 'month'} first"
        for row in np.flatnonzero(are_strays).tolist():
            cause = f"{column.text_at(row)!r} in column {column.name!r} is not a date"
            cells.problems.setdefault(row, cause + order * (kind.day_first is not None))
        are_others = ~np.isnan(self._numbers[place]) & (column.are_clocks != (kind == CLOCK))
        found, usual = ("a date", "times of day") if kind == CLOCK else ("a time of day", "dates")
        cells.reject(are_others, f"column {column.name!r} holds {found} in place of {usual}")

    def _add_texts(self, place: int, column: Column, kind: Kind) -> None:
        if kind == CATEGORIES and column.as_lists is not None:
            values, lists = column.items()
            self._lists[place] = lists._replace(codes=self._codes_for(values, lists.codes))
        elif not column.is_written and column.as_lists is not None:
            raise changed(column, kind, "lists")
        else:
            self._codes[place] = self._codes_for(*column.distinct)

    def add(self, place: int, column: Column, kind: Kind, cells: Cells) -> None:
        """Cells that are not of the kind become the problems of `cells`."""
        if kind.is_moment:
            self._add_dates(place, column, kind, cells)
        elif kind.has_numbers:
            self._add_numbers(place, column, kind, cells)
        else:
            self._add_texts(place, column, kind)

    def table(self) -> Table:
        width, rows = self._numbers.shape
        codes = np.zeros((rows, width if self._codes else 0), np.int32)
        for place, own in self._codes.items():
            codes[:, place] = own
        texts = Strings.from_arrow(pa.concat_arrays(self._texts))
        return Table(self._numbers.T.copy(), codes, texts, self._lists, self._vectors)


def _add_as_it_looks(builder: _Builder, place: int, column: Column, is_category: bool) -> None:
    """Whether its strays are mistakes depends on all the rows, so they are only noted."""
    seen, cells = column.seen, column.cells
    kind = seen.kind(is_category)
    if kind == UNSETTLED:  # blank, though its NA may turn out to be North America
        seen.has_blank_block = True
        if column.is_written:
            builder.add(place, column, CODES, cells)
        return
    if seen.lacks_order(kind):
        kind = kind._replace(day_first=False)
    trial = cells if cells.may_skip else replace(cells, problems={}, may_skip=True)
    builder.add(place, column, kind, trial)
    seen.read_as = [kind]
    if not cells.may_skip:
        rows = sorted(trial.problems.keys() - cells.problems.keys())
        seen.strays = len(rows)
        seen.places = [f"{cells.place(row)}: {trial.problems[row]}" for row in rows[:SHOWN_STRAYS]]


def _only_numbers(cells: Cells, request: Request) -> Array | None:
    """All columns in one step, which spares a wide table the work for each."""
    if request.text or request.categories or not cells.rows:
        return None
    if not set(request.kinds) <= {UNSETTLED, NUMBER}:
        return None
    arrays = [cells.columns[name] for name in request.features]
    types = {array.type for array in arrays}
    if all(pa.types.is_integer(own) or pa.types.is_floating(own) for own in types):
        has_gaps = any(array.null_count for array in arrays)
        return None if has_gaps else columns.number_matrix(cells, request.features)
    return columns.plain_numbers(cells, request.features)


def read_table(cells: Cells, request: Request) -> tuple[Table, Census]:
    """The census is of the columns whose kinds the request leaves unsettled."""
    census = Census(cells.rows if UNSETTLED in request.kinds else 0)
    if (numbers := _only_numbers(cells, request)) is not None and np.isfinite(numbers[0]).all():
        return Table.of_numbers(np.asarray(columns.without_infinities(cells, numbers))), census
    names = request.text + request.features
    builder = _Builder(cells.rows, len(names))
    kinds = list(zip(names, request.kinds, strict=True))
    plain = plain_numbers_among(cells, [n for n, kind in kinds if kind in (UNSETTLED, NUMBER)])
    for place, (name, kind) in enumerate(kinds):
        column = Column(cells, name, plain.get(name))
        if kind == UNSETTLED:
            _add_as_it_looks(builder, place, column, name in request.categories)
            census.columns[name] = column.seen
            continue
        if name not in request.text:
            check_kind(column, kind)
        builder.add(place, column, kind, cells)
    return builder.table(), census


def _joined_vectors(tables: Sequence[Table]) -> Mapping[int, Array]:
    """Those that the tables disagree on are misread, and will be read again."""
    shapes = [{(place, own.shape[1]) for place, own in table.vectors.items()} for table in tables]
    shared = sorted(place for place, _ in set.intersection(*shapes))
    return {place: np.concatenate([table.vectors[place] for table in tables]) for place in shared}


def join_tables(tables: Sequence[Table]) -> Table:
    """One below another."""
    width = max(table.codes.shape[1] for table in tables)
    starts = offsets_of([len(table.texts.offsets) - 1 for table in tables]).tolist()

    def renumbered(codes: Sequence[Array]) -> Array:
        moved = [np.where(own, own + start, 0) for own, start in zip(codes, starts, strict=False)]
        return np.concatenate(moved).astype(np.int32)

    lists = {}
    for place in sorted({place for table in tables for place in table.lists}):
        offsets, items = zip(*(table.lists_of(place) for table in tables), strict=True)
        lengths = np.concatenate([np.diff(own) for own in offsets])
        lists[place] = Lists(offsets_of(lengths), renumbered(items))
    codes = [np.pad(t.codes, [(0, 0), (0, width - t.codes.shape[1])]) for t in tables]
    texts = Strings.from_arrow(pa.concat_arrays([table.texts.to_arrow() for table in tables]))
    numbers = np.concatenate([table.numbers for table in tables])
    return Table(numbers, renumbered(codes), texts, lists, _joined_vectors(tables))
