"""A corpus of files, divided into splits that follow bytes and not files."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from streamclf.arrays import Strings
from streamclf.errors import DataError, OptionError
from streamclf.locations import absolute, locate
from streamclf.options import ColumnOptions, FileOptions
from streamclf.readers import formats, parquet
from streamclf.readers.assembly import assemble, too_large
from streamclf.readers.batch import Batch, Block, Corpus, Request
from streamclf.readers.columns import Cells, plain
from streamclf.readers.formats import Part
from streamclf.readers.naming import TEXTS, choose_columns
from streamclf.readers.sources import STDIN, Source, find_sources
from streamclf.readers.streams import Span, Stream, decode_whole

log = logging.getLogger(__name__)

_MOST_SPLITS = 4096  # beyond this, a split holds several blocks
_DOCUMENTS_IN_A_PART = 256
_FEW_FILES = 64  # more keep all threads busy however they are cut
_WITHOUT_FIELDS = {"jsonl", "parquet", "fasttext", "libsvm", "lines", "folders"}


def _parse_block(parts: Sequence[Part], request: Request, options: FileOptions) -> Batch:
    return assemble([part.parse() for part in parts], request, options.skip_bad_rows)


def _document_cells(sources: Sequence[Source], texts: list[bytes], request: Request) -> Cells:
    documents = [decode_whole(text, "utf-8", s) for text, s in zip(texts, sources, strict=True)]
    cells = Cells({}, len(sources), lambda row: sources[row].name, inputs=Strings.of(documents))
    for name in request.labels:
        classes = [source.folders[0] if source.folders else "" for source in sources]
        cells.columns[name] = Strings.of(classes).to_arrow()
    if request.id:
        cells.columns[request.id] = Strings.of(source.name for source in sources).to_arrow()
    return cells


def _read_documents(spans: Sequence[Span], encoding: str, request: Request) -> Iterator[Part]:
    """One row for each file. Its folder is its label, and its path its id."""
    if request.weight or request.features:
        raise OptionError("Folders of text files have no columns for --weight or --features.")
    sources, texts, size = [], [], 0
    for number, span in enumerate(spans, 1):
        with Stream(span, encoding, request) as stream:
            text = bytearray()
            while more := stream.read(min(span.source.size or 0, request.block_bytes) + 4096):
                text += more
                if len(text) > request.max_row_bytes:
                    raise too_large(span.source.name, request)
        sources.append(span.source)
        texts.append(bytes(text))
        size += len(text)
        if number == len(spans) or len(texts) == _DOCUMENTS_IN_A_PART or size > request.block_bytes:
            consumed = sum(source.size or 0 for source in sources)
            yield Part(partial(_document_cells, sources, texts, request), size, consumed)
            sources, texts, size = [], [], 0


def _packed(parts: Iterable[Part], room: int) -> Iterator[list[Part]]:
    """Small parts together, in lists of up to `room` bytes. A large one is not kept waiting."""
    held: list[Part] = []
    size = 0
    for part in parts:
        if held and size + part.size > room:
            yield held
            held, size = [], 0
        held.append(part)
        size += part.size
        if 2 * part.size > room:
            yield held
            held, size = [], 0
    if held:
        yield held


@dataclass(frozen=True)
class FileSplit:
    spans: tuple[Span, ...]
    options: FileOptions

    def _parts(self, request: Request) -> Iterator[Part]:
        if self.options.format == "folders":
            yield from _read_documents(self.spans, self.options.encoding, request)
            return
        for span in self.spans:
            yield from formats.read_parts(span, self.options, request)

    def blocks(self, request: Request) -> Iterator[Block]:
        live = self.spans[0].source.size is None and not request.labels  # someone awaits answers
        for parts in _packed(self._parts(request), 0 if live else request.block_bytes):
            size = sum(p.size for p in parts)
            consumed = sum(p.consumed for p in parts)
            yield Block(partial(_parse_block, parts, request, self.options), size, consumed)


def _is_folder(location: str) -> bool:
    filesystem, path = locate(location)
    return bool(filesystem.isdir(path))


class FileCorpus(Corpus):
    def __init__(self, paths: Sequence[str], columns: ColumnOptions, options: FileOptions) -> None:
        if not paths:
            raise OptionError("No input was given.")
        self.paths = [path if path == STDIN else absolute(path) for path in paths]
        self.columns, self.options, self.header = columns, options, options.header
        self._take_stock(paths)
        if not options.format and self._has_class_folders():
            self.options = options.replace(format="folders")
        named_formats = {self.options.format or source.named_format for source in self.sources}
        if named_formats <= _WITHOUT_FIELDS:
            options.refuse("applies to CSV and TSV only", "header", "separator", "quote")

    def _take_stock(self, paths: Sequence[str]) -> None:
        self.sources = find_sources(paths)
        self.locations = [source.location for source in self.sources]
        if all(source.size is not None for source in self.sources):
            self.size = sum(source.size or 0 for source in self.sources)
            stamps = [(source.location, source.size, source.stamp) for source in self.sources]
            self.identity = [stamps, self.options.values(), self.columns.values()]

    def refresh(self) -> None:
        names = {source.location: source.name for source in self.sources}
        self._take_stock(self.paths)
        for number, source in enumerate(self.sources):
            if (name := names.get(source.location, source.name)) != source.name:
                self.sources[number] = replace(source, name=name)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.sources):,} files: {', '.join(self.paths[:3])}>"

    def _has_class_folders(self) -> bool:
        """Raises where each file could as well be one document as many rows."""
        nested = [s for s in self.sources if s.folders and not all("=" in f for f in s.folders)]
        flat = not nested and len(self.sources) > 1 and any(map(_is_folder, self.paths))
        unnamed = [
            source for source in (self.sources if flat else nested) if not source.named_format
        ]
        first = next((source for source in unnamed if source.size), None)
        if not first:
            return False
        request = Request(self.columns.text or TEXTS, self.columns.features or ())
        is_text = formats.is_prose(
            formats.peek(first, self.options, request), self.options, request
        )
        if flat and not is_text:
            return False
        if flat or not is_text or len(unnamed) < len(self.sources):
            raise DataError(
                f"{first.name}: cannot tell whether each file here is one document or many rows."
                " Pass --format folders for the first, or else the files' format, such as lines."
            )
        log.info("Reading each file as one document, labelled by its folder.")
        return True

    def _column_names(self, request: Request) -> list[str]:
        source = next((source for source in self.sources if source.size != 0), self.sources[0])
        if source.size is None:
            raise OptionError("--features all cannot look ahead in a pipe. Name the columns.")
        if formats.format_of(source, self.options, request) == "parquet":
            return parquet.column_names(source)
        head = formats.peek(source, self.options, request)
        layout = formats.layout_of(source, head, self.options, request)
        if not layout.named:
            return ["features", *layout.names]
        return [name for name in layout.names if plain(name)]

    @property
    def unpacked_size(self) -> int | None:
        return self.size and sum(source.unpacked_size for source in self.sources)

    def has_labels(self) -> bool:
        if self.columns.label or self.options.format == "folders" or self.size is None:
            return bool(self.columns.label) or self.options.format == "folders"
        names = self._column_names(self.request(Request(), labelled=False))
        return "label" in map(plain, [*names, *self.sources[0].constants])

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        return choose_columns(self.columns, remembered, labelled, self._column_names)

    def _cuts(self, source: Source, target: int, request: Request) -> list[int]:
        """Divide a large file into spans of about `target` bytes, if its format allows."""
        size = source.size or 0
        if size <= target or source.compression or self.options.format == "folders":
            return []
        cuts = np.linspace(0, size, -(-size // target) + 1).astype(np.int64).tolist()
        name = formats.format_of(source, self.options, request)
        if name == "parquet":
            return parquet.useful_cuts(source, cuts) if len(self.sources) <= _FEW_FILES else cuts
        return cuts if formats.LAYOUTS[name].splittable and self.options.encoding == "utf-8" else []

    def splits(self, request: Request) -> list[FileSplit]:
        """Large files are cut and small ones packed together."""
        target = max(request.block_bytes, (self.size or 0) // _MOST_SPLITS)
        groups: list[list[Span]] = []
        room = 0
        for source in self.sources:
            if cuts := self._cuts(source, target, request):
                groups += [[Span(source, start, stop)] for start, stop in pairwise(cuts)]
                room = 0
                continue
            size = target if source.size is None else source.unpacked_size
            size += 1024  # opening a file has its cost
            if size > room:
                groups.append([])
                room = target
            groups[-1].append(Span(source))
            room -= size
        return [FileSplit(tuple(group), self.options) for group in groups]
