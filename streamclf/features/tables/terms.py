"""The terms of a table: a key for each cell or pair of cells, and the dictionary of those keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from streamclf.arrays import (
    Array,
    Strings,
    Table,
    aligned,
    offsets_of,
    owners_of,
    row_count,
)
from streamclf.errors import UnknownContentError
from streamclf.features.counts import count_keys
from streamclf.features.encoder import Arrays, MapFunction
from streamclf.features.naming import gather_names
from streamclf.features.tables.prepared import text_prints
from streamclf.features.tables.spellings import respelled
from streamclf.features.tables.views import WAYS, Group, View, cells_of, describe_cell, for_kernels
from streamclf.kernels import hashing
from streamclf.kernels import tables as kernels
from streamclf.kernels.counting import Counts
from streamclf.kernels.rows import take_strings
from streamclf.kernels.text import weighing
from streamclf.spaces import CATEGORIES, Kind

_CELLS_AT_ONCE = 1 << 15  # rows times groups, which then stay in the processor's cache
_LONGEST_NAME = 200  # bytes of a category's value
_ALONE = np.array([[0, -1]])


@dataclass(frozen=True, eq=False)
class Plan:
    """Which terms a row has."""

    groups: Sequence[Group]  # one term for each row, or none
    lists: Sequence[int]  # the columns with a term for each item. They number on from the groups
    values: Array  # float32: of the terms of each group
    hash_bits: int | None
    loose: Sequence[int] = ()  # the columns whose values are `respelled`

    @classmethod
    def of(
        cls, values: Mapping[Group, float], kinds: Sequence[Kind], hash_bits: int | None
    ) -> Plan:
        lists = [group for group in values if kinds[group[0].column] == CATEGORIES]
        groups = [group for group in values if group not in lists]
        in_order = np.array([values[group] for group in groups + lists], np.float32)
        return cls(groups, [group[0].column for group in lists], in_order, hash_bits)

    @classmethod
    def stored(cls, groups: Sequence[Any], kinds: Sequence[Kind], hash_bits: int | None) -> Plan:
        """Kernels check no bounds, so this does."""
        own = {
            tuple(View(at, way, tuple(edges)) for at, way, edges in group): value
            for group, value in groups
        }
        for view in chain(*own):
            if view.way not in WAYS:
                raise UnknownContentError(f"columns viewed by {view.way!r}")
            if not 0 <= view.column < len(kinds):
                raise ValueError("a term belongs to no column")
        return cls.of(own, kinds, hash_bits)

    def __bool__(self) -> bool:
        return bool(self.groups or self.lists)

    @cached_property
    def all_groups(self) -> list[Group]:
        return [*self.groups, *((View(column, "category"),) for column in self.lists)]

    @cached_property
    def _for_kernels(self) -> tuple[kernels.Views, Array]:
        views = {
            view: at for at, view in enumerate(dict.fromkeys(v for g in self.groups for v in g))
        }
        pairs = [[*(views[view] for view in group), -1][:2] for group in self.groups]
        return for_kernels(list(views)), np.array(pairs, np.int64).reshape(-1, 2)

    def prints(self, table: Table) -> Array:
        """The cell of each text. Under hashing that is its bucket, counted from 1."""
        prints = text_prints(respelled(table, self.loose))
        if self.hash_bits:
            prints = (prints >> np.uint64(64 - self.hash_bits)) + (prints > 0)
        return prints

    def stretches(self, table: Table, prints: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A few rows at a time, with their cells [views, rows] and keys [rows, groups]."""
        (views, pairs), size = self._for_kernels, _CELLS_AT_ONCE // (len(self.groups) + 1) + 1
        for start in range(0, len(table.numbers), size):
            rows = slice(start, start + size)
            cells = cells_of(table.numbers[rows], prints.take(table.codes[rows]), views)
            keys = np.empty((cells.shape[1], len(pairs)), np.uint64)
            kernels.find_keys(cells, pairs, 0, keys)
            yield rows, cells, keys

    def items(self, table: Table, prints: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """For each column of lists: its group, and each distinct item's row, code and key."""
        for group, column in enumerate(self.lists, len(self.groups)):
            offsets, codes = table.lists_of(column)
            owners, keys = owners_of(offsets), np.empty((len(codes), 1), np.uint64)
            kernels.find_keys(prints[codes][None], _ALONE, group, keys)
            _, firsts = np.unique(
                keys[:, 0] + owners.astype(np.uint64) * hashing.GOLDEN, return_index=True
            )
            firsts.sort()
            yield group, owners[firsts], codes[firsts], keys[firsts, 0]

    def count(self, table: Table) -> Counts:
        """The rows that have each key."""
        prints = self.prints(table)
        parts = [keys.ravel() for _, _, keys in self.stretches(table, prints)]
        counts = count_keys(np.concatenate(parts + [own[3] for own in self.items(table, prints)]))
        return Counts(*(part[int(not counts.keys[:1].all()) :] for part in counts))

    def origins(self, table: Table, terms: Terms, wanted: Array) -> Arrays:
        """What `Terms.with_origins` needs of the `wanted` columns, which the table has."""
        prints, pairs, wanted = self.prints(table), self._for_kernels[1], np.append(wanted, False)
        views, found = self._for_kernels[0], []
        for rows, cells, keys in self.stretches(table, prints):
            columns = terms.look_up(keys)
            row, group = np.nonzero(wanted[columns])
            wanted[columns[row, group]] = False
            one, other = pairs[group].T
            is_text = (other < 0) & (views.ways[one] == kernels.CATEGORY) & bool(table.codes.size)
            codes = np.zeros(len(row), np.int64)
            codes[is_text] = table.codes[rows][row[is_text], views.columns[one[is_text]]]
            found.append(
                (
                    columns[row, group],
                    group,
                    cells[one, row],
                    cells[other, row] * (other >= 0),
                    codes,
                )
            )
        for number, _, codes, keys in self.items(table, prints):
            at = np.flatnonzero(wanted[columns := terms.look_up(keys)])
            codes, group = codes[at], np.full(len(at), number)
            found.append((columns[at], group, prints[codes], 0 * keys[at], codes))
        columns, *rest = map(np.concatenate, zip(*found, strict=True))
        columns, firsts = np.unique(columns, return_index=True)
        groups, ones, others, codes = (part[firsts] for part in rest)
        texts = take_strings(table.texts, codes.astype(np.int64) * (not self.hash_bits))
        lengths = np.diff(texts.offsets)
        kept = np.arange(len(texts.data)) - np.repeat(texts.offsets[:-1], lengths) < _LONGEST_NAME
        return {
            "columns": columns,
            "groups": groups,
            "cells": np.column_stack([ones, others]),
            "lengths": lengths.clip(max=_LONGEST_NAME).astype(np.uint16),
            "data": texts.data[kept],
        }


@dataclass(frozen=True, eq=False)
class Terms:
    """Term i has `keys[i]`. Until pass 2 ends, new terms have no group, cells or text."""

    keys: Array  # uint64
    counts: Array  # of the training rows that have it
    groups: Array  # uint16
    cells: Array  # uint64 [terms, 2]
    texts: Strings  # for the term of a category's value

    @classmethod
    def none(cls) -> Terms:
        keys = np.empty(0, np.uint64)
        return cls(keys, keys, np.empty(0, np.uint16), keys.reshape(0, 2), Strings.of([]))

    @cached_property
    def table(self) -> Array:
        table = aligned(2 * len(self.keys) + 1, hashing.ENTRY)
        hashing.fill_table(self.keys, np.ones(len(self.keys), np.float32), table)
        return table

    def look_up(self, keys: Array) -> Array:
        """Each key's term, or -1."""
        columns, values = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
        weighing.look_up(keys.ravel(), self.table, columns.ravel(), values.ravel())
        return columns

    def with_origins(self, parts: Sequence[Arrays], each: MapFunction) -> Terms:
        new = len(self.keys) - len(self.groups)
        groups, cells = np.pad(self.groups, (0, new)), np.pad(self.cells, [(0, new), (0, 0)])
        for part in parts:
            groups[part["columns"]], cells[part["columns"]] = part["groups"], part["cells"]
        texts = gather_names(self.texts, len(self.keys), parts, each)
        return Terms(self.keys, self.counts, groups, cells, texts)

    def _text_of(self, view: View, cell: int, plan: Plan) -> str:
        """A category's value is written once, with its own term."""
        if view.way != "category" or plan.hash_bits:
            return f"#{cell - 1}"
        key = np.empty((1, 1), np.uint64)
        cells = np.array([[cell]], np.int64).view(np.uint64)
        kernels.find_keys(cells, _ALONE, plan.all_groups.index((view,)), key)
        if (term := self.look_up(key).item()) < 0:
            return "a rare value"
        start, stop = self.texts.offsets[term : term + 2]
        return self.texts.data[start:stop].tobytes().decode("utf-8", "ignore")

    def describe(self, term: int, plan: Plan, names: Sequence[str], kinds: Sequence[Kind]) -> str:
        cells = self.cells[term].view(np.int64).tolist()
        return " & ".join(
            describe_cell(
                view,
                cell,
                names[view.column],
                kinds[view.column].name,
                self._text_of(view, cell, plan),
            )
            for view, cell in zip(plan.all_groups[self.groups[term]], cells, strict=False)
        )

    def pack(self) -> Arrays:
        counts = self.counts.astype(np.min_scalar_type(int(self.counts.max(initial=0))))
        lengths = np.diff(self.texts.offsets).astype(np.uint16)
        own = {"keys": self.keys, "counts": counts, "groups": self.groups, "cells": self.cells}
        return own | {"lengths": lengths, "data": self.texts.data[: self.texts.offsets[-1]]}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Terms:
        texts = Strings(offsets_of(arrays["lengths"]), arrays["data"])
        terms = cls(arrays["keys"], arrays["counts"], arrays["groups"], arrays["cells"], texts)
        named = len(terms.groups)
        if not (
            terms.keys.shape == terms.counts.shape
            and terms.cells.shape == (named, 2)
            and row_count(texts) == named <= len(terms.keys)
            and texts.offsets[-1] == len(texts.data)
        ):
            raise ValueError("the dictionary's parts differ in length")
        return terms
