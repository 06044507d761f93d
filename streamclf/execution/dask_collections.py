"""Results for a Dask bag, DataFrame or array, as a lazy collection like it."""

import atexit
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

lazy import dask
lazy import dask.array as da
lazy import dask.bag as db
lazy import dask.dataframe as dd
lazy import pandas

from streamclf.execution.broadcasting import file_in_place, load_ready
from streamclf.execution.dask_corpus import empty_frame, in_whole_rows, kind_of
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.cluster import open_cluster
from streamclf.execution.runtime.executor import is_lazy
from streamclf.locations import Location
from streamclf.models.model import Model
from streamclf.options import RunOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.store.job_folders import JobFolder
from streamclf.store.model import write_model

_copies: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()


def lasting_folder(run: RunOptions) -> JobFolder:
    """Scratch space that outlives a job, until this process ends."""
    folder = JobFolder.create(
        Location(run.work_dir or tempfile.gettempdir(), run.storage_options), {"purpose": None}
    )
    atexit.register(folder.remove)
    return folder


def _copy_of(model: Model, run: RunOptions) -> str:
    if model not in _copies:
        workspace = lasting_folder(run).workspace
        with workspace.create("broadcast/model") as file:
            write_model(file, model)
        _copies[model] = workspace.path("broadcast/model")
    return _copies[model]


def broadcast_lazily(model: Model, run: RunOptions) -> Broadcast[Model]:
    """For graphs that run later. They carry the model's path, and each worker loads it once."""
    path, checksum = file_in_place(model) or (_copy_of(model, run), None)
    with open_cluster(RunOptions(cluster_timeout=run.cluster_timeout), use_active=True) as cluster:
        if cluster:
            cluster.check_reach([path])
    return Broadcast(model.ready(), f"{path} {checksum}", partial(load_ready, path, checksum))


def _on_frame(function: Callable[[Any], Any], name: Any, part: Any) -> Any:
    result = function(part)
    if result.ndim == 1:
        return pandas.Series(result, part.index, name=name, dtype=result.dtype)
    return pandas.DataFrame(result, part.index, columns=name)


def _on_bag(function: Callable[[Any], Any], part: Iterable[Any]) -> list[Any]:
    result = function(list(part))
    return result.tolist() if result.ndim == 1 else list(result)


def map_rows(collection: Any, function: Callable[[Any], Any], empty: Any, name: Any) -> Any:
    """A like collection of `function(partition)`, whose rows are shaped as those of `empty`."""
    if kind_of(collection) == "bag":
        return collection.map_partitions(partial(_on_bag, function))
    if kind_of(collection) == "frame":
        meta = _on_frame(lambda part: empty, name, empty_frame(collection))
        return collection.map_partitions(partial(_on_frame, function, name), meta=meta)
    array = in_whole_rows(collection)
    axes = {1: {"new_axis": 1}, 0: {}, -1: {"drop_axis": 1}}[empty.ndim - array.ndim]
    return array.map_blocks(
        function, chunks=(array.chunks[0], *empty.shape[1:]), meta=empty, **axes
    )


def _on_list(function: Callable[[Any], Any], part: Iterable[Any]) -> Any:
    return function(list(part))


def filter_partitions(collection: Any, function_for: Callable[[int], Any]) -> Any:
    """A like collection of some of the rows. Each numbered partition has its own function."""
    kind = kind_of(collection)
    whole = in_whole_rows(collection) if kind == "array" else collection
    parts = []
    for number, part in enumerate(getattr(own := whole.to_delayed(), "flat", own)):
        function = function_for(number)
        function = partial(_on_list, function) if kind == "bag" else function
        parts.append(dask.delayed(function, pure=False)(part))
    if kind == "bag":
        return db.from_delayed(parts)
    if kind == "frame":
        divisions = whole.divisions if whole.npartitions == len(parts) else None
        known = divisions if whole.known_divisions else None
        return dd.from_delayed(parts, empty_frame(whole), known, verify_meta=False)
    shape = float("nan"), *whole.shape[1:]
    return da.concatenate([da.from_delayed(p, shape, whole.dtype) for p in parts])


def _each_batch(
    function: Callable[[Batch], Any], request: Request, splits: Iterable[Any]
) -> Iterator[Any]:
    return (function(block.parse()) for split in splits for block in split.blocks(request))


def map_batches(corpus: Corpus, request: Request, function: Callable[[Batch], Any]) -> Any:
    """A lazy bag with `function(batch)` for each batch of a corpus."""
    splits = [
        dask.delayed(list)([split]) if is_lazy(split) else dask.delayed(partial(list, [split]))()
        for split in corpus.splits(request)
    ]
    return db.from_delayed(splits).map_partitions(partial(_each_batch, function, request))
