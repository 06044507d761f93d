"""Pass 1: read each block once, tokenise it, spill it, and count what is in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Rows, SparseRows, Strings, byte_count, pack_rows, unpack_rows
from streamclf.execution.census import BlockCount, Census
from streamclf.execution.counting import write_counts
from streamclf.execution.job import Job
from streamclf.features import numbers
from streamclf.features.counts import is_among
from streamclf.features.terms import count_terms
from streamclf.features.tokens import Tokens, tokenise
from streamclf.kernels.rows import take_rows
from streamclf.options import RowOptions, TextOptions
from streamclf.readers.batch import Batch, Corpus, Labels, Request
from streamclf.store.index import pack_ids
from streamclf.store.workspace import Workspace


class Part(NamedTuple):
    """A block that has been spilled."""

    name: str
    first_row: int  # among all rows of the input
    first_kept: int  # among the rows that are used
    size: int  # bytes of input


class Spill(NamedTuple):
    """The rows of one block that are used."""

    inputs: Tokens | Rows
    places: Array  # among the block's rows
    labels: Labels | None
    weights: Array
    ids: Mapping[str, Array]

    def write(self, workspace: Workspace, name: str) -> None:
        inputs = self.inputs.pack() if isinstance(self.inputs, Tokens) else pack_rows(self.inputs)
        arrays = {f"inputs/{key}": array for key, array in inputs.items()}
        arrays |= {f"ids/{key}": array for key, array in self.ids.items()}
        arrays |= {"places": self.places, "weights": self.weights}
        meta = None
        if labels := self.labels:
            arrays |= {"offsets": labels.offsets, "codes": labels.codes, "present": labels.present}
            meta = {"names": labels.names, "listed": labels.listed}
        workspace.write(name, arrays, meta)

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> "Spill":
        file = workspace.open(name)
        inputs, own = file.read("inputs/"), file.read("", ["places", "weights"])
        labels = file.meta and Labels(**file.meta | file.read("", ["offsets", "codes", "present"]))
        rows = Tokens.unpack(inputs) if "word_ids" in inputs else unpack_rows(inputs)
        return cls(rows, labels=labels, ids=file.read("ids/"), **own)


def _take(inputs: Tokens | Rows, rows: Array) -> Tokens | Rows:
    return inputs.take(rows) if isinstance(inputs, Tokens) else take_rows(inputs, rows)


def row_prints(inputs: Tokens | Rows) -> Array:
    """A fingerprint of each row's contents, so that copies of a row are chosen together."""
    return inputs.row_prints() if isinstance(inputs, Tokens) else numbers.row_prints(inputs)


def count_block(
    workspace: Workspace, group: str, name: str, tokens: Tokens, options: TextOptions
) -> int:
    """Write the block's document frequencies, and return their number."""
    counts = count_terms(tokens, options).document_frequency()
    write_counts(workspace, f"{group}/{name}", counts)
    return len(counts.keys)


@dataclass(frozen=True)
class Scanner:
    workspace: Workspace
    group: str
    text: TextOptions
    rows: RowOptions
    keep_punctuation: bool  # in the tokens, even if it makes no terms under these options
    counting: bool = False  # whether to gather what fitting an encoder needs
    keep_unlabelled: bool = False

    def _spill(self, batch: Batch, usable: Array) -> Spill:
        inputs: Any = batch.inputs
        if isinstance(inputs, Strings):
            punctuation = self.text.punctuation or self.keep_punctuation
            inputs = tokenise(inputs, self.text.replace(punctuation=punctuation))
        if self.rows.sample < 1:
            usable = usable & is_among(row_prints(inputs), self.rows.sample, self.rows.seed)
        places = np.flatnonzero(usable)
        if len(places) < len(batch):
            inputs = _take(inputs, places)
        weights = np.ones(len(batch), np.float32) if batch.weights is None else batch.weights
        ids = {} if batch.ids is None else pack_ids(batch.ids.take(places))
        return Spill(
            inputs, places, batch.labels and batch.labels.take(places), weights[places], ids
        )

    def _describe(self, batch: Batch, spill: Spill, census: Census) -> None:
        inputs = spill.inputs
        if isinstance(inputs, Tokens):
            census.forms, census.entries = ["text"], len(inputs.word_ids)
        elif isinstance(inputs, SparseRows):
            census.forms, census.entries = ["sparse"], len(inputs.columns)
            census.width = batch.width or int(inputs.columns.max(initial=0)) + 1
        else:
            census.forms, census.entries = [f"{inputs.shape[1]} numbers"], inputs.size
            census.width = inputs.shape[1]
        if batch.ids is not None:
            census.id_types = ["integer" if _are_integers(batch.ids) else "text"]
        if labels := spill.labels:
            counts = np.bincount(labels.codes, minlength=len(labels.names)).tolist()
            census.class_rows = +Counter(dict(zip(labels.names, counts, strict=True)))
            census.label_types, census.multilabel = [batch.label_type], labels.listed

    def _count(self, name: str, inputs: Tokens | Rows, census: Census) -> None:
        if isinstance(inputs, Tokens):
            census.counted_keys = count_block(self.workspace, "counts", name, inputs, self.text)
        else:
            self.workspace.write(f"moments/{name}", numbers.Moments.of(inputs)._asdict())

    def __call__(self, batch: Batch, name: str) -> dict[str, Any]:
        usable = batch.readable
        if batch.labels and not self.keep_unlabelled:
            usable = usable & batch.labels.present
        census = Census(skipped=batch.skipped)
        census.unlabelled = int(np.count_nonzero(batch.readable & ~usable))
        spill = self._spill(batch, usable)
        census.parts = [BlockCount(name, len(batch), len(spill.places), byte_count(batch.inputs))]
        if len(spill.places):
            self._describe(batch, spill, census)
            census.check()
            spill.write(self.workspace, f"{self.group}/{name}")
            if self.counting:
                self._count(name, spill.inputs, census)
        return census.to_json()


def _are_integers(ids: pa.Array) -> bool:
    return pa.types.is_integer(ids.type) and ids.type != pa.uint64()


def _fold(censuses: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return Census.total(censuses).to_json()


class Scan(NamedTuple):
    group: str
    census: Census
    parts: list[Part]


def scan(job: Job, corpus: Corpus, request: Request, scanner: Scanner) -> Scan:
    group = scanner.group
    with job.phase(f"Reading the {group} data", corpus.size, "B"):
        census = Census.total(
            job.map_blocks(group, [scanner], corpus.splits(request), request, _fold)
        )
    census.report(f"{group} data")
    parts, first_row, first_kept = [], 0, 0
    for name, read, kept, size in census.parts:
        if kept:
            parts.append(Part(name, first_row, first_kept, size))
        first_row, first_kept = first_row + read, first_kept + kept
    return Scan(group, census, parts)
