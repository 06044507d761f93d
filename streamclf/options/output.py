"""The options that say what a prediction holds."""

from dataclasses import dataclass

from streamclf.options import values as v
from streamclf.options.group import Group, option


@dataclass(frozen=True)
class OutputOptions(Group):
    """Predictions"""

    top_k: int | None = option(None, v.whole(1), "K", "Also list the K likeliest labels.")
    threshold: float | None = option(
        None, v.real(0, 1), "P", "Give no label below this probability."
    )
