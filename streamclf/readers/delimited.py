"""CSV and TSV. A kernel finds and judges the records; Arrow parses the sound ones."""

import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamclf.arrays import Array, Strings, offsets_of, to_numpy
from streamclf.kernels import records as kernel
from streamclf.options import FileOptions
from streamclf.readers.columns import Cells, plain, spread
from streamclf.readers.layout import Layout
from streamclf.readers.streams import Piece, padded

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # records
_QUOTED_FIELD = re.compile(rb'(?:^|[\t\r])"((?:[^"]|"")*+)"(?=[\t\r]|$)', re.MULTILINE)


def find_records(
    data: Array, size: int, separator: str, quoted: bool, final: bool
) -> kernel.Records:
    kinds = np.int64, np.int32, np.int32, np.uint8
    records = kernel.Records(*(np.empty(size + 1, kind) for kind in kinds))
    count = kernel.find_records(data, size, ord(separator), quoted, final, records)
    return kernel.Records(*(part[:count].copy() for part in records))


class Dialect(NamedTuple):
    separator: str
    quoted: bool
    in_doubt: bool  # a quote that spans lines might be plain text
    header: int  # the record with the names; without a header, the first full one
    names: list[str]
    fit: tuple[float, ...]  # how well this reading suits the file
    spaced: bool = False  # the header has a space after each separator, so the rows will too


def _tabs_are_quoted(head: bytes) -> bool:
    """Spreadsheets quote fields; most corpora have quotes as plain text, in no such pattern."""
    records = find_records(*padded(head), "\t", True, False)
    broken = np.isin(records.status, [kernel.STRAY_QUOTE, kernel.UNCLOSED]).any()
    return not broken and bool(_QUOTED_FIELD.search(head))


def _dialect(head: bytes, separator: str, options: FileOptions, wanted: list[str]) -> Dialect:
    quoted = options.quote != "none"
    if separator == "\t" and not options.quote:
        quoted = _tabs_are_quoted(head)
    records = find_records(*padded(head), separator, quoted, True)
    # Quoted names, or a field whose lines could not be rows, show that quotes enclose fields.
    is_proven = ((records.lines > 1) & (records.status == kernel.SOUND)).any()
    is_proven |= quoted and options.header and head.startswith(b'"')
    reading = separator, quoted, separator == "\t" and not options.quote and not is_proven
    filled = np.flatnonzero(records.status != kernel.BLANK)
    if not len(filled):
        return Dialect(*reading, 0, [], ())
    width, agreeing = Counter(records.fields[filled].tolist()).most_common(1)[0]
    fit = width > 1, round(agreeing / len(filled), 1)
    first = int(np.argmax((records.fields == width) & (records.status != kernel.BLANK)))
    if not options.header:
        return Dialect(*reading, first, [str(n + 1) for n in range(width)], fit)

    def names_at(record: int) -> list[str]:
        start = records.ends[record - 1] if record else 0
        line = head[start : records.ends[record]].decode("utf-8", "replace").rstrip("\r\n")
        if not quoted or len(line) > csv.field_size_limit():
            return line.split(separator)
        return next(csv.reader(line.splitlines(keepends=True), delimiter=separator), [])

    def matches(record: int) -> tuple[int, bool, bool]:
        found = len({*map(plain, names_at(record))} & {*map(plain, wanted)})
        return found, records.fields[record] == width, record == first

    header = int(max(filled[:_HEADER_WITHIN], key=matches))
    written = names_at(header)
    names = [name.strip() for name in written]
    spaced = {name[:1] for name in written[1:]} == {" "}
    return Dialect(*reading, header, names, (matches(header)[0], len(names) > 1, *fit), spaced)


class Delimited(Layout):
    splittable = False  # a line break may be inside quotes
    separators = _SEPARATORS  # the likeliest first

    def learn(self, head: bytes, options: FileOptions, wanted: list[str]) -> None:
        candidates = [
            _dialect(head, s, options, wanted) for s in options.separator or self.separators
        ]
        self._dialect = dialect = max(candidates, key=lambda candidate: candidate.fit)
        self.names, self._has_header = dialect.names, options.header
        self._records_cut = 0
        if options.header:
            self.hint = " If there is no header, pass --no-header and number the columns from 1."
        else:
            self.hint = " Without a header, columns go by number."

    def cut(self, data: Array, size: int, final: bool) -> tuple[int, tuple[kernel.Records, int]]:
        records = find_records(data, size, self._dialect.separator, self._dialect.quoted, final)
        # A title stands above a header. Without a header, no line may be taken for one.
        preamble = (self._dialect.header + 1) * self._has_header - self._records_cut
        self._records_cut += len(records.ends)
        return int(records.ends[-1]) if len(records.ends) else 0, (records, max(preamble, 0))

    def _read(self, data: Array, places: list[int]) -> pa.Table:
        names = [str(place) for place in dict.fromkeys(places)] or ["0"]
        types = dict.fromkeys(names, pa.large_string())
        if not len(data):
            return pa.schema(types).empty_table()
        numbered = [str(place) for place in range(len(self.names))]
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=numbered
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.separator,
                quote_char='"' if self._dialect.quoted else False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=names, check_utf8=False),
        )

    def _judge(self, cells: Cells, status: Array, fields: Array) -> None:
        settle = "--quote double if quotes enclose fields, or --quote none if they are plain text"
        cells.reject(
            status == kernel.UNCLOSED, "a quote is not closed (if it is text: --quote none)"
        )
        if self._dialect.in_doubt:
            cells.reject(status == kernel.MERGED, f"a quote may join several rows; pass {settle}")
        ragged = fields != len(self.names)
        advice = f" ({settle})" * self._dialect.in_doubt
        for count in np.unique(fields[ragged]):
            cells.reject(fields == count, f"{count} fields instead of {len(self.names)}{advice}")

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        records, preamble = piece.cut
        is_row = records.status != kernel.BLANK
        is_row[:preamble] = False
        rows = np.flatnonzero(is_row)
        lines = offsets_of(records.lines)[rows]
        cells = Cells({}, len(rows), lambda row: piece.origin.place(int(lines[row])))
        cells.decimal_comma = self._dialect.separator == ";"
        self._judge(cells, records.status[rows], records.fields[rows])

        is_row[rows[list(cells.problems)]] = False
        data = piece.data[: piece.size]
        if not is_row.all():
            data = data[np.repeat(is_row, np.diff(records.ends, prepend=0))]
        places = [self.place_of(name) for name in wanted]
        table = self._read(data, places)
        for name, place in zip(wanted, places, strict=True):
            column = table[str(place)].combine_chunks()
            column = pc.ascii_ltrim(column, " ") if self._dialect.spaced else column
            cells.columns[name] = spread(column, is_row[rows])
        if self._has_header and len(set(places)) > 1:
            self._reject_repeated_headers(cells, dict(zip(wanted, places, strict=True)))
        return cells

    def _reject_repeated_headers(self, cells: Cells, places: dict[str, int]) -> None:
        repeated = np.ones(cells.rows, bool)
        for name, place in places.items():
            header = Strings.of([self.names[place]]).to_arrow()
            repeated &= to_numpy(pc.is_in(cells.columns[name], header))
            if not repeated.any():
                return
        cells.reject(repeated, "the header is repeated")


class TabDelimited(Delimited):
    separators = "\t" + _SEPARATORS.replace("\t", "")
