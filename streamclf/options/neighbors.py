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
    max_distance: float | None = option(None, v.real(0), "D", "Keep only neighbours this near.")
    no_label: bool = option(False, v.switch, "", "Index rows without labels, only to search them.")

    def check(self) -> None:
        if self.no_label:
            self.refuse("needs labels, and this index has none (--no-label)", "vote")


class NeighborKeywords(TypedDict, total=False):
    k: int
    metric: Literal["cosine", "euclidean", "manhattan"] | None
    vote: Literal["majority", "distance"]
    max_distance: float | None
    no_label: bool
