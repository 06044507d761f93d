"""Builds a k-NN index: each block's rows, in order, as one chunk."""

from dataclasses import dataclass, replace

from streamclf.errors import OptionError
from streamclf.execution.encoding import Encoded, encode
from streamclf.execution.fitting import Brief, lay_groundwork
from streamclf.execution.job import Job
from streamclf.features.text import TextEncoder
from streamclf.options import NeighborOptions
from streamclf.readers.batch import Corpus
from streamclf.store.index import Index, pack_chunk
from streamclf.store.model import Model
from streamclf.store.workspace import Workspace


@dataclass(frozen=True)
class _ChunkWriter:
    workspace: Workspace

    def __call__(self, encoded: Encoded) -> None:
        numbers = encoded.part.first_row + encoded.spill.places
        arrays = pack_chunk(encoded.rows, numbers, encoded.targets(), encoded.spill.ids)
        self.workspace.write(f"index/{encoded.part.name}", arrays)


def build_index(job: Job, corpus: Corpus, brief: Brief, options: NeighborOptions) -> Model:
    """The index is in the job's workspace, so the model must be saved before the job ends."""
    ground = lay_groundwork(job, corpus, brief)
    encoder, census = ground.model.encoder, ground.scan.census
    is_text = isinstance(encoder, TextEncoder)
    sparse = isinstance(encoder, TextEncoder) or encoder.sparse
    if sparse and options.metric == "manhattan":
        raise OptionError("--metric manhattan needs dense rows of numbers.")
    model, _ = encode(
        job, "index", ground.scan, ground.model, _ChunkWriter(job.workspace), ground.sources
    )
    job.workspace.delete_group(ground.scan.group)
    meta = {
        "metric": options.metric or ("cosine" if is_text else "euclidean"),
        "width": encoder.width,
        "sparse": sparse,
        "id_type": max(census.id_types, default=None),  # text, unless all are integers
        "first_rows": [part.first_row for part in ground.scan.parts],
    }
    chunks = [(job.workspace.open(f"index/{part.name}"), "") for part in ground.scan.parts]
    return replace(model, classifier=Index(meta, chunks))
