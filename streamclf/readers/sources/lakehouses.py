"""Delta, Iceberg and Hudi tables keep old files beside the live ones. Their logs tell which."""

import json
import posixpath
from collections.abc import Iterable
from urllib.parse import unquote

from streamclf.errors import DataError
from streamclf.locations import around_path, inside, like, locate, open_for_reading, retrying
from streamclf.readers.sources.listing import Entry, Listing, Parts
from streamclf.readers.sources.source import Version
from streamclf.wording import shown

_MARKERS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_READERS = {"a Delta": "deltalake", "a Hudi": "Spark", "an Iceberg": "pyiceberg"}


def _refusal(table: str, kind: str) -> DataError:
    return DataError(
        f"{shown(table)} is {kind} table, whose files may hold deleted rows, and streamclf cannot"
        f" follow its log. Export the current rows as plain Parquet, with {_READERS[kind]}."
    )


def _names_in(folder: str) -> list[str]:
    def ask() -> list[str]:
        filesystem, path = locate(folder)
        return filesystem.ls(path, detail=False) if filesystem.isdir(path) else []

    try:
        return sorted(posixpath.basename(name.rstrip("/")) for name in retrying(folder, ask))
    except OSError:  # a folder above the input may be closed to this user
        return []


def _live_delta_files(table: str) -> set[Parts]:
    """Replays the log, if it is whole and does no more than add and remove files."""
    log = inside(table, "_delta_log")
    commits = [name for name in _names_in(log) if name.removesuffix(".json").isdigit()]
    if not commits or commits != [f"{number:020}.json" for number in range(len(commits))]:
        raise _refusal(table, "a Delta")
    live: set[Parts] = set()
    for commit in commits:
        with open_for_reading(inside(log, commit)) as file:
            actions = [json.loads(line) for line in file.read().splitlines() if line.strip()]
        for action in actions:
            settings = action.get("metaData", {}).get("configuration") or {}
            is_renamed = settings.get("delta.columnMapping.mode", "none") != "none"
            if is_renamed or action.get("add", {}).get("deletionVector"):
                raise _refusal(table, "a Delta")
        for verb, apply in ("remove", live.discard), ("add", live.add):
            for action in actions:
                if verb in action:
                    apply(tuple(unquote(action[verb]["path"]).split("/")))
    return live


def _above(location: str) -> tuple[str, Parts]:
    """The nearest folder that could be a table's top, and the way down from it."""
    before, path, after = around_path(location)
    way: Parts = ()
    while "=" in (name := posixpath.basename(path)) or (name == "data" and "data" not in way):
        if path.endswith(f"://{name}"):
            break
        path, way = posixpath.dirname(path), (name, *way)
    return like(location, before + path + after), way


def _tops(listing: Listing) -> dict[str, tuple[Parts, Parts]]:
    """The folders to look at, each with its way down to the root and the root's way down to it."""
    below = {
        entry.parts[:depth]
        for entry in listing.entries
        for depth, name in enumerate(entry.parts[:-1])
        if name in _MARKERS
    }
    if listing.pattern:  # it hides the markers, so the first two levels of folders are candidates
        below |= {entry.parts[:-1][:depth] for entry in listing.entries for depth in (1, 2)}
    tops: dict[str, tuple[Parts, Parts]] = {
        inside(listing.root, "/".join(parts)): ((), parts)
        for parts in below
        if parts and "=" not in parts[-1]
    }
    top, way = _above(listing.root)
    return {listing.root: ((), ()), top: (way, ()), **tops}


def live_entries(listing: Listing) -> list[Entry]:
    """Without the files that a Delta table has replaced. Raises for a table that is not read."""
    entries = listing.entries
    if not any(entry.parts and entry.parts[-1].endswith(".parquet") for entry in entries):
        return entries
    for top, (way, below) in _tops(listing).items():
        for marker, kind in _MARKERS.items():
            names = _names_in(inside(top, marker))
            if marker == "metadata":
                names = [name for name in names if name.endswith("metadata.json")]
            if names and marker != "_delta_log":
                raise _refusal(top, kind)
            if names:
                entries = _in_delta_table(entries, top, way, below, is_whole=not listing.pattern)
    return entries


def refuse_replaced(paths: Iterable[str]) -> None:
    """For local files that were named one by one, as a shell names those of a glob."""
    folders: dict[str, list[Entry]] = {}
    for path in paths:
        folder, name = posixpath.split(path)
        folders.setdefault(folder, []).append(Entry((name,), Version()))
    for folder, entries in folders.items():
        if replaced := set(entries) - set(live_entries(Listing(folder, ("*",), entries))):
            raise DataError(
                f"{folder}/{min(replaced).parts[0]} holds rows that its Delta table has replaced"
                " or deleted. Pass the table's folder."
            )


def _in_delta_table(
    entries: list[Entry], table: str, way: Parts, below: Parts, *, is_whole: bool
) -> list[Entry]:
    live = {
        below + path[len(way) :] for path in _live_delta_files(table) if path[: len(way)] == way
    }
    if is_whole and (lost := live - {entry.parts for entry in entries}):
        raise DataError(f"The Delta table {shown(table)} lacks its file {'/'.join(min(lost))}.")
    return [e for e in entries if e.parts in live or e.parts[: len(below)] != below]
