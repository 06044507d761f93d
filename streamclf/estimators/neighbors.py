"""Exact k-nearest neighbours."""

import copy
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, Unpack, overload

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array
from streamclf.errors import ModelError, OptionError
from streamclf.estimators.classifier import Classifier
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.dask_collections import lasting_folder
from streamclf.execution.knn.build import build_index
from streamclf.execution.knn.search import Searching
from streamclf.execution.knn.self_join import IndexedRows, OwnNeighborLists, SelfJoin
from streamclf.execution.passes.spec import NEIGHBORS, FitSpec
from streamclf.execution.predict.delivery import Summary
from streamclf.execution.runtime.executor import is_lazy
from streamclf.execution.runtime.job import Job
from streamclf.locations import absolute
from streamclf.models.model import Model
from streamclf.models.neighbors.evidence import Votes
from streamclf.models.neighbors.index import Index
from streamclf.models.results import BatchPrediction, Formatter, NeighborLists, Predictions
from streamclf.options import NeighborOptions, RowOptions, RunOptions, TextOptions
from streamclf.options.evaluation import ThresholdOptions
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

    Its keywords are the options of `streamclf train`, with underscores for dashes. `k`, `vote` and
    `max_distance` may be changed after fitting. With `no_label`, it only finds neighbours.
    """

    kind = "knn"
    groups = (NeighborOptions, TextOptions, RowOptions, RunOptions)
    needs = NEIGHBORS
    k: int
    vote: str
    max_distance: float | None
    no_label: bool
    _search: Searching | None = None  # in a copy that lists neighbours, and holds no vote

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
        if y is not None and self._options(NeighborOptions).no_label:
            raise OptionError("y and no_label exclude each other.")
        corpus = as_corpus(X, y)
        spec, options = self._spec(corpus), self._options(NeighborOptions)
        return self._fit(
            [corpus], spec, output, lambda job: build_index(job, corpus, spec, options)
        )

    def _spec(self, corpus: Corpus, earlier: Model | None = None, **details: Any) -> FitSpec:
        spec = super()._spec(corpus, earlier, **details)
        options = self._options(NeighborOptions)
        # Otherwise texts that differ only in words of their own would count as duplicates.
        keeps_all = options.no_label or options.max_distance is not None
        spec = replace(spec, needs=replace(spec.needs, keeps_single_terms=keeps_all))
        if not options.no_label:
            return spec
        corpus.columns.refuse("and --no-label exclude each other", "label", "label_separator")
        if getattr(corpus, "classes", None):
            raise OptionError("--class and --no-label exclude each other.")
        return replace(spec, labelled=False)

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
        voting = self._searching(Searching).voting
        changeable = {"k": voting.k, "vote": voting.vote, "max_distance": voting.max_distance}
        self.model_ = replace(self._model, options={**self._model.options, **changeable})
        super().save(path)
        if self.model_.location == absolute(path):  # the index has moved within its file
            self.model_ = load_model(self._location(path))

    def _searching(self, kind: type[Searching], **changes: Any) -> Searching:
        options, facts = self._options(NeighborOptions), self._index.facts
        if options.metric not in (None, facts.metric):
            raise OptionError(f"The index was built for the {facts.metric} metric. Fit it again.")
        given = {name: value for name, value in changes.items() if value is not None}
        return kind(options.replace(**given), 0 if facts.sparse else facts.width)

    def _examiner(self, k: int | None = None) -> Searching:
        if not (self._search or self._model.classes):
            raise ModelError(
                "This index was built with --no-label, so it has no labels to predict. Use"
                " neighbors, or train again with labels."
            )
        return self._search or self._searching(Searching, k=k)

    def _for_search(self, data: Any, k: int | None, max_distance: float | None) -> Self:
        kind, searcher = SelfJoin if data is None else Searching, copy.copy(self)
        searcher._search = self._searching(kind, k=k, max_distance=max_distance)
        return searcher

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

    def kneighbors(
        self, X: Any = None, k: int | None = None, *, max_distance: float | None = None
    ) -> tuple[Array, Array]:
        """Distances and training row numbers, each [queries, k], nearest first.

        Places that no row takes hold infinity and -1. Without `X`, the queries are the indexed
        rows, and none is its own neighbour.
        """
        searcher, rows = self._for_search(X, k, max_distance), self._index.facts.rows
        if X is None:
            X, rows = IndexedRows(self._model), rows - 1
        empty = np.empty((0, 2, min(searcher._examiner().voting.k, rows)))
        found = searcher._array(_DistancesAndRows(), empty, as_corpus(X) if is_lazy(X) else X)
        return found[:, 0], np.nan_to_num(found[:, 1], nan=-1).astype(np.int64)

    @overload
    def neighbors(
        self,
        data: Any = None,
        output: None = None,
        *,
        k: int | None = ...,
        max_distance: float | None = ...,
    ) -> pa.Table: ...
    @overload
    def neighbors(
        self,
        data: Any = None,
        output: Path = ...,
        *,
        k: int | None = ...,
        max_distance: float | None = ...,
        shards: bool = ...,
        verbatim: bool = ...,
    ) -> Summary: ...
    def neighbors(
        self,
        data: Any = None,
        output: Path | None = None,
        *,
        k: int | None = None,
        max_distance: float | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> pa.Table | Summary:
        """As `predictions`, with each query's neighbours: row number, id, label and distance.

        Without `data`, each indexed row's own number, id and label, and its other neighbours.
        """
        corpus = IndexedRows(self._model) if data is None else as_corpus(data)
        formatter = OwnNeighborLists() if data is None else NeighborLists(corpus.columns.id)
        searcher = self._for_search(data, k, max_distance)
        return searcher._deliver(formatter, corpus, (output, shards, verbatim))

    def evaluate_each(
        self,
        data: Any,
        y: Any = None,
        *,
        ks: Sequence[int],
        report: Path | None = None,
        positive: Any = None,
        precision: float | None = None,
        recall: float | None = None,
    ) -> list[dict[str, Any]]:
        """As `evaluate` for several values of k, from one search. A report shows the first."""
        ks = [self._examiner(k).voting.k for k in ks]
        options = ThresholdOptions(positive, precision, recall)
        results = self._evaluate(as_corpus(data, y), ks, report, options)
        return [{"k": k, **each} for k, each in zip(ks, results, strict=True)]
