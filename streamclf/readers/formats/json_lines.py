"""JSON Lines: one object on each line. Each row names its own fields, in any case."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, to_arrow
from streamclf.errors import DataError
from streamclf.kernels.parsing import json_lines as kernel
from streamclf.kernels.rows import take_strings
from streamclf.readers.columns import Cells, no_column, plain, refuse_spark_vectors
from streamclf.readers.copies.json_values import json_fields
from streamclf.readers.formats.base import COLUMN_OPTIONS, Format, Parser, has_hive_key, hive_column
from streamclf.readers.formats.json_fields import Extraction
from streamclf.readers.naming import LABELS
from streamclf.readers.pieces import Piece, lines_in, padded
from streamclf.readers.sources import mention
from streamclf.readers.streams import Stream

log = logging.getLogger(__name__)

ONE_OBJECT_ADVICE = (
    "write one on each line, as JSON Lines. In pandas that is to_json(path, orient='records',"
    " lines=True); for rows under a key, jq -c '.KEY[]'"
)
_SAMPLE_BYTES = 8192
_MOST_NAMES = 100_000
_LONG_SEARCH = 1000  # pieces


def _spellings(names: Iterable[str], wanted: list[str]) -> dict[str, list[str]]:
    """Each wanted name, followed by those that differ from it only in case and spacing."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(plain(name), []).append(name)
    own = set(wanted)
    return {
        name: [name, *(n for n in alike.get(plain(name), []) if n not in own)] for name in wanted
    }


def _flat(spellings: dict[str, list[str]]) -> list[str]:
    """The wanted names first."""
    return list(dict.fromkeys(chain(spellings, *spellings.values())))


def _share_a_row(lines: tuple[Array, int], names: list[str]) -> bool:
    """Whether the first name occurs beside another, and so is no other spelling of it."""
    present = Extraction(*lines, names).fields.kinds != kernel.ABSENT
    return bool((present[:, 0] & present[:, 1:].any(axis=1)).any())


def _check_is_search(stream: Stream) -> None:
    """A search for some fields can forget the others. --features all cannot."""
    if not (stream.request.text or stream.request.features):
        raise DataError(
            f"{stream.source.name} has over {_MOST_NAMES:,} different fields, too many for"
            " --features all. Name the columns, or write sparse rows as LIBSVM."
        )


def _fields(
    records: Strings, rows: Array, is_sound: Array, names: Sequence[str] | None
) -> pa.Table:
    objects = take_strings(records, rows).to_arrow(is_sound)
    return json_fields(pc.ascii_trim_whitespace(objects), names)


class JsonLines(Parser):
    format = "jsonl"

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._wanted = stream.request.columns
        data, size = self._first_lines(stream)
        first = Extraction(data, size, self._wanted)
        self._check_first_rows(first)
        if self.request.features:
            refuse_spark_vectors(self.request.features, first.names, self.source.name)
        # Knowing these saves a second pass over each piece, but does not change what is found.
        self._usual_names = self._wanted
        if not first.fields.kinds.all():
            self._usual_names = _flat(_spellings(first.names, self._wanted))
            first = Extraction(data, size, self._usual_names)
        is_id = [plain(name) == plain(self.request.id or "") for name in first.wanted]
        self._first_ids = first.fields.kinds[:, np.array(is_id, bool)]
        if self.source.integer_ids is not None and not (self._first_ids > kernel.NULL).any():
            self._first_ids = np.array([kernel.BARE if self.source.integer_ids else kernel.STRING])

    def _first_lines(self, stream: Stream) -> tuple[Array, int]:
        head = stream.head()
        self._is_array = head.lstrip().startswith(b"[")
        return padded(head[: head.find(b"\n", head.find(b"\n") + _SAMPLE_BYTES) + 1 or len(head)])

    def _check_first_rows(self, first: Extraction) -> None:
        is_one_bad_row = len(first.lines) == 1 and not self._is_array  # as of a shard cut short
        if len(first.lines) and first.is_malformed.all() and not is_one_bad_row:
            raise DataError(
                f"{self.source.name}, line 1: this is not JSON Lines, which has one whole object"
                " on each line. For an array, or objects that span lines, pass --format json."
            )
        if len(first.lines) == 1 and self._wanted and self._holds_columns(first.fields.kinds[0]):
            raise DataError(
                f"{self.source.name} holds its rows by column, in one object; {ONE_OBJECT_ADVICE}"
            )

    def _holds_columns(self, kinds: Array) -> bool:
        """Whether the wanted fields of a file's only object hold a value for each of many rows."""
        if self.request.text:
            return bool(kinds[0] >= kernel.LIST)
        may_be_embeddings = len(self.request.features) < 2 or not self.request.labels
        return bool((kinds >= (kernel.NESTED if may_be_embeddings else kernel.LIST)).all())

    def lines_of(self, piece: Piece) -> tuple[Array, int]:
        return piece.data, piece.size

    def place_in(self, piece: Piece) -> Callable[[int], str]:
        return piece.origin.place

    @classmethod
    def columns(cls, stream: Stream) -> Iterator[str]:
        """From every row. A field that is only ever null counts if it is asked for by name."""
        if cls.is_empty(stream):
            return
        parser, wanted = cls(stream), set(map(plain, [*stream.request.columns, *LABELS]))
        holds: dict[str, int] = {}
        columns: dict[str, list[str]] = {}  # the spellings that are columns, of each plain name
        for number, piece in enumerate(stream.pieces(parser.cut)):
            if number == _LONG_SEARCH:
                log.info("Looking through %s for its fields.", stream.source.name)
            lines = parser.lines_of(piece)
            for name, bits in Extraction(*lines, []).names.items():
                if len(holds) > _MOST_NAMES and plain(name) not in wanted:
                    _check_is_search(stream)
                    continue
                holds[name] = holds.get(name, 0) | bits
                if not bits & kernel.HOLDS_VALUE or name in columns.setdefault(plain(name), []):
                    continue
                if not (alike := columns[plain(name)]) or _share_a_row(lines, [name, *alike]):
                    alike.append(name)
                    yield name
        always_null = (name for name, bits in holds.items() if bits == kernel.HOLDS_NULL)
        unseen = wanted - columns.keys()
        yield from (name for name in always_null if plain(name) in unseen)

    def pieces(self, stream: Stream) -> Iterator[Piece]:
        """Files are searched for the wanted fields before a job, but a pipe only as it is read."""
        unseen = [name for name in self._wanted if not has_hive_key(self.source, name)]
        names: dict[str, int] = {}
        for piece in super().pieces(stream):
            if self.source.is_pipe and unseen:
                names |= Extraction(*self.lines_of(piece), []).names
                known = set(map(plain, names))
                unseen = [name for name in unseen if plain(name) not in known]
            yield piece
        if names and unseen:
            raise no_column(unseen[0], list(names), self.source.name, used=self._wanted)

    def _extract(self, piece: Piece) -> tuple[Extraction, dict[str, list[str]]]:
        found = Extraction(*self.lines_of(piece), self._usual_names)
        if (found.fields.kinds[:, : len(self._wanted)] != kernel.ABSENT).all():
            return found, {name: [name] for name in self._wanted}
        spellings = _spellings(found.names, self._wanted)
        if not set(_flat(spellings)) <= set(found.wanted):
            found = Extraction(*self.lines_of(piece), _flat(spellings))
        return found, spellings

    def parse(self, piece: Piece) -> Cells:
        (found, spellings), place = self._extract(piece), self.place_in(piece)
        lines, places = found.lines, {name: place for place, name in enumerate(found.wanted)}
        cells = Cells({}, len(lines), lambda row: place(int(lines[row])))
        cells.reject(found.is_malformed, "the row is not one whole JSON object")
        absent = set()
        for name, written in spellings.items():
            kinds, *rest = _first_present(found.fields, [places[n] for n in written], cells, name)
            cells.reject(kinds == kernel.NESTED, f"field {name!r} holds an object or nested lists")
            if name in self.request.text:
                cause = f"field {name!r} holds a list, not text (for numbers, use --features)"
                cells.reject(kinds == kernel.LIST, cause)
                kinds = np.where(kinds == kernel.LIST, kernel.NULL, kinds)
            cells.columns[name] = self._or_hive_key(found.column(kinds, *rest), kinds, name)
            if name == self.request.id:
                seen = np.append(self._first_ids, kinds)
                if kernel.BARE in seen and kernel.STRING not in seen:
                    cells.integers.add(name)
            if not kinds.any() and not has_hive_key(self.source, name):
                absent.add(name)
        cells.absent, inputs = frozenset(absent), self.request.text + self.request.features
        if absent >= set(inputs) and not found.is_malformed.all():
            mention(f"{self.source.name} has rows without {inputs[0]!r}. They count as empty.")
        if self.request.copies:
            records = lines_in(*self.lines_of(piece), piece.lines)
            fields = partial(_fields, records, lines, ~found.is_malformed)
            cells.originals = self._originals(records, lines, fields)
        return cells

    def _or_hive_key(self, column: pa.Array, kinds: Array, name: str) -> pa.Array:
        if not has_hive_key(self.source, name) or (kinds == kernel.LIST).any():
            return column
        key = hive_column(self.source, name, len(kinds))
        return pc.if_else(to_arrow(kinds == kernel.ABSENT), key, column)


def _first_present(
    fields: kernel.Fields, places: list[int], cells: Cells, name: str
) -> list[Array]:
    """In each row, the exact spelling, which comes first, or else the only other one."""
    if len(places) == 1:
        return [part[:, places[0]] for part in fields]
    present = fields.kinds[:, places] != kernel.ABSENT
    cells.reject(~present[:, 0] & (present.sum(axis=1) > 1), f"several fields are named {name!r}")
    chosen = np.array(places)[present.argmax(axis=1)]
    return [part[np.arange(cells.rows), chosen] for part in fields]


JSON_LINES = Format(
    "jsonl",
    "JSON Lines",
    read=JsonLines.read,
    columns=JsonLines.columns,
    cuts=JsonLines.cuts,
    without_rows=JsonLines.without_rows,
    suffixes=(".jsonl", ".ndjson", ".json"),
    signature=rb'\s*\{[ \t]*"',
    options=COLUMN_OPTIONS | {"encoding"},
    rows_name_fields=True,
)
