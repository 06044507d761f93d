"""Labels: one value however its writer spells it, and one or several to a row."""

import json
import re
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, is_list, offsets_of, owners_of, to_arrow, to_numpy
from streamclf.errors import DataError
from streamclf.kernels.rows import take_segments
from streamclf.spelling import clean_label, label_key

AS_WRITTEN = "none"  # the separator under which no cell is taken apart
_QUOTED = r"""u?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BARE = r"[-+]?\d+\.?\d*|[Tt]rue|[Ff]alse"
# As Python, NumPy, JSON and PostgreSQL print a list into a cell. "(0, 10)" is rather an interval.
_PRINTED_LIST = re.compile(
    rf"\[\s*(?:(?:{_QUOTED}|{_BARE})(?:,\s*|\s+|(?=\])))*+\]|[({{](?:(?:{_QUOTED}),?\s*)++[)}}]"
)
_ITEM = re.compile(f"{_QUOTED}|{_BARE}")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|{_BARE})\)|np\.(True|False)_")
_EMPTY_LISTS = ("()", "{}", "set()", "frozenset()")
_CUT_SHORT = re.compile(r"\[.*\s\.\.\.,?\s.*\]", re.DOTALL)
_FRACTION = re.compile(r"0?\.\d*[1-9]\d*|\d\.?\d*e-\d+")
_FLAGS = {"0": False, "false": False, "1": True, "true": True}
_FLAGS_AS_NAMES = 2  # a longer list of nothing but 0 and 1 repeats one, so it is a vector
_PRINTED_NULLS = ("NaN", "\\N")  # unlike NA or nan, these are nobody's name for a class


class Labels(NamedTuple):
    """Row i has the labels `names[codes[offsets[i]:offsets[i + 1]]]`, each of them once."""

    names: list[str]  # as they were spelled
    offsets: Array
    codes: Array  # int32
    present: Array  # bool [rows]; an empty list is present, a null or blank label is not
    listed: bool  # rows have lists of labels
    vector_length: int = 0  # of the 0/1 vectors that the lists were written as, if they were
    has_columns: bool = False  # each name had a place of its own, and they are in that order

    def to_list(self) -> list[Any]:
        """Each row's label or list of labels; None where it has none."""
        rows = np.split(np.array(self.names, object)[self.codes], self.offsets[1:-1])
        labels = [row.tolist() if self.listed else next(iter(row), None) for row in rows]
        return [
            label if present else None for label, present in zip(labels, self.present, strict=False)
        ]

    def take(self, rows: Array) -> Labels:
        offsets, codes = take_segments(self.offsets, rows, self.codes)
        return self._replace(offsets=offsets, codes=codes, present=self.present[rows])

    @classmethod
    def of_flags(cls, names: Sequence[str], flags: Array, present: Array) -> Labels:
        """From a boolean matrix [rows, names]."""
        codes = np.nonzero(flags)[1].astype(np.int32)
        return cls(list(names), offsets_of(flags.sum(axis=1)), codes, present, True, 0, True)

    @classmethod
    def from_arrow(
        cls,
        column: pa.Array,
        separator: str | None = None,
        *,
        cleaned: bool = True,
        shortest_vector: int = 2,
    ) -> Labels:
        """A cell is split at the `separator`; without one, if it is a printed list.

        Unless `cleaned`, names keep their outer spaces, as a caller who holds them expects.
        """
        listed, present = is_list(column.type), to_numpy(column.is_valid())
        if pa.types.is_struct(column.type) and _are_flags(column.flatten()):
            matrix = np.column_stack([to_numpy(own.fill_null(False)) for own in column.flatten()])
            return cls.of_flags([field.name for field in column.type], matrix, present)
        offsets = np.arange(len(column) + 1)
        if listed:
            offsets = offsets_of(to_numpy(column.value_lengths().fill_null(0)))
            column = column.flatten()
        cells, places = distinct_texts(column)
        if not listed:
            cells = ["" if cleaned and cell in _PRINTED_NULLS else cell for cell in cells]
            present = np.array([bool(cell.strip()) for cell in cells], bool)[places]
            items = [items_of(cell, separator) for cell in cells]
            if listed := any(own is not None for own in items):
                lists = [[c] if own is None else own for c, own in zip(cells, items, strict=True)]
                cells, codes = distinct_texts(Strings.of(chain.from_iterable(lists)).to_arrow())
                offsets, places = take_segments(offsets_of([*map(len, lists)]), places, codes)
        may_be_vectors = listed and separator != AS_WRITTEN
        if may_be_vectors and (flags := _as_flags(cells, offsets, places, shortest_vector)):
            return flags._replace(present=present)

        spellings = [clean_label(cell) if cleaned or not cell.strip() else cell for cell in cells]
        names = sorted(set(spellings) - {""})
        numbers = {name: number for number, name in enumerate(names)}
        codes = np.array([numbers.get(name, -1) for name in spellings], np.int32)[places]
        if not listed:
            return cls(names, offsets_of(present), codes[present], present, False)
        return cls(names, *_each_once(names, offsets, codes), present, True)


def _are_flags(columns: Sequence[pa.Array]) -> bool:
    return {column.type for column in columns} == {pa.bool_()}


def distinct_texts(column: pa.Array) -> tuple[list[str], Array]:
    """A column's values as text, each once, and each row's place among them. Null is empty."""
    if pa.types.is_floating(column.type):  # NaN is a missing label
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    encoded = column.cast(pa.large_string()).dictionary_encode("encode")
    texts = [text or "" for text in encoded.dictionary.to_pylist()]
    return texts, to_numpy(encoded.indices).astype(np.int64)


def is_text_without_quotes(column: pa.Array) -> bool:
    """A quoted name would make a cell in brackets a list for certain."""
    is_text = column.type == pa.large_string()
    return is_text and not any("'" in cell or '"' in cell for cell in distinct_texts(column)[0])


def flag_of(cell: str) -> bool | None:
    """None for a cell that is no way of writing 0 or 1."""
    return _FLAGS.get(label_key(cell))


def _unquoted(item: str) -> str:
    if item[-1] not in "'\"":
        return item
    inner = item.removeprefix("u")[1:-1]
    return inner.encode("raw_unicode_escape").decode("unicode_escape", "replace")


def items_of(cell: str, separator: str | None) -> list[str] | None:
    """None if the cell is one label."""
    cell = cell.strip()
    if separator == AS_WRITTEN:
        return None
    if cell.endswith(("]", ")", "}")):
        printed = _NUMPY_SCALAR.sub(r"\1\2", cell)
        if printed in _EMPTY_LISTS or _PRINTED_LIST.fullmatch(printed):
            return [_unquoted(item) for item in _ITEM.findall(printed)]
        if _CUT_SHORT.fullmatch(cell):
            raise DataError(
                f"the labels {cell[:40]!r} were cut short as they were printed. Save them as lists,"
                " in JSON or Parquet."
            )
    return [*map(str.strip, without_brackets(cell).split(separator))] if separator else None


def without_brackets(cell: str) -> str:
    return cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell


def _as_flags(cells: Sequence[str], offsets: Array, places: Array, shortest: int) -> Labels | None:
    """Lists that hold only 0 and 1 are vectors with a place for each label, if they are as long."""
    is_signed = {*map(label_key, cells)} == {"-1", "1"}  # -1 then stands for 0
    flags = [bool(flag_of(cell)) if is_signed else flag_of(cell) for cell in cells]
    lengths = np.diff(offsets)
    length = int(lengths.max(initial=0))
    if length < shortest:
        return None
    is_name = [flag is None and bool(c.strip()) for flag, c in zip(flags, cells, strict=True)]
    are_even = np.isin(lengths, (0, length)).all()
    if are_even and any(is_name) and all(map(_FRACTION.fullmatch, compress(cells, is_name))):
        raise DataError(
            f"the labels are lists of scores, such as {next(compress(cells, is_name))}. Give each"
            " row its likeliest label, or a vector of 0 and 1."
        )
    if any(is_name):
        names_in_row = np.diff(offsets_of(np.array(is_name)[places])[offsets])
        if (lengths[names_in_row == 0] > _FLAGS_AS_NAMES).any():
            raise DataError("the labels are written in different ways: 0/1 vectors and names.")
        return None
    if not are_even:
        if length <= _FLAGS_AS_NAMES:  # such as [0], [0, 1]: two labels that are called 0 and 1
            return None
        raise DataError(
            f"the labels look like 0/1 vectors, but not all of them have {length} places."
            " Give every row a place for each label."
        )
    matrix = np.zeros((len(lengths), length), bool)
    matrix[lengths > 0] = np.array(flags, bool)[places].reshape(-1, length)
    names = [str(place) for place in range(length)]
    return Labels.of_flags(names, matrix, lengths > 0)._replace(vector_length=length)


def _each_once(names: Sequence[str], offsets: Array, codes: Array) -> tuple[Array, Array]:
    """Lists without blanks (code -1) and without a label twice, in whatever spelling."""
    firsts: dict[str, int] = {}
    values = np.array([firsts.setdefault(label_key(n), at) for at, n in enumerate(names)], int)
    owners, codes = owners_of(offsets)[codes >= 0], codes[codes >= 0]
    _, kept = np.unique(owners << 32 | values[codes], return_index=True)
    return np.searchsorted(owners[kept], np.arange(len(offsets))), codes[kept]


def as_lists(column: pa.Array) -> pa.Array:
    if not is_list(column.type):
        offsets = to_arrow(np.arange(len(column) + 1))
        column = pa.LargeListArray.from_arrays(offsets, column, mask=column.is_null())
    return column.cast(pa.large_list(pa.large_string()))


def without_unlabelled(table: pa.Table) -> pa.Table:
    """In a `ClassLabel` column, Hugging Face writes -1 for a row that has no label."""
    notes = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in notes.get("info", {}).get("features", {}).items():
        is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        if is_class and name in table.column_names and table[name].type == pa.int64():
            numbers = to_numpy(table[name].combine_chunks().fill_null(-1))
            place = table.column_names.index(name)
            table = table.set_column(place, name, to_arrow(numbers, numbers >= 0))
    return table
