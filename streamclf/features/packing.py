"""The compact form in which sparse rows wait for SGD."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of
from streamclf.kernels import packing
from streamclf.kernels.packing import PackedRows
from streamclf.kernels.rows import take_rows, take_segments
from streamclf.kernels.text import weighing

StoredRows = PackedRows | Rows


class Packing(NamedTuple):
    levels: Array = np.ones(1, np.float32)  # values that many entries have, the commonest first
    # With these, the rows were packed as counts of terms, and come out as weighted unit rows.
    column_weights: Array = np.empty(0, np.float32)

    @property
    def _level_bits(self) -> Array:
        return np.resize(self.levels, packing.LEVELS).view(np.uint32)

    def pack(self, rows: Rows) -> StoredRows:
        if not isinstance(rows, SparseRows):
            return rows
        entries = len(rows.columns)
        codes, data = np.empty(entries, np.uint8), np.empty(8 * entries + 8, np.uint8)
        out = PackedRows(rows.offsets, codes, np.zeros_like(rows.offsets), data)
        slots = np.zeros(1 << packing.SLOT_BITS, np.uint8)
        packing.pack_rows(_as_bits(rows), self._level_bits, slots, out)
        return out._replace(data=data[: out.byte_offsets[-1]])

    def unpack(self, rows: StoredRows, chosen: Array) -> Rows:
        if not isinstance(rows, PackedRows):
            return take_rows(rows, chosen)
        if len(rows.data) < rows.byte_offsets[-1] + 8:  # chunks are read with that slack
            rows = rows._replace(data=np.pad(rows.data, (0, 8)))
        offsets = offsets_of(rows.offsets[1:][chosen] - rows.offsets[chosen])
        out = SparseRows(offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], "f4"))
        packing.unpack_rows(rows, chosen, self._level_bits, _as_bits(out))
        if len(self.column_weights):
            weighing.weigh_columns(out, self.column_weights)
        return out


def _as_bits(rows: SparseRows) -> SparseRows:
    return rows._replace(values=rows.values.view(np.uint32))


def take_stored(rows: StoredRows, chosen: Array) -> StoredRows:
    if not isinstance(rows, PackedRows):
        return take_rows(rows, chosen)
    codes = take_segments(rows.offsets, chosen, rows.codes)
    return PackedRows(*codes, *take_segments(rows.byte_offsets, chosen, rows.data))
