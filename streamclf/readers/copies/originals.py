"""What each format hands on when a job asks for copies of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from streamclf.arrays import Array
from streamclf.readers.columns import plain
from streamclf.records import record


@record
@dataclass(frozen=True)
class Layout:
    """What a file has beside its records. Files whose layouts are equal can be joined."""

    format: str
    encoding: str | None = None  # None for a table, whose records travel as an Arrow stream
    columns: Sequence[str] = field(default_factory=list)  # each as a message would describe it
    footer: str = ""
    dialect: str = ""  # of CSV, in words
    escape: str = field(default="", compare=False)  # of a quote within quotes, if the rows show it
    header: str = field(default="", compare=False)  # with any byte order mark
    packing: str = field(default="", compare=False)  # the layers of compression, joined by +
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)  # of a table's writer
    source: str = field(default="", compare=False)

    def difference(self, other: Layout) -> str:
        """The first that there is, in words."""
        pairs = {
            "format": (self.format, other.format),
            "encoding": (self.encoding, other.encoding),
            "form": tuple("an array" if own.footer else "bare objects" for own in (self, other)),
            "dialect": (self.dialect, other.dialect),
        }
        columns = zip_longest(self.columns, other.columns, fillvalue="missing")
        pairs |= {f"column {number}": pair for number, pair in enumerate(columns, 1)}
        return next(f"its {what} is {a}, not {b}" for what, (a, b) in pairs.items() if a != b)


class Excerpt(NamedTuple):
    """Some records of one file, in order."""

    layout: Layout
    content: Any  # bytes, or an array of them
    joint: str = ""  # what must come between these and any more


class Originals(Protocol):
    """The rows of one part."""

    @property
    def count(self) -> int: ...

    @property
    def has_fixed_fields(self) -> bool:
        """Whether every other row of the file has the same fields, of the same types."""

    @property
    def sizes(self) -> Array:
        """The bytes of each row, uncompressed."""

    def excerpt(self, chosen: Array, *, with_rest: bool = False) -> Excerpt:
        """The `chosen` rows. The rest is what lies between rows, such as blank lines."""

    def fields(self, names: Sequence[str] | None) -> pa.Table:
        """Those of the named fields that occur here; without names, all."""


def places_of(names: Sequence[str] | None, found: Sequence[str]) -> list[tuple[str, int]]:
    """Each name that is found, in any case if not exactly, with its place."""
    if names is None:
        return list(zip(found, range(len(found)), strict=True))
    exact = {name: place for place, name in enumerate(found)}
    alike = {plain(name): place for place, name in enumerate(found)}
    return [(name, exact.get(name, alike[plain(name)])) for name in names if plain(name) in alike]


def picked(columns: Mapping[str, pa.Array], names: Sequence[str] | None) -> pa.Table:
    arrays, places = list(columns.values()), places_of(names, list(columns))
    return pa.Table.from_arrays([arrays[place] for _, place in places], [n for n, _ in places])
