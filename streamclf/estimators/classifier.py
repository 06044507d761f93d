"""What both classifiers do once they are fitted."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamclf.arrays import Array, Strings
from streamclf.estimators.base import Estimator, Path
from streamclf.estimators.inputs import as_corpus
from streamclf.execution import tables
from streamclf.execution.bags import is_lazy
from streamclf.execution.collections import map_rows, share_lazily
from streamclf.execution.evaluation import evaluate
from streamclf.execution.exporting import Delivery
from streamclf.execution.inference import Finding, Inference, examine
from streamclf.execution.tasks import Shared
from streamclf.metrics.figures import figures
from streamclf.metrics.report import render_report
from streamclf.models.softmax import Softmax
from streamclf.options import NeighborOptions, OutputOptions, RunOptions
from streamclf.readers.batch import Batch, Corpus
from streamclf.store.atomic import writing
from streamclf.store.model import Model
from streamclf.store.outputs import check_output

_FEW_TEXTS, _FEW_CHARACTERS = 1000, 1 << 18  # so few are answered on the spot, without a job
_REPORTED_TERMS = 8  # for each class
_NO_VOTING = NeighborOptions()


def _are_few_texts(data: Any) -> bool:
    if type(data) is not list or not 0 < len(data) <= _FEW_TEXTS:
        return False
    return all(type(text) is str for text in data) and sum(map(len, data)) <= _FEW_CHARACTERS


def _labels(finding: Finding) -> Array:
    classes = finding.model.classes
    if not classes.multilabel:
        firsts = [answer.preference.argmax(axis=1) for answer in finding.answers()]
        return classes.typed[np.concatenate(firsts)]
    lists = np.empty(len(finding.batch), object)
    table = tables.predictions(OutputOptions(), None, finding)
    for row, labels in enumerate(table["labels"].to_pylist()):
        lists[row] = labels
    return lists


def _probabilities(finding: Finding) -> Array:
    probabilities = np.concatenate(
        [answer.probabilities for answer in finding.answers()], dtype=float
    )
    if finding.model.classes.multilabel:
        return probabilities
    return probabilities / probabilities.sum(axis=1, keepdims=True)  # to 64 bits


def _with_gaps(compute: Callable[[Finding], Array], finding: Finding, name: str) -> Array:
    """A skipped row gets None for a label, or NaN for its numbers."""
    result, readable = compute(finding), finding.batch.readable
    if not readable.all():
        result = result.astype(object if result.ndim == 1 else float)
        result[~readable] = None
    return result


def _on_partition(
    kind: Any, model: Shared[Model], options: dict[str, Any], compute: Any, empty: Array, part: Any
) -> Array:
    return kind._of(model.get(), **options)._array(compute, empty, part)


class Classifier(Estimator):
    @property
    def classes_(self) -> Array:
        return self._model.classes.typed

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, allow_nan=True, string=True)
        return Tags(
            "classifier",
            TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=inputs,
        )

    def _voting(self, k: int | None = None) -> NeighborOptions:
        return _NO_VOTING

    def _array(
        self,
        compute: Callable[[Finding], Array],
        empty: Array,
        data: Any,
        names: Any = None,
        k: int | None = None,
    ) -> Any:
        """`compute` over all rows. `empty` is its result for none; `names` labels a lazy result."""
        model = self._model
        if isinstance(model.classifier, Softmax) and _are_few_texts(data):
            batch = Batch(Strings.of(data), np.ones(len(data), bool))
            return compute(examine(model, batch, _NO_VOTING))
        if is_lazy(data):
            run = RunOptions.pick(vars(self))
            options = self._recorded_options() | {"workers": 1, "memory": run.memory}
            work = partial(
                _on_partition, type(self), share_lazily(model, run), options, compute, empty
            )
            return map_rows(data, work, empty, names)
        if isinstance(data, list) and not data:
            return empty
        corpus = as_corpus(data)
        with self._job([corpus]) as job:
            parts = Inference(job, model, corpus, self._voting(k)).each(
                "Predicting", partial(_with_gaps, compute)
            )
            return np.concatenate([empty, *parts])

    def predict(self, X: Any) -> Any:
        """Each row's label, or list of labels. For a Dask collection, a lazy one like it."""
        classes = self._model.classes
        return self._array(
            _labels, np.empty(0, object) if classes.multilabel else classes.typed[:0], X, "label"
        )

    def predict_proba(self, X: Any) -> Any:
        """[rows, classes], in the order of `classes_`."""
        return self._array(_probabilities, np.empty((0, len(self.classes_))), X, self.classes_)

    def _deliver(
        self, tabulate: Any, data: Any, delivery: Delivery, k: int | None = None, results: float = 1
    ) -> Any:
        """`results` tells how much larger than plain predictions the tables are."""
        corpus, voting = as_corpus(data), self._voting(k)
        delivery.check(corpus, resuming=vars(self)["resume"])
        tabulate, settings = partial(tabulate, corpus.columns.id), None
        if delivery.shards:
            settings = repr(
                [tabulate.func.__name__, tabulate.args, delivery, voting, self._model.fingerprint()]
            )
        with self._job([corpus], delivery.location, settings, on_disk=True) as job:
            return delivery.send(
                Inference(job, self._model, corpus, voting, results=results), tabulate
            )

    def predictions(
        self,
        data: Any,
        output: Path | None = None,
        *,
        top_k: int | None = None,
        threshold: float | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> Any:
        """Each row's label, probability and id, as an Arrow table.

        With an `output` (a .jsonl, .csv or .parquet path, or "-"), they are streamed there instead,
        and a summary is returned. With `shards`, the output is a folder with a file for each block.
        """
        options = OutputOptions(top_k, threshold)
        results = max(min(options.top_k or 1, len(self.classes_)) / 5, 1)
        return self._deliver(
            partial(tables.predictions, options),
            data,
            Delivery.to(output, shards, verbatim),
            results=results,
        )

    def explain(
        self,
        data: Any,
        output: Path | None = None,
        *,
        top: int | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> Any:
        """As `predictions`, with the `top` terms behind each, or the neighbours that voted."""
        return self._deliver(
            partial(tables.explanations, top),
            data,
            Delivery.to(output, shards, verbatim),
            results=8,
        )

    def _evaluate(
        self, corpus: Corpus, ks: Sequence[int | None], report: Path | None
    ) -> list[dict[str, Any]]:
        model, classes = self._model, self._model.classes
        if report:
            check_output(os.fspath(report), "file", [corpus])
        with self._job([corpus]) as job:
            voting = self._voting(max(filter(None, ks), default=None))
            tallies = evaluate(Inference(job, model, corpus, voting, labelled=True), ks)
        results = [
            figures(tally, classes.names, classes.rows, classes.multilabel) for tally in tallies
        ]
        if report:
            terms = {}
            if isinstance(model.classifier, Softmax):
                strongest = tables.strongest_terms(model, _REPORTED_TERMS)
                terms = dict(zip(classes.names, strongest.values(), strict=True))
            page = render_report(results[0], tallies[0], model.training.get("history", []), terms)
            with writing(os.fspath(report)) as file:
                file.write(page.encode())
        return results

    def evaluate(self, data: Any, y: Any = None, *, report: Path | None = None) -> dict[str, Any]:
        """Accuracy, F1, log loss and more. With `report`, also a page of HTML at that path."""
        return self._evaluate(as_corpus(data, y), [None], report)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy; for multi-label data, that of the likeliest label."""
        if sample_weight is None:
            return self.evaluate(X, y)["accuracy"]
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))
