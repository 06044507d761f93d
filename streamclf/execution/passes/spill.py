"""A block as it waits on disk between the two passes."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of
from streamclf.features.counts import narrowest
from streamclf.features.encoder import Arrays, Prepared
from streamclf.features.registry import ENCODERS
from streamclf.readers.labels import Labels
from streamclf.spaces import FeatureSpace
from streamclf.store.workspace import Workspace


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
        arrays |= {"gaps": narrowest(np.diff(self.places, prepend=0)), "weights": self.weights}
        labels = self.labels._asdict() if self.labels else {}
        if labels:
            arrays["lengths"] = narrowest(np.diff(labels.pop("offsets")))
            arrays |= {"codes": narrowest(labels.pop("codes")), "present": labels.pop("present")}
        workspace.write(name, arrays, {"space": self.space, "labels": labels})

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> Spill:
        file = workspace.open(name)
        space, labels = FeatureSpace(*file.meta["space"]), file.meta["labels"] or None
        inputs = ENCODERS[space.kind].unpack_prepared(file.read("inputs/"))
        if labels:
            lengths, codes, present = file.read("", ["lengths", "codes", "present"]).values()
            labels |= {"offsets": offsets_of(lengths), "codes": codes.astype(np.int32)}
            labels = Labels(**labels, present=present)
        gaps, weights = file.read("", ["gaps", "weights"]).values()
        return cls(inputs, space, offsets_of(gaps)[1:], labels, weights, file.read("ids/"))
