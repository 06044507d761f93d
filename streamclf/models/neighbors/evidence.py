"""What a k-NN model makes of some rows."""

from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from streamclf.arrays import Array, offsets_of, to_arrow
from streamclf.models.answers import Answers, Question
from streamclf.models.classifier import Explaining
from streamclf.models.neighbors.search import Neighbors
from streamclf.models.neighbors.voting import vote
from streamclf.options import NeighborOptions

if TYPE_CHECKING:
    from streamclf.models.neighbors.index import Index


class Votes(NamedTuple):
    among: Index
    neighbors: Neighbors
    voting: NeighborOptions
    own_rows: Array | None = None  # the numbers of the queries, if they are rows of the index

    def of_nearest(self, k: int) -> Votes:
        return self._replace(voting=self.voting.replace(k=k))

    def answer(self, question: Question) -> Answers:
        index, neighbors, voting, _ = self
        labels, by_distance = index.labels_of(neighbors), voting.vote == "distance"
        return vote(neighbors, labels, index.priors, voting.k, by_distance, question)

    def reasons(self, explaining: Explaining) -> dict[str, pa.Array]:
        """The neighbours that voted, or the `top` nearest of them."""
        neighbors = self.neighbors
        found = neighbors.found & explaining.readable[:, None]
        found[:, explaining.top or found.shape[1] :] = False
        fields = self.among.describe(neighbors, found)
        fields["distance"] = to_arrow(neighbors.distances[found])
        records = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        lists = pa.LargeListArray.from_arrays(to_arrow(offsets_of(found.sum(axis=1))), records)
        return {"neighbors": lists}
