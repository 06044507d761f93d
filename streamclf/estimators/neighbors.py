"""Exact k-nearest neighbours."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, Unpack, overload

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.estimators.classifier import Classifier
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.dask_collections import lasting_folder
from streamclf.execution.knn.build import build_index
from streamclf.execution.knn.search import Searching
from streamclf.execution.passes.spec import NEIGHBORS
from streamclf.execution.predict.delivery import Summary
from streamclf.execution.runtime.executor import is_lazy
from streamclf.execution.runtime.job import Job
from streamclf.locations import absolute
from streamclf.models.model import Model
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.neighbors.index import Index
from streamclf.models.results import BatchPrediction, Formatter, NeighborLists, Predictions
from streamclf.options import NeighborOptions, RowOptions, RunOptions, TextOptions
from streamclf.options.keywords import ForNeighbors
from streamclf.options.values import Path
from streamclf.readers.batch import Batch, Corpus
from streamclf.store.atomic import copy_file
from streamclf.store.container import ArrayFile
from streamclf.store.model import load_model


class _DistancesAndRows:
    def question(self, model: Model, batch: Batch) -> None:
        return None

    def format(self, prediction: BatchPrediction) -> Array:
        """[queries, 2, k]. Row numbers are far below 2^53, so floats hold them exactly."""
        assert isinstance(prediction.evidence, Votes)
        neighbors = prediction.evidence.neighbors
        return np.stack([neighbors.distances, np.where(neighbors.found, neighbors.rows, -1)], 1)


class KNeighborsClassifier(Classifier):
    """The majority label among the k nearest training rows, which stay on disk.

    >>> model = KNeighborsClassifier(k=1).fit([[0.0], [10.0]], ["low", "high"])
    >>> model.predict([[2.0]]).tolist()
    ['low']

    Its keywords are the options of `streamclf train`, with underscores for dashes. `k` and `vote`
    may be changed after fitting.
    """

    kind = "knn"
    groups = (NeighborOptions, TextOptions, RowOptions, RunOptions)
    needs = NEIGHBORS
    k: int
    vote: str

    def __init__(self, **options: Unpack[ForNeighbors]) -> None:
        self._store(options)

    @property
    def _index(self) -> Index:
        assert isinstance(self._model.classifier, Index)
        return self._model.classifier

    def fit(self, X: Any, y: Any = None, *, output: Path | None = None) -> Self:
        """Index a corpus, or texts or numbers `X` with labels `y`.

        The index is written to `output`. Without one, a large index lives in the work directory for
        as long as the model is in use.
        """
        corpus = as_corpus(X, y)
        spec, options = self._spec(corpus), self._options(NeighborOptions)
        return self._fit(
            [corpus], spec, output, lambda job: build_index(job, corpus, spec, options)
        )

    def _keep(self, model: Model, output: str | None, job: Job) -> Model:
        assert isinstance(model.classifier, Index)
        source = model.location
        if not source:
            return super()._keep(model, output, job)
        folder = None if output else lasting_folder(job.run)
        location = folder.workspace.path("knn") if folder else absolute(output or "")
        copy_file(source, location, durable=True)
        index = replace(model.classifier, file=ArrayFile(location, held=True))
        if folder:
            weakref.finalize(index, folder.remove)
        return replace(model, classifier=index)

    def save(self, path: Path) -> None:
        voting = self._examiner().voting
        self.model_ = replace(
            self._model, options={**self._model.options, "k": voting.k, "vote": voting.vote}
        )
        super().save(path)
        if self.model_.location == absolute(path):  # the index has moved within its file
            self.model_ = load_model(self._location(path))

    def _examiner(self, k: int | None = None) -> Searching:
        options, metric = self._options(NeighborOptions), self._index.facts.metric
        if options.metric not in (None, metric):
            raise OptionError(f"The index was built for the {metric} metric. Fit it again.")
        return Searching(options if k is None else options.replace(k=k))

    def _deliver(
        self,
        formatter: Formatter[pa.Table],
        corpus: Corpus,
        destination: tuple[Path | None, bool, bool],
        k: int | None = None,
        results: float = 1,
    ) -> pa.Table | Summary:
        if not isinstance(formatter, Predictions):  # the others show the neighbours
            results = max(results, self._examiner(k).growth_of_ids(self._model))
        return super()._deliver(formatter, corpus, destination, k, results)

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[Array, Array]:
        """Distances and training row numbers, each [queries, k], nearest first.

        Places that no row takes hold infinity and -1.
        """
        empty = np.empty((0, 2, min(self._examiner(k).voting.k, self._index.facts.rows)))
        found = self._array(_DistancesAndRows(), empty, as_corpus(X) if is_lazy(X) else X, k=k)
        return found[:, 0], np.nan_to_num(found[:, 1], nan=-1).astype(np.int64)

    @overload
    def neighbors(self, data: Any, output: None = None, *, k: int | None = ...) -> pa.Table: ...
    @overload
    def neighbors(
        self,
        data: Any,
        output: Path,
        *,
        k: int | None = ...,
        shards: bool = ...,
        verbatim: bool = ...,
    ) -> Summary: ...
    def neighbors(
        self,
        data: Any,
        output: Path | None = None,
        *,
        k: int | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> pa.Table | Summary:
        """As `predictions`, with each query's neighbours: row number, id, label and distance."""
        corpus = as_corpus(data)
        return self._deliver(
            NeighborLists(corpus.columns.id), corpus, (output, shards, verbatim), k
        )

    def evaluate_each(
        self, data: Any, y: Any = None, *, ks: Sequence[int], report: Path | None = None
    ) -> list[dict[str, Any]]:
        """As `evaluate` for several values of k, from one search. A report shows the first."""
        ks = [self._examiner(k).voting.k for k in ks]
        return [
            {"k": k, **each}
            for k, each in zip(ks, self._evaluate(as_corpus(data, y), ks, report), strict=True)
        ]
