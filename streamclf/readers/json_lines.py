"""JSON Lines: one object on each line. Nested fields have dotted names."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, offsets_of, owners_of, to_arrow
from streamclf.errors import DataError
from streamclf.kernels import json_lines as kernel
from streamclf.kernels.rows import take_strings
from streamclf.options import FileOptions
from streamclf.readers.columns import Cells
from streamclf.readers.layout import Layout
from streamclf.readers.streams import Piece

_SAMPLED_ROWS = 50
_DECODER = json.JSONDecoder(strict=False)
_ARRAY = re.compile(rb"\s*\[")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield path[1:], value
        return
    for key, inner in value.items():
        yield from _leaves(inner, f"{path}.{key}")


def _path_hash(name: str) -> int:
    data = f".{name}".encode("utf-8", "replace")
    unsigned = reduce(lambda total, byte: (total * kernel.PATH_BASE + byte) % 2**64, data, 0)
    return unsigned - (unsigned >> 63 << 64)


def _column(cells: Strings, kinds: Array, firsts: Array, lengths: Array) -> pa.Array:
    """The last of the `cells` is empty."""
    present = (kinds == kernel.SCALAR) | (kinds == kernel.LIST)
    if not (kinds == kernel.LIST).any():
        places = np.where(present, firsts, len(cells.offsets) - 2)
        if np.array_equal(places, np.arange(len(places))):  # the only field that is read
            return Strings(cells.offsets[: len(places) + 1], cells.data).to_arrow(present)
        return take_strings(cells, places).to_arrow(present)
    offsets = offsets_of(lengths * present)
    places = np.arange(offsets[-1]) + (firsts - offsets[:-1])[owners_of(offsets)]
    values = take_strings(cells, places).to_arrow()
    return pa.LargeListArray.from_arrays(to_arrow(offsets), values, mask=to_arrow(~present))


def _sample(head: bytes, wanted: list[str], rows: int) -> dict[str, bool]:
    """Whether each field holds only integers, in `rows` rows or as many as show all `wanted`."""
    integers: dict[str, bool] = {}
    for number, line in enumerate(io.BytesIO(head), 1):
        with suppress(ValueError, RecursionError):
            row = _DECODER.decode(line.decode("utf-8", "replace"))
            for name, value in _leaves(row if isinstance(row, dict) else {}, ""):
                integers[name] = integers.get(name, True) and (value is None or type(value) is int)
        if number >= rows and integers and integers.keys() >= set(wanted):
            break
    return integers


class JsonLines(Layout):
    def learn(self, head: bytes, options: FileOptions, wanted: list[str]) -> None:
        # Usually one row tells all, which matters where there are thousands of small files.
        self._head, self._wanted = head, wanted
        self._integers = _sample(head, wanted, 1)
        if any(map(self._integers.get, wanted)):
            self._integers = _sample(head, wanted, _SAMPLED_ROWS)
        if not self._integers or _ARRAY.match(head):
            raise DataError(
                f"{self.source.name}, line 1: this is not JSON Lines, which has one whole object"
                " on each line. A JSON array converts with: jq -c '.[]'"
            )

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return list(_sample(self._head, self._wanted, _SAMPLED_ROWS))

    def parse(self, piece: Piece, wanted: list[str]) -> Cells:
        found = [n if n in self._integers else self.names[self.place_of(n)] for n in wanted]
        distinct = list(dict.fromkeys(found))
        shape = piece.lines, len(distinct)
        fields = kernel.Fields(np.zeros(shape, np.uint8), *np.zeros((2, *shape), np.int64))
        strings = Strings(np.empty(piece.size // 2 + 3, np.int64), np.empty_like(piece.data))
        strings.offsets[0] = 0
        status = np.empty(piece.lines, np.int8)
        stack = np.empty((kernel.MAX_DEPTH, 3), np.int64)
        paths = np.array([_path_hash(name) for name in distinct], np.int64)
        count = kernel.extract_fields(
            piece.data, piece.lines, paths, stack, strings, fields, status
        )

        fields.kinds[status < 0] = kernel.MISSING
        lines = np.flatnonzero(status)
        strings.offsets[count + 1] = strings.offsets[count]
        values = Strings(strings.offsets[: count + 2], strings.data)
        cells = Cells({}, len(lines), lambda row: piece.origin.place(int(lines[row])))
        cells.reject(status[lines] < 0, "the line is not one whole JSON object")
        for name, actual in zip(wanted, found, strict=True):
            kinds, firsts, lengths = (part[lines, distinct.index(actual)] for part in fields)
            cells.reject(
                kinds == kernel.NESTED, f"field {actual!r} holds an object or nested lists"
            )
            cells.columns[name] = _column(values, kinds, firsts, lengths)
            if self._integers[actual]:
                cells.integers.add(name)
        return cells
