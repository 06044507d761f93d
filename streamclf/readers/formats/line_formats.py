"""Formats with one row on each line and no names: plain lines, fastText and LIBSVM."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, SparseRows, Strings, is_list, offsets_of, to_arrow, to_numpy
from streamclf.errors import DataError
from streamclf.kernels.parsing.tags import PREFIX, lift_tags
from streamclf.readers.columns import Cells, no_column
from streamclf.readers.copies.originals import picked
from streamclf.readers.formats.base import Format, Parser, has_hive_key
from streamclf.readers.numerals import parse_numbers
from streamclf.readers.pieces import Piece, lines_in
from streamclf.readers.streams import Stream

# Extreme-classification files start with their numbers of rows, features and labels.
_COUNTS = rb"\d+[ \t]+\d+[ \t]+\d+[ \t]*\r?\n"


def _lines(piece: Piece) -> Strings:
    return lines_in(piece.data, piece.size, piece.lines)


def _labels(offsets: Array, labels: pa.Array) -> pa.Array:
    """Lists only if some row has several labels; null for a row with none."""
    counts = np.diff(offsets)
    if counts.max(initial=0) <= 1:
        return labels.take(to_arrow(offsets[:-1], counts > 0))
    return pa.LargeListArray.from_arrays(to_arrow(offsets), labels, mask=to_arrow(counts == 0))


def _fields(columns: dict[str, pa.Array], names: Sequence[str] | None) -> pa.Table:
    """Several labels are joined, since a column has one type however many a row has."""
    if "label" in columns and is_list(columns["label"].type):
        comma = Strings.of([","]).to_arrow()[0]
        columns = columns | {"label": pc.binary_join(columns["label"], comma)}
    return picked(columns, names)


class _Unnamed(Parser):
    """The format fixes what the inputs and labels are, whatever a model calls them."""

    names: tuple[str, ...] = ("label",)
    hint = ""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        request, source = stream.request, stream.source
        if any(name and not has_hive_key(source, name) for name in (request.id, request.weight)):
            raise DataError(f"{source.name}: this format has no columns for --id or --weight.")
        self._label_names = [
            name for name in request.labels if name in self.names or not has_hive_key(source, name)
        ]
        if self._label_names and not self.names:
            raise no_column(self._label_names[0], (), source.name, self.hint)

    def _cells(self, piece: Piece, lines: Array, **fields: pa.Array) -> Cells:
        columns = dict.fromkeys(self._label_names, fields.get("label"))
        cells = Cells(columns, len(lines), lambda row: piece.origin.place(int(lines[row])))
        if "text" in fields:
            cells.inputs = Strings.from_arrow(fields["text"])
        if self.request.copies:
            cells.originals = self._originals(_lines(piece), lines, partial(_fields, fields))
        return cells


class PlainLines(_Unnamed):
    format, names = "lines", ()
    keeps_blank_lines = True
    hint = " The file was read as plain lines, which have no labels; --format names another format."

    def parse(self, piece: Piece) -> Cells:
        texts = pc.ascii_rtrim(_lines(piece).to_arrow(), "\r\n")
        return self._cells(piece, np.arange(piece.lines), text=texts)


class FastText(_Unnamed):
    format = "fasttext"

    def parse(self, piece: Piece) -> Cells:
        lines, offsets = _lines(piece), np.zeros(piece.lines + 1, np.int64)
        if self.request.copies:  # the tags are about to be blanked
            lines = lines._replace(data=lines.data.copy())
        tags = Strings(np.zeros(piece.size // len(PREFIX) + 1, np.int64), np.empty_like(piece.data))
        count = lift_tags(lines, offsets, tags)
        labels = _labels(offsets, Strings(tags.offsets[: count + 1], tags.data).to_arrow())
        texts = pc.ascii_trim_whitespace(lines.to_arrow())
        rows = np.flatnonzero((to_numpy(pc.binary_length(texts)) > 0) | (np.diff(offsets) > 0))
        places = to_arrow(rows)
        return self._cells(piece, rows, label=labels.take(places), text=texts.take(places))


class Libsvm(_Unnamed):
    format = "libsvm"

    def parse(self, piece: Piece) -> Cells:
        lines = _lines(piece).to_arrow()
        if np.isin(piece.data[: piece.size], list(b"#q")).any():
            lines = pc.replace_substring_regex(lines, r"#.*|\sqid:\S*", "")
        lines = pc.ascii_trim_whitespace(lines)
        rows = np.flatnonzero(to_numpy(pc.binary_length(lines)))
        if piece.origin.is_first_line and re.match(_COUNTS, piece.data[:100].tobytes()):
            rows = rows[1:]
        items = pc.ascii_split_whitespace(lines.take(to_arrow(rows)))
        owners, items = to_numpy(items.value_parent_indices()), items.flatten()
        is_pair = to_numpy(pc.match_substring(items, ":"))
        is_label = ~is_pair & (np.diff(owners, prepend=-1) > 0)

        tags = pc.split_pattern(items.filter(to_arrow(is_label)), ",")
        counts = np.bincount(owners[is_label], to_numpy(tags.value_lengths()), len(rows))
        labels = _labels(offsets_of(counts.astype(int)), tags.flatten())
        cells = self._cells(piece, rows, label=labels)
        cells.libsvm_file = piece.origin.source.name

        halves = pc.split_pattern(items.filter(to_arrow(is_pair)), ":", max_splits=1).flatten()
        numbers, unreadable = parse_numbers(halves)
        index, value = to_numpy(numbers.fill_null(np.nan)).reshape(-1, 2).T
        sound = (index >= 0) & (index < 2**31 - 1) & (index == np.floor(index)) & ~unreadable[1::2]
        faulty = np.append(owners[~is_pair & ~is_label], owners[is_pair][~sound])
        cells.reject(
            np.bincount(faulty, minlength=len(rows)), "expected a label, then index:value pairs"
        )

        owners = owners[is_pair][sound]
        index = index[sound].astype(np.uint32)
        value = value[sound]
        entries = np.sort(owners.astype(np.int64) << 32 | index)
        repeated = entries[1:][np.diff(entries) == 0] >> 32
        cells.reject(np.bincount(repeated, minlength=len(rows)), "an index is repeated")
        with np.errstate(over="ignore"):  # infinities are refused later
            value = value.astype(np.float32)
        cells.inputs = SparseRows(
            offsets_of(np.bincount(owners, minlength=len(rows))), index, value
        )
        return cells


FASTTEXT = Format(
    "fasttext",
    "fastText",
    read=FastText.read,
    columns=FastText.columns,
    cuts=FastText.cuts,
    without_rows=FastText.without_rows,
    # A lone tag below the first line may only be the subject of a text.
    signature=rb"\s*+(.*?[ \t])?__label__\S|(?>(?s:.*?)\s__label__\S){2}",
    options=frozenset({"encoding", "label_separator"}),
)
LIBSVM = Format(
    "libsvm",
    "LIBSVM",
    read=Libsvm.read,
    columns=lambda stream: ["features", "label"],
    cuts=Libsvm.cuts,
    without_rows=Libsvm.without_rows,
    suffixes=(".svm", ".libsvm", ".svmlight"),
    signature=(
        rb"(" + _COUNTS + rb")?(#.*\n|[-+\d.,]*[ \t]*\r?\n)*+"  # comments, rows without features
        rb"[ \t]*?[-+\d.,]*([ \t]+(\d+|qid):[-+.\deE]+)+[ \t]*(#|\r?\n|\Z|[ \t]\d+:?\Z)"
    ),
    options=frozenset({"encoding", "all_features"}),
)
LINES = Format(
    "lines",
    "plain lines",
    read=PlainLines.read,
    columns=PlainLines.columns,
    cuts=PlainLines.cuts,
    without_rows=PlainLines.without_rows,
    options=frozenset({"encoding", "label_separator"}),
)
