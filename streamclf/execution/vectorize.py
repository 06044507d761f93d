"""Fits a vectoriser, and writes a corpus as sparse shards."""

from dataclasses import dataclass

from streamclf.arrays import SparseRows
from streamclf.execution.passes.groundwork import lay_groundwork
from streamclf.execution.passes.second_pass import EncodedBlock, SecondPass
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.publishing import publish, shard_names
from streamclf.execution.runtime.job import Job
from streamclf.features.registry import Vectorising
from streamclf.models.model import Model
from streamclf.models.neighbors.index import unpack_ids
from streamclf.readers.batch import Corpus
from streamclf.store.model import write_model
from streamclf.store.vectors import DICTIONARY, VECTORISER, write_dictionary, write_shard
from streamclf.store.workspace import Workspace


@dataclass(frozen=True)
class _ShardWriter:
    workspace: Workspace

    def __call__(self, encoded: EncodedBlock) -> str:
        encoder = encoded.model.encoder
        spill = encoded.spill
        name = f"shards/{encoded.block.name}"
        assert isinstance(encoder, Vectorising)
        numbers = encoded.row_numbers
        ids = unpack_ids(spill.ids) if spill.ids else None
        with self.workspace.create(name) as file:
            write_shard(
                file, SparseRows(*encoded.rows), encoder.exported_width, numbers, spill.labels, ids
            )
        return name


def _discard(encoded: EncodedBlock) -> str:
    """Without an output, pass 2 runs only to spell the terms."""
    return ""


def vectorise(job: Job, corpus: Corpus, spec: FitSpec, output: str | None) -> Model:
    ground = lay_groundwork(job, corpus, spec)
    encoding = SecondPass(
        job, "shards", ground.scan, ground.model, ground.naming_sources, exporting=True
    )
    store = _ShardWriter(job.workspace) if output else _discard
    shards = encoding.map(store, keep_spills=False)
    model = encoding.named_model()
    if not output:
        return model
    assert isinstance(model.encoder, Vectorising)
    with job.phase("Writing"):
        with job.workspace.create("shards/vectoriser") as file:
            write_model(file, model)
        with job.workspace.create("shards/dictionary") as file:
            write_dictionary(file, model.encoder)
        names = shard_names(shards, "npz") | {
            "shards/vectoriser": VECTORISER,
            "shards/dictionary": DICTIONARY,
        }
        publish(job, output, names, ground.scan.stats.rows)
    return model
