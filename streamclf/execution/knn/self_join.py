"""Searches an index for the neighbours of its own rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Rows, offsets_of
from streamclf.execution.knn.search import Search, Searching, index_of
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.models.model import Model
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.neighbors.search import Neighbors
from streamclf.models.results import BatchPrediction, NeighborLists
from streamclf.options import ColumnOptions
from streamclf.readers.batch import ROW_BYTES, Batch, Block, Corpus, Request

_ENCODING_GROWTH = 4  # blocks are sized as input, whose encoded rows take about so much more room


class _Positions(NamedTuple):
    """A split. It only names its rows, since the task that takes it has the index anyway."""

    start: int
    stop: int
    size: int

    def _batch(self) -> Batch:
        positions = np.arange(self.start, self.stop)[:, None]
        return Batch(positions, np.ones(len(positions), bool), encoded=True)

    def blocks(self, request: Request) -> Iterator[Block]:
        yield Block(self._batch, self.size, self.size)


class IndexedRows(Corpus):
    """The rows of an index, each given as its position there. Only `SelfJoin` can examine them."""

    size: int

    def __init__(self, model: Model) -> None:
        index = index_of(model)
        self.columns, self.identity = ColumnOptions(), ["index", model.fingerprint()]
        self._starts = index.chunk_starts
        stored = offsets_of([index.chunk_bytes(chunk) for chunk in index.chunks])
        self._sizes = stored // _ENCODING_GROWTH + ROW_BYTES * self._starts  # before each chunk
        self.size = int(self._sizes[-1])

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        return Request()

    def splits(self, request: Request) -> list[_Positions]:
        count = min(self.size // request.block_bytes + 1, self._starts[-1])
        even = np.linspace(0, self.size, count + 1)
        cuts = np.unique(np.interp(even, self._sizes, self._starts).round().astype(int))
        sizes = np.diff(np.interp(cuts, self._starts, self._sizes).astype(int))
        return [
            _Positions(*ends, size)
            for ends, size in zip(pairwise(cuts.tolist()), sizes.tolist(), strict=True)
        ]


def _leaving_own_out(examine: Search, model: Model, positions: Rows) -> Votes:
    assert isinstance(positions, np.ndarray)
    rows, numbers = index_of(model).rows_at(positions[0, 0], positions[-1, 0] + 1)
    votes = examine(model, rows)
    return votes._replace(neighbors=votes.neighbors.without(numbers), own_rows=numbers)


@dataclass(frozen=True)
class SelfJoin(Searching):
    """Each row finds itself too, so the search is for one neighbour more."""

    @property
    def places(self) -> int:
        return self.voting.k + 1

    def __call__(self, model: Model, rows: Rows) -> Votes:
        return _leaving_own_out(super().__call__, model, rows)

    def divided(self, job: Job, shared: Broadcast[Model]) -> Search:
        return partial(_leaving_own_out, super().divided(job, shared))


@dataclass(frozen=True)
class OwnNeighborLists(NeighborLists):
    """Each indexed row, described as its neighbours are, and then those."""

    def format(self, prediction: BatchPrediction) -> pa.Table:
        votes = prediction.evidence
        assert isinstance(votes, Votes) and votes.own_rows is not None
        rows: Array = votes.own_rows[:, None]
        own = votes.among.describe(Neighbors(np.zeros(rows.shape), rows), np.ones(rows.shape, bool))
        return pa.table(own | {"neighbors": super().format(prediction)["neighbors"]})
