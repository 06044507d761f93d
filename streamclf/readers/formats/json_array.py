"""A JSON array of objects, or objects that span lines: streamed, and parsed as JSON Lines."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.kernels.parsing.json_array import items_to_lines
from streamclf.kernels.parsing.records import count_byte
from streamclf.readers.copies.text import ARRAY_FOOTER, ARRAY_HEADER
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format
from streamclf.readers.formats.json_fields import Extraction
from streamclf.readers.formats.json_lines import JsonLines
from streamclf.readers.pieces import NEWLINE, SLACK, Piece, padded
from streamclf.readers.streams import Stream

_ALL = -1


class _Items(NamedTuple):
    lines: Array  # padded, with one item on each
    size: int
    rows: int
    next_item: int  # its place in the file's text
    ends_in_array: bool


def _items(data: Array, size: int, in_array: bool, most: int = _ALL) -> _Items:
    lines = np.empty(2 * size + SLACK, np.uint8)
    next_item, end, count, in_array = items_to_lines(data, size, in_array, most, lines)
    lines[end : end + SLACK] = NEWLINE
    return _Items(lines, end, count, next_item, in_array)


class JsonArray(JsonLines):
    format, _in_array = "json", False

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        if self.request.copies and self._is_array:
            header = self.layout.header + ARRAY_HEADER
            self.layout = replace(self.layout, header=header, footer=ARRAY_FOOTER)

    @classmethod
    def is_empty(cls, stream: Stream) -> bool:
        return not stream.content.start

    def _first_lines(self, stream: Stream) -> tuple[Array, int]:
        start = stream.peek()
        items = _items(*padded(start), in_array=False)
        self._is_array = start.lstrip().startswith(b"[")
        return items.lines, items.size

    def _check_first_rows(self, first: Extraction) -> None:
        if len(first.lines) and first.is_malformed.all():
            raise DataError(
                f"{self.source.name}: this JSON does not hold an object for each row. In pandas,"
                " write it with to_json(path, orient='records')."
            )
        if not self._is_array:
            super()._check_first_rows(first)

    def cut(self, data: Array, size: int, final: bool) -> tuple[int, tuple[_Items, bool]]:
        items, began_in_array = _items(data, size, self._in_array), self._in_array
        self._in_array = items.ends_in_array
        if final and (items.ends_in_array or items.next_item < size):
            raise DataError(
                f"{self.source.name}: the JSON is cut short, or a bracket or quote is not closed."
            )
        return items.next_item, (items, began_in_array)

    def pieces(self, stream: Stream) -> Iterator[Piece]:
        return (piece._replace(lines=piece.cut[0].rows) for piece in super().pieces(stream))

    def lines_of(self, piece: Piece) -> tuple[Array, int]:
        return piece.cut[0].lines, piece.cut[0].size

    def place_in(self, piece: Piece) -> Callable[[int], str]:
        def place(item: int) -> str:
            start = _items(piece.data, piece.size + 1, piece.cut[1], most=item).next_item
            return piece.origin.place(count_byte(piece.data, start, NEWLINE))

        return place


JSON = Format(
    "json",
    "JSON",
    read=JsonArray.read,
    columns=JsonArray.columns,
    without_rows=JsonArray.without_rows,
    suffixes=(".json", ".jsonl", ".ndjson"),
    signature=rb'\s*(\[\s*(\{\s*["}]|\]\s*\Z)|\{[ \t]*[\r\n]\s*")',
    options=COLUMN_OPTIONS | {"encoding"},
    rows_name_fields=True,
)
