"""The fields of JSON objects that stand one on each line. Nested fields have dotted names."""

import json
import re
from functools import cached_property, lru_cache, reduce

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, offsets_of, owners_of, to_arrow
from streamclf.kernels.parsing import json_lines as kernel
from streamclf.kernels.parsing.records import count_byte, count_lines
from streamclf.kernels.rows import take_strings
from streamclf.readers.pieces import SLACK

_KEY = re.compile(rb'"(?:[^"\\]|\\.)*+"')
_DECODER = json.JSONDecoder(strict=False)


@lru_cache(1 << 14)
def _path_hash(name: str) -> int:
    data = f".{name}".encode("utf-8", "replace")
    unsigned = reduce(lambda total, byte: (total * kernel.PATH_BASE + byte) % 2**64, data, 0)
    return unsigned - (unsigned >> 63 << 64)


class Extraction:
    """One pass over padded lines, for the fields that are spelled exactly as `wanted`."""

    def __init__(self, data: Array, size: int, wanted: list[str]) -> None:
        self._data, self.wanted = data, wanted
        lines = count_lines(data, size) if size else 0
        most_cells = lines + count_byte(data, size, ord(",")) if wanted else 0
        strings = Strings(np.empty(most_cells + 2, np.int64), np.empty(size + SLACK, np.uint8))
        strings.offsets[0] = 0
        status, stack = np.empty(lines, np.int8), np.empty((kernel.MAX_DEPTH, 3), np.int64)
        paths = np.array([_path_hash(name) for name in wanted], np.int64)
        count, slots, shape = -1, 1 << (8 * len(wanted) + 64).bit_length(), (lines, len(wanted))
        while count < 0:
            fields = kernel.Fields(np.zeros(shape, np.uint8), *np.zeros((2, *shape), np.int64))
            keys = kernel.Keys._make([*np.zeros((5, slots), np.int64), np.zeros(1, np.int64)])
            count = kernel.extract_fields(data, lines, paths, keys, stack, strings, fields, status)
            slots *= 8

        fields.kinds[status < 0] = kernel.ABSENT
        self.lines = np.flatnonzero(status)  # of the rows, since blank lines are none
        self.is_malformed = status[self.lines] < 0
        if len(self.lines) < lines:
            fields = kernel.Fields(*(part[self.lines] for part in fields))
        self.fields, self._keys = fields, keys
        strings.offsets[count + 1] = strings.offsets[count]  # an empty cell, for rows without one
        self._cells = Strings(strings.offsets[: count + 2], strings.data)

    @cached_property
    def names(self) -> dict[str, int]:
        """All that occur, in order, each with the kernel's bits for what it holds."""
        keys, by_path, names = self._keys, {0: ""}, {}
        slots = np.flatnonzero(keys.places)
        for slot in slots[np.argsort(keys.places[slots])].tolist():
            prefix = by_path.get(int(keys.parents[slot]))  # None within a list
            written = _KEY.match(self._data.data, int(keys.places[slot]))
            if prefix is not None and written:
                name = prefix + _DECODER.decode(written[0].decode("utf-8", "replace"))
                by_path[int(keys.paths[slot])] = name + "."
                names[name] = int(keys.holds[slot])
        return names

    def column(self, kinds: Array, first_cells: Array, lengths: Array) -> pa.Array:
        """One field's part of `fields`, as texts or lists of texts."""
        cells, present = self._cells, (kinds > kernel.NULL) & (kinds != kernel.NESTED)
        if not (kinds == kernel.LIST).any():
            places = np.where(present, first_cells, len(cells.offsets) - 2)
            if np.array_equal(places, np.arange(len(places))):  # the only field that is read
                return Strings(cells.offsets[: len(places) + 1], cells.data).to_arrow(present)
            return take_strings(cells, places).to_arrow(present)
        offsets = offsets_of(np.where(present, lengths, 0))
        places = np.arange(offsets[-1]) + (first_cells - offsets[:-1])[owners_of(offsets)]
        values = take_strings(cells, places).to_arrow()
        return pa.LargeListArray.from_arrays(to_arrow(offsets), values, mask=to_arrow(~present))
