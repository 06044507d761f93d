"""Decides what format a file has, and reads a span of it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Strings, to_arrow
from streamclf.errors import DataError
from streamclf.options import FileOptions
from streamclf.readers import parquet
from streamclf.readers.batch import ROW_BYTES, Request
from streamclf.readers.columns import Cells, plain
from streamclf.readers.delimited import Delimited, TabDelimited
from streamclf.readers.json_lines import JsonLines
from streamclf.readers.layout import Layout
from streamclf.readers.line_formats import FastText, Libsvm, PlainLines
from streamclf.readers.sources import Source
from streamclf.readers.streams import Piece, Span, Stream, decode_whole

HEAD_BYTES = 1 << 18
LAYOUTS: dict[str, type[Layout]] = {
    "jsonl": JsonLines,
    "csv": Delimited,
    "tsv": TabDelimited,
    "fasttext": FastText,
    "libsvm": Libsvm,
    "lines": PlainLines,
}
_SIGNATURES = {
    "parquet": re.compile(rb"\APAR1[\x00-\x1f]"),
    "jsonl": re.compile(rb'\A\s*\{\s*"'),
    "fasttext": re.compile(rb"(^|\s)__label__\S"),
    "libsvm": re.compile(rb"\A(#.*\n|\s)*[-+\d.,]*([ \t]+(\d+|qid):[-+.\deE]+)+[ \t]*(#|\r?\n|\Z)"),
}


class Part(NamedTuple):
    """Rows of one file that have been read but not yet parsed."""

    parse: Callable[[], Cells]
    size: int
    consumed: int


def detect(head: bytes, options: FileOptions, request: Request) -> str:
    """The format of a file whose name does not tell."""
    for name, signature in _SIGNATURES.items():
        if signature.search(head[:4096]):
            return name
    table = not options.header or options.separator or options.quote
    return "tsv" if table or _looks_like_table(head, request) else "lines"


def _looks_like_table(head: bytes, request: Request) -> bool:
    """Separators alone prove little, unless the job needs columns or a header names them."""
    lines = head[:4096].decode("utf-8", "replace").splitlines()[:3]
    rows = [
        [plain(cell).strip('"') for cell in re.split(f"[{Delimited.separators}]", line)]
        for line in lines
    ]
    tables = [row for row in rows if len(row) > 1]
    wanted = {plain(name) for name in request.columns}
    return any(request.labels or request.features or wanted <= set(row) for row in tables)


def is_prose(head: bytes, options: FileOptions, request: Request) -> bool:
    """Whether a file could be one document: no format's signature, header or even columns."""
    lines = head[:4096].split(b"\n")[:-1]
    counts = [{line.count(each) for line in lines} for each in Delimited.separators.encode()]
    has_columns = len(lines) > 1 and any(len(each) == 1 and 0 not in each for each in counts)
    return not has_columns and detect(head, options, request) == "lines"


def peek(source: Source, options: FileOptions, request: Request) -> bytes:
    with Stream(Span(source), options.encoding, replace(request, block_bytes=HEAD_BYTES)) as stream:
        return stream.peek(HEAD_BYTES)


def format_of(
    source: Source, options: FileOptions, request: Request, head: bytes | None = None
) -> str:
    if known := options.format or source.named_format:
        return known
    return detect(peek(source, options, request) if head is None else head, options, request)


def _stored_columns(source: Source, request: Request) -> list[str]:
    constants = {plain(key) for key in source.constants}
    return [name for name in request.columns if plain(name) not in constants]


def layout_of(source: Source, head: bytes, options: FileOptions, request: Request) -> Layout:
    if head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0" in head[:4]:
        decode_whole(head[:2], "utf-8", source)
        raise DataError(f"{source.name} is not UTF-8 text. Check --format and --encoding.")
    kind = LAYOUTS[format_of(source, options, request, head)]
    return kind(head, source, options, _stored_columns(source, request))


def _with_constants(cells: Cells, source: Source, request: Request) -> Cells:
    constants = {plain(key): value for key, value in source.constants.items()}
    for name in request.columns:
        if plain(name) in constants:
            value = constants[plain(name)]
            places = to_arrow(np.zeros(cells.rows, np.int8), np.full(cells.rows, value is not None))
            cells.columns[name] = Strings.of([value or ""]).to_arrow().take(places)
    return cells


def _parse(layout: Layout, piece: Piece, request: Request) -> Cells:
    piece.check_utf8()
    wanted = _stored_columns(layout.source, request)
    if not layout.named:
        if request.id or request.weight:
            raise DataError(
                f"{layout.source.name}: this format has no columns for --id or --weight."
            )
        cells = layout.parse(piece, ["label" for name in request.labels if name in wanted])
        cells.columns = dict(zip(request.labels, cells.columns.values(), strict=False))
    else:
        cells = layout.parse(piece, wanted)
    return _with_constants(cells, layout.source, request)


def read_parts(span: Span, options: FileOptions, request: Request) -> Iterator[Part]:
    source = span.source
    if source.size == 0:
        return
    piped = source.size is None and not options.format  # looking ahead would use the data up
    if not piped and format_of(source, options, request) == "parquet":
        wanted = _stored_columns(source, request)
        for cells, size, consumed in parquet.read_cells(span, wanted, request):
            size = max(size, ROW_BYTES * cells.rows)
            yield Part(partial(_with_constants, cells, source, request), size, consumed)
        return
    with Stream(span, options.encoding, request) as stream:
        if stream.is_within_a_line:
            return
        head = peek(source, options, request) if span.start else stream.peek(HEAD_BYTES)
        name = format_of(source, options, request, head)
        if name == "parquet":
            parquet.column_names(source)  # refuses a pipe
        if len(head) <= 4096 and not head.strip() and name != "lines":
            return
        layout = layout_of(source, head, options, request)
        stream.expect_lines_like(head)
        for piece in stream.pieces(layout.cut):
            size = max(piece.size, ROW_BYTES * piece.lines)
            yield Part(partial(_parse, layout, piece, request), size, piece.consumed)
