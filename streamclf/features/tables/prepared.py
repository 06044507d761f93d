"""A block of a table as it waits for pass 2, and the ways to take it apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import Array, Lists, Rows, SparseRows, Strings, Table, offsets_of, owners_of
from streamclf.errors import DataError
from streamclf.features.encoder import Arrays
from streamclf.features.numbers import NumberRows
from streamclf.kernels.hashing import GOLDEN, fingerprint_rows
from streamclf.kernels.rows import take_segments, take_strings
from streamclf.kernels.tables import fingerprint_texts, put_beside

_SLACK = np.zeros(16, np.uint8)  # that a fingerprint may read past a text's end
_FEW_ROWS = 16
_ROUNDING = 2e-6  # in the squared length of a unit row


def text_prints(table: Table) -> Array:
    """A fingerprint for each of its texts, and 0 for the blank one."""
    offsets, data = table.texts
    prints = np.empty(len(offsets) - 1, np.uint64)
    fingerprint_texts(Strings(offsets, np.concatenate([data, _SLACK])), prints)
    return prints


def texts_of(table: Table, column: int) -> Strings:
    offsets, data = take_strings(table.texts, table.codes_of(column).astype(np.int64))
    return Strings(offsets, np.frombuffer(data.data.toreadonly(), np.uint8))


def only_columns(table: Table, columns: list[int]) -> Table:
    lists, vectors = (
        {place: own[column] for place, column in enumerate(columns) if column in own}
        for own in (table.lists, table.vectors)
    )
    codes = table.codes.take(columns, axis=1) if table.codes.shape[1] else table.codes
    return Table(table.numbers.take(columns, axis=1), codes, table.texts, lists, vectors)  # type: ignore[arg-type]


def table_of_matrix(rows: Rows, widths: list[int]) -> Table:
    """For a model of numbers and vectors, whose columns are so wide."""
    starts = offsets_of(widths).tolist()
    given = int(rows.columns.max(initial=0)) + 1 if isinstance(rows, SparseRows) else rows.shape[1]
    if isinstance(rows, SparseRows) and given <= starts[-1]:
        rows = rows.to_scipy(starts[-1]).toarray()
    if isinstance(rows, SparseRows) or rows.shape[1] != starts[-1]:
        raise DataError(f"The rows have {given:,} numbers, and this model takes {starts[-1]:,}.")
    if starts[-1] == len(widths):
        return Table.of_numbers(rows)
    vectors = {at: rows[:, starts[at] : starts[at + 1]] for at, own in enumerate(widths) if own > 1}
    return Table.of_numbers(rows[:, starts[:-1]])._replace(vectors=vectors)


def side_by_side(parts: Sequence[SparseRows]) -> SparseRows:
    if len(parts) == 1:
        return parts[0]
    offsets = np.sum([part.offsets for part in parts], axis=0)
    rows = SparseRows(offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32))
    ends = offsets[:-1].copy()
    for part in parts:
        put_beside(part, ends, rows)
    return rows


def filling(texts: SparseRows, has_unknown: Array, first: int, weight: np.float32) -> SparseRows:
    """What the rows of a text column lack of unit length, in the column `first` or the next.

    A shorter row, such as a blank text's, would be nearer to all texts than they are to each other.
    The next column is for unknown terms, and no row of an index has it.
    """
    lack = 1 - np.bincount(owners_of(texts.offsets), texts.values**2, len(has_unknown))
    is_short = lack > _ROUNDING
    columns = (first + has_unknown[is_short]).astype(np.uint32)
    return SparseRows(offsets_of(is_short), columns, np.sqrt(lack[is_short], dtype="f4") * weight)


def _narrowed(numbers: Array) -> Array:
    """Pixels and counts fit in a byte, and then each pass reads an eighth as much."""

    def fits(own: Array) -> Array | None:
        with np.errstate(invalid="ignore"):
            return narrow if np.array_equal(narrow := own.astype(np.uint8), own) else None

    whole = None if fits(numbers[:_FEW_ROWS]) is None else fits(numbers)
    return numbers if whole is None else whole


class TableRows(NamedTuple):
    table: Table

    @property
    def entries(self) -> int:
        return self.table.numbers.size + sum(own.size for own in self.table.vectors.values())

    def take(self, rows: Array) -> TableRows:
        numbers, codes, texts, lists, vectors = self.table
        lists = {
            at: Lists(*take_segments(own.offsets, rows, own.codes)) for at, own in lists.items()
        }
        vectors = {at: own[rows] for at, own in vectors.items()}
        return TableRows(Table(numbers[rows], codes[rows], texts, lists, vectors))

    def row_prints(self) -> Array:
        """A table of numbers gets those of its matrix."""
        table, width = self.table, self.table.numbers.shape[1]
        total = NumberRows(table.matrix(range(width))).row_prints()
        if table.codes.size or table.lists:
            prints, own = text_prints(table), np.empty_like(total)
            for column in range(width):
                offsets, codes = table.lists_of(column)
                fingerprint_rows(offsets, codes.view(np.uint32), prints, own)
                total += own * (GOLDEN + np.uint64(2 * column))
        return total

    def pack(self) -> Arrays:
        numbers, codes, texts, lists, vectors = self.table
        arrays = {"numbers": _narrowed(numbers), "codes": codes, **texts._asdict()}
        for column, own in lists.items():
            arrays |= {f"lists{column}": own.offsets, f"items{column}": own.codes}
        return arrays | {f"vectors{column}": own for column, own in vectors.items()}

    @classmethod
    def unpack(cls, arrays: Arrays) -> TableRows:
        def numbered(prefix: str) -> list[int]:
            return [int(name.removeprefix(prefix)) for name in arrays if name.startswith(prefix)]

        lists = {at: Lists(arrays[f"lists{at}"], arrays[f"items{at}"]) for at in numbered("lists")}
        vectors = {at: arrays[f"vectors{at}"] for at in numbered("vectors")}
        texts = Strings(arrays["offsets"], arrays["data"])
        return cls(Table(arrays["numbers"], arrays["codes"], texts, lists, vectors))


def table_of(prepared: Any) -> Table:
    """A matrix is a table of numbers."""
    return prepared.table if isinstance(prepared, TableRows) else Table.of_numbers(prepared.rows)
