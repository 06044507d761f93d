"""What every reader produces."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Inputs, offsets_of, row_count, to_numpy
from streamclf.kernels.rows import take_segments
from streamclf.options import ColumnOptions

REPORTED_PLACES = 5
ROW_BYTES = 64  # a row counts as at least this, since its results take room however short it is


@dataclass(frozen=True)
class Request:
    """The columns to read, and how much to hold at once."""

    text: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # one column, or a 0/1 column for each label
    header: bool = True  # False if the model was trained on columns that go by number
    id: str | None = None
    weight: str | None = None
    block_bytes: int = 8 << 20
    max_row_bytes: int = 100 * 10**6
    growth: float = 1.0  # memory that a byte of input will take, relative to words and pairs

    @property
    def columns(self) -> list[str]:
        wanted = [*self.text, *self.features, *self.labels, self.id, self.weight]
        return list(dict.fromkeys(name for name in wanted if name))


def clean_label(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


class Labels(NamedTuple):
    """Row i has the labels `names[codes[offsets[i]:offsets[i + 1]]]`."""

    names: list[str]
    offsets: Array
    codes: Array  # int32
    present: Array  # bool [rows]; an empty list is present, a null or blank label is not
    listed: bool  # the column holds lists

    def to_list(self) -> list[Any]:
        """Each row's label or list of labels; None where it has none."""
        rows = np.split(np.array(self.names, object)[self.codes], self.offsets[1:-1])
        labels = [row.tolist() if self.listed else next(iter(row), None) for row in rows]
        return [
            label if present else None for label, present in zip(labels, self.present, strict=False)
        ]

    def take(self, rows: Array) -> Labels:
        offsets, codes = take_segments(self.offsets, rows, self.codes)
        return Labels(self.names, offsets, codes, self.present[rows], self.listed)

    @classmethod
    def from_arrow(cls, column: pa.Array) -> Labels:
        listed = is_list(column.type)
        present = to_numpy(column.is_valid())
        lengths = np.ones(len(column), np.int64)
        if listed:
            lengths = to_numpy(column.value_lengths().fill_null(0))
            column = column.flatten()
        encoded = without_nan(column).cast(pa.large_string()).dictionary_encode("encode")
        cleaned = [clean_label(name or "") for name in encoded.dictionary.to_pylist()]
        names = sorted(set(cleaned) - {""})
        numbers = {name: number for number, name in enumerate(names)}
        codes = np.array([numbers.get(name, -1) for name in cleaned], np.int32)
        codes = codes[to_numpy(encoded.indices)]
        if not listed:
            return cls(names, offsets_of(codes >= 0), codes[codes >= 0], codes >= 0, False)
        # Each label once in a row, in order of name.
        pairs = np.sort((np.repeat(np.arange(len(lengths)), lengths) << 32 | codes)[codes >= 0])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        offsets = np.searchsorted(pairs >> 32, np.arange(len(lengths) + 1))
        return cls(names, offsets, pairs.astype(np.int32), present, True)


def is_list(kind: pa.DataType) -> bool:
    checks = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(check(kind) for check in checks)


def without_nan(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    return pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)


@dataclass
class Skipped:
    """Malformed rows that were passed over."""

    rows: int = 0
    places: list[str] = field(default_factory=list)  # of the first few

    def add(self, other: Skipped) -> None:
        self.rows += other.rows
        self.places = (self.places + other.places)[:REPORTED_PLACES]

    def __str__(self) -> str:
        return f"{self.rows:,} malformed rows, starting with:\n  " + "\n  ".join(self.places)


@dataclass
class Batch:
    """Consecutive rows. A skipped row keeps its place, so that results line up with the input."""

    inputs: Inputs
    readable: Array  # bool [rows]
    labels: Labels | None = None
    ids: pa.Array | None = None
    weights: Array | None = None
    skipped: Skipped = field(default_factory=Skipped)
    label_type: str = "str"  # the NumPy type of labels that came from memory
    encoded: bool = False  # the inputs are a vectoriser's output
    width: int | None = None  # of sparse rows, where their source states it

    def __len__(self) -> int:
        return row_count(self.inputs)


class Block(NamedTuple):
    """Bytes that have been read, and the work of parsing them, which any thread may do."""

    parse: Callable[[], Batch]
    size: int  # in memory
    consumed: int  # of the corpus's size


class Split(Protocol):
    """A part of a corpus that one task reads. It is small enough to send to a worker."""

    def blocks(self, request: Request) -> Iterator[Block]: ...


class Corpus(ABC):
    """Rows that are read only when a job needs them. Made by `streamclf.read`."""

    columns: ColumnOptions  # as the user named them
    size: int | None = None  # bytes as stored, if known
    identity: Any = None  # JSON that changes when the data does; None if a change could be missed
    paths: Sequence[str] = ()  # as given
    locations: Sequence[str] = ()  # of its files
    header = True
    vectoriser: str | None = None  # the file of the one that encoded these rows, if any did

    @abstractmethod
    def request(self, remembered: Request, *, labelled: bool) -> Request:
        """The columns to read: those that were named, or else the `remembered` ones."""

    @abstractmethod
    def splits(self, request: Request) -> Sequence[Any]:
        """Each a `Split`, or a Dask task that gives one."""

    @property
    def unpacked_size(self) -> int | None:
        """A guess, for compressed files."""
        return self.size

    def refresh(self) -> None:  # noqa: B027
        """A job is starting, and files may have changed since an earlier one."""

    def has_labels(self) -> bool:
        """For jobs that can do without them."""
        return bool(self.columns.label)
