"""The options of k-NN."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option


@dataclass(frozen=True)
class NeighborOptions(Group):
    """Nearest neighbours"""

    k: int = option(15, v.whole(1, 10_000), "K", "Number of neighbours.")
    metric: str | None = option(
        None, v.one_of("cosine", "euclidean", "manhattan"), "NAME", "cosine, euclidean, manhattan."
    )
    vote: str = option(
        "majority", v.one_of("majority", "distance"), "NAME", "majority or distance."
    )


class NeighborKeywords(TypedDict, total=False):
    k: int
    metric: Literal["cosine", "euclidean", "manhattan"] | None
    vote: Literal["majority", "distance"]
