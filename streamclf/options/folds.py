"""The options that say how cross-validation divides the rows."""

from dataclasses import dataclass

from streamclf.options import values as v
from streamclf.options.group import Group, option


@dataclass(frozen=True)
class FoldOptions(Group):
    """Folds"""

    folds: int = option(5, v.whole(2, 100), "K", "Number of folds.")
    group: str | None = option(None, v.name, "COL", "Keep rows with the same value in one fold.")
    time: str | None = option(None, v.name, "COL", "Test on later rows than those trained on.")

    def check(self) -> None:
        if self.group:
            self.refuse("and --group exclude each other, since a group may span all times", "time")
