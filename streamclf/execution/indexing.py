"""Builds a k-NN index: each block's rows, in order, as one chunk."""

from functools import partial
from itertools import count

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.execution.encoding import Encoded, encode
from streamclf.execution.fitting import Brief, Groundwork, lay_groundwork
from streamclf.execution.job import Job
from streamclf.features.text import TextEncoder
from streamclf.options import NeighborOptions
from streamclf.readers.batch import Corpus
from streamclf.store.container import ArrayWriter
from streamclf.store.index import chunk_prefix, pack_chunk
from streamclf.store.model import Model, load_model
from streamclf.store.workspace import Workspace


def _chunk(encoded: Encoded) -> dict[str, Array]:
    numbers = encoded.part.first_row + encoded.spill.places
    return pack_chunk(encoded.rows, numbers, encoded.targets(), encoded.spill.ids)


def _park_chunk(workspace: Workspace, encoded: Encoded) -> str:
    workspace.write(name := f"index/{encoded.part.name}", _chunk(encoded))
    return name


def _write_chunks(job: Job, ground: Groundwork, writer: ArrayWriter) -> Model:
    """Threads hand their chunks to the writer; a cluster's workers leave them in files."""
    numbers = count()
    pass_two = partial(encode, job, "index", ground.scan, ground.model)

    def add(chunk: dict[str, Array]) -> None:
        writer.add(chunk_prefix(next(numbers)), chunk)

    if not job.cluster:
        return pass_two(_chunk, ground.sources, collect=add)[0]
    model, files = pass_two(partial(_park_chunk, job.workspace), ground.sources)
    with job.phase("Collecting"):
        for name in files:
            add(job.workspace.open(name).read())
    return model


def build_index(job: Job, corpus: Corpus, brief: Brief, options: NeighborOptions) -> Model:
    """The model's file is in the job's workspace, and must be kept before the job ends."""
    ground = lay_groundwork(job, corpus, brief)
    encoder, census = ground.model.encoder, ground.scan.census
    is_text = isinstance(encoder, TextEncoder)
    sparse = isinstance(encoder, TextEncoder) or encoder.sparse
    if sparse and options.metric == "manhattan":
        raise OptionError("--metric manhattan needs dense rows of numbers.")
    meta = {
        "metric": options.metric or ("cosine" if is_text else "euclidean"),
        "width": encoder.width,
        "sparse": sparse,
        "id_type": max(census.id_types, default=None),  # text, unless all are integers
        "first_rows": [part.first_row for part in ground.scan.parts],
        "kind": "knn",
    }
    with job.workspace.create("model/knn") as file:
        writer = ArrayWriter(file, checked=True)
        _write_chunks(job, ground, writer).finish_file(writer, (meta, {}))
    return load_model(job.workspace.source("model/knn"))
