"""The file formats, and which of them a file has.

A new format is a module with a `Format`, an entry below, and its name in `options.files`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streamclf.errors import OptionError
from streamclf.options import ColumnOptions, FileOptions
from streamclf.readers.batch import Request
from streamclf.readers.columns import Cells, plain
from streamclf.readers.copies.originals import Excerpt, Originals
from streamclf.readers.copies.tables import TableOriginals
from streamclf.readers.formats import dialects
from streamclf.readers.formats.arrow import ARROW
from streamclf.readers.formats.base import Format, Part, has_hive_key, hive_column
from streamclf.readers.formats.delimited import CSV, TSV
from streamclf.readers.formats.documents import FOLDERS
from streamclf.readers.formats.json_array import JSON
from streamclf.readers.formats.json_lines import JSON_LINES
from streamclf.readers.formats.line_formats import FASTTEXT, LIBSVM, LINES
from streamclf.readers.formats.parquet import PARQUET
from streamclf.readers.labels import AS_WRITTEN
from streamclf.readers.pieces import Span
from streamclf.readers.sources import Source
from streamclf.readers.sources.source import format_suffix
from streamclf.readers.streams import Stream

# Where suffixes or signatures overlap, the earlier format wins.
FORMATS = {
    each.name: each
    for each in (JSON_LINES, JSON, CSV, TSV, PARQUET, ARROW, FASTTEXT, LIBSVM, LINES, FOLDERS)
}


@lru_cache
def _with_suffix(suffix: str) -> list[Format]:
    return [each for each in FORMATS.values() if suffix in each.suffixes]


def named_formats(file_name: str) -> list[Format]:
    return _with_suffix(format_suffix(file_name))


def _signed(candidates: list[Format], start: bytes) -> Format | None:
    return next((f for f in candidates if f.signature and re.match(f.signature, start)), None)


def _binary_format(stream: Stream) -> Format | None:
    return _signed([f for f in FORMATS.values() if f.is_binary], stream.from_start.content.start)


def evident_format(stream: Stream) -> Format | None:
    """The format that a file's name or first bytes show."""
    named = named_formats(stream.source.file_name)
    if named and named[0].is_binary:
        return named[0]
    if found := _binary_format(stream):
        return found
    named = named or named_formats(stream.from_start.content.name)
    textual = [each for each in named or FORMATS.values() if not each.is_binary]
    return _signed(textual, stream.opening) or next(iter(named), None)


def identify(stream: Stream, columns: ColumnOptions) -> Format:
    """`columns` are those that the user named."""
    options, request = stream.options, stream.request
    if options.format:
        return FORMATS[options.format]
    if found := evident_format(stream):
        return found
    if not options.header or options.separator or options.quote or options.decimal:
        return TSV
    own = [name for name in request.columns if not has_hive_key(stream.source, name)]
    if columns.text or columns.features or request.features:
        return TSV
    if set(own) - set(request.text):  # only a table could have them
        has_separators = re.search(f"[{dialects.SEPARATORS}]".encode(), stream.opening)
        return TSV if has_separators else LINES
    is_named_text = format_suffix(stream.source.file_name) == ".txt"
    if stream.has_header and not is_named_text and dialects.is_one_named_column(stream, own):
        return CSV
    is_table = dialects.has_named_columns if stream.has_header else dialects.has_numbered_columns
    return TSV if is_table(stream, own) else LINES


def named_options(source: Source, options: FileOptions, columns: ColumnOptions) -> set[str]:
    """The options that the user gave and that only some formats have a use for."""
    names = {each.name for each in options.chosen()}
    if columns.text:
        names.add("text")
    if columns.label_separator not in (None, AS_WRITTEN):
        names.add("label_separator")
    if columns.features:
        names.add("all_features" if columns.features == ("all",) else "features")
    if any(plain(n) != "label" and not has_hive_key(source, n) for n in columns.label or ()):
        names.add("label")
    return {name for name in names if any(name in each.options for each in FORMATS.values())}


def refusal(name: str, options: FileOptions, source: Source, found: Format) -> OptionError:
    flags = {each.name: each.flag_for(getattr(options, each.name)) for each in options.declared()}
    flag = flags.get(name, "--features" if name == "all_features" else f"--{name}")
    if name == "label_separator":
        return OptionError(
            f"--label-separator does not apply to {source.name}: in {found.title}, it is always a"
            " comma that joins labels."
        )
    *most, last = (each.title for each in FORMATS.values() if name in each.options)
    reach = "text formats" if name == "encoding" else f"{', '.join(most)} and {last}"
    return OptionError(f"{flag} applies to {reach} only, and {source.name} is {found.title}.")


def _with_keys(originals: Any, source: Source, request: Request) -> Any:
    """With a column for each of the Hive keys that the copies are to keep."""
    if not request.copied_keys or not isinstance(originals, TableOriginals):
        return originals
    table = originals.table
    for name in request.copied_keys:
        if plain(name) not in map(plain, table.column_names):
            table = table.append_column(name, hive_column(source, name, len(table)))
    return replace(originals, table=table)


def _parse(part: Part, source: Source, options: FileOptions, request: Request) -> Cells:
    cells = part.parse()
    cells.may_skip = options.skip_bad_rows
    cells.originals = _with_keys(cells.originals, source, request)
    inputs = () if cells.inputs is None else request.text + request.features
    for name in request.columns if source.hive_keys else ():
        if name not in cells.columns and name not in inputs:
            cells.columns[name] = hive_column(source, name, cells.rows)
    return cells


def empty_originals(
    source: Source, options: FileOptions, columns: ColumnOptions, request: Request
) -> Originals | None:
    if source.size == 0 or source.is_pipe:
        return None
    with Stream.of_head(source, options, request) as stream:
        read = identify(stream, columns).without_rows
        return _with_keys(read(stream), source, request) if read else None


def without_rows(
    source: Source, options: FileOptions, columns: ColumnOptions, request: Request
) -> Excerpt | None:
    """A file's header or schema, as copies of its rows need them."""
    originals = empty_originals(source, options, columns, request)
    return originals.excerpt(np.empty(0, bool)) if originals else None


def read_parts(
    span: Span, options: FileOptions, columns: ColumnOptions, request: Request
) -> Iterator[Part]:
    source = span.source
    if source.size == 0:
        return
    with Stream(span, options, request) as stream:
        if source.is_pipe and not stream.content.start:  # nothing shows what format it would have
            return
        found = identify(stream, columns)
        if options.format and not found.is_binary and (other := _binary_format(stream)):
            raise OptionError(f"{source.name} is {other.title}, not {found.title}. Drop --format.")
        if source.is_pipe and (unused := named_options(source, options, columns) - found.options):
            raise refusal(min(unused), options, source, found)  # files were checked beforehand
        for part in found.read(stream):
            yield part._replace(parse=partial(_parse, part, source, options, request))
