"""What a k-NN model makes of some rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import offsets_of, to_arrow
from streamclf.models.answers import Answers, Question, answer_from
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

    def of_nearest(self, k: int) -> Votes:
        return self._replace(voting=self.voting.replace(k=k))

    def answer(self, question: Question) -> Answers:
        index, neighbors, voting = self
        priors = np.array(index.classes.rows) / index.facts.rows
        labels = index.labels_of(neighbors)
        shares = vote(neighbors, labels, priors, voting.k, voting.vote == "distance")
        return answer_from(shares, question)

    def reasons(self, explaining: Explaining) -> dict[str, pa.Array]:
        """The neighbours that voted, or the `top` nearest of them."""
        index, neighbors, _ = self
        found = neighbors.found & explaining.readable[:, None]
        found[:, explaining.top or found.shape[1] :] = False
        places = to_arrow(np.flatnonzero(found))
        fields = {"row": to_arrow(neighbors.rows[found])}
        if index.facts.id_type:
            fields["id"] = index.ids_of(neighbors).take(places)
        offsets, numbers = index.labels_of(neighbors)
        names = index.classes.to_arrow(numbers).dictionary_decode()
        labels = pa.LargeListArray.from_arrays(to_arrow(offsets), names).take(places)
        fields["label"] = labels if index.classes.multilabel else labels.flatten()
        fields["distance"] = to_arrow(neighbors.distances[found])
        records = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        lists = pa.LargeListArray.from_arrays(to_arrow(offsets_of(found.sum(axis=1))), records)
        return {"neighbors": lists}
