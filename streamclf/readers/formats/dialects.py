"""Works out how a CSV or TSV file is written, from its first lines."""

import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.kernels.parsing import records as kernel
from streamclf.readers.columns import plain
from streamclf.readers.pieces import NEWLINE, padded
from streamclf.readers.streams import Stream

SEPARATORS, TAB_FIRST = ",;\t|", "\t,;|"
_HEADER_WITHIN = 50  # records
_TITLE_LINES = 3  # at most, above the header of a file that could be plain lines
_RECORDS_AT_ONCE = 1 << 15
_QUOTED_FIELD = re.compile(rb'(?:^|[\t\r])"((?:[^"]|"")*+)"(?=[\t\r]|$)', re.MULTILINE)
_QUOTING = {
    None: kernel.EITHER,
    "double": kernel.DOUBLED,
    "backslash": kernel.BACKSLASHED,
    "none": kernel.UNQUOTED,
}


class Dialect(NamedTuple):
    separator: str
    quoting: int
    aligned: bool = False  # any run of spaces is one separator, as in a printed table
    in_doubt: bool = False  # a quote that spans lines might be plain text
    header: int = 0  # the record with the names; without a header, the first full one
    names: tuple[str, ...] = ()
    spaced: bool = False  # the header has a space after each separator, so the rows will too
    matches: int = 0  # wanted columns among the names
    evenness: float = 0.0  # the share of records that have the commonest number of fields
    width: int = 0  # that number

    @property
    def fit(self) -> tuple[float, ...]:
        return self.matches, len(self.names) > 1, self.width > 1, round(self.evenness, 1)

    def find_records(self, data: Array, size: int, final: bool) -> kernel.Records:
        kinds, found, start = (np.int64, np.int32, np.int32, np.uint8), [], 0
        manner = ord(self.separator), self.quoting, len(self.names), final
        while True:
            room = min(size + 1, _RECORDS_AT_ONCE)
            records = kernel.Records(*(np.empty(room, kind) for kind in kinds))
            count = kernel.find_records(data, start, size, *manner, records)
            found.append([part[:count] for part in records])
            if count < room:
                return kernel.Records(*map(np.concatenate, zip(*found, strict=True)))
            start = int(records.ends[-1])


def squeezed(data: Array) -> tuple[Array, int]:
    """Padded lines, with one space between fields and none around them."""
    is_space = (data == ord(" ")) | (data == ord("\t"))
    is_space[:1] |= data[:2].tobytes() == b"# "  # as numpy.savetxt marks its header
    data = np.where(is_space, ord(" "), data).astype(np.uint8)
    data = data[~is_space | (np.append(data[1:], NEWLINE) > ord(" "))]
    return padded(data[(data != ord(" ")) | (np.append(NEWLINE, data[:-1]) > ord(" "))])


def _tabs_are_quoted(head: bytes) -> bool:
    """Spreadsheets quote fields; most corpora have quotes as plain text, in no such pattern."""
    records = Dialect("\t", kernel.EITHER).find_records(*padded(head), False)
    broken = np.isin(records.status, [kernel.STRAY_QUOTE, kernel.UNCLOSED]).any()
    return not broken and bool(_QUOTED_FIELD.search(head) or kernel.ESCAPED in records.status)


def _try(head: bytes, separator: str, aligned: bool, stream: Stream) -> Dialect:
    quote = stream.options.quote
    is_guessed = separator == "\t" and not quote
    if is_guessed and not _tabs_are_quoted(head):
        quote = "none"
    dialect = Dialect(separator, _QUOTING[quote], aligned)
    data, size = squeezed(np.frombuffer(head, np.uint8)) if aligned else padded(head)
    records = dialect.find_records(data, size, True)
    # Quoted names, or a field whose lines could not be rows, show that quotes enclose fields.
    is_proven = ((records.lines > 1) & (records.status == kernel.SOUND)).any()
    is_proven |= quote != "none" and stream.has_header and head.startswith(b'"')
    filled = np.flatnonzero(records.status != kernel.BLANK)
    if not len(filled):
        return dialect
    width, agreeing = Counter(records.fields[filled].tolist()).most_common(1)[0]
    first = int(np.argmax((records.fields == width) & (records.status != kernel.BLANK)))
    dialect = dialect._replace(
        in_doubt=is_guessed and not is_proven, evenness=agreeing / len(filled), width=width
    )
    if not stream.has_header:
        return dialect._replace(header=first, names=tuple(str(n + 1) for n in range(width)))
    wanted = set(map(plain, stream.request.columns))

    def names_at(record: int) -> list[str]:
        start = records.ends[record - 1] if record else 0
        line = (
            data[start : records.ends[record]].tobytes().decode("utf-8", "replace").rstrip("\r\n")
        )
        if quote == "none" or '"' not in line or len(line) > csv.field_size_limit():
            return line.split(separator)
        return next(csv.reader(line.splitlines(keepends=True), delimiter=separator), [])

    def likeness_to_header(record: int) -> tuple[int, bool, bool]:
        matches = len(wanted.intersection(map(plain, names_at(record))))
        return matches, records.fields[record] == width, record == first

    is_first_complete = likeness_to_header(first)[0] == len(wanted)
    header = (
        first if is_first_complete else int(max(filled[:_HEADER_WITHIN], key=likeness_to_header))
    )
    written = names_at(header)
    return dialect._replace(
        header=header,
        names=tuple(name.strip() for name in written),
        spaced={name[:1] for name in written[1:]} == {" "},
        matches=likeness_to_header(header)[0],
    )


def guess_dialect(head: bytes, stream: Stream, separators: str = TAB_FIRST) -> Dialect:
    """The one that suits the file best; of equals, that with the earlier separator."""
    named = stream.options.separator
    candidates = [_try(head, separator, False, stream) for separator in named or separators]
    is_one_column = all(candidate.width < 2 for candidate in candidates)
    if named == " " or (not named and is_one_column and not stream.request.text):
        aligned = _try(head, " ", True, stream)
        is_table = not aligned.header and len(aligned.names) == aligned.width and b"[" not in head
        if named or is_table:
            candidates.insert(0 if named and b'"' not in head else len(candidates), aligned)
    return max(candidates, key=lambda candidate: candidate.fit)


def has_numbered_columns(stream: Stream, wanted: list[str]) -> bool:
    """Whether a file without a header is a table. In sentences, a space follows each comma."""
    head = stream.head()
    dialect = guess_dialect(head, stream)
    mark, lines = dialect.separator.encode(), head.splitlines()[:_HEADER_WITHIN]
    is_prose = mark != b"\t" and all(line.count(mark) == line.count(mark + b" ") for line in lines)
    has_columns = dialect.width > 1 and set(wanted) <= set(dialect.names)
    return has_columns and dialect.evenness > 0.9 and not is_prose


def _header_in_doubt(stream: Stream, line: int) -> DataError:
    return DataError(
        f"{stream.source.name}: cannot tell whether line {line} is a header or a text."
        " Pass --format csv or --format lines."
    )


def is_one_named_column(stream: Stream, wanted: list[str]) -> bool:
    """Whether the first line is just the name of the only wanted column, with rows below it."""
    first = re.split(rb"[\r\n]", stream.opening, maxsplit=1)[0].decode()
    if [plain(first.strip('"'))] != list(map(plain, wanted)):
        return False
    records = Dialect(",", kernel.EITHER).find_records(*padded(stream.head(lines=2)), True)
    if (records.fields > 1).any():  # CSV would have quoted that comma
        raise _header_in_doubt(stream, 1)
    return len(records.fields) > 1


def has_named_columns(stream: Stream, wanted: list[str]) -> bool:
    """Whether a line that names the wanted columns is a header, and not just a sentence."""
    opening = plain(stream.opening.decode())
    if not all(plain(name) in opening for name in wanted):
        return False
    dialect = guess_dialect(stream.head(), stream)
    if dialect.matches < len(wanted) or len(dialect.names) < 2 or dialect.header > _TITLE_LINES:
        return False
    first_row = dialect.header + 1
    records = dialect.find_records(*padded(stream.head(lines=first_row + 1)), True)
    widths = records.fields[first_row:][records.status[first_row:] != kernel.BLANK]
    is_even = len(widths) > 0 and np.mean(widths == len(dialect.names)) > 0.9
    is_first, most_words = dialect.header == 0, max(len(name.split()) for name in dialect.names)
    if dialect.spaced:  # as a sentence would be
        is_table, is_possible = is_first and most_words == 1 and len(widths) > 2, is_even
    else:
        is_table = is_first or dialect.separator == "\t" or len(widths) > 2
        is_possible = is_even or is_first
    if is_even and is_table:
        return True
    if is_possible and (is_first or not dialect.spaced):
        raise _header_in_doubt(stream, first_row)
    return False
