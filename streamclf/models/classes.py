"""The classes that a model tells apart."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, to_arrow
from streamclf.spelling import label_key


def _common_type(kinds: set[str]) -> str:
    """Of labels from sources that may differ in type."""
    if len(kinds) == 1:
        return min(kinds)
    if kinds & {"str", "bool"}:
        return "str"
    return "float64" if any(kind.startswith("float") for kind in kinds) else "int64"


@dataclass(frozen=True)
class Classes:
    names: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # that each was trained on
    type: str = "str"  # or the NumPy type that the labels had in memory
    multilabel: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def typed(self) -> Array:
        if self.type == "str":
            return np.array(self.names, dtype=object)
        keys = [label_key(name) for name in self.names]
        if self.type == "bool":
            return np.array([key == "true" for key in keys])
        return np.array(keys).astype(np.dtype(self.type))

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {label_key(name): self._by_name[name] for name in reversed(self.names)}

    def numbers_of(self, labels: Sequence[str]) -> Array:
        """In any spelling; -1 for a label that is no class."""
        if not self.names:
            return np.full(len(labels), -1, np.int64)
        # By name first, since a model of format 1 may have two spellings of a value as two classes.
        by_name = self._by_name
        numbers = [
            by_name[n] if n in by_name else self._by_key.get(label_key(n), -1) for n in labels
        ]
        return np.array(numbers, np.int64)

    @cached_property
    def _arrow_names(self) -> pa.Array:
        return Strings.of(self.names).to_arrow() if self.type == "str" else to_arrow(self.typed)

    def to_arrow(self, numbers: Array, present: Array | None = None) -> pa.DictionaryArray:
        indexes = to_arrow(numbers.astype(np.int32), present)
        return pa.DictionaryArray.from_arrays(indexes, self._arrow_names)

    @cached_property
    def look_like_lists(self) -> bool:
        """Single labels such as `[0, 10]`, which later data must not take apart."""
        return not self.multilabel and any(name[:1] in "[({" for name in self.names)

    def _type_with(self, names: Iterable[str], types: Iterable[str]) -> str:
        """Labels from a file have no type of their own, so they may take the earlier ones'."""
        kinds = {*types, *([self.type] if self.names else [])}
        if self.names and self.type != "str" and "str" in kinds:
            keys = {label_key(name) for name in names}
            pattern = "true|false" if self.type == "bool" else r"-?\d{1,18}"
            if all(re.fullmatch(pattern, key) for key in keys):
                return self.type if self.type == "bool" else _common_type({self.type, "int64"})
        return _common_type(kinds)

    def extended(
        self, rows: Mapping[str, int], types: Iterable[str], multilabel: bool, ordered: bool = False
    ) -> Classes:
        """With so many more `rows` of each spelling. A new class takes its commonest spelling.

        Classes are sorted, unless they are `ordered` already, as the columns of a table are.
        """
        totals = dict(zip(self.names, self.rows, strict=True))
        spellings: dict[str, tuple[str, ...]] = {}
        for name, number in zip(rows, self.numbers_of(list(rows)).tolist(), strict=True):
            if number >= 0:
                totals[self.names[number]] += rows[name]
            else:
                key = label_key(name)
                spellings[key] = (*spellings.get(key, ()), name)
        for first, *others in spellings.values():
            if others:
                own = first, *others
                commonest = min(own, key=lambda name: (-rows[name], len(name), name))
                totals[commonest] = sum(rows[name] for name in own)
            else:
                totals[first] = rows[first]
        kind, names = self._type_with(totals, types), list(totals)
        if not ordered:
            names = sorted(totals) if kind in ("str", "bool") else sorted(totals, key=float)
        return Classes(names, [totals[name] for name in names], kind, multilabel or self.multilabel)
