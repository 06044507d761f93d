"""One row for each file. Its folder is its label, and its path its id."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streamclf.arrays import Strings
from streamclf.errors import OptionError
from streamclf.options import FileOptions
from streamclf.readers.assembly import too_large
from streamclf.readers.batch import Request
from streamclf.readers.columns import Cells
from streamclf.readers.copies.originals import Layout, picked
from streamclf.readers.copies.tables import TableOriginals
from streamclf.readers.formats.base import Format, Part
from streamclf.readers.pieces import Origin, Span, decode
from streamclf.readers.sources import Source
from streamclf.readers.streams import Stream

_DOCUMENTS_IN_A_PART = 256


def _cells(sources: Sequence[Source], texts: list[bytes], request: Request) -> Cells:
    contents = Strings.of(decode(text, Origin(s)) for text, s in zip(texts, sources, strict=True))
    cells = Cells({}, len(sources), lambda row: sources[row].name, inputs=contents)
    classes = Strings.of(s.folders[0] if s.folders else "" for s in sources).to_arrow()
    cells.columns.update(dict.fromkeys(request.labels, classes))
    if request.copies:
        table = picked({"label": classes, "text": contents.to_arrow()}, None)
        cells.originals = TableOriginals(Layout("folders"), table, np.diff(contents.offsets))
    if request.id:
        cells.columns[request.id] = Strings.of(source.name for source in sources).to_arrow()
    return cells


def _text(stream: Stream) -> bytes:
    text, request = bytearray(), stream.request
    while more := stream.read(min(stream.source.size or 0, request.block_bytes) + 4096):
        text += more
        if len(text) > request.max_row_bytes:
            raise too_large(stream.source.name, request)
    return bytes(text)


def read_documents(spans: Sequence[Span], options: FileOptions, request: Request) -> Iterator[Part]:
    """Many files to a part, since each is a single row."""
    if request.weight or request.features:
        raise OptionError("Folders of text files have no columns for --weight or --features.")
    sources, texts, size = [], [], 0
    for number, span in enumerate(spans, 1):
        with Stream(span, options, request) as stream:
            texts.append(_text(stream))
        sources.append(span.source)
        size += len(texts[-1])
        if number == len(spans) or len(texts) == _DOCUMENTS_IN_A_PART or size > request.block_bytes:
            consumed = sum(source.size or 0 for source in sources)
            yield Part(partial(_cells, sources, texts, request), size, consumed)
            sources, texts, size = [], [], 0


FOLDERS = Format(
    "folders",
    "a document in a folder",
    read=lambda stream: read_documents([stream.span], stream.options, stream.request),
    columns=lambda stream: ["label"],
    options=frozenset({"encoding", "label_separator"}),
)
