"""The options that say which columns to read."""

from dataclasses import dataclass
from typing import TypedDict

from streamclf.options import values as v
from streamclf.options.group import Group, option
from streamclf.options.values import Name, Names


@dataclass(frozen=True)
class ColumnOptions(Group):
    """Columns"""

    text: tuple[str, ...] | None = option(
        None, v.names, "COL", "Text column; repeat to join several. Default: text."
    )
    label: tuple[str, ...] | None = option(
        None, v.names, "COL", "Label column; repeat for a 0/1 column each. Default: label."
    )
    label_separator: str | None = option(
        None, v.label_separator, "CHAR|none", "What joins several labels in one cell."
    )
    features: tuple[str, ...] | None = option(
        None, v.listed_names, "COL,COL|all", "Columns of numbers, categories, dates or text."
    )
    categories: tuple[str, ...] | None = option(
        None, v.listed_names, "COL,COL", "Features that are codes, though they look like numbers."
    )
    ignore: tuple[str, ...] | None = option(
        None, v.listed_names, "COL,COL", "Columns to leave out of --features all."
    )
    id: str | None = option(None, v.name, "COL", "Column passed through to the results.")
    weight: str | None = option(None, v.name, "COL", "Column of row weights.")
    index_shift: int | None = option(
        None, v.whole(-1, 1), "-1|0|1", "Added to each index of LIBSVM rows."
    )

    def check(self) -> None:
        if self.features not in (None, ("all",)):
            self.refuse("applies to --features all; a list of columns can do without it", "ignore")
        if len(self.label or ()) > 1:
            self.refuse("applies to a single --label column", "label_separator")


class ColumnKeywords(TypedDict, total=False):
    text: Names | None
    label: Names | None
    label_separator: str | None
    features: Names | None
    categories: Names | None
    ignore: Names | None
    id: Name | None
    weight: Name | None
    index_shift: int | None
