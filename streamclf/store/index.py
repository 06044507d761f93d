"""The k-NN index: chunks of training rows that stay in their file until a search needs them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
from streamclf.kernels.rows import take_segments
from streamclf.kernels.sgd import Targets
from streamclf.models.search import Neighbors
from streamclf.store.container import ArrayFile, ArrayWriter

_SPARSE, _DENSE = list(SparseRows._fields), ["matrix"]
_LABELS = ["label_offsets", "label_classes"]
_IDS = ["id_offsets", "id_data", "id_present"]


def chunk_prefix(chunk: int) -> str:
    return f"classifier/{chunk}/"


def pack_chunk(
    rows: Rows, numbers: Array, targets: Targets, ids: Mapping[str, Array]
) -> dict[str, Array]:
    labels = dict(zip(_LABELS, targets[:2], strict=True))
    return {"numbers": numbers, **pack_rows(rows), **labels, **ids}


def pack_ids(ids: pa.Array) -> dict[str, Array]:
    text = Strings.from_arrow(ids)
    data = text.data[text.offsets[0] : text.offsets[-1]]
    present = to_numpy(ids.is_valid())
    return dict(zip(_IDS, (text.offsets - text.offsets[0], data, present), strict=True))


def unpack_ids(arrays: Mapping[str, Array]) -> pa.Array:
    ids = Strings(arrays["id_offsets"], arrays["id_data"]).to_arrow()
    ids.validate(full=True)
    return ids.take(to_arrow(np.arange(len(ids)), arrays["id_present"]))


@dataclass(frozen=True, eq=False)
class Index:
    meta: Mapping[str, Any]  # kind, metric, width, sparse, id_type, and each chunk's first row
    file: ArrayFile  # the model's

    @property
    def chunks(self) -> range:
        return range(len(self.meta["first_rows"]))

    @property
    def location(self) -> str | None:
        """Of the model file, if it is not in memory."""
        return self.file.source if isinstance(self.file.source, str) else None

    def _read(self, chunk: int, names: list[str]) -> dict[str, Array]:
        return self.file.read(chunk_prefix(chunk), names)

    @property
    def _row_arrays(self) -> list[str]:
        return ["numbers", *(_SPARSE if self.meta["sparse"] else _DENSE)]

    def read(self, chunks: Sequence[int]) -> Iterator[tuple[Rows, Array]]:
        """Each chunk's rows, and their numbers."""
        for chunk in chunks:
            arrays = self._read(chunk, self._row_arrays)
            rows = unpack_rows(arrays)
            count = len(arrays["numbers"])
            width = self.meta["width"]
            if isinstance(rows, SparseRows):
                sound = _are_offsets(rows.offsets, count, len(rows.columns))
                sound &= rows.columns.dtype == np.uint32 and rows.columns.max(initial=0) < width
                sound &= rows.values.shape == rows.columns.shape
            else:
                sound = rows.shape == (count, width)
            if not sound:  # kernels check no bounds
                raise self.file.damaged(f"index chunk {chunk} has the wrong shape")
            yield rows, arrays["numbers"]

    def _visit(self, neighbors: Neighbors, names: list[str]) -> tuple[Iterator[Any], Array]:
        """For each chunk with a neighbour, its arrays and the neighbours' places in it; and for
        each place of `neighbors`, its position among all those (the last plus one if it is empty).
        """
        distinct, positions = np.unique(neighbors.rows, return_inverse=True)
        distinct = distinct[: len(distinct) - (not neighbors.found.all())]
        owners = np.searchsorted(self.meta["first_rows"], distinct, "right") - 1

        def visits() -> Iterator[tuple[dict[str, Array], Array]]:
            for chunk in np.unique(owners):
                arrays = self._read(chunk, ["numbers", *names])
                yield arrays, np.searchsorted(arrays["numbers"], distinct[owners == chunk])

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
        return ids.cast(pa.int64()) if self.meta["id_type"] == "integer" else ids

    def copy_chunks(self, writer: ArrayWriter) -> None:
        names = [*self._row_arrays, *_LABELS, *(_IDS if self.meta["id_type"] else [])]
        for chunk in self.chunks:
            writer.add(chunk_prefix(chunk), self._read(chunk, names))

    def pack(self) -> tuple[Mapping[str, Any], dict[str, Array]]:
        return self.meta, {}


def _are_offsets(offsets: Array, rows: int, entries: int) -> bool:
    fits = offsets.shape == (rows + 1,) and offsets[0] == 0 and offsets[-1] == entries
    return bool(fits and (offsets[1:] >= offsets[:-1]).all())
