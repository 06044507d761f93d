"""A corpus of data that is already in memory."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Inputs, Strings, byte_count, row_count
from streamclf.errors import DataError
from streamclf.kernels.rows import take_rows
from streamclf.options import ColumnOptions
from streamclf.readers.assembly import assemble
from streamclf.readers.batch import ROW_BYTES, Batch, Block, Corpus, Request
from streamclf.readers.columns import Cells, find_column, is_text, plain
from streamclf.readers.conversion import (
    is_column_of,
    label_type,
    name_of,
    named_columns,
    to_column,
    to_inputs,
    to_labels,
)
from streamclf.readers.naming import LABELS, MATRIX, TEXTS, choose_columns, is_saved_index

log = logging.getLogger(__name__)

SOURCE = "the data"
GIVEN_WEIGHTS = "sample_weight argument"  # not a name that a column of the data might have
_MOST_FIELDS = 10_000
_LISTED_COLUMNS = 10


def _place(first: int, row: int) -> str:
    return f"{SOURCE}, row {first + row}"


@dataclass(frozen=True)
class MemorySplit:
    cells: Cells
    size: int
    width: int | None  # of a sparse matrix

    def parse(self, request: Request) -> Batch:
        batch = assemble([replace(self.cells, problems={})], request)
        if self.width is not None:
            batch.space = batch.space._replace(width=self.width)
            batch.report.indexes[SOURCE] = batch.report.indexes[SOURCE]._replace(width=self.width)
        if batch.labels and batch.labels.vector_length:
            batch.label_type = "int64" if "".join(batch.labels.names).isdigit() else "str"
        elif len(request.labels) == 1:
            batch.label_type = label_type(self.cells.columns[request.labels[0]])
        return batch

    def blocks(self, request: Request) -> Iterator[Block]:
        yield Block(partial(self.parse, request), self.size, self.size)


class MemoryCorpus(Corpus):
    """Rows in memory. It is also one `Split`, as a Dask collection's partition."""

    is_local = True
    _first_row = 0  # among those of a larger corpus
    _may_lack_columns = False  # which other parts of that corpus have

    def __init__(
        self,
        data: Any,
        labels: Any = None,
        weights: Any = None,
        columns: ColumnOptions | None = None,
    ) -> None:
        self.columns = columns or ColumnOptions()
        self._data, self._table = data, named_columns(data)
        self._inputs = to_inputs(data) if self._table is None else None
        self._width = data.shape[1] if hasattr(data, "tocsr") else None
        self._labels = None if labels is None else to_labels(labels)
        self.label_name = name_of(labels)
        self._weights = None if weights is None else to_column(np.asarray(weights).ravel())
        self._row_names = getattr(data, "index", ()) if hasattr(data, "iloc") else ()
        self._converted: dict[str, pa.Array] = {}
        self._beside: dict[str, pa.Array] = {}
        if self._inputs is not None:
            self.rows = row_count(self._inputs)
        else:
            self.rows = len(next(iter((self._table or {}).values()), ()))
        self.size: int = ROW_BYTES * self.rows + (
            0 if self._inputs is None else byte_count(self._inputs)
        )
        for name, given in [("labels", self._labels), ("weights", self._weights)]:
            if given is not None and len(given) != self.rows:
                raise DataError(f"There are {self.rows:,} rows, but {len(given):,} {name}.")

    @classmethod
    def of_part(
        cls,
        data: Any,
        labels: Any,
        weights: Any,
        columns: ColumnOptions,
        first_row: int = 0,
        may_lack_columns: bool = True,
    ) -> MemoryCorpus:
        """A part of a larger corpus, whose rows may be (input, label) pairs."""
        first = data[0] if isinstance(data, list) and data else None
        if labels is None and isinstance(first, tuple) and len(first) == 2:
            is_row_of_numbers = all(isinstance(value, int | float) for value in first)
            data, labels = (data, None) if is_row_of_numbers else map(list, zip(*data, strict=True))
        part = cls(data, labels, weights, columns)
        part._first_row, part._may_lack_columns = first_row, may_lack_columns
        return part

    def add_beside(self, name: str, values: Any) -> None:
        """A column that a request may name, but that is never among the features."""
        self._beside[name] = column = to_column(values)
        if len(column) != self.rows:
            raise DataError(f"There are {self.rows:,} rows, but the {name} has {len(column):,}.")

    def empty_originals(self, request: Request) -> Iterator[Any]:
        if self._table or (isinstance(self._inputs, Strings) and hasattr(self._data, "dtype")):
            yield self._data, 0, 0

    def has_labels(self) -> bool:
        label = plain((self.columns.label or LABELS)[0])
        return self._labels is not None or label in map(plain, self._table or {})

    def _column(self, name: str, used: Sequence[str] = ()) -> pa.Array:
        names = list(self._table or {})
        if self._may_lack_columns and name not in names and plain(name) not in map(plain, names):
            return pa.nulls(self.rows, pa.large_string())
        found = names[find_column(name, names, SOURCE, used=used)]
        if found not in self._converted:
            self._converted[found] = to_column((self._table or {})[found])
            self.size += self._converted[found].nbytes
        return self._converted[found]

    def _is_label(self, name: str) -> bool:
        if name != self.label_name or self._labels is None:
            return False
        return is_column_of(self._table or {}, name, self._labels)

    def _default_columns(self, labels: tuple[str, ...], is_new: bool) -> ColumnOptions:
        """For a table without a column named text: all its columns, or its only one as text."""
        named = self.columns
        others = {plain(name) for name in (*labels, named.id, named.weight) if name}
        names = [name for name in self._table or {} if plain(name) not in others]
        names = [name for name in names if not is_saved_index(name)]
        if named.categories or named.ignore:
            return named.replace(features="all")
        copies = [name for name in names if self._is_label(name)]
        names = [name for name in names if name not in copies]
        if "text" in map(plain, self._table or {}):
            if is_new and (unused := [name for name in names if plain(name) != "text"]):
                log.warning(
                    "Only the column 'text' is used, and not %s. To use every column, pass"
                    " streamclf.read(table, features='all'); for no warning, text='text'.",
                    ", ".join(unused[:_LISTED_COLUMNS]) + ", ..." * (len(unused) > _LISTED_COLUMNS),
                )
            return named
        if copies and not names:
            raise DataError(f"The table has no column beside {copies[0]!r}, which is y.")
        if copies and is_new:
            log.warning("Left out %s: it has the name and the values of y.", copies[0])
        if not names:
            return named
        if len(names) == 1 and is_text(self._column(names[0]).type):
            return named.replace(text=names)
        return named.replace(features="all", ignore=copies or None)

    def _with_typed_categories(self, request: Request) -> Request:
        """A pandas column of the type `category` is one, even if its values are numbers."""
        types = getattr(self._data, "dtypes", None) if hasattr(self._data, "iloc") else None
        typed = {
            str(name) for name, own in getattr(types, "items", tuple)() if own.name == "category"
        }
        more = [name for name in request.features if name in typed - {*request.categories}]
        return replace(request, categories=(*request.categories, *more))

    def _check_is_no_record(self, columns: tuple[str, ...]) -> None:
        """A row of a DataFrame is a Series too, with the columns' names as its index."""
        if columns and self.rows <= _MOST_FIELDS and {*columns} <= {*self._row_names}:
            raise DataError("This looks like one row of a table. Pass table.iloc[[row]].")

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        named = self.columns
        is_unnamed = remembered.text + remembered.features in ((), TEXTS, MATRIX)
        if self._inputs is not None:
            if labelled and self._labels is None:
                raise DataError("This requires y to be passed, but the target y is None.")
            named.refuse(
                "names a column, and this data has none",
                "text",
                "features",
                "categories",
                "ignore",
                "label",
                "id",
                "weight",
            )
            self._check_is_no_record(remembered.text + remembered.features * bool(remembered.kinds))
            remembered = replace(remembered, kinds=())
            textual = isinstance(self._inputs, Strings)
            named = named.replace(text=TEXTS) if textual else named.replace(features=MATRIX)
        elif not (named.text or named.features) and is_unnamed:
            named = self._default_columns(named.label or LABELS, not remembered.columns)
        if self._labels is not None:  # they take the place of any number of label columns
            remembered = replace(remembered, labels=remembered.labels[:1])
        request = choose_columns(named, remembered, labelled, lambda _: list(self._table or {}))
        if request.features and not remembered.features:
            request = self._with_typed_categories(request)
        bare_inputs, bare_labels = self._inputs is not None, self._labels is not None
        request = replace(request, bare_inputs=bare_inputs, bare_labels=bare_labels)
        if self._weights is not None:
            request = replace(request, weight=GIVEN_WEIGHTS)
        if self._table is not None:
            self._columns(request)
        return request

    def _columns(self, request: Request) -> dict[str, pa.Array]:
        given = dict.fromkeys(request.labels, self._labels) | {GIVEN_WEIGHTS: self._weights}
        given |= self._beside
        if self._inputs is not None:
            request = replace(request, text=(), features=())
        names = request.columns
        return {n: self._column(n, names) if given.get(n) is None else given[n] for n in names}

    def _slice(self, start: int, stop: int) -> Inputs | None:
        if not isinstance(self._inputs, Strings):
            return None if self._inputs is None else take_rows(self._inputs, slice(start, stop))
        offsets = self._inputs.offsets[start : stop + 1]
        return Strings(offsets - offsets[0], self._inputs.data[offsets[0] : offsets[-1]])

    def splits(self, request: Request) -> list[MemorySplit]:
        if not self.rows:
            return []
        columns = self._columns(request)
        texts = [Strings.from_arrow(c) for c in columns.values() if c.type == pa.large_string()]
        uneven = [part.offsets for part in [*texts, self._inputs] if isinstance(part, tuple)]
        load = ROW_BYTES * np.arange(self.rows + 1) + sum(
            offsets - offsets[0] for offsets in uneven
        )
        count = self.size // request.block_bytes + 1
        cuts = np.unique(np.searchsorted(load, np.linspace(0, load[-1], count + 1))).tolist()
        splits = []
        for start, stop in pairwise(cuts):
            own = {name: column[start:stop] for name, column in columns.items()}
            cells = Cells(
                own,
                stop - start,
                partial(_place, self._first_row + start),
                inputs=self._slice(start, stop),
                originals=(self._data, start, stop) if request.copies else None,
            )
            size = int(self.size * (load[stop] - load[start]) / load[-1])
            splits.append(MemorySplit(cells, size, self._width))
        return splits

    def blocks(self, request: Request) -> Iterator[Block]:
        for split in self.splits(request):
            yield from split.blocks(request)
