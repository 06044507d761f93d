"""Carries the input's own fields into a table of results."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from streamclf.errors import DataError
from streamclf.execution.runtime.blocks import Blocks
from streamclf.models.answers import Question
from streamclf.models.model import Model
from streamclf.models.results import BatchPrediction, Formatter
from streamclf.readers.batch import Batch, Corpus
from streamclf.readers.columns import no_column, plain
from streamclf.readers.copies.json_types import Shape, typed
from streamclf.readers.copies.json_values import JSON_OBJECTS, JSON_VALUES, Members, json_table
from streamclf.readers.copies.memory import MemoryOriginals
from streamclf.readers.files import FileCorpus
from streamclf.readers.sources import mention
from streamclf.store.writers import CARRIED

Kinds = dict[str, Any]  # of each field: the `Shape` of its JSON, or its Arrow type
CLASH_PREFIX = "predicted_"
_MOST_COLUMNS = 100_000


def _originals(parts: Iterable[Any]) -> list[Any]:
    return [MemoryOriginals(*own) if type(own) is tuple else own for own in parts]


def _no_field(name: str, found: Sequence[str]) -> DataError:
    error = no_column(name, found, "--keep-columns").in_flags
    return DataError(error.partition(" Name the columns")[0])


def _is_whole(table: pa.Table) -> bool:
    return any(field.metadata == JSON_OBJECTS for field in table.schema)


def _apart(table: pa.Table) -> pa.Table:
    """With a column for each field of whole JSON objects."""
    if not _is_whole(table):
        return table
    members = Members(table[0].combine_chunks())
    return json_table({name: members.column(name) for name in members.names})


def _names(table: pa.Table) -> list[str]:
    return Members(table[0].combine_chunks()).names if _is_whole(table) else table.column_names


def _type_of(kind: Any) -> pa.DataType:
    return kind.type if isinstance(kind, Shape) else kind


def _common(one: Any, other: Any) -> Any:
    if isinstance(one, Shape) and isinstance(other, Shape):
        one.add(other)
        return one
    if one == other or other == Shape():
        return one
    if one == Shape():
        return other
    schemas = [pa.schema({"": _type_of(kind)}) for kind in (one, other)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.large_string()


def _merged(kinds: Kinds, later: Kinds) -> Kinds:
    for name, kind in later.items():
        kinds[name] = _common(kinds[name], kind) if name in kinds else kind
    if len(kinds) > _MOST_COLUMNS:
        raise DataError(f"The rows have over {_MOST_COLUMNS:,} different fields. Name some.")
    return kinds


def _kinds_in(table: pa.Table, is_typed: bool) -> Kinds:
    if not is_typed:
        return {name: Shape() for name in _names(table)}
    table = _apart(table)
    return {
        field.name: Shape.of(column.combine_chunks())
        if field.metadata == JSON_VALUES
        else field.type
        for field, column in zip(table.schema, table.columns, strict=True)
    }


def _look(names: Any, is_typed: bool, batch: Batch, name: str) -> tuple[Kinds, bool]:
    """The fields of a block, and whether its file can have no others."""
    parts = _originals(batch.originals)
    [kinds] = _fold([_kinds_in(part.fields(names), is_typed) for part in parts])
    return kinds, all(part.has_fixed_fields for part in parts)


def _of_file(looks: Iterator[tuple[Kinds, bool]]) -> Kinds:
    kinds: Kinds = {}
    for own, is_all in looks:
        _merged(kinds, own)
        if is_all:
            break
    return kinds


def _fold(kinds: list[Kinds]) -> list[Kinds]:
    return [reduce(_merged, kinds, {})]


def _survey(blocks: Blocks, names: Sequence[str] | None, is_typed: bool) -> Kinds:
    """Reads no further than it must: named fields need only be seen once, unless types matter."""
    look = partial(_look, names, is_typed)
    if not names or is_typed or not blocks.is_readable_here:
        sinks = dict.fromkeys(range(len(blocks.splits)), _of_file)
        return _fold(blocks.drain(look, sinks, None, _fold))[0]
    kinds: Kinds = {}
    with closing(blocks.stream(look)) as looks:
        for own, _ in looks:
            if _merged(kinds, own).keys() >= set(names):
                break
    return kinds


def _kinds_without_rows(corpus: Corpus, blocks: Blocks, names: Sequence[str] | None) -> Kinds:
    """As headers and schemas have them. Objects in an empty pandas column are taken for text."""
    parts = _originals(corpus.empty_originals(blocks.request))
    [kinds] = _fold([_kinds_in(part.fields(names), True) for part in parts])
    return {name: Shape() if kind == pa.null() else kind for name, kind in kinds.items()}


@dataclasses.dataclass(frozen=True)
class Carrier:
    """Makes a table of a batch's own fields, for an output of some format."""

    names: tuple[str, ...] | None  # None for all
    format: str
    types: dict[str, pa.DataType] | None  # of the whole corpus, unless it can be read only once
    seen: dict[str, None] = dataclasses.field(default_factory=dict)  # the fields so far, if it is

    @classmethod
    def of(cls, corpus: Corpus, blocks: Blocks, names: Sequence[str], format: str) -> Carrier:
        wanted = None if tuple(names) == ("all",) else tuple(dict.fromkeys(names))
        if corpus.reads_once:
            return cls(wanted, format, None)
        job = blocks.job
        whole_files = corpus.by_file() if isinstance(corpus, FileCorpus) else corpus
        blocks = Blocks(job, whole_files, blocks.request)
        with job.phase("Finding fields", blocks.size, "B"):
            kinds = _survey(blocks, wanted, format == "parquet")
        kinds = kinds or _kinds_without_rows(corpus, blocks, wanted)
        if lacking := [name for name in wanted or () if name not in kinds]:
            if found := _survey(blocks, None, False) or _kinds_without_rows(corpus, blocks, None):
                raise _no_field(lacking[0], list(found))
            kinds = {name: Shape() for name in lacking}  # there is no row, and no header
        return cls(wanted, format, {name: _type_of(kinds[name]) for name in wanted or kinds})

    def check_seen(self) -> None:
        """At the end of a corpus that allowed no look ahead."""
        seen = set(map(plain, self.seen))
        for name in self.names if self.names and seen else ():
            if plain(name) not in seen:
                raise _no_field(name, list(self.seen))

    def _note_fields(self, part: Any, table: pa.Table) -> None:
        assert self.names
        if not self.seen and table.num_columns < len(self.names):  # to list them in an error
            self.seen.update(dict.fromkeys(_names(part.fields(None))))
        self.seen.update(dict.fromkeys(table.column_names))
        if part.has_fixed_fields:
            self.check_seen()

    def blank(self, rows: int) -> pa.Table:
        """Nulls, in the columns that any rows would have."""
        types = self.types or dict.fromkeys(self.names or (), pa.large_string())
        schema = pa.schema(pa.field(name, kind, metadata=CARRIED) for name, kind in types.items())
        return pa.Table.from_arrays([pa.nulls(rows, kind) for kind in schema.types], schema=schema)

    def _column(self, table: pa.Table, name: str, kind: pa.DataType, rows: int) -> pa.Array:
        if (place := table.schema.get_field_index(name)) < 0:
            return pa.nulls(rows, kind)
        column = table[place].combine_chunks()
        try:
            if table.schema[place].metadata == JSON_VALUES:
                return column if self.format == "jsonl" else typed(column, kind)
            return column.cast(kind) if self.format == "parquet" else column
        except pa.ArrowException:
            raise DataError(
                f"Field {name!r} has types in different files that one column cannot hold."
                " Write .jsonl, or leave it out."
            ) from None

    def _of_part(self, table: pa.Table, rows: int) -> pa.Table:
        if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
            raise DataError(f"Several columns are named {repeated[0]!r}. Rename all but one.")
        if self.format == "jsonl" and _is_whole(table):
            return table
        table, types = _apart(table), self.types
        if types is None or (self.format == "jsonl" and not self.names):
            kinds = _kinds_in(table, self.format == "parquet")
            if lacking := [name for name in self.names or () if name not in kinds]:
                mention(f"Some rows have no field {lacking[0]!r} for --keep-columns. It is empty.")
            types = {name: _type_of(kinds.get(name, Shape())) for name in self.names or kinds}
        columns = [self._column(table, name, kind, rows) for name, kind in types.items()]
        is_json = self.format == "jsonl" and any(f.metadata == JSON_VALUES for f in table.schema)
        note = JSON_VALUES if is_json else CARRIED
        fields = (pa.field(n, c.type, metadata=note) for n, c in zip(types, columns, strict=True))
        return pa.Table.from_arrays(columns, schema=pa.schema(fields))

    def table(self, batch: Batch) -> pa.Table:
        if not batch.originals:
            return self.blank(len(batch))
        parts = []
        for own in _originals(batch.originals):
            table = own.fields(self.names)
            if self.names and self.types is None:
                self._note_fields(own, table)
            parts.append(self._of_part(table, own.count))
        return pa.concat_tables(parts, promote_options="none" if self.types else "default")


def _free_name(name: str, taken: Iterable[str]) -> str:
    """In CSV a list becomes numbered columns, whose names must be free too."""
    numbered = r"(_\d+)?" if name in ("labels", "probabilities") else ""
    while any(re.fullmatch(re.escape(plain(name)) + numbered, other) for other in taken):
        name = CLASH_PREFIX + name
    return name


@dataclasses.dataclass(frozen=True)
class WithFields:
    """The input's fields, under their own names, and then the results."""

    formatter: Formatter[pa.Table]
    carrier: Carrier
    id_name: str | None

    def question(self, model: Model, batch: Batch) -> Question | None:
        return self.formatter.question(model, batch)

    def format(self, prediction: BatchPrediction) -> pa.Table:
        own, results = self.carrier.table(prediction.batch), self.formatter.format(prediction)
        names = _names(own) if self.carrier.types is None else self.carrier.types
        fields, columns, taken = list(own.schema), own.columns, set(map(plain, names))
        if self.id_name and plain(self.id_name) not in taken:
            assert prediction.batch.ids is not None
            fields.insert(0, pa.field(self.id_name, prediction.batch.ids.type))
            columns.insert(0, prediction.batch.ids)
            taken.add(plain(self.id_name))
        fields += [field.with_name(_free_name(field.name, taken)) for field in results.schema]
        schema = pa.schema(fields, results.schema.metadata)
        return pa.Table.from_arrays(columns + results.columns, schema=schema)
