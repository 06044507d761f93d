"""Decides which of the files in a folder are data."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, takewhile
from typing import NamedTuple
from urllib.parse import unquote

from streamclf.errors import DataError
from streamclf.locations import (
    COMPLETE,
    FILE_MAGIC,
    JOB_PREFIX,
    STARTED,
    around_path,
    inside,
    is_http,
    is_special_file,
    is_url,
    open_for_reading,
)
from streamclf.readers.formats import named_formats
from streamclf.readers.sources import STDIN, Source, mention
from streamclf.readers.sources.lakehouses import live_entries, refuse_replaced
from streamclf.readers.sources.listing import Entry, Listing, list_files
from streamclf.readers.sources.source import is_hidden, is_note
from streamclf.readers.sources.stored import open_stored
from streamclf.wording import shown

_MARKER_BYTES = 4096  # after which one has only the names of files
_MARKERS = re.compile(
    rf"\.|__|{JOB_PREFIX}|_(SUCCESS|committed|started|temporary|.*(metadata|log))"
)


class Input(NamedTuple):
    """A path, glob or URL that the user gave."""

    location: str  # absolute
    written: str
    working_folder: str  # that a relative path was written in
    label: str | None = None  # of all its rows, from --class


class Found(NamedTuple):
    """The data files of one input."""

    input: Input
    sources: list[Source]
    pattern: tuple[str, ...] | None  # the rest of a glob; () for a folder; None for a file

    @property
    def is_whole_folder(self) -> bool:
        """A glob of only stars chooses no more than its folder does."""
        return self.pattern is not None and not "".join(self.pattern).strip("*")


def _hive_keys(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _source(given: Input, listing: Listing, entry: Entry) -> Source:
    location = inside(listing.root, "/".join(entry.parts)) if entry.parts else listing.root
    name = shown(location) if is_url(location) else location
    if not is_url(location) and not os.path.isabs(os.path.expanduser(given.written)):
        here = os.path.join(given.working_folder, "")
        is_below = location.startswith(here)
        name = location.removeprefix(here) if is_below else os.path.relpath(location, here)
    # The name has no folders but those that the user wrote, and those below them.
    keys = _hive_keys(around_path(name)[1].split("/")[:-1]) if "=" in name else {}
    return Source(location, name, entry.version, entry.parts[:-1], keys, label=given.label)


def _is_ours(source: Source) -> bool:
    is_data = named_formats(source.file_name) or source.file_name.endswith(".txt")
    if is_data or source.is_named_packed or not source.size:
        return False
    with open_stored(source) as file:
        return file.read(len(FILE_MAGIC)) == FILE_MAGIC


def _is_data(source: Source) -> bool:
    """Leaves out hidden files, markers such as _SUCCESS, and streamclf's own files."""
    hidden = [part for part in (*source.folders, source.file_name) if is_hidden(part)]
    if hidden and source.size and not any(map(_MARKERS.match, hidden)):
        mention(f"Not reading {source.name}, since a name in its path starts with _.")
    return not hidden and not _is_ours(source)


def _without_notes(sources: list[Source]) -> list[Source]:
    """Leaves out a README and the like that lies beside shards or class folders."""
    tables = any(named_formats(source.file_name) for source in sources)
    nested = any(source.folders for source in sources)
    data = []
    for source in sources:
        beside = tables or (nested and not source.folders)
        if not (beside and is_note(source.file_name)):
            data.append(source)
        elif not source.file_name.endswith(".json"):
            mention(f"Not reading {source.name} as data.")
    return data


def _without_leftovers(listing: Listing, entries: list[Entry]) -> list[Entry]:
    """A folder from Hugging Face's `save_to_disk` lists its shards. Any other file is a cache."""
    present = {entry.parts for entry in entries}
    for *folder, name in filter(None, present):
        if name != "state.json" or (*folder, "dataset_info.json") not in present:
            continue
        with open_for_reading(inside(listing.root, "/".join([*folder, name]))) as file:
            listed = json.loads(file.read()).get("_data_files", [])
        shards = {(*folder, each["filename"]) for each in listed}
        if lost := shards - present:
            raise DataError(f"{shown(listing.root)} lacks its shard {'/'.join(min(lost))}.")
        entries = [e for e in entries if e.parts in shards or e.parts[:-1] != tuple(folder)]
    return entries


def _start_of(folder: str, name: str) -> bytes:
    with suppress(OSError), open_for_reading(inside(folder, name)) as file:
        return file.read(_MARKER_BYTES)
    return b""


def _check_complete(listing: Listing) -> None:
    """Each file of a folder that a job left unfinished is whole, so a glob may take them."""
    folders = {entry.parts[:-1] for entry in listing.entries if entry.parts[-1:] == (STARTED,)}
    if listing.pattern and not is_http(listing.root):
        folders.add(())
    for parts in sorted(folders):
        folder = inside(listing.root, "/".join(parts)) if parts else listing.root
        if b'"streamclf_files"' not in _start_of(folder, STARTED) or _start_of(folder, COMPLETE):
            continue
        cause = f"{shown(folder)} is incomplete: its job was interrupted, or is still running."
        if not listing.pattern:
            raise DataError(
                f"{cause} Run that job again with --resume, or name the files that are there with"
                f" a glob such as '{shown(folder).rstrip('/')}/*'."
            )
        mention(f"{cause} Reading the files that are there.")


def _data_files(given: Input, listing: Listing) -> list[tuple[Source, str]]:
    """Each with the path that its links lead to."""
    _check_complete(listing)
    entries = _without_leftovers(listing, live_entries(listing))
    pairs = [(_source(given, listing, entry), entry.target) for entry in entries]
    if entries and not entries[0].parts:
        if _is_ours(pairs[0][0]):
            raise DataError(
                f"{shown(given.written)} is a streamclf model, not data."
                " Check the arguments' order."
            )
        return pairs
    data = _without_notes([source for source, _ in pairs if _is_data(source)])
    if not data:
        raise DataError(f"{shown(given.written)}: no data files found.")
    kept = {source.location for source in data}
    return [pair for pair in pairs if pair[0].location in kept]


def find_sources(inputs: Sequence[Input]) -> list[Found]:
    """In the order given; the files of one glob or folder in order of name."""
    listed: list[tuple[Input, tuple[str, ...] | None, list[tuple[Source, str]]]] = []
    for given in inputs:
        if given.location == STDIN or is_special_file(given.location):
            name = "standard input" if given.location == STDIN else given.written
            pipe = Source(given.location, name, is_pipe=True, label=given.label)
            listed.append((given, None, [(pipe, "")]))
            continue
        listing = list_files(given.location, given.written)
        is_file = bool(listing.entries) and not listing.entries[0].parts
        listed.append((given, None if is_file else listing.pattern, _data_files(given, listing)))

    named = [given.location for given, pattern, _ in listed if pattern is None]
    if len(named) > 1:
        refuse_replaced(filterfalse(is_url, named))
    repeats = _reached_again([pair for _, _, pairs in listed for pair in pairs])
    return [
        Found(given, [source for source, _ in pairs if source.location not in repeats], pattern)
        for given, pattern, pairs in listed
    ]


def _reached_again(files: list[tuple[Source, str]]) -> set[str]:
    """All locations but one of each file that links lead to by several ways."""
    ways: dict[str, list[Source]] = {}
    for source, target in files:
        ways.setdefault(target or source.location, []).append(source)
    repeats: dict[str, str] = {}
    for target, sources in ways.items():
        if len(labels := {source.label for source in sources}) > 1:
            one, other, *_ = sorted(map(repr, labels))
            raise DataError(f"{sources[0].name} is in the data of --class {one} and of {other}.")
        if len(sources) > 1:
            kept = max(sources, key=lambda way: _shared_ending(way.location, target))
            repeats |= {way.location: way.name for way in sources if way.location != kept.location}
    if repeats:
        mention(
            f"Links lead to {len(repeats):,} files a second time, such as {min(repeats.values())}."
            " Each is read once."
        )
    return set(repeats)


def _shared_ending(path: str, target: str) -> int:
    """Greatest for the way to a file that goes by its own name and folders."""
    pairs = zip(reversed(path.split("/")), reversed(target.split(os.sep)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
