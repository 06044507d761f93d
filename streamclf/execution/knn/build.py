"""Builds a k-NN index: each block's rows, in order, as one chunk."""

from itertools import starmap

from streamclf.errors import OptionError
from streamclf.execution.passes.groundwork import Groundwork, lay_groundwork
from streamclf.execution.passes.second_pass import EncodedBlock, SecondPass
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.features.text import TextEncoder
from streamclf.models.model import Model
from streamclf.models.neighbors.index import Index, IndexFacts, as_chunk, pack_chunk
from streamclf.options import NeighborOptions
from streamclf.readers.batch import Corpus
from streamclf.store.model import finish_file, load_model, start_file


def _chunk(encoded: EncodedBlock) -> Arrays:
    targets = encoded.targets() if encoded.model.classes else None
    return pack_chunk(encoded.rows, encoded.row_numbers, targets, encoded.spill.ids)


def build_index(job: Job, corpus: Corpus, spec: FitSpec, options: NeighborOptions) -> Model:
    return index_rows(job, lay_groundwork(job, corpus, spec), options)


def index_rows(job: Job, ground: Groundwork, options: NeighborOptions) -> Model:
    """The model's file is in the job's workspace, and must be kept before the job ends."""
    scan, _, model, naming_sources = ground
    encoder = model.encoder
    if encoder.sparse and options.metric == "manhattan":
        raise OptionError("--metric manhattan needs dense rows of numbers.")
    facts = IndexFacts(
        metric=options.metric or ("cosine" if encoder.unit_rows else "euclidean"),
        width=encoder.width + encoder.spare_columns,
        sparse=encoder.sparse,
        unit_rows=encoder.unit_rows,
        id_type=max(scan.stats.id_types, default=None),  # text, unless all are integers
        rows=scan.stats.rows,
        first_rows=[block.first_row for block in scan.blocks],
        counts_unknown=isinstance(encoder, TextEncoder) and encoder.counts_unknown,
    )
    encoding = SecondPass(job, "index", scan, model, naming_sources)
    with job.workspace.create("model/knn") as file:
        writer = start_file(file, starmap(as_chunk, enumerate(encoding.in_order(_chunk))))
        finish_file(writer, encoding.named_model(), {"kind": Index.kind, **facts._asdict()})
    return load_model(job.workspace.source("model/knn"), held=False)
