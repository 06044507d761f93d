"""Fits a vectoriser, and writes a corpus as sparse shards."""

from dataclasses import dataclass

from streamclf.arrays import SparseRows
from streamclf.execution.encoding import Encoded, encode
from streamclf.execution.exporting import publish, shard_names
from streamclf.execution.fitting import Brief, lay_groundwork
from streamclf.execution.job import Job
from streamclf.features.text import TextEncoder
from streamclf.readers.batch import Corpus
from streamclf.store.index import unpack_ids
from streamclf.store.model import Model
from streamclf.store.vectors import DICTIONARY, VECTORISER, write_dictionary, write_shard
from streamclf.store.workspace import Workspace


@dataclass(frozen=True)
class _ShardWriter:
    workspace: Workspace

    def __call__(self, encoded: Encoded) -> str:
        encoder = encoded.model.encoder
        spill = encoded.spill
        name = f"shards/{encoded.part.name}"
        assert isinstance(encoder, TextEncoder)
        numbers = encoded.part.first_row + spill.places
        ids = unpack_ids(spill.ids) if spill.ids else None
        with self.workspace.create(name) as file:
            write_shard(
                file, SparseRows(*encoded.rows), encoder.exported_width, numbers, spill.labels, ids
            )
        return name


def _discard(encoded: Encoded) -> None:
    """Without an output, pass 2 runs only to spell the terms."""


def vectorise(job: Job, corpus: Corpus, brief: Brief, output: str | None) -> Model:
    ground = lay_groundwork(job, corpus, brief)
    store = _ShardWriter(job.workspace) if output else _discard
    model, shards = encode(
        job, "shards", ground.scan, ground.model, store, ground.sources, exporting=True
    )
    if not output:
        return model
    assert isinstance(model.encoder, TextEncoder)
    with job.phase("Writing"):
        with job.workspace.create("shards/vectoriser") as file:
            model.write(file)
        with job.workspace.create("shards/dictionary") as file:
            write_dictionary(file, model.encoder)
        names = shard_names(shards, "npz") | {
            "shards/vectoriser": VECTORISER,
            "shards/dictionary": DICTIONARY,
        }
        publish(job, output, names, ground.scan.census.rows)
    return model
