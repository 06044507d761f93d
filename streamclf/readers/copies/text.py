"""The records of text formats, which are copied as bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings
from streamclf.kernels.rows import take_strings
from streamclf.readers.copies.originals import Excerpt, Layout, picked

Fields = Callable[[Sequence[str] | None], pa.Table]
ARRAY_HEADER, ARRAY_FOOTER = "[\n", "\n]\n"


@dataclass(frozen=True)
class TextOriginals:
    layout: Layout
    records: Strings  # as UTF-8, each with its line break
    rows: Array  # the records that are rows, and not blank lines or comments
    fields: Fields
    ends_lines_with_returns: bool = False  # which were read as line feeds

    @classmethod
    def empty(cls, layout: Layout, names: Sequence[str] = ()) -> TextOriginals:
        nothing = Strings.of([])
        columns = dict.fromkeys(names, nothing.to_arrow())
        return cls(layout, nothing, np.empty(0, int), lambda wanted: picked(columns, wanted))

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def has_fixed_fields(self) -> bool:
        return not self.layout.format.startswith("json")

    @property
    def sizes(self) -> Array:
        return np.diff(self.records.offsets)[self.rows]

    def excerpt(self, chosen: Array, *, with_rest: bool = False) -> Excerpt:
        wanted = np.full(len(self.records.offsets) - 1, with_rest)
        wanted[self.rows] = chosen
        content, layout = take_strings(self.records, np.flatnonzero(wanted)).data.data, self.layout
        joint = "" if content[-1:] in (b"", b"\n", b"\r") else "\n"  # a file may end without one
        if layout.footer == ARRAY_FOOTER:
            content, joint = memoryview(bytes(content[:-1]).replace(b"\n", b",\n")), ",\n"
        elif self.ends_lines_with_returns:
            content, joint = memoryview(bytes(content).replace(b"\n", b"\r")), joint and "\r"
        if layout.encoding != "utf-8":
            return Excerpt(layout, str(content, "utf-8").encode(str(layout.encoding)), joint)
        return Excerpt(layout, content, joint)
