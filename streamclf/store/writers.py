"""Writes tables of results as JSON Lines, CSV or Parquet."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy from pyarrow.parquet import ParquetWriter

from streamclf.arrays import Strings, is_list, to_arrow, to_numpy
from streamclf.errors import DataError, OptionError
from streamclf.readers.copies.json_values import JSON_OBJECTS, JSON_VALUES, only
from streamclf.store.packing import empty_file, named_packing, packed, split_packing
from streamclf.wording import printable

OUTPUT_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
}
_NEEDS_ESCAPE = r'["\\\x00-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]'
CARRIED = {b"carried": b""}  # a note on a column of the input, which is to stay as it is
_UNPRINTABLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]"
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def output_format(location: str) -> str:
    is_packed, suffix = (
        named_packing(location),
        posixpath.splitext(split_packing(location.lower())[0])[1],
    )
    if suffix and suffix not in OUTPUT_FORMATS:
        raise OptionError(f"{location}: results are written as .jsonl, .csv or .parquet.")
    if is_packed and suffix == ".parquet":
        raise OptionError(f"{location}: Parquet compresses its own contents. End it in .parquet.")
    return OUTPUT_FORMATS.get(suffix, "jsonl")


def output_suffix(folder: str) -> str:
    """For the files of a folder, whose own name says what they are."""
    return f".{output_format(folder.rstrip('/'))}{split_packing(folder.rstrip('/'))[1]}"


def _text(value: str) -> pa.Scalar:
    return Strings.of([value]).to_arrow()[0]


def _joined(*parts: str | pa.Array) -> pa.Array:
    arguments = [_text(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def _quoted(texts: pa.Array) -> pa.Array:
    quoted = _joined('"', texts, '"')
    special = pc.match_substring_regex(texts, _NEEDS_ESCAPE)
    if not pc.any(special).as_py():
        return quoted
    escaped = [
        printable(json.dumps(text, ensure_ascii=False))
        for text in texts.filter(special).to_pylist()
    ]
    return pc.replace_with_mask(quoted, special, Strings.of(escaped).to_arrow())


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:  # such as the raw bytes of a UUID
        return pa.array([value and str(value) for value in column.to_pylist()], pa.large_string())


def _as_written(texts: pa.Array) -> pa.Array:
    """JSON from the input, with any control codes in its strings spelled as escapes."""
    special = pc.match_substring_regex(texts, _UNPRINTABLE).fill_null(False)
    if not pc.any(special).as_py():
        return texts
    escaped = (
        re.sub(r"[^\t\r]+", lambda match: printable(match[0]), text)
        for text in texts.filter(special).to_pylist()
    )
    return pc.replace_with_mask(texts, special, Strings.of(escaped).to_arrow())


def _members(objects: pa.Array, is_last: bool) -> pa.Array:
    """Whole JSON objects without their braces, to stand among other members."""
    inner = pc.binary_slice(_as_written(objects).cast(pa.large_binary()), 1, -1)
    inner = pc.ascii_trim_whitespace(pc.coalesce(inner.view(pa.large_string()), _text("")))
    return inner if is_last else pc.if_else(pc.equal(inner, _text("")), inner, _joined(inner, ", "))


def _objects(fields: Iterable[pa.Field], columns: list[pa.Array], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = ["{"]
    for number, (field, column) in enumerate(zip(fields, columns, strict=True), 1):
        is_last = number == len(columns)
        if field.metadata == JSON_OBJECTS:
            parts += [_members(column, is_last), ""]
            continue
        parts[-1] += printable(json.dumps(field.name, ensure_ascii=False)) + ": "
        is_json = field.metadata == JSON_VALUES
        values = pc.coalesce(_as_written(column), _text("null")) if is_json else to_json(column)
        parts += [values, "" if is_last else ", "]
    return _joined(*parts[:-1], parts[-1] + "}" + end)


def _sequences(offsets: pa.Array, items: pa.Array, brackets: str) -> pa.Array:
    lists = pa.LargeListArray.from_arrays(offsets.cast(pa.int64()), items)
    return _joined(brackets[0], pc.binary_join(lists, _text(", ")), brackets[1])


def _has_bytes(kind: pa.DataType) -> bool:
    inner = [kind.value_type] if pa.types.is_dictionary(kind) else []
    inner += [kind.field(number).type for number in range(kind.num_fields)]
    return "binary" in str(kind).partition("<")[0] or any(map(_has_bytes, inner))


def to_json(column: pa.Array) -> pa.Array:
    """Each value as JSON text, without a Python object for any."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        texts = to_json(column.dictionary).take(column.indices)
    elif pa.types.is_struct(kind):
        texts = only(_objects(kind, column.flatten()), to_numpy(column.is_valid()))
    elif pa.types.is_map(kind):
        keys, items = column.values.flatten()
        pairs = _joined(_quoted(_as_text(keys)), ": ", to_json(items))
        texts = only(_sequences(column.offsets, pairs, "{}"), to_numpy(column.is_valid()))
    elif is_list(kind):
        lists = column.cast(pa.large_list(kind.value_type))
        texts = _sequences(lists.offsets, to_json(lists.values), "[]")
        texts = only(texts, to_numpy(column.is_valid()))
    elif pa.types.is_floating(kind):
        texts = pc.if_else(pc.is_finite(column), _as_text(column), _text("null"))
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        texts = _as_text(column)
    else:
        texts = _quoted(_as_text(column))
    return pc.coalesce(texts, _text("null")) if texts.null_count else texts


def _flat_columns(table: pa.Table) -> dict[str, pa.Array]:
    """For CSV: lists become numbered columns if the table states their length, and JSON if not."""
    flat = {}
    length = int((table.schema.metadata or {}).get(b"list_length", 0))
    for field, chunks in zip(table.schema, table.columns, strict=True):
        name, column = field.name, chunks.combine_chunks()
        if length and is_list(column.type) and field.metadata != CARRIED:
            offsets = to_numpy(column.offsets)
            for place in range(length):
                places = to_arrow(offsets[:-1] + place, offsets[:-1] + place < offsets[1:])
                flat[f"{name}_{place + 1}"] = column.values.take(places)
        elif pa.types.is_nested(column.type):
            flat[name] = only(to_json(column), to_numpy(column.is_valid()))
        else:
            flat[name] = column
    return flat


def _without_formulas(texts: pa.Array) -> tuple[pa.Array, int]:
    """A leading apostrophe makes a spreadsheet show a cell as text."""
    risky = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _PLAIN_NUMBER)
    )
    return pc.if_else(risky, _joined("'", texts), texts), pc.sum(risky).as_py() or 0


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class IdsChangeError(DataError):
    """A Parquet file was begun with ids of a type that cannot hold a later one."""


def _as_begun(table: pa.Table, schema: pa.Schema, rows: int) -> pa.Table:
    """With the types that a Parquet file has had for so many `rows`. Any ids come first."""
    ids, kind = table[0], schema.types[0]
    # A cast would make 7 of the text "007".
    is_text = ids.type == pa.large_string() and ids.null_count < len(ids)
    try:
        if not (is_text and pa.types.is_integer(kind)):
            return table.cast(schema)
    except pa.ArrowException as error:
        if table.schema.types[1:] != schema.types[1:]:
            raise DataError(
                f"A field changes its type midway: {error}. Write .jsonl or .csv."
            ) from None
    raise IdsChangeError(
        f"The ids change type after row {rows:,}, which one Parquet file cannot hold."
        " Write .jsonl or .csv, or pass --shards, or make every id a string."
    )


class EncodedTable(NamedTuple):
    """A table, encoded as far as can be done without the ones before it."""

    content: Any
    rows: int
    header: Any = b""
    guarded_cells: int = 0
    names: Sequence[str] = ()  # that every table of the file must have


@dataclass(frozen=True)
class Writer:
    format: str
    verbatim: bool = False  # leave CSV cells that a spreadsheet would run as they are
    packing: str = ""

    def _csv(self, columns: dict[str, pa.Array]) -> tuple[Any, int]:
        guarded = 0
        for name, column in columns.items():
            column = columns[name] = _decoded(column)
            if not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)):
                columns[name] = _as_text(column)
                if not self.verbatim:
                    columns[name], count = _without_formulas(columns[name])
                    guarded += count
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(
            pa.table(columns), sink, pyarrow.csv.WriteOptions(include_header=False)
        )
        return sink.getvalue(), guarded

    def encode(self, table: pa.Table) -> EncodedTable:
        fields = list(table.schema)
        names = [f.name for f in fields if self.format != "jsonl" or not f.metadata]
        if self.format == "parquet":
            arrays = [
                column if field.metadata == CARRIED else _decoded(column.combine_chunks())
                for field, column in zip(fields, table.columns, strict=True)
            ]
            return EncodedTable(pa.table(arrays, names), len(table), names=names)
        for field in fields:
            if field.metadata == CARRIED and _has_bytes(field.type):
                raise DataError(
                    f"Column {field.name!r} holds raw bytes, which JSON and CSV cannot."
                    " Write .parquet, or leave it out."
                )
        content, header, guarded = self._text(table)
        content, header = packed(content, self.packing), packed(header, self.packing)
        return EncodedTable(content, len(table), header, guarded, names)

    def _text(self, table: pa.Table) -> tuple[Any, Any, int]:
        """The rows, their header and the number of guarded cells."""
        if self.format == "csv":
            columns = _flat_columns(table)
            header, _ = self._csv({name: Strings.of([name]).to_arrow() for name in columns})
            content, guarded = self._csv(columns)
            return content, header, guarded
        arrays = [column.combine_chunks() for column in table.columns]
        lines = Strings.from_arrow(_objects(table.schema, arrays, "\n"))
        return lines.data[lines.offsets[0] : lines.offsets[-1]].data, b"", 0

    def write(
        self,
        file: Any,
        tables: Iterable[EncodedTable],
        without_rows: Callable[[], pa.Table] = partial(pa.table, {}),  # noqa: B008
    ) -> tuple[int, int]:
        """Returns the numbers of rows and of guarded cells.

        If there is no table, `without_rows` gives the header or schema.
        """
        rows = guarded = 0
        with ExitStack() as stack:
            parquet = None
            tables = iter(tables)
            first = next(tables, None) or self.encode(without_rows())
            for number, own in enumerate(chain([first], tables)):
                if own.names != first.names:
                    raise DataError(
                        f"The input's fields change after row {rows:,}, and it cannot be read"
                        " twice. Name them in --keep-columns, or save it as a file."
                    )
                rows, guarded = rows + own.rows, guarded + own.guarded_cells
                if self.format != "parquet":
                    file.write(b"" if number else own.header)
                    file.write(own.content)
                    file.flush()
                    continue
                parquet = parquet or stack.enter_context(ParquetWriter(file, own.content.schema))
                parquet.write_table(_as_begun(own.content, parquet.schema, rows - own.rows))
        if not rows and self.format == "jsonl":
            file.write(empty_file(self.packing))
        return rows, guarded
