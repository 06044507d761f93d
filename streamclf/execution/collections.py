"""Dask bags, DataFrames and arrays: as training data, and as lazy input and output."""

import atexit
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from streamclf.errors import DataError
from streamclf.execution.bags import is_lazy
from streamclf.execution.cluster import open_cluster
from streamclf.execution.sharing import load_ready
from streamclf.execution.tasks import Shared
from streamclf.options import ColumnOptions, RunOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.index import Index
from streamclf.store.job_folders import JobFolder
from streamclf.store.model import Model

_parked: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()


def kind_of(collection: Any) -> str:
    if hasattr(collection, "chunks"):
        return "array"
    return "frame" if hasattr(collection, "divisions") else "bag"


def _in_whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim > 1 else array


def _partitions(collection: Any) -> list[Any]:
    if kind_of(collection) == "array":
        return list(_in_whole_rows(collection).to_delayed().ravel())
    return list(collection.to_delayed())


def _as_corpus(columns: ColumnOptions, data: Any, labels: Any, weights: Any) -> MemoryCorpus:
    if not hasattr(data, "shape"):  # a bag's partition
        data = list(data)
        if data and labels is None and isinstance(data[0], tuple):
            data, labels = map(list, zip(*data, strict=True))
    return MemoryCorpus(data, labels, weights if weights is None else list(weights), columns)


def _stand_in(data: Any) -> Any:
    """Rows with the right columns. Only a bag must be computed to have some."""
    if kind_of(data) == "bag":
        peeks = (data.take(1, npartitions=count, warn=False) for count in (1, -1))
        return next(filter(None, peeks), ())
    if data.ndim == 1 and data.dtype == object:
        return [""]
    if kind_of(data) == "array":
        return np.zeros((1, *data.shape[1:]), data.dtype)
    return data._meta_nonempty


class DaskCorpus(Corpus):
    """Each partition is read where it is computed."""

    def __init__(self, data: Any, labels: Any, weights: Any, columns: ColumnOptions) -> None:
        self.columns, self._data = columns, data
        self._parts = [_partitions(data), self._alongside(labels), self._alongside(weights)]

    def _alongside(self, values: Any) -> list[Any]:
        """Labels or weights, partitioned as the data is."""
        count = len(_partitions(self._data))
        if values is None:
            return [None] * count
        if kind_of(self._data) == "array" and not np.isnan(self._data.shape[0]):
            import dask.array

            values = dask.array.asarray(values).rechunk({0: self._data.chunks[0]})
        if not is_lazy(values) or len(parts := _partitions(values)) != count:
            raise DataError(
                "Labels and weights must be Dask collections, partitioned as the data is."
            )
        return parts

    def _first_rows(self) -> MemoryCorpus:
        sample = _stand_in(self._data)
        filler = [None if parts[0] is None else [1] * len(sample) for parts in self._parts[1:]]
        return _as_corpus(self.columns, sample, *filler)

    def has_labels(self) -> bool:
        return self._first_rows().has_labels()

    def request(self, remembered: Request, *, labelled: bool) -> Request:
        return self._first_rows().request(remembered, labelled=labelled)

    def splits(self, request: Request) -> list[Any]:
        import dask

        convert = dask.delayed(partial(_as_corpus, self.columns))
        return [convert(*parts) for parts in zip(*self._parts, strict=True)]


def lasting_folder(run: RunOptions) -> JobFolder:
    """Scratch space that outlives a job, until this process ends."""
    folder = JobFolder.create(run.work_dir or tempfile.gettempdir(), {"purpose": None})
    atexit.register(folder.remove)
    return folder


def share_lazily(model: Model, run: RunOptions) -> Shared[Model]:
    """For graphs that run later. They carry the model's path, and each worker loads it once."""
    path = model.classifier.location if isinstance(model.classifier, Index) else None
    if not path and model not in _parked:
        workspace = lasting_folder(run).workspace
        with workspace.create("shared/model") as file:
            model.write(file)
        _parked[model] = workspace.path("shared/model")
    path = path or _parked[model]
    with open_cluster(RunOptions(cluster_timeout=run.cluster_timeout), use_active=True) as cluster:
        if cluster:
            cluster.check([path])
    return Shared(model.ready(), f"{path} {id(model)}", partial(load_ready, path))


def _on_frame(function: Callable[[Any], Any], name: Any, part: Any) -> Any:
    import pandas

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
        meta = _on_frame(lambda part: empty, name, collection._meta)
        return collection.map_partitions(partial(_on_frame, function, name), meta=meta)
    array = _in_whole_rows(collection)
    axes = {1: {"new_axis": 1}, 0: {}, -1: {"drop_axis": 1}}[empty.ndim - array.ndim]
    return array.map_blocks(
        function, chunks=(array.chunks[0], *empty.shape[1:]), meta=empty, **axes
    )


def _each_batch(
    function: Callable[[Batch], Any], request: Request, splits: Iterable[Any]
) -> Iterator[Any]:
    return (function(block.parse()) for split in splits for block in split.blocks(request))


def map_batches(corpus: Corpus, request: Request, function: Callable[[Batch], Any]) -> Any:
    """A lazy bag with `function(batch)` for each batch of a corpus."""
    import dask
    import dask.bag

    splits = [
        dask.delayed(list)([split]) if is_lazy(split) else dask.delayed(partial(list, [split]))()
        for split in corpus.splits(request)
    ]
    return dask.bag.from_delayed(splits).map_partitions(partial(_each_batch, function, request))
