"""Writes tables of results as JSON Lines, CSV or Parquet."""

import json
import posixpath
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Strings, is_list, to_arrow, to_numpy
from streamclf.errors import DataError, OptionError
from streamclf.wording import printable

OUTPUT_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
}
_NEEDS_ESCAPE = r'["\\\x00-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]'
NO_ROWS = pa.Table.from_batches(
    [], pa.schema({"label": pa.large_string(), "probability": pa.float32()})
)
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def output_format(location: str) -> str:
    suffix = posixpath.splitext(location.lower())[1]
    if suffix and suffix not in OUTPUT_FORMATS:
        raise OptionError(f"{location}: results are written as .jsonl, .csv or .parquet.")
    return OUTPUT_FORMATS.get(suffix, "jsonl")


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


def _objects(names: list[str], columns: list[pa.Array], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        parts += [
            f"{', ' if parts else '{'}{printable(json.dumps(name, ensure_ascii=False))}: ",
            to_json(column),
        ]
    return _joined(*parts, "}" + end)


def to_json(column: pa.Array) -> pa.Array:
    """Each value as JSON text, without a Python object for any."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        texts = to_json(column.dictionary).take(column.indices)
    elif pa.types.is_struct(kind):
        texts = _objects([field.name for field in kind], column.flatten())
    elif is_list(kind):
        lists = column.cast(pa.large_list(kind.value_type))
        items = pa.LargeListArray.from_arrays(lists.offsets, to_json(lists.values))
        texts = _joined("[", pc.binary_join(items, _text(", ")), "]")
    elif pa.types.is_floating(kind):
        texts = pc.if_else(pc.is_finite(column), _as_text(column), _text("null"))
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        texts = _as_text(column)
    else:
        texts = _quoted(_as_text(column))
    return pc.coalesce(texts, _text("null")) if texts.null_count else texts


def _flat_columns(table: pa.Table) -> dict[str, pa.Array]:
    """For CSV: lists become numbered columns if the table states their length, and JSON if not."""
    flat = {}
    length = int((table.schema.metadata or {}).get(b"list_length", 0))
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        column = chunks.combine_chunks()
        if length and is_list(column.type):
            offsets = to_numpy(column.offsets)
            for place in range(length):
                places = to_arrow(offsets[:-1] + place, offsets[:-1] + place < offsets[1:])
                flat[f"{name}_{place + 1}"] = column.values.take(places)
        else:
            flat[name] = to_json(column) if pa.types.is_nested(column.type) else column
    return flat


def _without_formulas(texts: pa.Array) -> tuple[pa.Array, int]:
    """A leading apostrophe makes a spreadsheet show a cell as text."""
    risky = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _PLAIN_NUMBER)
    )
    return pc.if_else(risky, _joined("'", texts), texts), pc.sum(risky).as_py() or 0


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class EncodedTable(NamedTuple):
    """A table, encoded as far as can be done without the ones before it."""

    content: Any
    rows: int
    header: Any = b""
    guarded_cells: int = 0


@dataclass(frozen=True)
class Writer:
    format: str
    verbatim: bool = False  # leave CSV cells that a spreadsheet would run as they are

    def _csv(self, columns: dict[str, pa.Array]) -> tuple[Any, int]:
        import pyarrow.csv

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
        if self.format == "csv":
            columns = _flat_columns(table)
            header, _ = self._csv({name: Strings.of([name]).to_arrow() for name in columns})
            content, guarded = self._csv(columns)
            return EncodedTable(content, len(table), header, guarded)
        arrays = [column.combine_chunks() for column in table.columns]
        if self.format == "parquet":
            return EncodedTable(pa.table([*map(_decoded, arrays)], table.column_names), len(table))
        lines = Strings.from_arrow(_objects(table.column_names, arrays, "\n"))
        return EncodedTable(lines.data[lines.offsets[0] : lines.offsets[-1]].data, len(table))

    def write(self, file: Any, tables: Iterable[EncodedTable]) -> tuple[int, int]:
        """Returns the numbers of rows and of guarded cells."""
        rows = guarded = 0
        with ExitStack() as stack:
            parquet = None
            tables = iter(tables)
            first = next(tables, None) or self.encode(NO_ROWS)
            for number, own in enumerate(chain([first], tables)):
                rows, guarded = rows + own.rows, guarded + own.guarded_cells
                if self.format != "parquet":
                    file.write(b"" if number else own.header)
                    file.write(own.content)
                    file.flush()
                    continue
                from pyarrow.parquet import ParquetWriter

                parquet = parquet or stack.enter_context(ParquetWriter(file, own.content.schema))
                try:
                    parquet.write_table(own.content.cast(parquet.schema))
                except pa.ArrowInvalid as error:
                    raise DataError(
                        f"The ids change type midway, which one Parquet file cannot hold: {error}."
                        " Write .jsonl or .csv, or pass --shards, or make every id a string."
                    ) from None
        return rows, guarded
