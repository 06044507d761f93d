"""What a text format has to provide."""

from collections.abc import Sequence
from typing import Any

from streamclf.arrays import Array
from streamclf.options import FileOptions
from streamclf.readers.columns import Cells, find_column
from streamclf.readers.sources import Source
from streamclf.readers.streams import Piece, cut_at_line


class Layout:
    """How one file holds its rows, as learned from its first lines."""

    names: Sequence[str]  # its columns
    hint = ""  # added to the message for a missing column
    named = True  # if not, `parse` sets the inputs itself, and knows no column but the label
    splittable = True  # any line break ends a row

    def __init__(
        self, head: bytes, source: Source, options: FileOptions, wanted: list[str]
    ) -> None:
        self.source = source
        self.learn(head, options, wanted)

    def learn(self, head: bytes, options: FileOptions, wanted: list[str]) -> None:
        """Set `names`, where the format does not fix them."""

    def place_of(self, wanted: str) -> int:
        return find_column(wanted, self.names, self.source.name, self.hint)

    def cut(self, data: Array, size: int, final: bool) -> tuple[int, Any]:
        return cut_at_line(data, size, final)

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        raise NotImplementedError
