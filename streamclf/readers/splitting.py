"""Divides files into splits that follow bytes and not files, and reads a split in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from streamclf.arrays import Strings, to_arrow
from streamclf.errors import DataError
from streamclf.options import ColumnOptions, FileOptions
from streamclf.readers import formats
from streamclf.readers.assembly import assemble
from streamclf.readers.batch import Batch, Block, Request
from streamclf.readers.columns import Cells
from streamclf.readers.formats.base import Part
from streamclf.readers.formats.documents import read_documents
from streamclf.readers.pieces import Span
from streamclf.readers.sources import Source

_MOST_SPLITS = 4096  # beyond this, a split holds several blocks
_LOOKS_AT_ONCE = 8  # at the heads of large files, which is mostly waiting if they are remote
_OPENING_BYTES = 1024  # what opening a file costs, as bytes read


def _parse_block(parts: Sequence[Part], request: Request, options: FileOptions) -> Batch:
    return assemble([part.parse() for part in parts], request, options.skip_bad_rows)


def _with_label(part: Part, name: str, label: str) -> Cells:
    cells = part.parse()
    cells.columns[name] = Strings.of([label]).to_arrow().take(to_arrow(np.zeros(cells.rows, "i1")))
    return cells


def _grouped(parts: Iterable[Part], room: int, keeps_earlier: bool) -> Iterator[list[Part]]:
    """Small parts together, in lists of up to `room` bytes. A large one is not kept waiting.

    With `keeps_earlier`, an error in reading comes only after the parts before it.
    """
    held: list[Part] = []
    size = 0
    try:
        for part in parts:
            if held and size + part.size > room:
                yield held
                held, size = [], 0
            held.append(part)
            size += part.size
            if 2 * part.size > room:
                yield held
                held, size = [], 0
    except DataError:
        if held and keeps_earlier:
            yield held
        raise
    if held:
        yield held


@dataclass(frozen=True)
class FileSplit:
    spans: tuple[Span, ...]
    options: FileOptions
    columns: ColumnOptions  # as the user named them

    def _read(self, spans: Sequence[Span], request: Request) -> Iterator[Part]:
        if self.options.format == "folders":
            yield from read_documents(spans, self.options, request)
            return
        for span in spans:
            yield from formats.read_parts(span, self.options, self.columns, request)

    def _parts(self, request: Request) -> Iterator[Part]:
        for label, spans in groupby(self.spans, lambda span: span.source.label):
            if label is None or not request.labels:
                yield from self._read(list(spans), request)
                continue
            for part in self._read(list(spans), replace(request, labels=())):
                yield part._replace(parse=partial(_with_label, part, request.labels[0], label))

    def blocks(self, request: Request) -> Iterator[Block]:
        is_awaited = self.spans[0].source.is_pipe and (request.is_awaited or not request.labels)
        room = 0 if is_awaited else request.block_bytes
        if request.copies and len(self.spans) > 1 and self.options.format != "folders":
            for span in self.spans:  # files differ in their layouts
                yield from replace(self, spans=(span,)).blocks(request)
            return
        for parts in _grouped(self._parts(request), room, request.hands_on_faults):
            size = sum(p.size for p in parts)
            consumed = sum(p.consumed for p in parts)
            yield Block(partial(_parse_block, parts, request, self.options), size, consumed)


def divide(
    sources: Sequence[Source], block_bytes: int, cuts_in: Callable[[Source, list[int]], list[int]]
) -> list[tuple[Span, ...]]:
    """Large files are cut, where their format allows, and small ones are grouped."""
    target = max(block_bytes, sum(source.size or 0 for source in sources) // _MOST_SPLITS)

    def cuts_of(source: Source) -> list[int]:
        size = source.size or 0
        return cuts_in(
            source, np.linspace(0, size, -(-size // target) + 1, dtype=np.int64).tolist()
        )

    large = [s for s in sources if (s.size or 0) > target and not s.is_named_packed]
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        all_cuts = dict(zip((s.location for s in large), pool.map(cuts_of, large), strict=True))
    groups: list[list[Span]] = []
    room = 0
    for source in sources:
        if cuts := all_cuts.get(source.location):
            groups += [[Span(source, start, stop)] for start, stop in pairwise(cuts)]
            room = 0
            continue
        cost = _OPENING_BYTES + (target if source.size is None else source.unpacked_size)
        if cost > room:
            groups.append([])
            room = target
        groups[-1].append(Span(source))
        room -= cost
    return [tuple(group) for group in groups]
