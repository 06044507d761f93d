"""What must be known of the files before a job reads them. It reads no further than it has to."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from urllib.parse import unquote

from streamclf.errors import DataError, OptionError
from streamclf.options import ColumnOptions, FileOptions
from streamclf.readers import formats
from streamclf.readers.assembly import assemble
from streamclf.readers.batch import Request
from streamclf.readers.columns import Cells, no_column, plain
from streamclf.readers.formats.base import Format, has_hive_key
from streamclf.readers.formats.json_lines import ONE_OBJECT_ADVICE
from streamclf.readers.formats.line_formats import LIBSVM
from streamclf.readers.naming import LABELS, TEXTS
from streamclf.readers.pieces import Span
from streamclf.readers.sources import Source
from streamclf.readers.streams import HEAD_BYTES, Stream

_INTEGER = r"-?\d{1,18}"  # that fits in 64 bits


class Survey:
    def __init__(
        self, sources: Sequence[Source], options: FileOptions, columns: ColumnOptions
    ) -> None:
        self._sources, self._options, self._columns = sources, options, columns
        self._files = [source for source in sources if source.size != 0 and not source.is_pipe]
        self._has_pipe = any(source.is_pipe for source in sources)
        # The fields of each JSON file that was searched to its end, with the columns sought.
        self._fields: dict[tuple[str, ...], list[str]] = {}

    def peek(self, source: Source, request: Request) -> Stream:
        return Stream.of_head(source, self._options, request)

    def _format(self, source: Source, request: Request) -> Format:
        with self.peek(source, request) as stream:
            return formats.identify(stream, self._columns)

    def _likely_format(self, source: Source, request: Request) -> Format:
        """Without opening a file whose name tells."""
        named = [] if self._options.format else formats.named_formats(source.file_name)
        return named[0] if named else self._format(source, request)

    def refuse_unused_options(self) -> None:
        """An option must apply to one file at least."""
        if self._has_pipe or not self._files:
            return
        first, columns = self._files[0], self._columns
        request = Request(columns.text or TEXTS, labels=columns.label or LABELS)
        for name in sorted(formats.named_options(first, self._options, columns)):
            if not any(name in self._format(source, request).options for source in self._files):
                raise formats.refusal(name, self._options, first, self._format(first, request))

    def _names(self, sources: Sequence[Source], request: Request) -> Generator[str]:
        for source in sources:
            if (search := (source.location, *request.columns)) in self._fields:
                yield from self._fields[search]
                continue
            with self.peek(source, request) as stream:
                found, names = formats.identify(stream, self._columns), []
                for name in found.columns(stream):
                    names.append(name)
                    yield name
            if found.rows_name_fields:
                self._fields[search] = names

    def _lacking(self, wanted: list[str], files: Sequence[Source], request: Request) -> list[str]:
        """The `wanted` columns that none of the files has."""
        lacking = {plain(name): name for name in wanted}
        with closing(self._names(files, request)) as names:
            while lacking and (name := next(names, None)) is not None:
                lacking.pop(plain(name), None)
        return list(lacking.values())

    def has_column(self, name: str, request: Request) -> bool:
        is_key = any(has_hive_key(source, name) for source in self._sources)
        return is_key or not self._lacking([name], self._files, request)

    def has_own_names(self, request: Request) -> bool:
        """Whether text that a model knows by number comes in a format that names its columns."""
        if not self._files or not request.text:
            return False
        options = self._likely_format(self._files[0], request).options
        is_named = "text" in options and "header" not in options
        return is_named and bool(self._lacking(list(request.text), self._files[:1], request))

    def all_columns(self, request: Request) -> list[str]:
        """Of every file, in order. A name that files spell in different cases is one column."""
        if self._has_pipe:
            raise OptionError("--features all cannot look ahead in a pipe. Name the columns.")
        examples = {self._likely_format(s, request) is LIBSVM: s.name for s in self._files}
        if len(examples) > 1:
            raise DataError(
                f"{examples[True]} is LIBSVM, whose columns have no names to match with those of"
                f" {examples[False]}. Write both in the same format."
            )
        columns: dict[str, list[str]] = {}  # by plain name
        for source in self._files:
            own: dict[str, list[str]] = {}
            for name in self._names([source], request):
                own.setdefault(plain(name), []).append(name)
            columns |= {key: own[key] for key in own if len(own[key]) > len(columns.get(key, []))}
        for source in self._files:  # a folder above the input says nothing of one row or another
            below = {plain(unquote(folder.partition("=")[0])) for folder in source.folders}
            columns |= {plain(k): [k] for k in source.hive_keys if plain(k) in below - {*columns}}
        return [name for spellings in columns.values() for name in spellings]

    def keys_to_copy(self, request: Request) -> tuple[str, ...]:
        """A key above the input that is the same for all files says nothing of any row."""
        files, keys = self._files, []
        for key in dict.fromkeys(key for source in files for key in source.hive_keys):
            holders = [source for source in files if key in source.hive_keys]
            below = (unquote(f.partition("=")[0]) for source in holders for f in source.folders)
            if key not in below and len({source.hive_keys.get(key) for source in files}) == 1:
                continue
            if (found := self._format(holders[0], request)).is_binary:
                keys.append(key)
            elif self._lacking([key], holders[:1], request):
                raise OptionError(
                    f"{holders[0].name} has {key!r} only in its path, and filter copies"
                    f" {found.title} as it is, so that key would be lost. Write a folder: end -o"
                    " with /."
                )
        return tuple(keys)

    def sources_for(self, request: Request) -> list[Source]:
        """Raises if the files are JSON, and no row in them has one of the wanted fields."""
        files = self._files
        if not files or not self._likely_format(files[0], request).rows_name_fields:
            return list(self._sources)
        wanted = [n for n in request.columns if not any(has_hive_key(s, n) for s in files)]
        lacking = [] if self._has_pipe else self._lacking(wanted, files, request)
        if lacking and (names := list(dict.fromkeys(self._names(files, request)))):
            others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
            hint = f" If this is one JSON object: {ONE_OBJECT_ADVICE}" if lacking == wanted else ""
            raise no_column(lacking[0], names, files[0].name + others, hint, wanted)
        sources = [self._without_shadowed_keys(source, request) for source in self._sources]
        if not request.id or self._has_pipe:
            return sources
        integer_ids = self._starts_with_integer(request.id, sources, request)
        return [replace(source, integer_ids=integer_ids) for source in sources]

    def _cells(self, sources: Sequence[Source], request: Request) -> Generator[Cells]:
        """A little at a time."""
        small = replace(request, block_bytes=min(request.block_bytes, HEAD_BYTES))
        for source in sources:
            for part in formats.read_parts(Span(source), self._options, self._columns, small):
                yield part.parse()

    def check_first_rows(self, source: Source, request: Request) -> None:
        """Tasks run in any order, so a fault in every row would be reported from the middle."""
        if source.is_pipe or not source.size or self._options.format == "folders":
            return
        if not self._likely_format(source, request).is_binary:
            with closing(self._cells([source], request)) as stretches:
                for cells in islice(stretches, 1):
                    assemble([cells], request, skip_bad_rows=False)

    def _starts_with_integer(self, name: str, sources: Sequence[Source], request: Request) -> bool:
        """Blocks that have no id must give the column the same type as those that do."""
        with closing(self._cells(sources, request)) as stretches:
            for cells in stretches:
                if len(ids := cells.columns[name].drop_null()):
                    return name in cells.integers and bool(re.fullmatch(_INTEGER, str(ids[0])))
        return False

    def _without_shadowed_keys(self, source: Source, request: Request) -> Source:
        """A folder above the input must not fill the gaps in a field that the file has itself."""
        below = {plain(folder.partition("=")[0]) for folder in source.folders}
        above = [n for n in request.columns if has_hive_key(source, n) and plain(n) not in below]
        if not above or source.is_pipe or source.size == 0:
            return source
        own = set(map(plain, above)) - set(map(plain, self._lacking(above, [source], request)))
        keys = {key: value for key, value in source.hive_keys.items() if plain(key) not in own}
        return replace(source, hive_keys=keys)

    def cuts(self, source: Source, places: list[int], request: Request) -> list[int]:
        with self.peek(source, request) as stream:
            return formats.identify(stream, self._columns).cuts(stream, places)
