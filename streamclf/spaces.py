"""What the columns of some rows mean. Rows carry this, so that no model is given another's."""

from typing import NamedTuple

from streamclf.records import record


@record
class FeatureSpace(NamedTuple):
    kind: str  # of the encoder that reads such rows: text or numbers
    sparse: bool = False
    width: int | None = None  # where the source states it
    vectoriser: int | None = None  # the identity of the text encoder that made the rows, if any

    def __str__(self) -> str:
        if self.vectoriser is not None:
            return "the output of vectorize"
        if self.kind != "numbers":
            return self.kind
        return "sparse numbers" if self.sparse else f"rows of {self.width} numbers"


TEXT = FeatureSpace("text")
