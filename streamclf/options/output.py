"""The options that say what a prediction holds, and which rows a filter keeps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.group import Group, option


def labels(value: Any) -> tuple[str, ...]:
    """One label or several, of any type that labels have."""
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return tuple(dict.fromkeys(map(str, [value] if is_one else value)))


@dataclass(frozen=True)
class OutputOptions(Group):
    """Predictions"""

    top_k: int | None = option(None, v.whole(1), "K", "Also list the K likeliest labels.")
    threshold: float | None = option(
        None, v.real(0, 1), "P", "Give no label below this probability."
    )
    score: tuple[str, ...] | None = option(
        None, labels, "LABEL", "Add this label's probability, as score_LABEL. May be repeated."
    )
    keep_columns: tuple[str, ...] | None = option(
        None, v.listed_names, "COL,COL|all", "Carry these fields of the input into the results."
    )


@dataclass(frozen=True)
class FilterOptions(Group):
    """Rows to keep"""

    keep: tuple[str, ...] | None = option(
        None,
        labels,
        "LABEL",
        "Keep the rows that are predicted to have this label. May be repeated.",
    )
    threshold: float | None = option(
        None, v.real(0), "P", "Keep those whose --keep labels are, in sum, this likely."
    )
    top: float | None = option(
        None, v.real(0, 1, above=True), "SHARE", "Keep this share, for which they are likeliest."
    )

    def check(self) -> None:
        if not self.keep:
            raise OptionError("--keep is needed, with the label of the rows to keep.")
        if self.top:
            self.refuse("and --top exclude each other. Give one", "threshold")
