"""All that folds need to know of a block's rows but their inputs. Pass 1 writes it down."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Table
from streamclf.execution.passes.corpus_stats import CorpusStats
from streamclf.execution.passes.first_pass import Scanner
from streamclf.features.tables.prepared import text_prints
from streamclf.models.classes import Classes
from streamclf.models.neighbors.index import pack_ids, unpack_ids
from streamclf.readers.batch import Batch
from streamclf.readers.marks import Groups
from streamclf.store.workspace import Workspace

NO_FOLD = -1  # of the earliest rows, which are only trained on


def _group_prints(groups: Groups) -> Array:
    """0 for a row without a group."""
    names = text_prints(Table.of_numbers(np.empty((0, 0)))._replace(texts=groups.names))
    return np.append(names, np.uint64(0))[groups.codes]


@dataclass(frozen=True)
class RosterScanner(Scanner):
    """Also writes each block's roster, and keeps the ids there."""

    def __call__(self, batch: Batch, name: str) -> CorpusStats:
        spill, stats = self.examine(batch, name)
        assert spill.labels
        places, labels = spill.places, spill.labels
        arrays = {"places": places.astype(np.uint32)}
        arrays |= {"offsets": labels.offsets.astype(np.uint32), "codes": labels.codes}
        if batch.groups:
            arrays["groups"] = _group_prints(batch.groups)[places]
        if batch.times is not None:
            arrays["times"] = batch.times[places]
        if batch.ids is not None:
            arrays |= {f"ids/{key}": array for key, array in pack_ids(batch.ids).items()}
            if len(batch) and not (len(places) or pa.types.is_signed_integer(batch.ids.type)):
                stats.id_types = ["text"]  # rows that are not used are written out too
        self.workspace.write(f"rosters/{name}", arrays, labels.names)
        if len(places):
            spill._replace(ids={}).write(self.workspace, f"{self.group}/{name}")
        return stats


@dataclass(frozen=True)
class Roster:
    """Its arrays have an item for each row that is used, but the ids one for each row."""

    workspace: Workspace
    block: str

    def __getitem__(self, name: str) -> Array:
        """places, groups or times."""
        return self.workspace.open(f"rosters/{self.block}").read("", [name])[name]

    def labels(self, classes: Classes) -> tuple[Array, Array]:
        """(offsets, classes)."""
        file = self.workspace.open(f"rosters/{self.block}")
        offsets, codes = file.read("", ["offsets", "codes"]).values()
        return offsets.astype(np.int64), classes.numbers_of(file.meta)[codes]

    def ids(self, id_type: str) -> pa.Array:
        ids = unpack_ids(self.workspace.open(f"rosters/{self.block}").read("ids/"))
        return ids.cast(pa.int64()) if id_type == "integer" else ids

    @property
    def prints(self) -> Array:
        """Copies of a row have the same."""
        return self.workspace.open(f"prints/{self.block}").read()["prints"]

    def set_prints(self, prints: Array) -> None:
        self.workspace.write(f"prints/{self.block}", {"prints": prints})

    @property
    def groups(self) -> Array:
        """A row without a group is in one with its copies."""
        named = self["groups"]
        return np.where(named, named, self.prints)

    @property
    def folds(self) -> Array:
        return self.workspace.open(f"folds/{self.block}").read()["folds"]

    def set_folds(self, folds: Array) -> None:
        self.workspace.write(f"folds/{self.block}", {"folds": folds.astype(np.int8)})
