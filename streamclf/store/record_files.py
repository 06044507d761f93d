"""Writes excerpts of the input as a file of the input's own format."""

from contextlib import ExitStack
from typing import Any

import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from streamclf.errors import DataError, OptionError
from streamclf.readers.copies.originals import Excerpt, Layout
from streamclf.readers.copies.text import ARRAY_FOOTER
from streamclf.readers.formats import FORMATS, named_formats
from streamclf.readers.sources.source import format_suffix
from streamclf.store.packing import SUFFIXES, can_pack, empty_file, packed

_GROUP_BYTES = 8 << 20  # gathered for a row group, since a block may keep only a few rows


def check_copy(layout: Layout, name: str | None, packing: str) -> None:
    """That records can go to the file `name`; without one, to a file named as their own is."""
    own, title = FORMATS[layout.format], FORMATS[layout.format].title
    if not can_pack(packing) or (packing and own.is_binary):
        remedy = "Name an output without that suffix" if name else "Unpack it, or write one file"
        raise OptionError(
            f"{name or layout.source}: {title} cannot be written with {packing} around it."
            f" {remedy}."
        )
    if not name or format_suffix(name) == format_suffix(layout.source):
        return
    named = named_formats(name) if layout.footer != ARRAY_FOOTER else named_formats(name)[:1]
    suffix = format_suffix(name)
    # An ending such as .00017 is part of a name, and any text may be called .txt.
    is_neutral = not suffix[1:2].isalpha() or (suffix == ".txt" and not own.is_binary)
    if not is_neutral and own not in named and (suffix, own.name) != (".json", "json"):
        raise OptionError(
            f"filter copies records as they are, and {layout.source} is {title}, so it cannot write"
            f" {name}. Give the output the same suffix, and to compress it add .zst, .gz, .bz2 or"
            " .xz."
        )


def _cannot_join(source: str, earlier: str, difference: str) -> DataError:
    return DataError(
        f"{source} differs from {earlier}: {difference}. So one file cannot hold the records of"
        " both. Write a folder: end -o with /."
    )


def names_a_format(name: str) -> bool:
    """Whether a name ends as a data file's does, or has such an ending before its last one."""
    suffixes = name.lower().rpartition("/")[2].split(".")[1:][-2:]
    return any(named_formats(f"a.{own}") or f".{own}" in (".txt", *SUFFIXES) for own in suffixes)


class RecordFile(ExitStack):
    """A context. The excerpts of a text format come already packed."""

    def __init__(self, file: Any, packing: str | None) -> None:
        """Without `packing`, that of the input."""
        super().__init__()
        self._file, self._packing = file, packing or ""
        self._is_packed_as_input = packing is None
        self.layout: Layout | None = None
        self._joint, self._is_empty = "", True
        self._escapes: dict[str, str] = {}  # with the first file that has each
        self._writer: Any = None
        self._held: list[pa.Table] = []
        self._held_bytes = 0

    def _write(self, data: Any) -> None:
        self._file.write(data)
        self._is_empty &= not len(data)

    def _write_text(self, text: str) -> None:
        assert self.layout and self.layout.encoding
        self._write(packed(text.encode(self.layout.encoding), self._packing))

    def add(self, excerpt: Excerpt) -> None:
        layout = excerpt.layout
        if self.layout is None:
            self.layout = layout
            self._packing = layout.packing if self._is_packed_as_input else self._packing
            if layout.encoding:
                self._write_text(layout.header)
        elif layout != self.layout:
            raise _cannot_join(layout.source, self.layout.source, layout.difference(self.layout))
        if layout.escape and layout.escape not in self._escapes:
            for escape, source in self._escapes.items():
                if source != layout.source:  # other programs read a file in only one way
                    difference = f"it writes a quote within quotes as {layout.escape}, not {escape}"
                    raise _cannot_join(layout.source, source, difference)
            self._escapes[layout.escape] = layout.source
        if not layout.encoding:
            self._add_table(pa.ipc.open_stream(pa.py_buffer(excerpt.content)).read_all())
        elif len(excerpt.content):
            self._write_text(self._joint)
            self._write(excerpt.content)
            self._joint = excerpt.joint

    def _table_writer(self, schema: pa.Schema) -> Any:
        assert self.layout
        settings = self.layout.settings
        if self.layout.format == "parquet":
            return ParquetWriter(self._file, schema, **settings)
        codec = settings["compression"]
        options = pa.ipc.IpcWriteOptions(compression=codec, emit_dictionary_deltas=True)
        start = pa.ipc.new_file if settings["is_file"] else pa.ipc.new_stream
        return start(self._file, schema, options=options)

    def _add_table(self, table: pa.Table) -> None:
        self._writer = self._writer or self.enter_context(self._table_writer(table.schema))
        if len(table):
            self._held.append(table)
            self._held_bytes += table.get_total_buffer_size()
        if self._held_bytes >= _GROUP_BYTES:
            self._write_held()

    def _write_held(self) -> None:
        assert self.layout
        try:
            if self._held:
                self._writer.write_table(pa.concat_tables(self._held))
        except ValueError as error:
            raise DataError(
                f"The rows of {self.layout.source} and those after it do not fit one file"
                f" ({str(error).splitlines()[0]}). Write a folder: end -o with /."
            ) from None
        self._held, self._held_bytes = [], 0

    def finish(self) -> None:
        if self._writer:
            self._write_held()
            return
        if self.layout:
            self._write_text(self.layout.footer)
        if self._is_empty:
            self._write(empty_file(self._packing))
