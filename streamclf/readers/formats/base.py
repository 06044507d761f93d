"""The record that describes a file format, and what the formats share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, to_arrow
from streamclf.readers.columns import Cells, find_column, plain
from streamclf.readers.copies.originals import Layout, Originals
from streamclf.readers.copies.text import Fields, TextOriginals
from streamclf.readers.pieces import NEWLINE, Piece, cut_at_line
from streamclf.readers.sources import Source
from streamclf.readers.streams import Stream

COLUMN_OPTIONS = frozenset({"text", "label", "label_separator", "features", "all_features"})


class Part(NamedTuple):
    """Rows of one file that have been read but not yet parsed."""

    parse: Callable[[], Cells]
    size: int  # in memory
    consumed: int  # bytes of the file as stored


@dataclass(frozen=True)
class Format:
    name: str  # for --format
    title: str  # for messages
    read: Callable[[Stream], Iterator[Part]]
    columns: Callable[[Stream], Iterable[str]]  # read only as far as it is taken
    options: frozenset[str]  # those that apply; "all_features" stands for --features all
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None  # a pattern for the first bytes
    # Of some places in a file, those where it can be cut. By default it is read from its start.
    cuts: Callable[[Stream, list[int]], list[int]] = lambda stream, places: []
    # For copies: all that a file has beside its rows. None if its rows cannot be written again.
    without_rows: Callable[[Stream], Originals] | None = None
    rows_name_fields: bool = False  # so a row, or a whole file, may lack a field that others have

    @property
    def is_binary(self) -> bool:
        return "encoding" not in self.options


class Parser:
    """Parses one file of a text format, with what it learned from the first lines."""

    names: Sequence[str] = ()  # of its columns
    keeps_blank_lines = False
    format: str

    def __init__(self, stream: Stream) -> None:
        self.source, self.request = stream.source, stream.request
        self._has_returns = stream.ends_lines_with_returns
        if self.request.copies:
            self.layout = self._bare_layout(stream)

    @classmethod
    def _bare_layout(cls, stream: Stream) -> Layout:
        return replace(stream.layout, format=cls.format)

    def _originals(self, records: Strings, rows: Array, fields: Fields) -> TextOriginals:
        return TextOriginals(self.layout, records, rows, fields, self._has_returns)

    @classmethod
    def without_rows(cls, stream: Stream) -> Originals:
        if cls.is_empty(stream):
            return TextOriginals.empty(cls._bare_layout(stream))
        parser = cls(stream)
        next(parser.pieces(stream), None)  # the header lies before the first row
        return TextOriginals.empty(parser.layout, parser.names)

    def cut(self, data: Array, size: int, final: bool) -> tuple[int, Any]:
        """A `Cutter`. It sees the pieces in order, on one thread."""
        return cut_at_line(data, size, final)

    def pieces(self, stream: Stream) -> Iterator[Piece]:
        return stream.pieces(self.cut)

    def parse(self, piece: Piece) -> Cells:
        """Runs on any thread."""
        raise NotImplementedError

    def _parse_utf8(self, piece: Piece) -> Cells:
        if not (self.request.hands_on_faults and piece.data[piece.size - 1] == NEWLINE):
            piece.check_utf8()  # or else the stream has done so
        return self.parse(piece)

    @classmethod
    def is_empty(cls, stream: Stream) -> bool:
        if (head := stream.head()).strip() or (head and cls.keeps_blank_lines):
            return False
        head = stream.head(lines=2048)  # more may be on its way down a pipe
        return len(head) < 2048 and not head.strip()

    @classmethod
    def read(cls, stream: Stream) -> Iterator[Part]:
        if cls.is_empty(stream):
            return
        parser = cls(stream)
        for piece in parser.pieces(stream):
            size = max(piece.size, stream.row_bytes * piece.lines)
            yield Part(partial(parser._parse_utf8, piece), size, piece.consumed)

    @classmethod
    def columns(cls, stream: Stream) -> Iterable[str]:
        return cls.names

    @staticmethod
    def cuts(stream: Stream, places: list[int]) -> list[int]:
        """For formats in which any line break ends a row."""
        return places if stream.can_be_cut_at_lines() else []


def has_hive_key(source: Source, name: str) -> bool:
    return plain(name) in map(plain, source.hive_keys)


def hive_column(source: Source, name: str, rows: int) -> pa.Array:
    value = {plain(key): value for key, value in source.hive_keys.items()}.get(plain(name))
    places = to_arrow(np.zeros(rows, np.int8), np.full(rows, value is not None))
    return Strings.of([value or ""]).to_arrow().take(places)


def find_columns(stream: Stream, names: Sequence[str], hint: str = "") -> dict[str, int]:
    """The place of each wanted column, but for those that only a Hive key provides."""
    source, own = stream.source, set(map(plain, names))
    wanted = stream.request.columns
    unique = {name: place for place, name in enumerate(names)}
    unique = unique if len(unique) == len(names) else {}  # saves a search for each of many columns
    return {
        name: unique[name]
        if name in unique
        else find_column(name, names, source.name, hint, wanted)
        for name in wanted
        if plain(name) in own or not has_hive_key(source, name)
    }
