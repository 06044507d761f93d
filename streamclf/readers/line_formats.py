"""Formats with one row on each line and no names: plain lines, fastText and LIBSVM."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, SparseRows, Strings, offsets_of, to_arrow, to_numpy
from streamclf.kernels.tags import PREFIX, lift_tags
from streamclf.readers.columns import Cells, parse_numbers
from streamclf.readers.layout import Layout
from streamclf.readers.streams import NEWLINE, Piece


def _lines(piece: Piece) -> Strings:
    """Each with its line break."""
    breaks = np.flatnonzero(piece.data[: piece.size + 1] == NEWLINE)[: piece.lines]
    return Strings(np.append(0, breaks + 1), piece.data)


def _labels(offsets: Array, labels: pa.Array) -> pa.Array:
    """Lists only if some row has several labels; null for a row with none."""
    counts = np.diff(offsets)
    if counts.max(initial=0) <= 1:
        return labels.take(to_arrow(offsets[:-1], counts > 0))
    return pa.LargeListArray.from_arrays(to_arrow(offsets), labels, mask=to_arrow(counts == 0))


class _Unnamed(Layout):
    named = False

    def _cells(
        self, piece: Piece, lines: Array, label: pa.Array | None, wanted: list[str]
    ) -> Cells:
        cells = Cells({}, len(lines), lambda row: piece.origin.place(int(lines[row])))
        for name in wanted:
            self.place_of(name)
            cells.columns[name] = label
        return cells


class PlainLines(_Unnamed):
    names = ()
    hint = " The file was read as plain lines, which have no labels; --format names another format."

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        cells = self._cells(piece, np.arange(piece.lines), None, wanted)
        cells.inputs = Strings.from_arrow(pc.ascii_rtrim(_lines(piece).to_arrow(), "\r\n"))
        return cells


class FastText(_Unnamed):
    names = ("label",)

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        lines, offsets = _lines(piece), np.zeros(piece.lines + 1, np.int64)
        tags = Strings(np.zeros(piece.size // len(PREFIX) + 1, np.int64), np.empty_like(piece.data))
        count = lift_tags(lines, offsets, tags)
        labels = _labels(offsets, Strings(tags.offsets[: count + 1], tags.data).to_arrow())
        texts = pc.ascii_trim_whitespace(lines.to_arrow())
        rows = np.flatnonzero((to_numpy(pc.binary_length(texts)) > 0) | (np.diff(offsets) > 0))
        cells = self._cells(piece, rows, labels.take(to_arrow(rows)), wanted)
        cells.inputs = Strings.from_arrow(texts.take(to_arrow(rows)))
        return cells


class Libsvm(_Unnamed):
    names = ("label",)

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        lines = _lines(piece).to_arrow()
        if np.isin(piece.data[: piece.size], list(b"#q")).any():
            lines = pc.replace_substring_regex(lines, r"#.*|\sqid:\S*", "")
        lines = pc.ascii_trim_whitespace(lines)
        rows = np.flatnonzero(to_numpy(pc.binary_length(lines)))
        items = pc.ascii_split_whitespace(lines.take(to_arrow(rows)))
        owners, items = to_numpy(items.value_parent_indices()), items.flatten()
        is_pair = to_numpy(pc.match_substring(items, ":"))
        is_label = ~is_pair & (np.diff(owners, prepend=-1) > 0)

        tags = pc.split_pattern(items.filter(to_arrow(is_label)), ",")
        counts = np.bincount(owners[is_label], to_numpy(tags.value_lengths()), len(rows))
        cells = self._cells(
            piece, rows, _labels(offsets_of(counts.astype(int)), tags.flatten()), wanted
        )
        cells.libsvm_file = self.source.name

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
