"""Delivers a table for each block: to one file, to a folder, or into memory."""

import logging
import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, islice
from typing import Any, NamedTuple, TypedDict
from urllib.parse import unquote

import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from streamclf.errors import OptionError
from streamclf.execution.predict.carrying import CLASH_PREFIX
from streamclf.execution.predict.inference import Inference
from streamclf.execution.predict.mirroring import Mirroring
from streamclf.execution.publishing import publish, shard_names
from streamclf.locations import around_path, is_special_file, open_for_reading
from streamclf.models.results import Formatter
from streamclf.readers.batch import Corpus, RowReport
from streamclf.readers.files import FileCorpus
from streamclf.records import record
from streamclf.store.atomic import writing
from streamclf.store.mirrors import check_names, is_folder, mirrored_names
from streamclf.store.outputs import check_output
from streamclf.store.packing import SUFFIXES, named_packing, split_packing
from streamclf.store.workspace import Workspace
from streamclf.store.writers import (
    CARRIED,
    OUTPUT_FORMATS,
    EncodedTable,
    IdsChangeError,
    Writer,
    output_format,
    output_suffix,
)

log = logging.getLogger(__name__)

_TITLE = "Predicting"


class Summary(TypedDict):
    rows: int
    rows_skipped: int
    seconds: dict[str, float]


@record
class WrittenShard(NamedTuple):
    name: str
    rows: int
    guarded_cells: int
    id_type: str = ""  # in Parquet, where all shards must agree on it


@record
class Written(NamedTuple):
    rows: int = 0
    guarded_cells: int = 0

    def plus(self, other: Written) -> Written:
        return Written(self.rows + other.rows, self.guarded_cells + other.guarded_cells)


@dataclass(frozen=True)
class _MirrorWriter:
    """Readers of a Parquet folder make a column of each Hive key, so no file may have it too."""

    writer: Writer
    keys: Collection[str]
    id_name: str | None
    without_rows: Callable[[], pa.Table]

    def _beside_keys(self, table: pa.Table) -> pa.Table:
        clashes = [f.name in self.keys and f.metadata != CARRIED for f in table.schema]
        for place in reversed([*compress(range(len(clashes)), clashes)]):
            name, column = table.column_names[place], table[place]
            table = table.remove_column(place)
            if place or name != self.id_name:  # the path has the id already
                table = table.add_column(place, CLASH_PREFIX + name, column)
        return table

    def encode(self, table: pa.Table, block: str) -> EncodedTable:
        return self.writer.encode(self._beside_keys(table))

    def write(self, files: list[Any], tables: Iterator[EncodedTable]) -> Written:
        rows = self.writer.write(files[0], tables, lambda: self._beside_keys(self.without_rows()))
        return Written(*rows)


def _shared_keys(names: list[str]) -> set[str]:
    """The Hive keys in the paths of all these files."""
    folders = (name.split("/")[:-1] for name in names)
    keys = ({unquote(f.partition("=")[0]) for f in own if "=" in f} for own in folders)
    return set.intersection(*keys)


def _suffix_like(name: str) -> str:
    """Results have an input file's compression, and its format if they can."""
    stem, packing = split_packing(name)
    suffix = posixpath.splitext(stem)[1].lower()
    suffix = suffix if suffix in OUTPUT_FORMATS and suffix != ".json" else ".jsonl"
    return suffix if suffix == ".parquet" else suffix + packing


def _without_format(name: str) -> str:
    """An ending such as .00017 is part of a shard's name."""
    stem, suffix = posixpath.splitext(name)
    return stem if suffix[1:].isalpha() else name


def _write_shard(workspace: Workspace, writer: Writer, table: pa.Table, block: str) -> WrittenShard:
    encoded = writer.encode(table)
    id_type = str(encoded.content.schema[0].type) if writer.format == "parquet" else ""
    with workspace.create(name := f"shards/{block}") as file:
        return WrittenShard(name, *writer.write(file, [encoded]), id_type)


def _with_text_ids(table: pa.Table) -> pa.Table:
    """Blocks may disagree on the type of the ids, which come first. Text can hold them all."""
    return table.set_column(0, table.column_names[0], table[0].cast(pa.large_string()))


def _rewrite_with_text_ids(workspace: Workspace, writer: Writer, shard: str) -> str:
    with open_for_reading(workspace.path(shard)) as file:
        table = _with_text_ids(ParquetFile(pa.BufferReader(file.read())).read())
    return _write_shard(workspace, writer, table, f"text-{shard.rpartition('/')[2]}").name


def _joined(tables: list[pa.Table]) -> pa.Table:
    if len({table.schema[0].type for table in tables}) > 1:
        tables = list(map(_with_text_ids, tables))
    return pa.concat_tables(tables, promote_options="permissive")  # an iterator's fields may vary


@dataclass(frozen=True)
class Delivery:
    """Where tables go: into memory, to standard output, to a file, or to a folder.

    A folder has `shards`, one for each block, or else it `mirrors` the input's files.
    """

    output: str | None
    writer: Writer
    shards: bool = False
    mirrors: bool = False
    suffix: str = ""  # of a folder's files

    @classmethod
    def to(cls, output: str | None, corpus: Corpus, shards: bool, verbatim: bool) -> Delivery:
        mirrors = False
        if output and not shards and is_folder(output):
            is_files = isinstance(corpus, FileCorpus) and corpus.options.format != "folders"
            mirrors = is_files and not corpus.reads_once
            shards = not mirrors
        if mirrors and not str(output).rstrip("/").lower().endswith((*OUTPUT_FORMATS, *SUFFIXES)):
            suffix = _suffix_like(around_path(corpus.locations[0])[1])
        else:
            suffix = ".parquet" if output is None else output_suffix(output)
        name = output_format("results" + suffix)
        if verbatim and name != "csv":
            raise OptionError("--verbatim applies to CSV output. The others are always unchanged.")
        return cls(
            output,
            Writer(name, verbatim, named_packing("results" + suffix)),
            shards,
            mirrors,
            suffix,
        )

    @property
    def is_folder(self) -> bool:
        return self.shards or self.mirrors

    @property
    def location(self) -> str | None:
        return None if self.output == "-" else self.output

    def check(self, corpus: Corpus, *, resuming: bool) -> None:
        if self.shards and not self.location:
            raise OptionError("--shards needs -o, the folder to write.")
        if resuming and self.output and not self.is_folder:
            raise OptionError("--resume applies to a folder: end -o with /, or pass --shards.")
        if self.location:
            check_output(self.location, "folder" if self.is_folder else "file", [corpus])

    def _write_file(
        self, inference: Inference, formatter: Formatter[pa.Table], is_awaited: bool
    ) -> tuple[int, int]:
        """Starts again if the ids turn out to need text, which is cheaper than always checking."""
        write = partial(self._write_tables, inference, formatter, is_awaited)
        try:
            return write(self.writer.encode)
        except IdsChangeError:
            corpus = inference.corpus
            if corpus.reads_once or not corpus.columns.id or is_special_file(self.location or ""):
                raise
        log.info("The ids are not all of one type. Starting again, to write them as text.")
        inference.blocks.report = RowReport()
        return write(lambda table: self.writer.encode(_with_text_ids(table)))

    def _write_tables(
        self,
        inference: Inference,
        formatter: Formatter[pa.Table],
        is_awaited: bool,
        encode: Callable[[pa.Table], EncodedTable],
    ) -> tuple[int, int]:
        output = writing(self.location) if self.location else inference.standard_output()
        tables = inference.tables(_TITLE, formatter, encode)
        with output as file, closing(tables):
            # Some faults show only at the input's end, and what is printed cannot be taken back.
            ahead = iter([*islice(tables, 0 if is_awaited or self.location else 2)])
            return self.writer.write(file, chain(ahead, tables), inference.without_rows(formatter))

    def _write_shards(
        self, inference: Inference, formatter: Formatter[pa.Table]
    ) -> tuple[int, int]:
        assert self.output
        write = partial(_write_shard, inference.job.workspace, self.writer)
        shards: list[WrittenShard] = inference.map(_TITLE, formatter, write, "shards")
        shards = shards or [write(inference.without_rows(formatter)(), "0.0")]
        rows, names = sum(shard.rows for shard in shards), [shard.name for shard in shards]
        if len({shard.id_type for shard in shards}) > 1:
            rewrite = partial(_rewrite_with_text_ids, inference.job.workspace, self.writer)
            names = inference.job.map(rewrite, names)
        publish(inference.job, self.output, shard_names(names, self.suffix[1:]), rows)
        return rows, sum(shard.guarded_cells for shard in shards)

    def _write_mirror(self, inference: Inference, formatter: Formatter[pa.Table]) -> Written:
        assert self.output and isinstance(inference.corpus, FileCorpus)
        sources = inference.corpus.sources
        stems = (split_packing(name)[0] for name in mirrored_names(sources))
        names = [_without_format(stem) + self.suffix for stem in stems]
        check_names(names, sources)
        mirroring = Mirroring(inference.blocks, [self.output], names)
        if finished := mirroring.finished():
            return finished
        is_typed = self.writer.format == "parquet"
        keys = _shared_keys(names) if is_typed else ()
        empty = inference.without_rows(formatter, inference.first_id_type() if is_typed else None)
        writer = _MirrorWriter(self.writer, keys, inference.corpus.columns.id, empty)
        function, writes = inference.on_block(formatter, writer.encode), [writer.write] * len(names)
        return mirroring.write(_TITLE, function, writes, Written(), inference.finish)

    def send(
        self, inference: Inference, formatter: Formatter[pa.Table], *, is_awaited: bool
    ) -> pa.Table | Summary:
        """Returns the whole table if there is no output, and otherwise a summary.

        `is_awaited` if the input's writer may wait for each result before it goes on.
        """
        if self.output is None:
            tables = list(inference.tables(_TITLE, formatter, self.writer.encode))
            tables = tables or [self.writer.encode(inference.without_rows(formatter)())]
            return _joined([table.content for table in tables])
        if self.shards:
            rows, guarded = self._write_shards(inference, formatter)
        elif self.mirrors:
            rows, guarded = self._write_mirror(inference, formatter)
        else:
            rows, guarded = self._write_file(inference, formatter, is_awaited)
        if guarded:
            message = "Put an apostrophe before %s CSV cells that a spreadsheet would run; see %s."
            log.warning(message, f"{guarded:,}", "--verbatim")
        seconds = inference.job.phase.seconds
        return Summary(rows=rows, rows_skipped=inference.rows_skipped, seconds=seconds)
