"""The options that apply to rows of any kind, for any model."""

from dataclasses import dataclass
from typing import TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option


@dataclass(frozen=True)
class RowOptions(Group):
    """Rows"""

    scale: bool | None = option(
        None, v.switch, "", "Standardise numbers. Default: softmax does, k-NN does not."
    )
    bins: int | None = option(
        None,
        v.whole(0, 1000),
        "N",
        "Quantile bins for each number; 0 for none. Default: by the data.",
    )
    pairs: int | None = option(
        None, v.whole(0, 1000), "N", "Cross at most N pairs of columns. Default: by the data."
    )
    sample: float = option(1.0, v.real(0, 1, above=True), "SHARE", "Use this share of the rows.")
    seed: int = option(0, v.whole(0, 2**32 - 1), "N", "Seed of every random choice.")


class RowKeywords(TypedDict, total=False):
    scale: bool | None
    bins: int | None
    pairs: int | None
    sample: float
    seed: int
