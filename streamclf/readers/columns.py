"""Finds columns by name, and converts them to text, numbers and weights."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import (
    Array,
    Inputs,
    SparseRows,
    Strings,
    is_list,
    owners_of,
    to_arrow,
    to_numpy,
)
from streamclf.errors import DataError
from streamclf.readers.numerals import (
    MISSING,
    Notation,
    parse_numbers,
    split_lists,
    with_decimal_points,
    without_signs,
    without_unit,
)
from streamclf.spaces import VECTOR, Kind
from streamclf.wording import counted

LARGEST_NUMBER = float(np.finfo(np.float32).max)
_SKIPPABLE_WORDS = 20  # more of them, and no number, are not a few bad rows
_SPARK_ADVICE = "Convert it with pyspark.ml.functions.vector_to_array, or save it as LIBSVM."


def plain(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").split()).casefold()


def find_column(
    wanted: str, found: Sequence[str], source: str, hint: str = "", used: Collection[str] = ()
) -> int:
    """The place of `wanted` among the names `found`, in any case and spacing if not exactly."""
    places = [place for place, name in enumerate(found) if name == wanted]
    places = places or [place for place, name in enumerate(found) if plain(name) == plain(wanted)]
    if len(places) == 1:
        return places[0]
    if places:
        raise DataError(
            f"{source}: {len(places)} columns are named {wanted!r}. Rename all but one."
        )
    raise no_column(wanted, found, source, hint, used)


def no_column(
    wanted: str, found: Sequence[str], source: str, hint: str = "", used: Collection[str] = ()
) -> DataError:
    """Columns that are `used` under their own names cannot be the one that was meant."""
    names = [name[:40] for name in found]
    listed = ", ".join([*map(repr, names[:20]), "..."] if len(names) > 20 else map(repr, names))
    taken = {plain(name[:40]) for name in used}
    spare = [name for name in names if plain(name) not in taken]
    nearest = difflib.get_close_matches(plain(wanted), spare, 1, 0.5)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return DataError(
        f"{source}: no column {wanted!r}; found {listed or 'none'}.{guess}"
        f" Name the columns with --text, --label or --features.{hint}"
    )


def refuse_spark_vectors(features: Sequence[str], found: Collection[str], source: str) -> None:
    """The members of one would be read as numbers, but mean nothing apart."""
    for vector in {*features, *(name.rpartition(".")[0] for name in features)}:
        if all(f"{vector}.{member}" in found for member in ("type", "size", "indices", "values")):
            raise DataError(f"{source}: column {vector!r} holds Spark vectors. {_SPARK_ADVICE}")


def flattened(table: pa.Table) -> pa.Table:
    """With the fields of structs as columns under dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


@dataclass
class Cells:
    """A stretch of rows as a format holds them, before conversion."""

    columns: dict[str, pa.Array]
    rows: int
    place: Callable[[int], str]  # where a row is, for messages
    problems: dict[int, str] = field(default_factory=dict)  # why a row is malformed
    inputs: Inputs | None = None  # for formats whose inputs are not columns
    notations: Mapping[str, Notation] = field(default_factory=dict)  # of number columns in CSV
    integers: set[str] = field(default_factory=set)  # text columns that were written as numbers
    libsvm_file: str | None = None  # its name, if the rows are numbered and labelled as in LIBSVM
    empty: Array | None = None  # bool [rows]: every field is empty, which is not malformed
    absent: frozenset[str] = frozenset()  # wanted fields that none of the rows has
    may_skip: bool = False  # malformed rows will be passed over
    originals: Any = None  # the rows as they were written, if the request asks for copies

    def reject(self, rows: Array, cause: str) -> None:
        if self.empty is not None:
            rows = np.where(self.empty, 0, rows)
        for row in np.flatnonzero(rows).tolist():
            self.problems.setdefault(row, cause)


def spread(column: pa.Array, present: Array) -> pa.Array:
    """Values for the rows marked `present`, with nulls for the others."""
    return column if present.all() else column.take(to_arrow(np.cumsum(present) - 1, present))


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view()


def as_text(cells: Cells, name: str) -> pa.Array:
    column = cells.columns[name]
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        raise DataError(
            f"{cells.place(0)}: column {name!r} holds {column.type}, not UTF-8 text."
            " For numbers, use --features."
        ) from None


def joined_text(cells: Cells, names: Sequence[str]) -> Strings:
    columns = [as_text(cells, name) for name in names]
    if len(columns) == 1:
        return Strings.from_arrow(columns[0])
    newline = pa.scalar("\n", pa.large_string())
    return Strings.from_arrow(
        pc.binary_join_element_wise(*columns, newline, null_handling="replace")
    )


def _refuse_words(cells: Cells, name: str, word: str, row: int, kind: Kind | None) -> DataError:
    start = f"{cells.place(row)}: column {name!r} holds"
    if word.startswith("(") and "[" in word:
        return DataError(f"{start} Spark vectors such as {word[:40]!r}. {_SPARK_ADVICE}")
    advice = ""
    if re.fullmatch(r"[-+]?[\d.]*\d,[\d.,]+", word):
        advice = " Outside CSV, write it with a decimal point and no commas."
    elif re.fullmatch(r"[-+]?[\d.,]+ ?[^\d\s:/.,-]\D*", word):
        advice = f" Write it in {kind.unit}." if kind and kind.unit else " Write it without units."
    if not kind:
        advice += " For a column of categories or dates, train a new model without --online."
    return DataError(f"{start} text such as {word[:40]!r}, which is not a number.{advice}")


def _with_decimal_points(cells: Cells, name: str, texts: pa.Array) -> pa.Array:
    notation = cells.notations[name]
    rewritten, unclear = with_decimal_points(texts, notation)
    if notation.is_named:
        cells.reject(unclear, f"the number in column {name!r} does not suit --decimal")
    elif unclear.any():
        row = int(unclear.argmax())
        raise DataError(
            f"{cells.place(row)}: cannot tell whether {texts[row].as_py()!r} in column {name!r}"
            " has a decimal mark or a thousands separator. Pass --decimal point or --decimal comma."
        )
    return rewritten


def _parsed(
    cells: Cells, name: str, texts: pa.Array, row_of: Callable[[int], int], kind: Kind | None
) -> pa.Array:
    numbers, unreadable = parse_numbers(texts)
    faults = np.flatnonzero(unreadable).tolist()
    readable = len(numbers) - numbers.null_count
    is_words = len(faults) > _SKIPPABLE_WORDS and len(faults) > 4 * readable
    if is_words or (faults and not readable and not cells.may_skip):
        raise _refuse_words(cells, name, texts[faults[0]].as_py(), row_of(faults[0]), kind)
    wanted = f"a number in {kind.unit}" if kind and kind.unit else "a number"
    for at in faults:
        cause = f"{texts[at].as_py()[:40]!r} in column {name!r} is not {wanted}"
        cells.problems.setdefault(row_of(at), cause)
    return numbers


def _are_blank(column: pa.Array) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if not is_text(column.type):
        return to_numpy(column.is_null(nan_is_null=True))
    starts = pc.utf8_slice_codeunits(column.cast(pa.large_string()), 0, 8).fill_null("")
    words = pc.utf8_lower(pc.utf8_trim_whitespace(starts))
    return to_numpy(pc.is_in(words, Strings.of(MISSING).to_arrow()))


def column_numbers(cells: Cells, name: str, kind: Kind | None = None) -> Array:
    """[rows, width], with NaN for missing values. A list column is as wide as its lists,
    which should be as long as its `kind` says, or else of the usual length.
    """
    length = kind.width if kind and kind.name == VECTOR.name else None
    column, width, filled = cells.columns[name], 1, np.ones(cells.rows, bool)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text(column.type):
        column = split_lists(column.cast(pa.large_string()))
    if is_text(column.type):
        column = without_signs(without_unit(column, kind.unit) if kind and kind.unit else column)
    if is_text(column.type) and name in cells.notations:
        column = _with_decimal_points(cells, name, column)
    if is_list(column.type):
        lengths = to_numpy(column.value_lengths().fill_null(0))
        width = length or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
        filled = lengths == width
        if not filled.all():
            are_unfit = ~filled & ~_are_blank(cells.columns[name]) if length else ~filled
            cells.reject(are_unfit, f"column {name!r} should be a list of {width} numbers")
        column = (column if filled.all() else column.filter(to_arrow(filled))).flatten()

    if is_text(column.type):
        texts, owners = column.cast(pa.large_string()), np.flatnonzero(filled)
        column = _parsed(cells, name, texts, lambda at: int(owners[at // width]), kind)
    elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        try:
            column = column.cast(pa.float64())
        except pa.ArrowException:
            message = f"{cells.place(0)}: column {name!r} holds {column.type}, not numbers."
            raise DataError(message + " Leave it out of --features." * (not kind)) from None
    if column.null_count:
        column = column.cast(pa.float64(), safe=False).fill_null(np.nan)

    values = to_numpy(column).reshape(np.count_nonzero(filled), width)
    if filled.all():
        return values
    padded = np.full((cells.rows, width), np.nan)
    padded[filled] = values
    return padded


def numbers_of_kind(cells: Cells, name: str, kind: Kind) -> Array:
    """[rows, the kind's width]"""
    numbers = column_numbers(cells, name, kind)
    if (width := numbers.shape[1]) == kind.width:
        return numbers
    if np.isnan(numbers).all():
        return np.full((cells.rows, kind.width), np.nan)
    raise DataError(
        f"{cells.place(0)}: column {name!r} holds {counted(width, 'number')} in a row,"
        f" and its kind in training was: {kind}."
    )


def side_by_side(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T


def plain_numbers(cells: Cells, names: Sequence[str]) -> Array | None:
    """All columns in one step, if each cell is a plain number. Wide tables gain the most."""
    columns, text = [cells.columns[name] for name in names], pa.large_string()
    marks = {notation.mark for notation in cells.notations.values()}
    if marks - {"."} or any(column.type != text or column.null_count for column in columns):
        return None
    with suppress(pa.ArrowInvalid):
        # A cast that fails still goes through every cell, slowly, so the first row is tried first.
        pa.concat_arrays([column[:1] for column in columns]).cast(pa.float64())
        numbers = to_numpy(pa.concat_arrays(columns).cast(pa.float64()))
        return numbers.reshape(len(names), -1).copy().T  # writable, as the other path's is
    return None


def number_matrix(cells: Cells, names: Sequence[str]) -> Array:
    if cells.rows and (matrix := plain_numbers(cells, names)) is not None:
        return matrix
    return side_by_side([column_numbers(cells, name) for name in names])


def without_infinities(cells: Cells, rows: Array | SparseRows) -> Array | SparseRows:
    """Rejects the rows that have one, and clears it so that a skipped row does no harm."""
    values = rows.values if isinstance(rows, SparseRows) else rows
    if values.dtype.kind != "f" or not (huge := np.abs(values) > np.float32(LARGEST_NUMBER)).any():
        return rows
    cause = f"a number is infinite, or beyond {LARGEST_NUMBER:.1e}"
    cleared = np.where(huge, 0, values)
    if isinstance(rows, SparseRows):
        cells.reject(np.bincount(owners_of(rows.offsets)[huge], minlength=cells.rows), cause)
        return rows._replace(values=cleared)
    cells.reject(np.count_nonzero(huge, axis=1), cause)
    return cleared


def row_weights(cells: Cells, name: str) -> Array:
    weights = column_numbers(cells, name)[:, 0].astype(np.float64)
    usable = (weights >= 0) & (weights <= LARGEST_NUMBER)
    cells.reject(~usable, f"the weight in column {name!r} must be a finite number of at least 0")
    return np.where(usable, weights, 0).astype(np.float32)
