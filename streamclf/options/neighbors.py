"""The options of k-NN."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option


def _distance(value: Any) -> float | None:
    """Infinity is no limit, which is how a model stores it."""
    return None if str(value).lower() in ("inf", "infinity") else float(v.real(0)(value))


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
    max_distance: float | None = option(
        None, _distance, "D", "Keep only neighbours this near; inf lifts a stored limit."
    )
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
