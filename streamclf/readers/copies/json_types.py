"""The Arrow type that holds some JSON values without loss, and those values in that type."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, to_arrow, to_numpy
from streamclf.readers.copies.json_values import Members, children, decoded, first_bytes, only

_MOST_MEMBERS = 1000  # with more, the keys are data, and a struct would be nearly all nulls
_MOST_DEPTH = 32  # Arrow's files allow 64 levels
_MISSING = [0, ord("n")]
_BRACKETS = {"string": b'"', "boolean": b"tf", "object": b"{", "list": b"["}
_NUMBER = r"^(-?\d+(\.\d*)?([eE][-+]?\d+)?|NaN|-?Infinity)$"
_DECIMAL_DIGITS = 38


def _number_kinds(numbers: pa.Array) -> set[str]:
    is_whole = pc.match_substring_regex(numbers, r"^-?\d+$")
    kinds = set() if pc.all(is_whole).as_py() else {"fraction"}
    if kinds and not pc.all(pc.match_substring_regex(numbers, _NUMBER)).as_py():
        return {"string"}
    if not len(whole := numbers.filter(is_whole)):
        return kinds
    if pc.max(pc.binary_length(whole)).as_py() > _DECIMAL_DIGITS:
        return {"string"}
    extremes = pc.min_max(whole.cast(pa.decimal128(_DECIMAL_DIGITS))).as_py()
    low, high = int(extremes["min"]), int(extremes["max"])
    limits = {
        "integer": True,
        "negative": low < 0,
        "beyond float64": max(-low, high) > 2**53,
        "beyond int64": high >= 2**63,
        "beyond uint64": high >= 2**64 or low < -(2**63),
    }
    return kinds | {kind for kind, is_met in limits.items() if is_met}


@dataclass
class Shape:
    """What a field holds, which adds up over a corpus."""

    kinds: set[str] = field(default_factory=set)
    members: dict[str, Shape] = field(default_factory=dict)
    items: Shape | None = None

    @classmethod
    def of(cls, values: pa.Array, depth: int = 0) -> Shape:
        firsts, shape = first_bytes(values), cls()
        is_number = ~np.isin(firsts, _MISSING)
        for kind, starts in _BRACKETS.items():
            if (is_kind := np.isin(firsts, list(starts))).any():
                shape.kinds.add(kind)
                is_number &= ~is_kind
        if is_number.any():
            shape.kinds |= _number_kinds(values.filter(to_arrow(is_number)))
        if shape.kinds == {"list"} and depth < _MOST_DEPTH:
            shape.items = cls.of(children(values, "[")[2], depth + 2)
        elif shape.kinds == {"object"} and depth < _MOST_DEPTH:
            members = Members(values)
            if len(members.names) > _MOST_MEMBERS:
                return cls({"string"})
            shape.members = {
                name: cls.of(members.column(name), depth + 1) for name in members.names
            }
        return shape

    def add(self, other: Shape) -> None:
        self.kinds |= other.kinds
        for name, member in other.members.items():
            self.members.setdefault(name, Shape()).add(member)
        if len(self.members) > _MOST_MEMBERS:
            self.kinds, self.members = {"string"}, {}
        if other.items:
            self.items = self.items or Shape()
            self.items.add(other.items)

    @property
    def type(self) -> pa.DataType:
        """Text, where no other type holds every value."""
        kinds = self.kinds
        if kinds == {"object"} and self.members:
            return pa.struct({name: member.type for name, member in self.members.items()})
        if kinds == {"list"} and self.items:
            return pa.large_list(self.items.type)
        if kinds == {"boolean"}:
            return pa.bool_()
        if not kinds or kinds & _BRACKETS.keys() or {"fraction", "beyond float64"} <= kinds:
            return pa.large_string()
        if "fraction" in kinds:
            return pa.float64()
        if "beyond uint64" in kinds or {"beyond int64", "negative"} <= kinds:
            return pa.decimal128(_DECIMAL_DIGITS)
        return pa.uint64() if "beyond int64" in kinds else pa.int64()


def _as_text(values: pa.Array, is_string: Array) -> pa.Array:
    """Strings without their quotes and escapes; any other value as it was written."""
    texts = pc.if_else(to_arrow(is_string), pc.utf8_slice_codeunits(values, 1, -1), values)
    escaped = to_arrow(is_string & (to_numpy(pc.match_substring(values, "\\").fill_null(False))))
    plain = Strings.of(map(decoded, values.filter(escaped).to_pylist())).to_arrow()
    return pc.replace_with_mask(texts, escaped, plain) if len(plain) else texts


def typed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """`kind` is text, or the type of a shape that includes these values."""
    firsts = first_bytes(values)
    is_missing = np.isin(firsts, _MISSING)
    if pa.types.is_struct(kind):
        members = Members(values)
        columns = [typed(members.column(each.name), each.type) for each in kind]
        return pa.StructArray.from_arrays(columns, fields=list(kind), mask=to_arrow(is_missing))
    if pa.types.is_large_list(kind):
        offsets, _, items = children(values, "[")
        items = typed(items, kind.value_type)
        return pa.LargeListArray.from_arrays(to_arrow(offsets), items, mask=to_arrow(is_missing))
    values = only(values, ~is_missing)
    return _as_text(values, firsts == ord('"')) if kind == pa.large_string() else values.cast(kind)
