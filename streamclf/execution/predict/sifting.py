"""A filter's work on one block: its rows scored, counted, and copied to one side or the other."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, offsets_of
from streamclf.execution.predict.carrying import Carrier
from streamclf.readers.batch import Batch
from streamclf.readers.copies.originals import Excerpt, Layout
from streamclf.readers.copies.tables import as_stream, described, rows_of
from streamclf.readers.formats.arrow import written_sizes
from streamclf.records import from_json, record, to_json
from streamclf.store.packing import packed
from streamclf.store.record_files import RecordFile, check_copy
from streamclf.store.workspace import Workspace
from streamclf.store.writers import Writer

_STEPS = 1000  # of probability, in which scores are counted
_QUANTILES = 0, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1


@record
class Sifted(NamedTuple):
    """Counts that add up over a corpus."""

    rows: int = 0
    rows_kept: int = 0
    bytes: int = 0
    bytes_kept: int = 0
    histogram: Sequence[int] = ()
    threshold: float | None = None

    def plus(self, other: Sifted) -> Sifted:
        return Sifted(
            self.rows + other.rows,
            self.rows_kept + other.rows_kept,
            self.bytes + other.bytes,
            self.bytes_kept + other.bytes_kept,
            list(map(sum, zip_longest(self.histogram, other.histogram, fillvalue=0))),
            self.threshold,
        )

    @property
    def quantiles(self) -> dict[str, float]:
        if not (scored := sum(self.histogram)):
            return {}
        ranks = np.maximum(np.ceil(np.multiply(_QUANTILES, scored)), 1)
        steps = np.searchsorted(np.cumsum(self.histogram), ranks).tolist()
        return {f"{share:g}": step / _STEPS for share, step in zip(_QUANTILES, steps, strict=True)}


class Target(NamedTuple):
    """An output: for the kept rows, or for the others."""

    name: str | None  # None for files that are named as the input's are
    packing: str | None  # None for the input's own

    def ready(self, excerpt: Excerpt) -> Excerpt:
        layout = excerpt.layout
        packing = layout.packing if self.packing is None else self.packing
        check_copy(layout, self.name, packing)
        return excerpt._replace(content=packed(excerpt.content, packing))


class Sides(NamedTuple):
    counts: Sifted
    excerpts: list[list[Excerpt]]  # for each target


def converted(table: pa.Table, format: str) -> Excerpt:
    """Of rows that have no file to be copied from."""
    own, source = Writer(format, verbatim=True).encode(table), "the data"
    if format == "parquet":
        layout = Layout(format, None, described(own.content.schema), source=source)
        return Excerpt(layout, as_stream(own.content))
    header = bytes(own.header).decode()
    layout = Layout(format, "utf-8", list(map(repr, own.names)), header=header, source=source)
    return Excerpt(layout if format == "csv" else replace(layout, columns=[]), own.content)


@dataclass(frozen=True)
class Sieve:
    judge: Callable[[Batch, str], tuple[Array, Array]]  # a block's scores, and the rows to keep
    targets: Sequence[Target]
    carrier: Carrier | None = None  # for rows that have no file to be copied from

    def _copied(self, batch: Batch, sides: list[Array]) -> tuple[Array, list[list[Excerpt]]]:
        parts = batch.originals
        starts = offsets_of([part.count for part in parts])[1:-1]
        excerpts = [
            [
                part.excerpt(own, with_rest=bool(number))
                for part, own in zip(parts, np.split(side, starts), strict=True)
            ]
            for number, side in enumerate(sides)
        ]
        return np.concatenate([part.sizes for part in parts]), excerpts

    def _converted(self, batch: Batch, sides: list[Array]) -> tuple[Array, list[list[Excerpt]]]:
        assert self.carrier
        table = self.carrier.table(batch)
        excerpts = [[converted(rows_of(table, side), self.carrier.format)] for side in sides]
        sizes = sum(written_sizes(column.combine_chunks()) for column in table.columns)
        return np.broadcast_to(sizes, len(batch)), excerpts

    def __call__(self, batch: Batch, name: str) -> Sides:
        scores, kept = self.judge(batch, name)
        sides = [kept, ~kept][: len(self.targets)]
        sizes, excerpts = (self._converted if self.carrier else self._copied)(batch, sides)
        histogram = np.bincount(np.rint(scores[scores >= 0] * _STEPS).astype(int)).tolist()
        totals = len(batch), int(kept.sum()), int(sizes.sum()), int(sizes[kept].sum())
        ready = [list(map(t.ready, own)) for t, own in zip(self.targets, excerpts, strict=True)]
        return Sides(Sifted(*totals, histogram), ready)


def park(workspace: Workspace, sieve: Sieve, batch: Batch, name: str) -> str:
    """For a cluster's client, which writes the blocks to one file in their order."""
    counts, sides = sieve(batch, name)
    contents = {
        f"{side}.{part}": np.frombuffer(excerpt.content, np.uint8)
        for side, excerpts in enumerate(sides)
        for part, excerpt in enumerate(excerpts)
    }
    notes = [[(excerpt.layout, excerpt.joint) for excerpt in excerpts] for excerpts in sides]
    workspace.write(parked := f"records/{name}", contents, to_json([counts, notes]))
    return parked


def fetch(workspace: Workspace, parked: str) -> Sides:
    file = workspace.open(parked)
    contents, (counts, notes) = file.read(), from_json(file.meta)
    sides = [
        [
            Excerpt(layout, contents[f"{side}.{n}"].data, joint)
            for n, (layout, joint) in enumerate(own)
        ]
        for side, own in enumerate(notes)
    ]
    workspace.delete(parked)
    return Sides(counts, sides)


def write_sides(
    targets: Sequence[Target],
    without_rows: Callable[[], Excerpt | None],
    files: Sequence[Any],
    blocks: Iterable[Sides],
) -> Sifted:
    """A file for each target. If there is no block, `without_rows` gives its header or schema."""
    total = Sifted()
    with ExitStack() as stack:
        pairs = zip(files, targets, strict=True)
        outputs = [stack.enter_context(RecordFile(file, own.packing)) for file, own in pairs]
        for counts, sides in blocks:
            total = total.plus(counts)
            for file, output, excerpts in zip(files, outputs, sides, strict=True):
                for excerpt in excerpts:
                    output.add(excerpt)
                file.flush()
        nothing = None if outputs[0].layout else without_rows()
        for output, target in zip(outputs, targets, strict=True):
            if nothing:
                output.add(target.ready(nothing))
            output.finish()
    return total
