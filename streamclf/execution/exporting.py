"""Delivers a table for each block: to one file, as a folder of shards, or into memory."""

import logging
import os
import posixpath
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from streamclf.errors import OptionError
from streamclf.execution.inference import Finding, Inference
from streamclf.execution.job import Job
from streamclf.locations import open_for_reading
from streamclf.readers.batch import Corpus, Skipped
from streamclf.store.atomic import writing
from streamclf.store.outputs import Publication, check_output
from streamclf.store.workspace import Workspace
from streamclf.store.writers import NO_ROWS, Writer, output_format

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Tabulate = Callable[[Finding], pa.Table]
_TITLE = "Predicting"


def _park(workspace: Workspace, tabulate: Tabulate, finding: Finding, name: str) -> list[Any]:
    table = tabulate(finding)
    with (
        workspace.create(f"tables/{name}") as file,
        pa.ipc.new_stream(file, table.schema) as stream,
    ):
        stream.write_table(table)
    return [name, asdict(finding.batch.skipped)]


def _each_table(
    inference: Inference, tabulate: Tabulate, then: Callable[[pa.Table], Result], skipped: Skipped
) -> Generator[Result, None, None]:
    """`then` of each block's table, in order. Malformed rows are added to `skipped`."""
    if inference.streams:
        results = inference.stream(_TITLE, lambda f, _: (then(tabulate(f)), f.batch.skipped))
        for result, own in results:
            skipped.add(own)
            yield result
        return
    workspace = inference.job.workspace
    for name, own in inference.gather(_TITLE, partial(_park, workspace, tabulate), "tables"):
        skipped.add(Skipped(**own))
        with open_for_reading(workspace.path(f"tables/{name}")) as file:
            yield then(pa.ipc.open_stream(file.read()).read_all())


def _summary(rows: int, guarded: int, skipped: Skipped) -> dict[str, int]:
    if skipped.rows:
        log.warning("Gave no label to %s", skipped)
    if guarded:
        message = (
            "Put an apostrophe before %s CSV cells that a spreadsheet would run (see --verbatim)."
        )
        log.warning(message, f"{guarded:,}")
    return {"rows": rows, "rows_skipped": skipped.rows}


def _write_file(
    inference: Inference, tabulate: Tabulate, writer: Writer, file: Any
) -> dict[str, int]:
    skipped = Skipped()
    with closing(_each_table(inference, tabulate, writer.encode, skipped)) as pieces:
        return _summary(*writer.write(file, pieces), skipped)


class _Shard(NamedTuple):
    name: str
    rows: int
    guarded_cells: int
    skipped: dict[str, Any]


def _write_shard(
    workspace: Workspace, tabulate: Tabulate, writer: Writer, finding: Finding, name: str
) -> _Shard:
    with workspace.create(f"shards/{name}") as file:
        rows, guarded = writer.write(file, [writer.encode(tabulate(finding))])
    return _Shard(f"shards/{name}", rows, guarded, asdict(finding.batch.skipped))


def shard_names(shards: Sequence[str], suffix: str) -> dict[str, str]:
    digits = max(len(str(len(shards))), 5)
    return {shard: f"part-{number:0{digits}}.{suffix}" for number, shard in enumerate(shards)}


def publish(job: Job, output: str, names: dict[str, str], rows: int) -> None:
    """Make the folder `output` of files in the workspace, under new `names`."""
    publication = Publication(output, posixpath.basename(job.workspace.location))
    try:
        publication.begin(job.map_here)
        if job.cluster and publication.draft != publication.output:
            job.cluster.check([publication.draft])
        pairs = [(job.workspace.path(own), name) for own, name in names.items()]
        job.map(
            "", publication.add, [pairs[first : first + 64] for first in range(0, len(pairs), 64)]
        )
        publication.finish(list(names.values()), rows, job.map_here)
    except BaseException:
        publication.abandon(list(names.values()))
        raise


def _write_shards(
    inference: Inference, tabulate: Tabulate, writer: Writer, output: str
) -> dict[str, int]:
    job, skipped = inference.job, Skipped()
    work = partial(_write_shard, job.workspace, tabulate, writer)
    shards = [_Shard(*fields) for fields in inference.gather(_TITLE, work, "shards")]
    for shard in shards:
        skipped.add(Skipped(**shard.skipped))
    rows = sum(shard.rows for shard in shards)
    publish(job, output, shard_names([shard.name for shard in shards], writer.format), rows)
    return _summary(rows, sum(shard.guarded_cells for shard in shards), skipped)


@dataclass(frozen=True)
class Delivery:
    """Where tables go: into memory, to standard output, to a file, or to a folder of shards."""

    output: str | None
    writer: Writer
    shards: bool

    @classmethod
    def to(cls, output: str | os.PathLike[str] | None, shards: bool, verbatim: bool) -> "Delivery":
        if output is None:
            return cls(None, Writer("parquet"), shards)
        name = os.fspath(output)
        return cls(
            name, Writer(output_format(name.rstrip("/")), verbatim), shards or name.endswith("/")
        )

    @property
    def location(self) -> str | None:
        return None if self.output == "-" else self.output

    def check(self, corpus: Corpus, *, resuming: bool) -> None:
        if self.shards and not self.location:
            raise OptionError("--shards needs -o, the folder to write.")
        if resuming and self.output and not self.shards:
            raise OptionError("--resume applies to results written with --shards.")
        if self.location:
            check_output(self.location, "folder" if self.shards else "file", [corpus])

    def send(self, inference: Inference, tabulate: Tabulate) -> Any:
        """Returns the whole table if there is no output, and otherwise a summary."""
        if self.output is None:
            skipped = Skipped()
            pieces = list(_each_table(inference, tabulate, self.writer.encode, skipped))
            _summary(0, 0, skipped)
            return pa.concat_tables([piece.content for piece in pieces] or [NO_ROWS])
        if self.shards:
            summary = _write_shards(inference, tabulate, self.writer, self.output)
        else:
            output = writing(self.location) if self.location else nullcontext(sys.stdout.buffer)
            with output as file:
                summary = _write_file(inference, tabulate, self.writer, file)
        return {**summary, "seconds": inference.job.seconds}
