"""A corpus of files."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap, zip_longest

from streamclf.errors import DataError, OptionError
from streamclf.locations import Location, absolute
from streamclf.options import ColumnOptions, FileOptions
from streamclf.readers import folders, formats
from streamclf.readers.batch import Corpus, Request
from streamclf.readers.copies.originals import Excerpt, Originals
from streamclf.readers.discovery import Found, Input, find_sources
from streamclf.readers.naming import LABELS, TEXTS, choose_columns
from streamclf.readers.pieces import Span
from streamclf.readers.sources import STDIN, Source
from streamclf.readers.splitting import FileSplit, divide
from streamclf.readers.survey import Survey
from streamclf.wording import shown


class FileCorpus(Corpus):
    sources: Sequence[Source] = ()
    _survey: Survey
    _is_by_file = False

    def __init__(
        self,
        paths: Sequence[str],
        columns: ColumnOptions,
        options: FileOptions,
        classes: Sequence[str] = (),
    ) -> None:
        """`classes` has a label for each path, if its rows are labelled by where they come from."""
        if not paths:
            raise OptionError("No input was given.")
        self.columns, self.options, self.header = columns, options, options.header
        self.classes = list(dict.fromkeys(classes))
        self._inputs = list(starmap(self._input, zip_longest(paths, classes)))
        self.paths = [given.location for given in self._inputs]
        found = self._take_stock()
        peek = partial(self._survey.peek, request=Request(columns.text or TEXTS))
        if not options.format and folders.has_class_folders(found, peek):
            self.options = options.replace(format="folders")
            self._survey = Survey(self.sources, self.options, columns)
        if self.options.format == "folders":
            folders.refuse_shards(self.sources, peek)
        self._survey.refuse_unused_options()

    def _input(self, path: str, label: str | None) -> Input:
        if path == STDIN:
            return Input(STDIN, STDIN, "", label)
        location = absolute(Location(path, self.options.storage_options))
        return Input(location, path, os.getcwd(), label)

    def _take_stock(self) -> list[Found]:
        found = find_sources(self._inputs)
        for each in found:
            folders.refuse_splits(each, self.options.format, self.columns.label or LABELS)
        sources = [source for each in found for source in each.sources]
        if empty := set(self.classes) - {source.label for source in sources if source.size != 0}:
            raise DataError(f"The data of --class {min(empty)!r} is empty.")
        if sources != self.sources:
            self.sources, self._survey = sources, Survey(sources, self.options, self.columns)
        self.locations = [source.location for source in sources]
        is_piped = any(source.is_pipe for source in sources)
        self.size = None if is_piped else sum(source.size or 0 for source in sources)
        self.identity = None if any(source.size is None for source in sources) else self._identity()
        return found

    def _identity(self) -> list[object]:
        """This is written to disk, so it holds no keys, and a digest in place of each URL."""
        files = [
            (hashlib.sha256(os.fsencode(s.location)).hexdigest()[:16], s.size, s.version.stamp[1])
            for s in self.sources
        ]
        keys = sorted({str(source.hive_keys) for source in self.sources})
        options = self.options.values() | {"storage_options": None}
        labels = [source.label for source in self.sources if source.label]
        return [files, keys, options, self.columns.values(), labels]

    def refresh(self) -> None:
        self._take_stock()

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.sources):,} files: {', '.join(map(shown, self.paths[:3]))}>"

    @property
    def unpacked_size(self) -> int | None:
        return self.size and sum(source.unpacked_size for source in self.sources)

    def has_labels(self) -> bool:
        if self.classes or self.columns.label or self.options.format == "folders":
            return True
        request = Request(self.columns.text or TEXTS)
        return self.size is not None and self._survey.has_column(LABELS[0], request)

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        options, columns = self.options, self.columns
        is_described = (
            columns.text or columns.features or options.format or "header" in options.given
        )
        header = options.header and bool(remembered.header or is_described)
        request = replace(remembered, header=header)
        if self.classes:
            request = replace(request, labels=LABELS)
        if options.header and not header and self._survey.has_own_names(request):
            request = replace(request, text=(), labels=(), header=True)
        self.header = request.header
        request = choose_columns(columns, request, labelled, self._survey.all_columns)
        if not (request.features or request.weight):
            options.refuse("applies to --features and --weight, and this job reads text", "decimal")
        return request

    def by_file(self) -> FileCorpus:
        """The same with a split for each file, unless each is one row."""
        corpus = copy.copy(self)
        corpus._is_by_file = self.options.format != "folders"
        return corpus

    def without_rows(self, source: Source, request: Request) -> Callable[[], Excerpt | None]:
        """A function, small enough for a task, that reads a file's header or schema."""
        return partial(formats.without_rows, source, self.options, self.columns, request)

    def empty_originals(self, request: Request) -> Iterator[Originals]:
        for source in self.sources:
            if own := formats.empty_originals(source, self.options, self.columns, request):
                yield own

    def keys_to_copy(self, request: Request) -> tuple[str, ...]:
        """The Hive keys that records would lose in leaving their folders."""
        return self._survey.keys_to_copy(request)

    def _sources_for(self, request: Request) -> list[Source]:
        """Each class must have the columns itself, or all its rows would count as empty."""
        if not self.classes:
            return self._survey.sources_for(request)
        classes = ([s for s in self.sources if s.label == label] for label in self.classes)
        surveys = (Survey(sources, self.options, self.columns) for sources in classes)
        return [source for survey in surveys for source in survey.sources_for(request)]

    def splits(self, request: Request) -> list[FileSplit]:
        request = replace(request, labels=()) if self.classes else request
        sources = self._sources_for(request)
        if self._is_by_file:
            groups: list[tuple[Span, ...]] = [(Span(source),) for source in sources]
        else:
            cuts = partial(self._survey.cuts, request=request)
            groups = divide(sources, request.block_bytes, cuts)
        if len(groups) > 1 and not (self.options.skip_bad_rows or request.hands_on_faults):
            self._survey.check_first_rows(sources[0], request)
        return [FileSplit(spans, self.options, self.columns) for spans in groups]
