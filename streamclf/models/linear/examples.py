"""Encoded training rows, in the form in which they are mixed and stored."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, offsets_of, owners_of
from streamclf.features.packing import Packing, StoredRows, take_stored
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.packing import PackedRows
from streamclf.kernels.rows import take_segments

_COUNTS = ("entries", "bytes", "labels")
ROW = np.dtype(
    [("key", "<u8"), *((n, "<u4") for n in _COUNTS), ("weight", "<f4"), ("group", "<u4")]
)


def joined(parts: Sequence[Sequence[Array]]) -> list[Array]:
    """Of things that are offsets, and then arrays."""
    if len(parts) == 1:
        return list(parts[0])
    offsets, *rest = zip(*parts, strict=True)
    return [offsets_of(np.concatenate([*map(np.diff, offsets)])), *map(np.concatenate, rest)]


def take_targets(targets: Targets, rows: Array) -> Targets:
    offsets, classes = take_segments(targets.offsets, rows, targets.classes)
    return Targets(offsets, classes, targets.weights[rows])


def label_places(targets: Targets) -> tuple[Array, Array]:
    """Indexes the true classes in a [rows, classes] matrix."""
    return owners_of(targets.offsets), targets.classes


class Examples(NamedTuple):
    rows: StoredRows
    targets: Targets
    keys: Array  # uint64: a row's place in the mixed order, from its number and the seed
    groups: Array  # uint32: the same for copies of a held-out row, and 0 for every other row

    def _with(self, rows: StoredRows, chosen: Array) -> Examples:
        targets = take_targets(self.targets, chosen)
        return Examples(rows, targets, self.keys[chosen], self.groups[chosen])

    def take(self, chosen: Array) -> Examples:
        return self._with(take_stored(self.rows, chosen), chosen)

    def unpacked(self, packing: Packing, chosen: Array | None = None) -> Examples:
        chosen = np.arange(len(self.keys)) if chosen is None else chosen
        return self._with(packing.unpack(self.rows, chosen), chosen)

    @property
    def plain_rows(self) -> Rows:
        assert not isinstance(self.rows, PackedRows)
        return self.rows

    def in_key_order(self) -> Examples:
        return self.take(np.argsort(self.keys))

    def to_arrays(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Arrays that may be cut between rows and joined again, and each one's offsets by row."""
        table, rows = np.zeros(len(self.keys), ROW), self.rows
        table["key"], table["group"] = self.keys, self.groups
        table["labels"] = np.diff(self.targets.offsets)
        table["weight"] = self.targets.weights
        arrays = {
            "rows": table.view(np.uint8).reshape(-1, ROW.itemsize),
            "classes": self.targets.classes,
        }
        offsets = {"classes": self.targets.offsets}
        if isinstance(rows, np.ndarray):
            return arrays | {"matrix": rows}, offsets
        assert isinstance(rows, PackedRows)
        table["entries"], table["bytes"] = np.diff(rows.offsets), np.diff(rows.byte_offsets)
        offsets |= {"codes": rows.offsets, "data": rows.byte_offsets}
        return arrays | {"codes": rows.codes, "data": rows.data[: rows.byte_offsets[-1]]}, offsets

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Examples:
        table = arrays["rows"].view(ROW)[:, 0]
        entries, sizes, labels = (offsets_of(table[name]) for name in _COUNTS)
        rows: StoredRows | None = arrays.get("matrix")
        if rows is None:
            rows = PackedRows(entries, arrays["codes"], sizes, arrays["data"])
        targets = Targets(labels, arrays["classes"], table["weight"].copy())
        return cls(rows, targets, table["key"].copy(), table["group"].copy())
