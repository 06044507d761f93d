"""Encoded training rows, in the form in which they are mixed and stored."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, owners_of
from streamclf.kernels.losses import Targets
from streamclf.kernels.rows import take_rows, take_segments

ROW = np.dtype(
    [("key", "<u8"), ("entries", "<u4"), ("labels", "<u4"), ("weight", "<f4"), ("group", "<u4")]
)


def take_targets(targets: Targets, rows: Array) -> Targets:
    offsets, classes = take_segments(targets.offsets, rows, targets.classes)
    return Targets(offsets, classes, targets.weights[rows])


def label_places(targets: Targets) -> tuple[Array, Array]:
    """Indexes the true classes in a [rows, classes] matrix."""
    return owners_of(targets.offsets), targets.classes


class Examples(NamedTuple):
    rows: Rows
    targets: Targets
    keys: Array  # uint64: a row's place in the mixed order, from its number and the seed
    groups: Array  # uint32: the same for copies of a held-out row, and 0 for every other row

    def take(self, chosen: Array) -> "Examples":
        rows = take_rows(self.rows, chosen)
        targets = take_targets(self.targets, chosen)
        return Examples(rows, targets, self.keys[chosen], self.groups[chosen])

    def in_key_order(self) -> "Examples":
        return self.take(np.argsort(self.keys))

    def pack(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Arrays that may be cut between rows and joined again, and each one's offsets by row."""
        table = np.zeros(len(self.keys), ROW)
        table["key"], table["group"] = self.keys, self.groups
        table["labels"] = np.diff(self.targets.offsets)
        table["weight"] = self.targets.weights
        arrays = {
            "rows": table.view(np.uint8).reshape(-1, ROW.itemsize),
            "classes": self.targets.classes,
        }
        offsets = {"classes": self.targets.offsets}
        if not isinstance(self.rows, SparseRows):
            return arrays | {"matrix": self.rows}, offsets
        table["entries"] = np.diff(self.rows.offsets)
        offsets |= dict.fromkeys(["columns", "values"], self.rows.offsets)
        return arrays | {"columns": self.rows.columns, "values": self.rows.values}, offsets

    @classmethod
    def unpack(cls, arrays: Mapping[str, Array]) -> "Examples":
        table = arrays["rows"].view(ROW)[:, 0]
        rows: Rows | None = arrays.get("matrix")
        if rows is None:
            rows = SparseRows(offsets_of(table["entries"]), arrays["columns"], arrays["values"])
        targets = Targets(offsets_of(table["labels"]), arrays["classes"], table["weight"].copy())
        return cls(rows, targets, table["key"].copy(), table["group"].copy())
