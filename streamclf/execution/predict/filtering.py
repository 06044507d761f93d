"""Keeps some rows of a corpus: in one file, in a folder that mirrors the input, or as a table."""

import io
import logging
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.execution.predict.carrying import Carrier
from streamclf.execution.predict.inference import Inference
from streamclf.execution.predict.mirroring import Mirroring
from streamclf.execution.predict.ranking import Cut, find_cut, stored_scores
from streamclf.execution.predict.sifting import (
    Sides,
    Sieve,
    Sifted,
    Target,
    converted,
    fetch,
    park,
    write_sides,
)
from streamclf.execution.runtime.blocks import BlockFunction
from streamclf.locations import is_special_file
from streamclf.models.selection import Verdicts
from streamclf.readers.batch import Batch, Corpus, RowReport
from streamclf.readers.copies.originals import Excerpt
from streamclf.readers.files import FileCorpus
from streamclf.readers.sources import would_read
from streamclf.readers.sources.source import PACKED_SUFFIXES
from streamclf.store.atomic import writing
from streamclf.store.mirrors import check_names, is_folder, mirrored_names
from streamclf.store.outputs import check_output
from streamclf.store.packing import named_packing, split_packing
from streamclf.store.record_files import names_a_format
from streamclf.store.workspace import Workspace
from streamclf.store.writers import Writer, output_format, output_suffix

log = logging.getLogger(__name__)

_TITLE, _SKIPPED = "Filtering", "Rejected"
_CHECKED_KINDS = 8


class FilterSummary(TypedDict):
    rows: int
    rows_kept: int
    rows_rejected: int  # with the skipped ones
    rows_skipped: int
    bytes: int
    bytes_kept: int
    threshold: float | None
    quantiles: dict[str, float]
    seconds: dict[str, float]


def _by_model(verdicts: BlockFunction[Array], batch: Batch, name: str) -> tuple[Array, Array]:
    scores, kept = verdicts(batch, name).T
    return scores, kept > 0


def _by_rank(workspace: Workspace, cut: Cut, batch: Batch, name: str) -> tuple[Array, Array]:
    scores = stored_scores(workspace, name)
    return scores, cut.keeps(scores, name)


def _by_cut(
    verdicts: BlockFunction[Array], cut: Cut, batch: Batch, name: str
) -> tuple[Array, Array]:
    """Rows that are computed again, as after a shuffle, may come in another order."""
    scores = verdicts(batch, name)[:, 0]
    return scores, cut.keeps(scores, name)


def _no_layout() -> None:
    return None


def _no_rows(carrier: Carrier) -> Excerpt:
    return converted(carrier.blank(0), carrier.format)


def _packed_as(name: str, target: Target) -> str:
    """A file's name in a folder, whose own name may say how its files are compressed."""
    if target.name is None:
        return name
    while name.lower().endswith(PACKED_SUFFIXES):
        name = posixpath.splitext(name)[0]
    return name + split_packing(target.name)[1]


def report_cut(threshold: float, ties_left: int) -> None:
    log.info("The threshold is %s.", np.float32(threshold))
    if ties_left:
        message = "Of the rows that score exactly that, the earliest are kept and %s left out."
        log.info(message, f"{ties_left:,}")


@dataclass(frozen=True)
class Filtering:
    verdicts: Verdicts
    top: float | None
    outputs: Sequence[str]  # for the kept rows and for any rejects; none for a table
    is_mirror: bool

    @classmethod
    def to(cls, outputs: Sequence[str], verdicts: Verdicts, top: float | None) -> Filtering:
        return cls(verdicts, top, outputs, bool(outputs) and is_folder(outputs[0]))

    @property
    def locations(self) -> list[str]:
        return [output for output in self.outputs if output != "-"]

    @property
    def beside(self) -> str | None:
        """The output that scratch data goes beside."""
        return next(filterfalse(is_special_file, self.locations), None)

    def _check_rejects(self) -> None:
        output, rejects = self.outputs
        is_file = not is_folder(rejects) and (rejects == "-" or posixpath.splitext(rejects)[1])
        if is_file if self.is_mirror else is_folder(rejects):
            raise OptionError(
                "-o and --rejects must both be folders, which end in /, or both be files."
            )
        if output == rejects or would_read(output, rejects) or would_read(rejects, output):
            raise OptionError("--rejects must lie apart from -o. Choose another place.")

    def check(self, corpus: Corpus, *, resuming: bool) -> None:
        if self.top and corpus.reads_once:
            raise OptionError(
                "--top reads the rows twice, which a pipe or an iterator does not allow. Save them"
                " as a file, or pass --threshold."
            )
        if resuming and self.outputs and not self.is_mirror:
            raise OptionError("--resume skips the finished files of a folder. End -o with /.")
        if isinstance(corpus, FileCorpus) and self.outputs:
            if corpus.options.format == "folders":
                raise OptionError(
                    "filter copies the records of a file, and with --format folders each file is"
                    " one document. List them with predict --id path --score LABEL."
                )
            if self.is_mirror and corpus.reads_once:
                raise OptionError("A pipe has no files for a folder to mirror. Name a file for -o.")
        if len(self.outputs) > 1:
            self._check_rejects()
        for location in self.locations:
            check_output(location, "folder" if self.is_mirror else "file", [corpus])

    def _targets(self, is_copied: bool) -> list[Target]:
        names = [output.rstrip("/") for output in self.outputs]
        targets = [Target(name, named_packing(name)) for name in names] or [Target(None, "")]
        if self.is_mirror and is_copied:
            return [own if names_a_format(str(own.name)) else Target(None, None) for own in targets]
        return targets

    def _names(self, corpus: Corpus, splits: int, targets: Sequence[Target]) -> list[str]:
        if not isinstance(corpus, FileCorpus):
            suffix = output_suffix(self.outputs[0])
            return [f"part-{number:05}{suffix}" for number in range(splits)]
        mirrored = mirrored_names(corpus.sources)
        names, *others = ([_packed_as(name, own) for name in mirrored] for own in targets)
        if others and others[0] != names:
            raise OptionError("-o and --rejects must have the same suffix.")
        check_names(names, corpus.sources)
        return names

    def _keep_hive_keys(self, inference: Inference) -> None:
        """A mirror has them in its paths. Anywhere else they must become columns."""
        corpus, blocks = inference.corpus, inference.blocks
        if isinstance(corpus, FileCorpus) and not self.is_mirror:
            keys = corpus.keys_to_copy(blocks.request) if corpus.options.format != "folders" else ()
            blocks.request = replace(blocks.request, copied_keys=keys)

    def _check_copies(self, inference: Inference, targets: Sequence[Target]) -> None:
        """Before any work, for a file of each kind that the names show."""
        corpus, request = inference.corpus, inference.blocks.request
        assert isinstance(corpus, FileCorpus)
        files = [source for source in corpus.sources if source.size != 0 and not source.is_pipe]
        parts = (split_packing(source.file_name) for source in files)
        kinds = (posixpath.splitext(stem)[1] + packing for stem, packing in parts)
        examples = list(dict(zip(kinds, files, strict=True)).values())[:_CHECKED_KINDS]
        sides = [corpus.without_rows(source, request)() for source in examples]
        for group in [[own] for own in sides] if self.is_mirror else [sides]:
            blocks = [Sides(Sifted(), [[t.ready(own)] for t in targets]) for own in group if own]
            write_sides(targets, _no_layout, [io.BytesIO() for _ in targets], blocks)

    def _sieve(
        self, inference: Inference, targets: Sequence[Target], carrier: Carrier | None
    ) -> tuple[Sieve, float | None]:
        """With its threshold."""
        if not self.top:
            judge = partial(_by_model, inference.on_block(self.verdicts))
            return Sieve(judge, targets, carrier), self.verdicts.threshold
        cut = find_cut(inference, self.verdicts, self.top)._replace(ties_of_split=())
        report_cut(cut.threshold, cut.ties_left)
        inference.blocks.report = RowReport()  # the rows are about to be read again
        if isinstance(inference.corpus, FileCorpus):
            judge = partial(_by_rank, inference.job.workspace, cut)
        else:
            judge = partial(_by_cut, inference.on_block(self.verdicts), cut)
        return Sieve(judge, targets, carrier), float(str(np.float32(cut.threshold)))

    def _in_order(self, inference: Inference, sieve: Sieve) -> Iterator[Sides]:
        job, blocks = inference.job, inference.blocks
        with job.phase(_TITLE, blocks.size, "B"):
            if blocks.can_stream:
                yield from blocks.stream(sieve)
            else:
                parked = blocks.map(partial(park, job.workspace, sieve))
                yield from map(partial(fetch, job.workspace), parked)
        inference.finish(_SKIPPED, is_reported=bool(self.top))

    def _write_files(self, inference: Inference, sieve: Sieve, without_rows: Any) -> Sifted:
        with ExitStack() as stack:
            files = [
                stack.enter_context(
                    inference.standard_output() if output == "-" else writing(output)
                )
                for output in self.outputs
            ]
            blocks = stack.enter_context(closing(self._in_order(inference, sieve)))  # type: ignore[type-var]
            return write_sides(sieve.targets, without_rows, files, blocks)

    def table(self, inference: Inference) -> pa.Table:
        self._keep_hive_keys(inference)
        carrier = Carrier.of(inference.corpus, inference.blocks, ["all"], "parquet")
        sieve = self._sieve(inference, self._targets(False), carrier)[0]
        kept = (sides.excerpts[0][0].content for sides in self._in_order(inference, sieve))
        tables = [pa.ipc.open_stream(pa.py_buffer(own)).read_all() for own in kept]
        tables = tables or [Writer("parquet").encode(carrier.blank(0)).content]
        return pa.concat_tables(tables, promote_options="default")

    def write(self, inference: Inference) -> FilterSummary:
        corpus, blocks, carrier = inference.corpus, inference.blocks, None
        targets = self._targets(isinstance(corpus, FileCorpus))
        if isinstance(corpus, FileCorpus):
            self._keep_hive_keys(inference)
            self._check_copies(inference, targets)
            empties = [corpus.without_rows(source, blocks.request) for source in corpus.sources]
            first = next((e for e, s in zip(empties, corpus.sources, strict=True) if s.size), None)
        else:
            formats = {output_format(output.rstrip("/")) for output in self.outputs}
            if len(formats) > 1 or (self.is_mirror and len({t.packing for t in targets}) > 1):
                raise OptionError("-o and --rejects must have the same suffix.")
            carrier = Carrier.of(corpus, blocks, ["all"], formats.pop())
            blocks.splits = blocks.splits or [corpus]  # an empty table, whose folder needs a file
            first = partial(_no_rows, carrier)
            empties = [first] * len(blocks.splits)

        if not self.is_mirror:
            sieve, threshold = self._sieve(inference, targets, carrier)
            counts = self._write_files(inference, sieve, first or _no_layout)
            return _summary(inference, counts._replace(threshold=threshold))
        names = self._names(corpus, len(blocks.splits), targets)
        mirroring = Mirroring(blocks, self.outputs, names)
        if not (counts := mirroring.finished()):
            sieve, threshold = self._sieve(inference, targets, carrier)
            writes = [partial(write_sides, targets, empty) for empty in empties]
            check = partial(inference.finish, _SKIPPED, is_reported=bool(self.top))
            counts = mirroring.write(_TITLE, sieve, writes, Sifted(threshold=threshold), check)
        return _summary(inference, counts)


def _summary(inference: Inference, counts: Sifted) -> FilterSummary:
    return FilterSummary(
        rows=counts.rows,
        rows_kept=counts.rows_kept,
        rows_rejected=counts.rows - counts.rows_kept,
        rows_skipped=inference.rows_skipped,
        bytes=counts.bytes,
        bytes_kept=counts.bytes_kept,
        threshold=counts.threshold,
        quantiles=counts.quantiles,
        seconds=inference.job.phase.seconds,
    )
