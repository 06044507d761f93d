"""What the arrangement of a folder means: shards, documents by class, or a data set's splits."""

import logging
import re
from collections.abc import Callable, Sequence

from streamclf.errors import DataError
from streamclf.readers import formats
from streamclf.readers.columns import plain
from streamclf.readers.discovery import Found
from streamclf.readers.formats import dialects, named_formats
from streamclf.readers.sources import Source
from streamclf.readers.streams import Stream
from streamclf.wording import shown

log = logging.getLogger(__name__)

Peek = Callable[[Source], Stream]
_TRAINING = {"train", "training", "trainset"}
_HELD_OUT = {"test", "testing", "testset", "val", "valid", "validation", "dev", "eval", "holdout"}
_SHARD_NAME = re.compile(r"part-|shard|chunk|\d-of-\d", re.IGNORECASE)
_CHECKED_CLASSES = 20
_DOCUMENT_LINES = 20


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _split_of(name: str) -> str | None:
    training, held_out = _words(name) & _TRAINING, _words(name) & _HELD_OUT
    if bool(training) == bool(held_out):
        return None
    return "training" if training else "held out"


def refuse_splits(found: Found, format_name: str | None, labels: Sequence[str]) -> None:
    """A downloaded data set keeps its test rows beside its training rows."""
    children: dict[tuple[str, ...], dict[str, str | None]] = {}  # of each folder, with their splits
    has_documents: dict[tuple[str, ...], bool] = {}
    for source in found.sources if found.is_whole_folder else ():
        could_be_text = source.folders and not format_name and not named_formats(source.file_name)
        is_document = format_name == "folders" or bool(could_be_text)
        parts = source.folders if is_document else (*source.folders, source.file_name)
        for depth, name in enumerate(parts):
            is_label = "=" in name and plain(name.partition("=")[0]) in map(plain, labels)
            known = children.setdefault(parts[:depth], {})
            if name not in known:
                known[name] = None if is_label else _split_of(name)
            has_documents[parts[:depth]] = is_document and depth == len(parts) - 1
    for folder, splits in children.items():
        first = {split: name for name, split in reversed(splits.items())}
        # Beside a folder named bus, one named train is a class.
        are_classes = has_documents[folder] and (None in first or format_name == "folders")
        if {"training", "held out"} <= first.keys() and not are_classes:
            top = "/".join([shown(found.input.written).rstrip("*/") or ".", *folder])
            names = [name for name, split in splits.items() if split == "training"]
            choice = names[0] if len(names) == 1 else re.sub("(?i)(?<=train).*", "*", names[0])
            raise DataError(
                f"{top} holds the splits of a data set: {first['training']} beside"
                f" {first['held out']}. Pass one of them, such as '{top}/{choice}'."
                " To read them all, name each."
            )


def _is_prose(stream: Stream) -> bool:
    """Whether a file could be one document: no format's signature, header or even columns."""
    options = stream.options
    if formats.evident_format(stream) or options.separator or options.quote or not options.header:
        return False
    lines = stream.opening[:4096].split(b"\n")[:-1]
    counts = [{line.count(each) for line in lines} for each in dialects.SEPARATORS.encode()]
    return len(lines) < 2 or not any(len(each) == 1 and 0 not in each for each in counts)


def has_class_folders(found: Sequence[Found], peek: Peek) -> bool:
    """Raises where each file could as well be one document as many rows."""
    sources = [source for each in found for source in each.sources]
    nested = [s for s in sources if s.folders and not all("=" in folder for folder in s.folders)]
    flat = not nested and len(sources) > 1 and any(each.pattern == () for each in found)
    unnamed = [s for s in (sources if flat else nested) if not named_formats(s.file_name)]
    first = next((source for source in unnamed if source.size), None)
    if not first:
        return False
    with peek(first) as stream:
        is_text, is_evident = _is_prose(stream), formats.evident_format(stream)
    if (flat and not is_text) or (is_evident and is_evident.is_binary):
        return False
    if flat or not is_text or len(unnamed) < len(sources):
        raise DataError(
            f"{first.name}: cannot tell whether each file here is one document or many rows."
            " Pass --format folders for the first, or else the files' format, such as lines."
        )
    log.info("Reading each file as one document, labelled by its folder.")
    return True


def _is_shard(stream: Stream, files: int) -> bool:
    found = formats.evident_format(stream)
    if found and found.is_binary:
        return True
    lines = stream.content.start.strip().count(b"\n") + 1
    if found:
        return lines > 1 and found is not formats.JSON
    is_long = lines > max(files, _DOCUMENT_LINES) or _SHARD_NAME.search(stream.source.file_name)
    return stream.content.is_packed and lines > 1 and bool(is_long)


def refuse_shards(sources: Sequence[Source], peek: Peek) -> None:
    """For files that are about to be read as one document each."""
    kinds = {
        (source.folders[:1], source.is_named_packed, bool(named_formats(source.file_name))): source
        for source in reversed(sources)
        if source.size
    }
    for source in list(reversed(kinds.values()))[:_CHECKED_CLASSES]:
        with peek(source) as stream:
            if not _is_shard(stream, len(sources)):
                continue
        label = source.folders[0] if source.folders else "good"
        raise DataError(
            f"{source.name} is a shard of many rows, but --format folders reads each file as one"
            f" document. To label its rows by their folder, pass --class {label}=FOLDER, and"
            " the others likewise, with the shards' own --format, such as lines or jsonl."
            " If it is one document, save it as plain .txt."
        )
