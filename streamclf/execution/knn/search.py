"""Divides the search for one block's neighbours, by queries and by chunks of the index."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise

import numpy as np

from streamclf.arrays import Rows, pack_rows, row_count, unpack_rows
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.tasks import report_progress
from streamclf.features.encoder import Arrays
from streamclf.kernels.rows import take_rows
from streamclf.models.model import Model
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.neighbors.index import Index
from streamclf.models.neighbors.search import Neighbors, merge_neighbors
from streamclf.options import NeighborOptions
from streamclf.readers.batch import ROW_BYTES

Search = Callable[[Model, Rows], Votes]
_FEWEST_QUERIES = 1024  # in a task, if there are that many: fewer would not repay reading the index
_USUAL_K = 8  # neighbours that take as much room as a row's text
_ID_BYTES = 4 * ROW_BYTES  # in a result, with their copies, take as much room as the shortest row


def index_of(model: Model) -> Index:
    assert isinstance(model.classifier, Index)
    return model.classifier


def _search_part(
    model: Broadcast[Model],
    queries: Broadcast[Arrays],
    wanted: tuple[int, float | None],
    task: tuple[slice, slice],
) -> Neighbors:
    own, chunks = take_rows(unpack_rows(queries.get()), task[0]), task[1]
    return index_of(model.get()).search(own, *wanted, chunks, report_progress)


@dataclass(frozen=True)
class Searching:
    """How a k-NN model examines rows."""

    voting: NeighborOptions
    dense_width: int = 0  # of dense rows, which take at least a byte for each value

    @property
    def places(self) -> int:
        """For each query's neighbours."""
        return self.voting.k

    @property
    def growth(self) -> float:
        return max(self.voting.k / _USUAL_K * ROW_BYTES / max(self.dense_width, ROW_BYTES), 1)

    def growth_of_ids(self, model: Model) -> float:
        """How many times larger again a result is that shows the neighbours' ids."""
        return index_of(model).most_id_bytes(self.places) / _ID_BYTES / self.growth

    def __call__(self, model: Model, rows: Rows) -> Votes:
        index = index_of(model)
        neighbors = index.search(rows, self.places, self.voting.max_distance, tick=report_progress)
        return Votes(index, neighbors, self.voting)

    def divided(self, job: Job, shared: Broadcast[Model]) -> Search:
        blocks, threads = count(), job.executor.threads
        wanted = self.places, self.voting.max_distance

        def examine(model: Model, rows: Rows) -> Votes:
            index, queries = index_of(model), row_count(rows)
            tiles = max(min(threads, queries // _FEWEST_QUERIES), 1)
            parts = min(-(-threads // tiles), len(index.chunks))
            cuts = [queries * tile // tiles for tile in range(tiles + 1)]
            tasks = [
                (slice(*own), slice(part, None, parts))
                for own in pairwise(cuts)
                for part in range(parts)
            ]
            sent = job.broadcast_arrays(f"queries{next(blocks)}", pack_rows(rows))
            found = job.map(partial(_search_part, shared, sent, wanted), tasks)
            merged = [merge_neighbors(found[at : at + parts]) for at in range(0, len(found), parts)]
            neighbors = Neighbors(*map(np.concatenate, zip(*merged, strict=True)))
            return Votes(index, neighbors, self.voting)

        return examine
