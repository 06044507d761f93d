"""What both classifiers do once they are fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, overload

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.estimators.base import Estimator
from streamclf.estimators.few_rows import batch_of_few
from streamclf.estimators.filtering import filter_rows
from streamclf.estimators.inputs import as_corpus
from streamclf.estimators.sklearn import ClassifierConventions
from streamclf.execution.dask_collections import broadcast_lazily, map_rows
from streamclf.execution.predict.carrying import Carrier, WithFields
from streamclf.execution.predict.delivery import Delivery, Summary
from streamclf.execution.predict.evaluation import evaluate
from streamclf.execution.predict.filtering import FilterSummary
from streamclf.execution.predict.inference import Examiner, Inference, Scoring, predict_batch
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.executor import is_lazy
from streamclf.metrics.figures import figures
from streamclf.metrics.report import render_report
from streamclf.metrics.tally import Focus, Tally
from streamclf.metrics.thresholds import focus_for
from streamclf.models.answers import Question
from streamclf.models.model import Model
from streamclf.models.results import (
    BatchPrediction,
    Explanations,
    Formatter,
    LabelArray,
    Predictions,
    ProbabilityMatrix,
    class_numbers,
)
from streamclf.options import OutputOptions, RunOptions
from streamclf.options.evaluation import ThresholdOptions
from streamclf.options.output import FilterOptions
from streamclf.options.values import Names, Path
from streamclf.readers.batch import Batch, Corpus
from streamclf.store.atomic import writing
from streamclf.store.outputs import check_output

_PLAIN, _NO_GOAL = Focus(), ThresholdOptions()
_REPORTED_TERMS = 8  # for each class
_LABELS_IN_A_ROW, _EXPLANATION_GROWTH = 5, 8  # relative to the room that a plain prediction takes


class DaskCollection(Protocol):
    def __dask_graph__(self) -> Any: ...


@dataclass(frozen=True)
class _WithGaps:
    """A skipped row gets None for a label, or NaN for its numbers."""

    formatter: Formatter[Array]

    def question(self, model: Model, batch: Batch) -> Question | None:
        return self.formatter.question(model, batch)

    def format(self, prediction: BatchPrediction) -> Array:
        result, readable = self.formatter.format(prediction), prediction.batch.readable
        if not readable.all():
            result = result.astype(object if result.ndim == 1 else float)
            result[~readable] = None
        return result


def _on_partition(
    kind: Any, model: Broadcast[Model], options: Any, formatter: Any, empty: Array, part: Any
) -> Array:
    return kind._of(model.get(), **options)._array(formatter, empty, part)


class Classifier(ClassifierConventions, Estimator):
    @property
    def classes_(self) -> Array:
        return self._model.classes.typed

    def _examiner(self, k: int | None = None) -> Examiner:
        return Scoring()

    def _on_partitions(self, formatter: Formatter[Array], empty: Array) -> Callable[[Any], Array]:
        """`_array` for a partition of a Dask collection, wherever that is computed."""
        run = self._options(RunOptions)
        options = {n: v for n, v in self.get_params().items() if n not in run.values()}
        options |= {"workers": 1, "memory": run.memory}
        shared = broadcast_lazily(self._model, run)
        return partial(_on_partition, type(self), shared, options, formatter, empty)

    def _array(
        self,
        formatter: Formatter[Array],
        empty: Array,
        data: Any,
        names: Any = None,
        k: int | None = None,
    ) -> Any:
        """A result for every row. `empty` is the result for none; `names` labels a lazy one."""
        model, examiner = self._model, self._examiner(k)
        if (batch := batch_of_few(data, model)) is not None:
            return predict_batch(model, examiner, formatter, batch)
        if is_lazy(data):
            return map_rows(data, self._on_partitions(formatter, empty), empty, names)
        if isinstance(data, list) and not data:
            return empty
        corpus = as_corpus(data)
        with self._job([corpus]) as job:
            parts = Inference(job, model, corpus, examiner).map("Predicting", _WithGaps(formatter))
        return np.concatenate([empty, *parts])

    @overload
    def predict(self, X: DaskCollection) -> Any: ...
    @overload
    def predict(self, X: object) -> Array: ...
    def predict(self, X: object) -> Any:
        """Each row's label, or list of labels. For a Dask collection, a lazy one like it."""
        classes = self._model.classes
        empty = np.empty(0, object) if classes.multilabel else classes.typed[:0]
        return self._array(LabelArray(), empty, X, "label")

    @overload
    def predict_proba(self, X: DaskCollection) -> Any: ...
    @overload
    def predict_proba(self, X: object) -> Array: ...
    def predict_proba(self, X: object) -> Any:
        """[rows, classes], in the order of `classes_`."""
        return self._array(ProbabilityMatrix(), np.empty((0, len(self.classes_))), X, self.classes_)

    def _deliver(
        self,
        formatter: Formatter[pa.Table],
        corpus: Corpus,
        destination: tuple[Path | None, bool, bool],
        k: int | None = None,
        results: float = 1,
    ) -> pa.Table | Summary:
        """`results` tells how much larger than plain predictions the tables are."""
        model, examiner, (output, shards, verbatim) = self._model, self._examiner(k), destination
        location = None if output is None else self._destination(output)
        delivery = Delivery.to(location, corpus, shards, verbatim)
        delivery.check(corpus, resuming=vars(self)["resume"])
        settings = None
        if delivery.is_folder:
            settings = repr(
                [formatter, delivery.writer, delivery.shards, examiner, model.fingerprint()]
            )
        carried = formatter.options.keep_columns if isinstance(formatter, Predictions) else None
        with self._job(
            [corpus], delivery.location, settings, on_disk=True, mirrors=delivery.mirrors
        ) as job:
            inference = Inference(
                job,
                model,
                corpus,
                examiner,
                results=results,
                large_blocks=delivery.shards,
                copies=bool(carried),
                by_file=delivery.mirrors,
            )
            if carried:
                carrier = Carrier.of(corpus, inference.blocks, carried, delivery.writer.format)
                inference.last_checks.append(carrier.check_seen)
                formatter = WithFields(formatter, carrier, corpus.columns.id)
            return delivery.send(inference, formatter, is_awaited=corpus.size is None)

    @overload
    def predictions(
        self,
        data: Any,
        output: None = None,
        *,
        top_k: int | None = ...,
        threshold: float | None = ...,
        score: Any = ...,
        keep_columns: Names | None = ...,
    ) -> pa.Table: ...
    @overload
    def predictions(
        self,
        data: Any,
        output: Path,
        *,
        top_k: int | None = ...,
        threshold: float | None = ...,
        score: Any = ...,
        keep_columns: Names | None = ...,
        shards: bool = ...,
        verbatim: bool = ...,
    ) -> Summary: ...
    def predictions(
        self,
        data: Any,
        output: Path | None = None,
        *,
        top_k: int | None = None,
        threshold: float | None = None,
        score: Any = None,
        keep_columns: Names | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> pa.Table | Summary:
        """Each row's label, probability and id, as an Arrow table.

        `score` adds the probability of one label or several, and `keep_columns` the input's fields.

        With an `output` (a .jsonl, .csv or .parquet path, or "-"), they are streamed there instead,
        and a summary is returned. A folder gets a file for each input file or, with `shards`, for
        each block.
        """
        named: Any = keep_columns  # in any form, until it is parsed
        corpus, options = as_corpus(data), OutputOptions(top_k, threshold, score, named)
        scored = class_numbers(self._model, options.score or (), "--score")
        listed = min(options.top_k or 1, len(self.classes_)) + len(scored)
        results = max(listed / _LABELS_IN_A_ROW, 1)
        formatter = Predictions(options, None if options.keep_columns else corpus.columns.id)
        return self._deliver(formatter, corpus, (output, shards, verbatim), results=results)

    @overload
    def filter(
        self,
        data: Any,
        output: None = None,
        *,
        keep: Any,
        threshold: float | None = ...,
        top: float | None = ...,
    ) -> Any: ...
    @overload
    def filter(
        self,
        data: Any,
        output: Path,
        *,
        keep: Any,
        threshold: float | None = ...,
        top: float | None = ...,
        rejects: Path | None = ...,
    ) -> FilterSummary: ...
    def filter(
        self,
        data: Any,
        output: Path | None = None,
        *,
        keep: Any,
        threshold: float | None = None,
        top: float | None = None,
        rejects: Path | None = None,
    ) -> Any:
        """The rows that are predicted to have the label `keep`, or one of a list of them.

        With `threshold`, those for which these labels are so likely in sum; with `top`, the share
        for which they are likeliest. The rows come in a container like `data`, and as an Arrow
        table for a corpus. With an `output` (a file, a folder or "-"), they are written there, the
        others to `rejects`, and a summary is returned.
        """
        return filter_rows(self, data, FilterOptions(keep, threshold, top), output, rejects)

    @overload
    def explain(self, data: Any, output: None = None, *, top: int | None = ...) -> pa.Table: ...
    @overload
    def explain(
        self,
        data: Any,
        output: Path,
        *,
        top: int | None = ...,
        shards: bool = ...,
        verbatim: bool = ...,
    ) -> Summary: ...
    def explain(
        self,
        data: Any,
        output: Path | None = None,
        *,
        top: int | None = None,
        shards: bool = False,
        verbatim: bool = False,
    ) -> pa.Table | Summary:
        """As `predictions`, with the `top` terms behind each, or the neighbours that voted."""
        corpus, destination = as_corpus(data), (output, shards, verbatim)
        formatter = Explanations(top, corpus.columns.id)
        return self._deliver(formatter, corpus, destination, results=_EXPLANATION_GROWTH)

    def _tallies(
        self, corpus: Corpus, ks: Sequence[int] = (), focus: Focus = _PLAIN
    ) -> list[Tally]:
        model, examiner = self._model, self._examiner(max(ks, default=None))
        with self._job([corpus]) as job:
            return evaluate(Inference(job, model, corpus, examiner, labelled=True), ks, focus)

    def _evaluate(
        self,
        corpus: Corpus,
        ks: Sequence[int],
        report: Path | None,
        options: ThresholdOptions = _NO_GOAL,
    ) -> list[dict[str, Any]]:
        model, classes = self._model, self._model.classes
        if report:
            check_output(self._destination(report), "file", [corpus])
        tallies = self._tallies(corpus, ks, focus_for(options, classes, for_report=bool(report)))
        known = classes.names, classes.rows, classes.multilabel
        results = [figures(own, *known, options) for own in tallies]
        if report:
            terms = dict(zip(classes.names, model.strongest_terms(_REPORTED_TERMS), strict=False))
            page = render_report(results[0], tallies[0], model.training.get("history", []), terms)
            with writing(self._destination(report)) as file:
                file.write(page.encode())
        return results

    def evaluate(
        self,
        data: Any,
        y: Any = None,
        *,
        report: Path | None = None,
        positive: Any = None,
        precision: float | None = None,
        recall: float | None = None,
    ) -> dict[str, Any]:
        """Accuracy, F1, log loss and more. With `report`, also a page of HTML at that path.

        With `precision` or `recall`, also the `threshold` that reaches it for the `positive` label.
        """
        options = ThresholdOptions(positive, precision, recall)
        return self._evaluate(as_corpus(data, y), (), report, options)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy; for multi-label data, that of the likeliest label."""
        [tally] = self._tallies(as_corpus(X, y, sample_weight))
        if sample_weight is None:
            return float(tally.hits[0] / tally.rows)
        if not tally.weight:
            raise DataError("Every row has a weight of zero.")
        return tally.right_weight / tally.weight
