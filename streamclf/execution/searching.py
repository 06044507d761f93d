"""Divides a k-NN search by queries and by index chunks, and merges the partial results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamclf.arrays import Rows, row_count
from streamclf.execution.job import Job
from streamclf.execution.tasks import Shared, report_progress
from streamclf.features.text import TextEncoder
from streamclf.kernels.rows import take_rows
from streamclf.models.search import Neighbors, merge_neighbors, search
from streamclf.readers.batch import Batch, Request
from streamclf.store.index import Index
from streamclf.store.model import Model
from streamclf.store.workspace import Workspace

_FEWEST_QUERIES = 1024  # in a task, if there are that many: fewer would not repay reading the index


def _index(model: Model) -> Index:
    assert isinstance(model.classifier, Index)
    return model.classifier


def search_chunks(model: Model, k: int, queries: Rows, span: int = 0, spans: int = 1) -> Neighbors:
    """Among every `spans`-th chunk of the index, from number `span`."""
    index = _index(model)

    def chunks() -> Any:
        for chunk in index.read(index.chunks[span::spans]):
            report_progress(0)  # notices a cancelled job
            yield chunk

    k = min(k, model.training["rows"])
    metric = index.meta["metric"]
    width = index.meta["width"]
    if not isinstance(model.encoder, TextEncoder):
        return search(queries, chunks(), k, metric, width)
    # Texts that share no term are at cosine distance 1, and are not neighbours. Their rows have
    # unit length, so the Euclidean distance follows from the cosine.
    distances, rows = search(queries, chunks(), k, "cosine", width, within=1.0)
    return Neighbors(distances if metric == "cosine" else np.sqrt(2 * distances), rows)


def search_on_threads(
    job: Job, shared: Shared[Model], k: int, name: str, queries: Rows
) -> Neighbors:
    model, count = shared.get(), row_count(queries)
    parts = max(min(job.threads, count // _FEWEST_QUERIES), 1)
    spans = min(-(-job.threads // parts), len(_index(model).chunks))
    stretches = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    tasks = [
        (take_rows(queries, stretch), span, spans) for stretch in stretches for span in range(spans)
    ]
    found = job.map("", lambda task: search_chunks(model, k, *task), tasks)
    merged = [
        merge_neighbors(found[first : first + spans]) for first in range(0, len(found), spans)
    ]
    return Neighbors(*map(np.concatenate, zip(*merged, strict=True)))


def _search_span(
    workspace: Workspace,
    shared: Shared[Model],
    k: int,
    span: int,
    spans: int,
    batch: Batch,
    name: str,
) -> None:
    model = shared.get()
    workspace.write(
        f"partial/{name}.{span}",
        search_chunks(model, k, model.encode(batch), span, spans)._asdict(),
    )


def _merge_spans(workspace: Workspace, spans: int, name: str, queries: Rows) -> Neighbors:
    nearest = Neighbors(**workspace.open(f"partial/{name}.0").read())
    for span in range(1, spans):
        nearest = merge_neighbors(
            [nearest, Neighbors(**workspace.open(f"partial/{name}.{span}").read())]
        )
    return nearest


def search_ahead(
    job: Job, shared: Shared[Model], k: int, splits: Sequence[Any], request: Request
) -> Callable[[str, Rows], Neighbors] | None:
    """With too few queries to occupy the workers, each searches a part of the index.

    Returns the function that then gives a block's neighbours; None if the queries are enough.
    """
    spans = min(-(-job.threads // max(len(splits), 1)), len(_index(shared.get()).chunks))
    if spans == 1 or not job.cluster:
        return None
    functions = [
        partial(_search_span, job.workspace, shared, k, span, spans) for span in range(spans)
    ]
    with job.phase("Searching"):
        job.map_blocks("partial", functions, splits, request)
    return partial(_merge_spans, job.workspace, spans)
