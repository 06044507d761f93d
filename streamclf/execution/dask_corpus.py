"""Dask bags, DataFrames and arrays as a corpus."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as da
lazy import pandas
lazy from dask.base import get_scheduler, tokenize
lazy from dask.dataframe.utils import make_meta, meta_nonempty

from streamclf.errors import DataError
from streamclf.execution.runtime.executor import is_lazy
from streamclf.options import ColumnOptions
from streamclf.readers.batch import Corpus, Request
from streamclf.readers.columns import plain
from streamclf.readers.memory import MemoryCorpus

# Tasks that put a partition's rows in whatever order they arrive.
_UNORDERED = re.compile(r"disk-?shuffle|p2p|shuffle-barrier", re.IGNORECASE)


def kind_of(collection: Any) -> str:
    if hasattr(collection, "chunks"):
        return "array"
    return "frame" if hasattr(collection, "divisions") else "bag"


def in_whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim > 1 else array


def empty_frame(frame: Any) -> Any:
    """A pandas object with a Dask frame's columns and index type."""
    return make_meta(frame)


def _partitions(collection: Any, optimise: bool) -> list[Any]:
    if kind_of(collection) == "array":
        return list(in_whole_rows(collection).to_delayed(optimize_graph=optimise).ravel())
    return list(collection.to_delayed(optimize_graph=optimise))


def _check_same_rows(data: Any, beside: Any) -> None:
    """An index that counts from 0 was reset, so it says nothing beside one with other values."""
    if not (hasattr(data, "iloc") and hasattr(beside, "iloc")) or data.index.equals(beside.index):
        return
    indexes = data.index, beside.index
    was_reset = any(np.array_equal(own, np.arange(len(own))) for own in indexes)
    if len(data) == len(beside) and (not was_reset or data.index.isin(beside.index).all()):
        raise DataError(
            "The data and its labels or weights have different indexes, so their rows do not line"
            " up. Pass columns of one Dask DataFrame, after any shuffle, sort or sample."
        )


def _as_corpus(columns: ColumnOptions, data: Any, labels: Any, weights: Any) -> MemoryCorpus:
    data, labels, weights = (  # a bag's partition may be an iterator
        own if own is None or hasattr(own, "shape") else list(own)
        for own in (data, labels, weights)
    )
    for beside in (labels, weights):
        _check_same_rows(data, beside)
    return MemoryCorpus.of_part(data, labels, weights, columns)


def _as_one_value(*parts: Any) -> Any:
    """Lets a partition of a Dask frame carry other objects."""
    return pandas.Series([parts], dtype=object)


def _unwrapped(columns: ColumnOptions, wrapped: Any) -> MemoryCorpus:
    return _as_corpus(columns, *wrapped.iloc[0])


def _shuffles_in(parts: list[Any]) -> set[str]:
    names = {key if isinstance(key, str) else str(key[0]) for key in parts[0].dask}
    return set(filter(_UNORDERED.search, names))


def _computed(value: Any) -> Any:
    """Left to itself, a bag starts processes, each of which runs the user's script again."""
    return dask.compute(value, scheduler=get_scheduler() or "threads")[0]


def _first_values(records: Iterable[Any]) -> list[dict[Any, Any]]:
    """One record with every field that any of them has."""
    merged: dict[Any, Any] = {}
    spellings: dict[str, Any] = {}
    for record in records:
        own = Counter(plain(str(name)) for name in record)
        for name, value in record.items():
            if own[key := plain(str(name))] == 1:  # a field may change its case between records
                name = spellings.setdefault(key, name)
            if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
                [merged[name]] = _first_values([merged[name], value])
            elif merged.get(name) is None:
                merged[name] = value
    return [merged]


class DaskCorpus(Corpus):
    """Each partition is read where it is computed, together with its labels and weights."""

    def __init__(self, data: Any, labels: Any, weights: Any, columns: ColumnOptions) -> None:
        self.columns, self._data = columns, data
        self._beside = [self._aligned(labels), self._aligned(weights)]

    def _aligned(self, values: Any) -> Any:
        """Labels or weights, partitioned as the data is."""
        data = self._data
        if values is None:
            return None
        if kind_of(data) == "array" and not np.isnan(data.shape[0]):
            values = da.asarray(values)
            if values.shape[0] == data.shape[0]:
                return values.rechunk({0: data.chunks[0]})
            if not np.isnan(values.shape[0]):
                raise DataError(
                    f"There are {len(data):,} rows, but {len(values):,} labels or weights."
                )
        if not is_lazy(values) or _partition_count(values) != _partition_count(data):
            raise DataError(
                "Labels and weights must be Dask collections, partitioned as the data is."
            )
        return values

    @cached_property
    def _first_row(self) -> Any:
        """Or a stand-in with the right columns. Only a bag must be computed to have one."""
        data = self._data
        if kind_of(data) == "bag":
            peeks = (data.take(1, count, compute=False, warn=False) for count in (1, -1))
            return list(next(filter(None, map(_computed, peeks)), ()))
        if data.ndim == 1 and data.dtype == object:
            return [""]
        if kind_of(data) == "array":
            return np.zeros((1, *data.shape[1:]), data.dtype)
        return meta_nonempty(empty_frame(data))

    @cached_property
    def _all_fields(self) -> list[Any]:
        """A bag's records need not all have the same fields, so this reads all of them."""
        return _first_values(_computed(self._data.map_partitions(_first_values)))

    @property
    def _label_is_a_column(self) -> bool:
        """As in `fit(frame, frame["fraud"])`. Their graphs tell, so nothing is computed."""
        labels = self._beside[0]
        if labels is None or not kind_of(self._data) == kind_of(labels) == "frame":
            return False
        is_named = labels.ndim == 1 and labels.name in getattr(self._data, "columns", ())
        return is_named and tokenize(self._data[labels.name]) == tokenize(labels)

    def _sample(self, rows: Any) -> MemoryCorpus:
        labels, weights = (None if own is None else [1] * len(rows) for own in self._beside)
        if self._label_is_a_column:
            labels = rows[self._beside[0].name]
        return MemoryCorpus.of_part(rows, labels, weights, self.columns, may_lack_columns=False)

    @property
    def _has_records(self) -> bool:
        return kind_of(self._data) == "bag" and any(isinstance(r, Mapping) for r in self._first_row)

    def empty_originals(self, request: Request) -> Iterator[Any]:
        if kind_of(self._data) == "frame":
            yield empty_frame(self._data), 0, 0

    def has_labels(self) -> bool:
        return self._sample(self._first_row).has_labels()

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        request = self._request(remembered, labelled)
        # A Dask frame prints a column of lists into text, as a CSV file has it.
        return replace(request, bare_labels=False) if kind_of(self._data) == "frame" else request

    def _request(self, remembered: Request, labelled: bool) -> Request:
        named = self.columns if self.columns.text or self.columns.features else remembered
        if self._has_records and (named.features == ("all",) or not (named.text or named.features)):
            is_plain = not named.features and "text" in self._first_row[0]
            rows = self._first_row if is_plain else self._all_fields
        else:
            rows = self._first_row
        try:
            return self._sample(rows).request(remembered, labelled=labelled)
        except DataError:
            if not self._has_records:
                raise
        return self._sample(self._all_fields).request(remembered, labelled=labelled)

    def splits(self, request: Request) -> list[Any]:
        # A graph that was made for a cluster may not run anywhere else.
        return _computed(self._tasks()) if self.is_local else self._tasks()

    def _tasks(self) -> list[Any]:
        collections = [own for own in (self._data, *self._beside) if own is not None]
        if len(collections) > 1 and all(kind_of(own) == "frame" for own in collections):
            # In one expression they share their shuffles and merges, which fix no order of rows.
            joined = self._data.map_partitions(
                _as_one_value, *self._beside, meta=(None, object), enforce_metadata=False,
                transform_divisions=False, clear_divisions=True,
            )  # fmt: skip
            return list(map(dask.delayed(partial(_unwrapped, self.columns)), joined.to_delayed()))

        # Optimising each alone would give each its own copy of the tasks that they share.
        alone, count = len(collections) == 1, _partition_count(self._data)
        parts = [
            own if own is None else _partitions(own, alone) for own in (self._data, *self._beside)
        ]
        if not alone and len({frozenset(_shuffles_in(own)) for own in parts if own}) > 1:
            raise DataError(
                "The data and its labels or weights come from separate shuffles, so their rows may"
                " not line up. Pass columns of one Dask DataFrame, or persist that DataFrame"
                " as a whole before you convert its columns."
            )
        convert = dask.delayed(partial(_as_corpus, self.columns))
        return list(map(convert, *(own or [None] * count for own in parts), strict=False))


def _partition_count(collection: Any) -> int:
    return collection.numblocks[0] if kind_of(collection) == "array" else collection.npartitions
