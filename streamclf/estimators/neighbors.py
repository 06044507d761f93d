"""Exact k-nearest neighbours."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.estimators.base import Path
from streamclf.estimators.classifier import Classifier
from streamclf.estimators.inputs import as_corpus
from streamclf.execution import tables
from streamclf.execution.bags import is_lazy
from streamclf.execution.collections import lasting_folder
from streamclf.execution.exporting import Delivery
from streamclf.execution.indexing import build_index
from streamclf.execution.inference import Finding
from streamclf.execution.job import Job
from streamclf.locations import absolute
from streamclf.options import NeighborOptions, RowOptions, RunOptions, TextOptions
from streamclf.store.atomic import copy_file
from streamclf.store.container import ArrayFile
from streamclf.store.index import Index
from streamclf.store.model import Model, load_model


def _distances_and_rows(finding: Finding) -> Array:
    """[queries, 2, k]. Row numbers are far below 2^53, so floats hold them exactly."""
    assert finding.neighbors
    return np.stack(
        [
            finding.neighbors.distances,
            np.where(finding.neighbors.found, finding.neighbors.rows, -1),
        ],
        1,
    )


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

    def fit(self, X: Any, y: Any = None, *, output: Path | None = None) -> Self:
        """Index a corpus, or texts or numbers `X` with labels `y`.

        The index is written to `output`. Without one, a large index lives in the work directory for
        as long as the model is in use.
        """
        corpus = as_corpus(X, y)
        brief, options = self._brief(corpus), NeighborOptions.pick(vars(self))
        return self._fit(
            [corpus], brief, output, lambda job: build_index(job, corpus, brief, options)
        )

    def _keep(self, model: Model, output: str | None, job: Job) -> Model:
        assert isinstance(model.classifier, Index)
        source = model.classifier.location
        if not source:
            return super()._keep(model, output, job)
        folder = None if output else lasting_folder(job.run)
        location = folder.workspace.path("knn") if folder else absolute(str(output))
        copy_file(source, location, durable=True)
        index = Index(model.classifier.meta, ArrayFile(location))
        if folder:
            weakref.finalize(index, folder.remove)
        return replace(model, classifier=index)

    def save(self, path: Path) -> None:
        voting = self._voting()
        self.model_ = replace(
            self._model, options={**self._model.options, "k": voting.k, "vote": voting.vote}
        )
        super().save(path)
        assert isinstance(self.model_.classifier, Index)
        if self.model_.classifier.location == absolute(path):  # the index has moved within its file
            self.model_ = load_model(path)

    def _voting(self, k: int | None = None) -> NeighborOptions:
        options, index = NeighborOptions.pick(vars(self)), self._model.classifier
        assert isinstance(index, Index)
        if options.metric not in (None, index.meta["metric"]):
            raise OptionError(
                f"The index was built for the {index.meta['metric']} metric. Fit it again."
            )
        return options if k is None else options.replace(k=k)

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[Array, Array]:
        """Distances and training row numbers, each [queries, k], nearest first.

        Places that no row takes hold infinity and -1.
        """
        empty = np.empty((0, 2, min(self._voting(k).k, self._model.training["rows"])))
        found = self._array(_distances_and_rows, empty, as_corpus(X) if is_lazy(X) else X, k=k)
        return found[:, 0], np.nan_to_num(found[:, 1], nan=-1).astype(np.int64)

    def neighbors(
        self,
        data: Any,
        output: Path | None = None,
        *,
        k: int | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> Any:
        """As `predictions`, with each query's neighbours: row number, id, label and distance."""
        return self._deliver(tables.neighbors, data, Delivery.to(output, shards, verbatim), k)

    def evaluate_each(
        self, data: Any, y: Any = None, *, ks: Sequence[int], report: Path | None = None
    ) -> list[dict[str, Any]]:
        """As `evaluate` for several values of k, from one search. A report shows the first."""
        ks = [self._voting(k).k for k in ks]
        return [
            {"k": k, **each}
            for k, each in zip(ks, self._evaluate(as_corpus(data, y), ks, report), strict=True)
        ]
