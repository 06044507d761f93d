"""Each row's out-of-fold answer in the order of the input, and the texts of the suspects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, Table, offsets_of, to_arrow
from streamclf.execution.crossval.roster import NO_FOLD, Roster
from streamclf.execution.crossval.testing import answers_file
from streamclf.execution.passes.corpus_stats import BlockStats
from streamclf.execution.passes.first_pass import Scan
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.predict.evaluation import quoted
from streamclf.execution.reduce.tree import concatenate
from streamclf.execution.runtime.blocks import Blocks
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.read_ahead import ordered_map
from streamclf.features.tables.encoder import TableEncoder
from streamclf.features.tables.prepared import texts_of
from streamclf.metrics.folds import Suspect, Verdicts
from streamclf.models.classes import Classes
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.spaces import TEXT
from streamclf.store.workspace import Workspace
from streamclf.store.writers import EncodedTable, Writer

_NO_ANSWERS = {
    "rows": np.empty(0, np.int64),
    **Verdicts(*(np.empty(0, kind) for kind in ("f4", "i4", "f4")))._asdict(),
}
_NO_GUESSES = {"guess_rows": np.empty(0, np.int64), "guesses": np.empty(0, np.int64)}


def _id_type(scan: Scan) -> str:
    return max(scan.stats.id_types, default="text")  # unless all are integers


def _spread(values: pa.Array, places: Array, rows: int) -> pa.Array:
    """The values at their places, and null in the other rows."""
    sources = np.full(rows, -1)
    sources[places] = np.arange(len(places))
    return values.take(to_arrow(sources, sources >= 0))


@dataclass(frozen=True)
class _Records:
    workspace: Workspace
    classes: Classes
    id_name: str | None
    id_type: str

    def _names(self, numbers: Array, offsets: Array | None = None) -> pa.Array:
        names = self.classes.to_arrow(numbers).dictionary_decode()
        if offsets is None or not self.classes.multilabel:
            return names
        return pa.LargeListArray.from_arrays(to_arrow(offsets), names)

    def _answers(self, block: str, folds: Array) -> tuple[Array, dict[str, pa.Array]]:
        """The used rows that were tested, and their fields."""
        files = [answers_file(block, fold) for fold in np.unique(folds[folds != NO_FOLD])]
        nothing = _NO_ANSWERS | (_NO_GUESSES if self.classes.multilabel else {})
        own = concatenate([nothing, *(self.workspace.open(name).read() for name in files)])
        order = np.argsort(own["rows"])
        least, predicted, probability = (own[name][order] for name in Verdicts._fields)
        fields = {
            "label_probability": to_arrow(least, ~np.isnan(least)),
            "predicted_label": self._names(predicted),
            "probability": to_arrow(probability),
        }
        if self.classes.multilabel:
            lengths = np.bincount(own["guess_rows"], minlength=len(folds))[own["rows"][order]]
            guesses = own["guesses"][np.argsort(own["guess_rows"], kind="stable")]
            fields["predicted_labels"] = self._names(guesses, offsets_of(lengths))
        return own["rows"][order], fields

    def table(self, block: BlockStats, first_row: int) -> pa.Table:
        roster = Roster(self.workspace, block.name)
        places, folds = roster["places"], roster.folds if block.kept else np.empty(0, np.int8)
        offsets, labels = roster.labels(self.classes)
        given = {
            "fold": to_arrow(folds.astype(np.int32), folds != NO_FOLD),
            "label": self._names(labels, offsets),
        }
        tested, answers = self._answers(block.name, folds)
        fields = {name: _spread(own, places, block.read) for name, own in given.items()}
        fields |= {name: _spread(own, places[tested], block.read) for name, own in answers.items()}
        if self.id_name:
            name = "id" if self.id_name in ("row", *fields) else self.id_name
            fields = {name: roster.ids(self.id_type), **fields}
        fields = {"row": to_arrow(first_row + np.arange(block.read)), **fields}
        return pa.Table.from_arrays(list(fields.values()), list(fields))


def encoded_records(
    job: Job, scan: Scan, classes: Classes, id_name: str | None, writer: Writer
) -> Iterator[EncodedTable]:
    """A table for each block."""
    records, blocks = _Records(job.workspace, classes, id_name, _id_type(scan)), scan.stats.blocks
    starts = offsets_of([block.read for block in blocks]).tolist()
    filled = [pair for pair in zip(blocks, starts, strict=False) if pair[0].read]
    return ordered_map(lambda own: writer.encode(records.table(*own)), filled, job.stream_threads)


def text_column(ground: Groundwork) -> int | None:
    """The place of the input to quote: in a table, that of the free text with the most terms."""
    scan, encoder = ground.scan, ground.model.encoder
    if scan.stats.space == TEXT:
        return 0
    if not (scan.headings and isinstance(encoder, TableEncoder) and encoder.texts):
        return None
    richest = encoder.text_columns[np.argmax([text.width for text in encoder.texts])]
    return [heading.name for heading in scan.headings].index(encoder.names[richest])


def _quotes(
    wanted: Mapping[str, Mapping[int, int]], column: int, batch: Batch, name: str
) -> dict[int, str]:
    if name not in wanted:
        return {}
    texts = texts_of(batch.inputs, column) if isinstance(batch.inputs, Table) else batch.inputs
    assert isinstance(texts, Strings)
    return {row: quoted(texts, place) for row, place in wanted[name].items()}


def _united(parts: Iterator[dict[int, str]]) -> dict[int, str]:
    return {row: text for part in parts for row, text in part.items()}


def described(
    job: Job,
    corpus: Corpus,
    request: Request,
    scan: Scan,
    column: int | None,
    suspects: Sequence[Suspect],
) -> list[dict[str, Any]]:
    """With their ids. Their splits are read again for the text in `column`, if they can be."""
    wanted: dict[str, dict[int, int]] = defaultdict(dict)  # by block and row: the place in it
    starts = [block.first_row for block in scan.blocks]
    for row, *_ in suspects:
        block = scan.blocks[np.searchsorted(starts, row, "right") - 1]
        wanted[block.name][row] = row - block.first_row
    ids, texts = dict[int, Any](), {}
    for name, places in wanted.items() if request.id else ():
        own = Roster(job.workspace, name).ids(_id_type(scan))
        ids |= {row: {"id": own[place].as_py()} for row, place in places.items()}
    if column is not None and not corpus.reads_once:
        sinks = {int(name.partition(".")[0]): _united for name in wanted}
        parts = Blocks(job, corpus, request).drain(
            partial(_quotes, wanted, column), sinks, None, list
        )
        texts = {row: {"text": text} for row, text in _united(iter(parts)).items()}
    return [
        {"row": own.row} | ids.get(own.row, {}) | own._asdict() | texts.get(own.row, {})
        for own in suspects
    ]
