"""A corpus that another library or a generator hands over batch by batch."""

import operator
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from streamclf.errors import DataError
from streamclf.options import ColumnOptions
from streamclf.readers.batch import Block, Corpus, Request
from streamclf.readers.columns import plain
from streamclf.readers.conversion import (
    is_polars_lazy_frame,
    name_of,
    named_columns,
    to_column,
    to_labels,
)
from streamclf.readers.labels import without_unlabelled
from streamclf.readers.memory import MemoryCorpus

_ROWS_AT_ONCE = 16_384
_used_up: weakref.WeakSet[Any] = weakref.WeakSet()


def _batches_of_items(items: Iterator[Any]) -> Iterator[Any]:
    """Texts, records and pairs come in lists; tables, as pandas' `chunksize` gives them, alone."""
    for first in items:
        if isinstance(first, pa.RecordBatch) or hasattr(first, "columns"):
            yield first
        else:
            yield [first, *islice(items, _ROWS_AT_ONCE - 1)]


def _batches_of_dataset(data: Any) -> Iterator[pa.Table]:
    has_transform = getattr(data, "format", {}).get("type") == "custom"
    for batch in (data if has_transform else data.with_format("arrow")).iter(_ROWS_AT_ONCE):
        yield without_unlabelled(pa.table(batch))


def batch_source(data: Any) -> Callable[[], Iterator[Any]] | None:
    """A function that starts reading `data`; None if `data` is held in memory as a whole."""
    if isinstance(data, Iterator):
        return lambda: _batches_of_items(data)
    if is_polars_lazy_frame(data):
        return getattr(data, "collect_batches", lambda: iter([data.collect()]))
    if isinstance(data, Mapping) or hasattr(data, "tocsr"):
        return None
    if hasattr(data, "with_format") and hasattr(data, "iter"):  # a Hugging Face data set
        return lambda: _batches_of_dataset(data)
    is_whole = isinstance(data, pa.ChunkedArray | pa.Table | pa.RecordBatch)
    if is_whole or (hasattr(data, "__array__") and hasattr(type(data), "__setitem__")):
        return None
    if hasattr(type(data), "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return lambda: iter(pa.RecordBatchReader.from_stream(data))
    return None


class IterableCorpus(Corpus):
    """It is also its own one `Split`. Only one batch is held at a time."""

    is_local = True

    def __init__(self, data: Any, labels: Any, weights: Any, columns: ColumnOptions) -> None:
        source = batch_source(data)
        assert source
        self.columns, self._data, self._start = columns, data, source
        self._labels = None if labels is None else to_labels(labels)
        self._label_name = name_of(labels)
        self._weights = None if weights is None else to_column(weights)
        self._started: Iterator[Any] | None = None  # a reading whose first batch was looked at
        self._takes_all_columns = self._is_read = False

    @property
    def reads_once(self) -> bool:
        return isinstance(self._data, Iterator)

    def _next_reading(self) -> Iterator[Any]:
        started, self._started = self._started, None
        if started is None and self.reads_once:
            with suppress(TypeError):  # not every iterator can be weakly referred to
                self._is_read |= self._data in _used_up
                _used_up.add(self._data)
            if self._is_read:
                raise DataError("This iterator has been read, and has no rows left. Make another.")
            self._is_read = True
        return started or self._start()

    def _check_enough_beside(self, rows: int, about: str, fails: Callable[..., bool]) -> None:
        for name, given in [("labels", self._labels), ("weights", self._weights)]:
            if given is not None and fails(len(given), rows):
                raise DataError(f"There are {about}{rows:,} rows, but {len(given):,} {name}.")

    def _part(self, batch: Any, first_row: int, *, may_lack_columns: bool) -> MemoryCorpus:
        rows = slice(first_row, first_row + len(batch))
        self._check_enough_beside(rows.stop, "at least ", operator.lt)
        labels, weights = (
            None if own is None else own[rows] for own in (self._labels, self._weights)
        )
        part = MemoryCorpus.of_part(
            batch, labels, weights, self.columns, first_row, may_lack_columns
        )
        part.label_name = self._label_name
        return part

    @cached_property
    def _first_batch(self) -> Any:
        batches = self._next_reading()
        first: Any = next(filter(len, batches), [])
        self._started = chain([first], batches)
        return first

    def has_labels(self) -> bool:
        return self._part(self._first_batch, 0, may_lack_columns=False).has_labels()

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        part = self._part(self._first_batch, 0, may_lack_columns=False)
        request = part.request(remembered, labelled=labelled)
        self._takes_all_columns = request.takes_all and not remembered.features
        return request

    def splits(self, request: Request) -> list[IterableCorpus]:
        return [self]

    def _check_no_new_field(self, batch: Any, first_row: int, known: set[str]) -> None:
        for name in named_columns(batch) or ():
            if plain(name) not in known:
                raise DataError(
                    f"Field {name!r} first appears after row {first_row:,}, and an iterator cannot"
                    " be read again. Pass a list, or give every record all its fields."
                )

    def blocks(self, request: Request) -> Iterator[Block]:
        rows, known = 0, {*map(plain, named_columns(self._first_batch) or ())}
        for batch in filter(len, self._next_reading()):
            if self._takes_all_columns:
                self._check_no_new_field(batch, rows, known)
            yield from self._part(batch, rows, may_lack_columns=True).blocks(request)
            rows += len(batch)
        self._check_enough_beside(rows, "", operator.ne)
