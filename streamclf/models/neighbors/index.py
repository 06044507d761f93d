"""The k-NN index: chunks of training rows that stay in their file until a search needs them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import (
    Array,
    Rows,
    SparseRows,
    Strings,
    offsets_of,
    pack_rows,
    to_arrow,
    to_numpy,
    unpack_rows,
)
from streamclf.errors import UnknownContentError, expect_only
from streamclf.features.encoder import Arrays
from streamclf.kernels.descent.losses import Targets
from streamclf.kernels.rows import take_rows, take_segments
from streamclf.models.classes import Classes
from streamclf.models.classifier import StoredArrays
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.neighbors.search import METRICS, Neighbors, search, with_unknown_terms
from streamclf.models.neighbors.voting import Priors
from streamclf.options import NeighborOptions

_SPARSE, _DENSE = list(SparseRows._fields), ["matrix"]
_LABELS = ["label_offsets", "label_classes"]
_IDS = ["id_offsets", "id_data", "id_present"]
_COSINE_ROUNDING = 1e-12  # a row's copy may come out about this far from it


def pack_chunk(rows: Rows, numbers: Array, targets: Targets | None, ids: Arrays) -> Arrays:
    labels = dict(zip(_LABELS, targets[:2], strict=True)) if targets else {}
    return {"numbers": numbers, **pack_rows(rows), **labels, **ids}


def as_chunk(number: int, arrays: Arrays) -> Arrays:
    return {f"{number}/{name}": array for name, array in arrays.items()}


def pack_ids(ids: pa.Array) -> dict[str, Array]:
    text = Strings.from_arrow(ids)
    data = text.data[text.offsets[0] : text.offsets[-1]]
    present = to_numpy(ids.is_valid())
    return dict(zip(_IDS, (text.offsets - text.offsets[0], data, present), strict=True))


def unpack_ids(arrays: Mapping[str, Array]) -> pa.Array:
    ids = Strings(arrays["id_offsets"], arrays["id_data"]).to_arrow()
    ids.validate(full=True)
    return ids.take(to_arrow(np.arange(len(ids)), arrays["id_present"]))


def _go_on() -> None:
    pass


class IndexFacts(NamedTuple):
    metric: str
    width: int
    sparse: bool
    unit_rows: bool  # as texts have
    id_type: str | None  # integer or text
    rows: int
    first_rows: list[int]  # the number of each chunk's first row
    counts_unknown: bool = False  # a query with unknown terms comes shorter than 1


@dataclass(frozen=True, eq=False)
class Index:
    facts: IndexFacts
    file: StoredArrays
    classes: Classes

    kind: ClassVar[str] = "knn"
    resident_bytes = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.facts.width, len(self.classes)

    @property
    def chunks(self) -> range:
        return range(len(self.facts.first_rows))

    @cached_property
    def priors(self) -> Priors:
        return Priors.of(self.classes.rows, self.facts.rows)

    @cached_property
    def chunk_starts(self) -> Array:
        """The position of each chunk's first row among the rows of the index, and their count."""
        return offsets_of([self._layout(chunk, "numbers")[1] for chunk in self.chunks])

    def _layout(self, chunk: int, name: str) -> tuple[int, int]:
        """The size of an array's items, and their count."""
        kind, shape, *_ = self.file.entries[f"classifier/{chunk}/{name}"]
        return np.dtype(kind).itemsize, prod(shape)

    def chunk_bytes(self, chunk: int) -> int:
        """Of its rows."""
        return sum(prod(self._layout(chunk, name)) for name in self._row_arrays)

    def _read(self, chunk: int, names: list[str]) -> dict[str, Array]:
        return self.file.read(f"classifier/{chunk}/", names)

    @property
    def _row_arrays(self) -> list[str]:
        return ["numbers", *(_SPARSE if self.facts.sparse else _DENSE)]

    def _rows_of(
        self, chunks: Sequence[int], tick: Callable[[], None]
    ) -> Iterator[tuple[Rows, Array]]:
        """Each chunk's rows, and their numbers."""
        for chunk in chunks:
            tick()
            arrays = self._read(chunk, self._row_arrays)
            rows = unpack_rows(arrays)
            count = len(arrays["numbers"])
            width = self.facts.width
            if isinstance(rows, SparseRows):
                sound = _are_offsets(rows.offsets, count, len(rows.columns))
                sound &= rows.columns.dtype == np.uint32 and rows.columns.max(initial=0) < width
                sound &= rows.values.shape == rows.columns.shape
            else:
                sound = rows.shape == (count, width)
            if not sound:  # kernels check no bounds
                raise self.file.damaged(f"index chunk {chunk} has the wrong shape")
            yield rows, arrays["numbers"]

    def rows_at(self, start: int, stop: int) -> tuple[Rows, Array]:
        """The rows between two positions in the index, and their numbers."""
        starts, parts, numbers = self.chunk_starts, [], []
        chunks = range(np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop))
        for chunk, (rows, own) in zip(chunks, self._rows_of(chunks, _go_on), strict=True):
            wanted = slice(max(start - starts[chunk], 0), min(stop - starts[chunk], len(own)))
            parts.append(take_rows(rows, wanted))
            numbers.append(own[wanted])
        return _joined(parts), np.concatenate(numbers)

    def _within(self, max_distance: float | None) -> float:
        """What a search's distances must stay below."""
        farthest, metric = np.inf if max_distance is None else max_distance, self.facts.metric
        if not self.facts.unit_rows:
            return np.nextafter(farthest + _COSINE_ROUNDING * (metric == "cosine"), np.inf)
        # Texts that share no term are at cosine distance 1, and are not neighbours.
        cosine = farthest if metric == "cosine" else farthest * farthest / 2
        return min(cosine + _COSINE_ROUNDING, 1.0)

    def search(
        self,
        queries: Rows,
        k: int,
        max_distance: float | None = None,
        part: slice = slice(None),
        tick: Callable[[], None] = _go_on,
    ) -> Neighbors:
        """Among a `part` of the chunks. `tick` is called before each, and may end the search."""
        metric, width, _, unit_rows, _, rows, _, counts_unknown = self.facts
        chunks, k = self._rows_of(self.chunks[part], tick), min(k, rows)
        within, coming = self._within(max_distance), int(np.diff(self.chunk_starts)[part].sum())
        found = search(queries, chunks, k, "cosine" if unit_rows else metric, width, within, coming)
        if counts_unknown:
            found = with_unknown_terms(found, SparseRows(*queries), within)
        if unit_rows and metric != "cosine":  # between rows of unit length, one gives the other
            return found._replace(distances=np.sqrt(2 * found.distances))
        return found

    def examine(self, rows: Rows, settings: NeighborOptions) -> Votes:
        return Votes(self, self.search(rows, settings.k, settings.max_distance), settings)

    def strongest_features(self, count: int) -> None:
        return None

    def _visit(self, neighbors: Neighbors, names: list[str]) -> tuple[Iterator[Any], Array]:
        """For each chunk with a neighbour, its arrays and the neighbours' places in it; and for
        each place of `neighbors`, its position among all those (the last plus one if it is empty).
        """
        distinct, positions = np.unique(neighbors.rows, return_inverse=True)
        distinct = distinct if neighbors.found.all() else distinct[:-1]
        cuts = np.append(np.searchsorted(distinct, self.facts.first_rows), len(distinct))

        def visits() -> Iterator[tuple[dict[str, Array], Array]]:
            for chunk in np.flatnonzero(np.diff(cuts)).tolist():
                arrays = self._read(chunk, ["numbers", *names])
                own = distinct[cuts[chunk] : cuts[chunk + 1]]
                yield arrays, np.searchsorted(arrays["numbers"], own)

        return visits(), positions.ravel()

    def labels_of(self, neighbors: Neighbors) -> tuple[Array, Array]:
        """(offsets, classes), with one list for each place of `neighbors`."""
        visits, positions = self._visit(neighbors, _LABELS)
        lengths, classes = [], [np.empty(0, np.uint32)]
        for arrays, places in visits:
            offsets, entries = (arrays[name] for name in _LABELS)
            if not _are_offsets(offsets, len(arrays["numbers"]), len(entries)):
                raise self.file.damaged("the index's labels have the wrong shape")
            offsets, entries = take_segments(offsets, places, entries)
            lengths.append(np.diff(offsets))
            classes.append(entries)
        all_offsets = offsets_of(np.concatenate([*lengths, [0]]))
        offsets, entries = take_segments(all_offsets, positions, np.concatenate(classes))
        return offsets, entries

    def ids_of(self, neighbors: Neighbors) -> pa.Array:
        """One for each place of `neighbors`."""
        visits, positions = self._visit(neighbors, _IDS)
        parts = [unpack_ids(arrays).take(to_arrow(places)) for arrays, places in visits]
        ids = pa.concat_arrays([*parts, pa.nulls(1, pa.large_string())]).take(to_arrow(positions))
        return ids.cast(pa.int64()) if self.facts.id_type == "integer" else ids

    def describe(self, neighbors: Neighbors, shown: Array) -> dict[str, pa.Array]:
        """The row number, and any id and label, of the `shown` places of `neighbors`."""
        places = to_arrow(np.flatnonzero(shown))
        fields = {"row": to_arrow(neighbors.rows[shown])}
        if self.facts.id_type:
            fields["id"] = self.ids_of(neighbors).take(places)
        if self.classes:
            offsets, numbers = self.labels_of(neighbors)
            names = self.classes.to_arrow(numbers).dictionary_decode()
            labels = pa.LargeListArray.from_arrays(to_arrow(offsets), names).take(places)
            fields["label"] = labels if self.classes.multilabel else labels.flatten()
        return fields

    def most_id_bytes(self, k: int) -> int:
        """That the ids of one query's neighbours can take."""
        longest = np.empty(0, np.int64)
        for chunk in self.chunks if self.facts.id_type == "text" else ():
            lengths = np.diff(self._read(chunk, ["id_offsets"])["id_offsets"])
            longest = np.sort(np.concatenate([longest, lengths]))[-k:]
        return int(longest.sum())

    def pack(self) -> tuple[dict[str, Any], Iterator[Arrays]]:
        names = self._row_arrays + (_LABELS if self.classes else [])
        names += _IDS if self.facts.id_type else []
        return self.facts._asdict(), (as_chunk(n, self._read(n, names)) for n in self.chunks)

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], file: StoredArrays, classes: Classes) -> Index:
        expect_only(meta, *IndexFacts._fields)
        if meta["metric"] not in METRICS:
            raise UnknownContentError(f"the metric {meta['metric']!r}")
        return cls(IndexFacts(**meta), file, classes)


def _joined(parts: Sequence[Any]) -> Rows:
    if not isinstance(parts[0], SparseRows):
        return np.concatenate(parts)
    offsets, columns, values = zip(*parts, strict=True)
    lengths = np.concatenate([np.diff(own) for own in offsets])
    return SparseRows(offsets_of(lengths), np.concatenate(columns), np.concatenate(values))


def _are_offsets(offsets: Array, rows: int, entries: int) -> bool:
    fits = offsets.shape == (rows + 1,) and offsets[0] == 0 and offsets[-1] == entries
    return bool(fits and (offsets[1:] >= offsets[:-1]).all())
