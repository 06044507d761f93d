"""The options that ask an evaluation for a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.group import Group, option


def _label(value: Any) -> str:
    """Of any type that labels have, NumPy's too."""
    if (isinstance(value, Iterable) and not isinstance(value, str)) or not str(value):
        raise ValueError("one label")
    return str(value)


@dataclass(frozen=True)
class ThresholdOptions(Group):
    """Choosing a threshold"""

    positive: Any = option(None, _label, "LABEL", "The label to find, against all others.")
    precision: float | None = option(
        None, v.real(0, 1, above=True), "P", "Find the threshold above which this share is right."
    )
    recall: float | None = option(
        None, v.real(0, 1, above=True), "R", "Find the threshold that keeps this share of LABEL."
    )

    def check(self) -> None:
        if self.precision and self.recall:
            raise OptionError("--precision and --recall exclude each other: one settles the other.")
        if self.recall and self.positive is None:
            raise OptionError("--recall needs --positive, to name the label whose rows to find.")
