"""A block as it waits on disk between the two passes."""

from typing import NamedTuple

from streamclf.arrays import Array
from streamclf.features.encoder import Arrays, Prepared
from streamclf.features.registry import ENCODERS
from streamclf.readers.labels import Labels
from streamclf.spaces import FeatureSpace
from streamclf.store.workspace import Workspace

_LABEL_ARRAYS = ("offsets", "codes", "present")


class Spill(NamedTuple):
    """The rows of one block that are used."""

    inputs: Prepared
    space: FeatureSpace
    places: Array  # among the block's rows
    labels: Labels | None
    weights: Array
    ids: Arrays

    def write(self, workspace: Workspace, name: str) -> None:
        arrays = {f"inputs/{key}": array for key, array in self.inputs.pack().items()}
        arrays |= {f"ids/{key}": array for key, array in self.ids.items()}
        arrays |= {"places": self.places, "weights": self.weights}
        labels = self.labels._asdict() if self.labels else {}
        arrays |= {key: labels.pop(key) for key in _LABEL_ARRAYS if labels}
        workspace.write(name, arrays, {"space": self.space, "labels": labels})

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> "Spill":
        file = workspace.open(name)
        space, labels = FeatureSpace(*file.meta["space"]), file.meta["labels"] or None
        inputs = ENCODERS[space.kind].unpack_prepared(file.read("inputs/"))
        labels = labels and Labels(**labels | file.read("", _LABEL_ARRAYS))
        own = file.read("", ["places", "weights"])
        return cls(inputs, space, labels=labels, ids=file.read("ids/"), **own)
