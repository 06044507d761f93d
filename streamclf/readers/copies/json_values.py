"""JSON values as the text that was written, so that no number is rounded and no list reshaped."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, owners_of, read_only, to_arrow, to_numpy
from streamclf.kernels.parsing.json_members import find_members
from streamclf.kernels.parsing.records import count_byte
from streamclf.kernels.rows import take_strings
from streamclf.readers.columns import plain
from streamclf.readers.copies.originals import places_of

# Notes on a column of text: it holds JSON values, or whole objects that stand for all their fields.
JSON_VALUES, JSON_OBJECTS = {b"json": b"values"}, {b"json": b"objects"}
_DECODER = json.JSONDecoder(strict=False)


def decoded(text: str) -> str:
    """Of a JSON string. Half a surrogate pair has no place in UTF-8."""
    return _DECODER.decode(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def only(values: pa.Array, chosen: Array) -> pa.Array:
    """With nulls in the other rows."""
    return values if chosen.all() else values.take(to_arrow(np.arange(len(values)), chosen))


def first_bytes(values: pa.Array) -> Array:
    """0 for a missing value."""
    offsets, data = Strings.from_arrow(values)
    firsts, is_filled = np.zeros(len(values), np.uint8), np.diff(offsets) > 0
    firsts[is_filled] = data[offsets[:-1][is_filled]]
    return firsts


def children(values: pa.Array, bracket: str) -> tuple[Array, pa.Array, pa.Array]:
    """The offsets, keys and values within those `values` that open with this bracket."""
    starts, data = Strings.from_arrow(only(values, first_bytes(values) == ord(bracket)))
    data = read_only(data)
    bounds = np.empty((count_byte(data, len(data), ord(",")) + len(values), 4), np.int64)
    offsets = np.zeros(len(values) + 1, np.int64)
    count = find_members(Strings(starts, data), offsets, bounds)
    stretches = Strings(np.append(bounds[:count], len(data)), data)
    keys, items = (take_strings(stretches, np.arange(count) * 4 + part) for part in (0, 2))
    trim = pc.ascii_trim_whitespace
    return offsets, trim(keys.to_arrow()), trim(items.to_arrow())


class Members:
    """The fields of some objects, by name."""

    def __init__(self, objects: pa.Array) -> None:
        offsets, keys, self._values = children(objects, "{")
        self._rows, self._owners, keys = len(objects), owners_of(offsets), keys.dictionary_encode()
        numbers: dict[str, int] = {}  # a name may be written with escapes and without
        of_key = [numbers.setdefault(decoded(k), len(numbers)) for k in keys.dictionary.to_pylist()]
        self.names, self._numbers = list(numbers), np.array(of_key, int)[to_numpy(keys.indices)]

    def column(self, *names: str) -> pa.Array:
        """Null where a row has none of the names. Of several, the last that it has counts."""
        places = np.full(self._rows, -1)
        for name in filter(self.names.__contains__, names):
            own = np.flatnonzero(self._numbers == self.names.index(name))
            places[self._owners[own]] = own
        return self._values.take(to_arrow(places, places >= 0))

    def find(self, name: str) -> pa.Array | None:
        """In any case. A dotted name reaches into objects."""
        if places_of([name], self.names):
            return self.column(*(own for own in self.names if plain(own) == plain(name)), name)
        for outer in self.names:
            if plain(name).startswith(plain(outer) + "."):
                inner = name.split(".", outer.count(".") + 1)[-1]
                if (found := Members(self.column(outer)).find(inner)) is not None:
                    return found
        return None


def json_table(columns: dict[str, pa.Array], note: dict[bytes, bytes] = JSON_VALUES) -> pa.Table:
    schema = pa.schema(pa.field(name, pa.large_string(), metadata=note) for name in columns)
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


def json_fields(objects: pa.Array, names: Sequence[str] | None) -> pa.Table:
    """Without names, the objects stay whole."""
    if names is None:
        return json_table({"": objects}, JSON_OBJECTS)
    members = Members(objects)
    found = {name: members.find(name) for name in names}
    return json_table({name: column for name, column in found.items() if column is not None})
