"""CSV and TSV. A kernel finds and judges the records; Arrow parses the sound ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamclf.arrays import Array, Strings, offsets_of, to_numpy
from streamclf.errors import DataError
from streamclf.kernels.parsing import records as kernel
from streamclf.readers.columns import Cells, plain, spread
from streamclf.readers.copies.originals import places_of
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Parser, find_columns
from streamclf.readers.formats.dialects import SEPARATORS, TAB_FIRST, guess_dialect, squeezed
from streamclf.readers.numerals import Notation, has_possible_decimal_comma, marks_shown
from streamclf.readers.pieces import SLACK, Origin, Piece, cut_at_line, decode, lines_in, padded
from streamclf.readers.sources import mention
from streamclf.readers.streams import Stream

_SETTLE = "--quote double if quotes enclose fields, or --quote none if they are plain text"


class _Rows(NamedTuple):
    data: Array
    records: kernel.Records
    is_row: Array  # bool [records]: not a title, the header or a blank line
    passed: int  # records at the start that are a title or the header


class Delimited(Parser):
    format = "csv"
    separators = SEPARATORS  # the likeliest first

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._has_header, head = stream.has_header, stream.head()
        self._dialect = guess_dialect(head, stream, self.separators)
        self.names = self._dialect.names
        if self._has_header:
            hint = " If there is no header, pass --no-header and number the columns from 1."
        else:
            hint = " Without a header, columns go by number."
        self._places = find_columns(stream, self.names, hint)
        # A title stands above a header. Without a header, no line may be taken for one.
        self._records_to_pass = self._dialect.header + 1 if self._has_header else 0
        self._notations = self._find_notations(head, stream.options.decimal)
        if self.request.copies:
            own = self._dialect
            separator = "runs of spaces" if own.aligned else repr(own.separator)
            quotes = "without" if own.quoting == kernel.UNQUOTED else "with"
            dialect = f"{separator} {quotes} quoting"
            self.layout = replace(self.layout, columns=[*map(repr, own.names)], dialect=dialect)

    @classmethod
    def columns(cls, stream: Stream) -> Iterable[str]:
        return filter(plain, guess_dialect(stream.head(), stream, cls.separators).names)

    def _find_notations(self, head: bytes, decimal: str | None) -> dict[str, Notation]:
        """A column's own first numbers decide; failing that, the other columns', if they agree."""
        numbers = *self.request.features, self.request.weight, self.request.time
        names = [name for name in numbers if name and name in self._places]
        if decimal or not names:
            return dict.fromkeys(names, Notation("," if decimal == "comma" else ".", True, True))
        # Semicolons suggest decimal commas. Elsewhere `1,3` in another column may be a list.
        has_semicolons = self._dialect.separator == ";"
        places = range(len(self.names)) if has_semicolons else [self._places[n] for n in names]
        rows = self._rows(*padded(head), True)[1]
        is_sound = np.isin(rows.records.status, [kernel.SOUND, kernel.ESCAPED])
        columns = self._read(rows, rows.is_row & is_sound & self._is_full(rows.records), places)
        shown = dict(zip(columns, marks_shown(list(columns.values())), strict=True))
        in_file = set().union(*shown.values())
        usual = Notation("" if has_semicolons else ".")
        if (
            has_semicolons
            and not in_file
            and any(map(has_possible_decimal_comma, columns.values()))
        ):
            usual = Notation(",")

        def notation(own: set[str]) -> Notation:
            if len(marks := own or in_file) == 1:
                return Notation(min(marks), is_proven=True)
            return Notation() if own else usual

        return {name: notation(shown[self._places[name]]) for name in names}

    def _is_full(self, records: kernel.Records) -> Array:
        return records.fields == len(self.names)

    def _rows(self, data: Array, size: int, final: bool) -> tuple[int, _Rows]:
        if self._dialect.aligned:
            whole = cut_at_line(data, size, final)[0]
            data, size = squeezed(data[:whole])
            records = self._dialect.find_records(data, size, True)
        else:
            records = self._dialect.find_records(data, size, final)
            whole = int(records.ends[-1]) if len(records.ends) else 0
        # With all its separators, an empty record is a row of nulls, which needs its result.
        is_row = (records.status != kernel.BLANK) | self._is_full(records)
        is_row[: self._records_to_pass] = False
        return whole, _Rows(data, records, is_row, min(self._records_to_pass, len(is_row)))

    def cut(self, data: Array, size: int, final: bool) -> tuple[int, _Rows]:
        whole, rows = self._rows(data, size, final)
        self._records_to_pass -= rows.passed
        if self.request.copies and rows.passed:
            header = decode(
                data[: self._starts(data, whole, rows)[rows.passed]].tobytes(), Origin(self.source)
            )
            header = header.replace("\n", "\r") if self._has_returns else header
            self.layout = replace(self.layout, header=self.layout.header + header)
        return whole, rows

    def _starts(self, data: Array, size: int, rows: _Rows) -> Array:
        """Of the records as they were written, and then their end."""
        if not self._dialect.aligned:
            return np.append(0, rows.records.ends)
        lines, firsts = kernel.count_lines(data, size), offsets_of(rows.records.lines)
        if firsts[-1] > lines:
            raise DataError(f"{self.source.name} has a CR within a line, and cannot be copied.")
        return lines_in(data, size, lines).offsets[firsts]

    def pieces(self, stream: Stream) -> Iterator[Piece]:
        empty = 0
        for piece in super().pieces(stream):
            _, records, is_row, _ = piece.cut
            empty += int(np.count_nonzero(is_row & (records.status == kernel.BLANK)))
            if is_row.any():  # without a row, nothing shows how long a column's lists are
                yield piece
        if empty and not self.request.labels:  # with labels, they count as rows without one
            mention(
                f"{self.source.name}: each empty row has a result in its place ({empty:,} in all)."
            )

    def _read(self, rows: _Rows, kept: Array, places: Iterable[int]) -> dict[int, pa.Array]:
        data, separator = rows.data, self._dialect.separator
        if not kept.any():
            return {place: Strings.of([]).to_arrow() for place in places}
        size = int(rows.records.ends[-1])
        if not kept.all() or kernel.ESCAPED in rows.records.status:
            data = np.empty(size + SLACK, np.uint8)
            size = kernel.copy_records(rows.data, ord(separator), rows.records, kept, data)
        types = {str(place): pa.large_string() for place in places}
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data[:size])),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=size + 1,
                column_names=[str(place) for place in range(len(self.names))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=False if self._dialect.quoting == kernel.UNQUOTED else '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), check_utf8=False
            ),
        )
        return {int(name): table[name].combine_chunks() for name in types}

    def _judge(self, cells: Cells, status: Array, fields: Array) -> None:
        cells.reject(
            status == kernel.UNCLOSED, "a quote is not closed (if it is text: --quote none)"
        )
        advice = ""
        if self._dialect.in_doubt:
            cells.reject(status == kernel.MERGED, f"a quote may join several rows; pass {_SETTLE}")
            advice = f" ({_SETTLE})"
        for count in np.unique(fields[fields != len(self.names)]):
            cells.reject(fields == count, f"{count} fields instead of {len(self.names)}{advice}")

    def parse(self, piece: Piece) -> Cells:
        _, records, is_row, passed = piece.cut
        rows = np.flatnonzero(is_row)
        lines = offsets_of(records.lines)[rows]
        cells = Cells({}, len(rows), lambda row: piece.origin.place(int(lines[row])))
        cells.notations, cells.empty = self._notations, records.status[rows] == kernel.BLANK
        self._judge(cells, records.status[rows], records.fields[rows])

        kept = is_row & (records.status != kernel.BLANK)
        kept[rows[list(cells.problems)]] = False
        columns = self._values(piece.cut, kept, self._places.values())
        cells.columns.update((name, columns[place]) for name, place in self._places.items())
        if self._has_header and len(columns) > 1:
            self._reject_repeated_headers(cells)
        if self.request.copies:
            written = Strings(self._starts(piece.data, piece.size, piece.cut)[passed:], piece.data)
            fields = partial(self._fields, piece.cut, kept)
            layout = replace(self.layout, escape=self._escape_in(piece))
            cells.originals = replace(
                self._originals(written, rows - passed, fields), layout=layout
            )
        return cells

    def _escape_in(self, piece: Piece) -> str:
        """How a quote within a quoted field is written, where either way is read."""
        if self._dialect.quoting != kernel.EITHER:
            return ""
        if kernel.ESCAPED in piece.cut.records.status:
            return '\\"'
        # Two quotes on their own are an empty field.
        ends = re.escape(self._dialect.separator) + r"\r\n"
        doubled = rf'""(?:(?<=[^{ends}\\]"")|(?=[^{ends}]))'.encode()
        return '""' if re.search(doubled, piece.data[: piece.size].data) else ""

    def _values(self, rows: _Rows, kept: Array, places: Iterable[int]) -> dict[int, pa.Array]:
        """With nulls for the rows that are not `kept`."""
        columns, has_values = self._read(rows, kept, places), kept[rows.is_row]
        if self._dialect.spaced:
            columns = {place: pc.ascii_ltrim(column, " ") for place, column in columns.items()}
        return {place: spread(column, has_values) for place, column in columns.items()}

    def _fields(self, rows: _Rows, kept: Array, names: Sequence[str] | None) -> pa.Table:
        places = places_of(names, self.names)
        columns = self._values(rows, kept, (place for _, place in places)) if places else {}
        return pa.Table.from_arrays([columns[place] for _, place in places], [n for n, _ in places])

    def _reject_repeated_headers(self, cells: Cells) -> None:
        repeated = np.ones(cells.rows, bool)
        for name, place in self._places.items():
            header = Strings.of([self.names[place]]).to_arrow()
            repeated &= to_numpy(pc.is_in(cells.columns[name], header))
            if not repeated.any():
                return
        cells.reject(repeated, "the header is repeated")


class TabDelimited(Delimited):
    format, separators = "tsv", TAB_FIRST


_OPTIONS = COLUMN_OPTIONS | {"encoding", "header", "separator", "quote", "decimal"}


def _format(parser: type[Delimited], *suffixes: str) -> Format:
    name, read, columns = parser.format, parser.read, parser.columns
    return Format(
        name, name.upper(), read, columns, _OPTIONS, suffixes, without_rows=parser.without_rows
    )


CSV, TSV = _format(Delimited, ".csv"), _format(TabDelimited, ".tsv", ".tab")
