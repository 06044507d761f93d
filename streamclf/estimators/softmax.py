"""Softmax regression."""

from dataclasses import replace
from typing import Any, Self, Unpack, overload

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.estimators.classifier import Classifier, DaskCollection
from streamclf.estimators.inputs import as_corpora, as_corpus
from streamclf.estimators.serving import served
from streamclf.execution.passes.spec import LINEAR, FitSpec
from streamclf.execution.softmax.train import train_softmax
from streamclf.kernels.rows import take_rows
from streamclf.models.answers import stretches
from streamclf.models.classes import Classes
from streamclf.models.linear.evidence import LinearEvidence
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.models.results import BatchPrediction, LabelArray
from streamclf.options import RowOptions, RunOptions, SoftmaxOptions, TextOptions
from streamclf.options.keywords import ForLoad, ForSoftmax
from streamclf.options.values import Path
from streamclf.readers.batch import Batch, Corpus
from streamclf.readers.conversion import label_type, to_column
from streamclf.readers.labels import AS_WRITTEN, Labels
from streamclf.store.model import load_model, save_model
from streamclf.store.outputs import check_output
lazy from streamclf.execution.online.learner import Learner
lazy from streamclf.execution.online.train import (
    check_online,
    is_small_update,
    train_online,
    update,
)


def _is_binary(classes: Classes) -> bool:
    return len(classes) == 2 and not classes.multilabel


class _Scores:
    def question(self, model: Model, batch: Batch) -> None:
        return None

    def format(self, prediction: BatchPrediction) -> Array:
        assert isinstance(prediction.evidence, LinearEvidence)
        (softmax, rows), classes = prediction.evidence, prediction.model.classes
        scores = softmax.scores(rows)[:, : len(classes)].astype(float)
        return scores[:, 1] - scores[:, 0] if _is_binary(classes) else scores


class _TopScores:
    """As `LabelArray` for single labels. It needs no probabilities, which keep the same order."""

    def question(self, model: Model, batch: Batch) -> None:
        return None

    def format(self, prediction: BatchPrediction) -> Array:
        assert isinstance(prediction.evidence, LinearEvidence)
        (softmax, rows), labels = prediction.evidence, prediction.model.classes.typed
        count = len(labels)
        if len(prediction.batch) == 1:
            return labels[softmax.scores(rows)[:, :count].argmax(axis=1)]
        parts = (take_rows(rows, own) for own in stretches(len(prediction.batch), count))
        return labels[np.concatenate([softmax.scores(p)[:, :count].argmax(axis=1) for p in parts])]


class SoftmaxClassifier(Classifier):
    """Softmax regression on text or numbers, trained out of core by minibatch SGD.

    >>> model = SoftmaxClassifier().fit(["fine work", "awful work"], ["good", "bad"])
    >>> model.predict(["fine"]).tolist()
    ['good']

    Its keywords are the options of `streamclf train`, with underscores for dashes.
    """

    kind = "softmax"
    groups = (TextOptions, RowOptions, SoftmaxOptions, RunOptions)
    needs = LINEAR
    tuned_: dict[str, Any]  # set by `streamclf.tune`
    trials_: list[dict[str, Any]]

    def __init__(self, **options: Unpack[ForSoftmax]) -> None:
        self._store(options)

    @classmethod
    def load(cls, path: Path, **options: Unpack[ForLoad]) -> Self:
        """As `streamclf.load`, for a file that must hold this kind of model."""
        estimator = super().load(path, **options)
        estimator.model_ = served(estimator.model_)
        return estimator

    def _freeze(self) -> None:
        """Something else will hold the weights, so the next `partial_fit` must change a copy."""
        vars(self).pop("_learner", None)

    def __getstate__(self) -> dict[str, Any]:
        self._freeze()
        return vars(self)

    def _on_partitions(self, *arguments: Any) -> Any:
        self._freeze()
        return super()._on_partitions(*arguments)

    def _array(self, formatter: Any, *rest: Any, **named: Any) -> Any:
        if isinstance(formatter, LabelArray) and not self._model.classes.multilabel:
            formatter = _TopScores()
        return super()._array(formatter, *rest, **named)

    def _spec(self, corpus: Corpus, earlier: Model | None = None, **details: Any) -> FitSpec:
        """How the rows arrived is no part of a model, so it is not among the stored options."""
        spec = super()._spec(corpus, earlier, **details)
        if spec.options["online"] and not spec.incremental:
            raise OptionError("--online learns in one pass, which this job cannot do.")
        stored = {n: v for n, v in spec.options.items() if n not in ("online", "save_every")}
        return replace(spec, options=stored)

    def _earlier_model(self, start: Classifier | Path) -> Model:
        model = start._model if isinstance(start, Classifier) else load_model(self._location(start))
        if not isinstance(model.classifier, Softmax):
            raise OptionError("--from needs a softmax model.")
        return model

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        start_from: SoftmaxClassifier | Path | None = None,
        output: Path | None = None,
    ) -> Self:
        """Train on a corpus, or on texts or numbers `X` with labels `y`.

        `validation` is a corpus or an (X, y) pair to watch instead of held-out rows. `start_from`
        is an earlier model to continue. With `output`, the model is saved as part of the job.

        With `online=True`, the rows are learned in one pass as they arrive, and the model is also
        kept if Ctrl-C ends that.
        """
        corpora = as_corpora(X, y, sample_weight, validation)
        earlier = None if start_from is None else self._earlier_model(start_from)
        options, known = self._options(SoftmaxOptions), earlier.classes if earlier else Classes()
        spec = self._spec(corpora[0], earlier, classes=known, incremental=options.online)
        self._freeze()
        if options.online:
            return self._fit_online(corpora, spec, options, output)
        return self._fit(
            corpora,
            spec,
            output,
            lambda job: train_softmax(job, corpora[0], spec, options, *corpora[1:]),
        )

    def _fit_online(
        self, corpora: list[Corpus], spec: FitSpec, options: SoftmaxOptions, output: Path | None
    ) -> Self:
        check_online(corpora, spec, options, self._options(RunOptions))
        if location := None if output is None else self._destination(output):
            check_output(location, "model", corpora)
        else:
            options.refuse("needs an output", "save_every")

        def keep(model: Model) -> None:
            self.model_ = model
            if location:
                save_model(model, location)

        with self._job(corpora) as job:
            self.seconds_ = job.phase.seconds
            train_online(job, corpora[0], spec, options, keep)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, over these rows. New terms and classes are added as they appear.

        The weights change in place, so a call costs in proportion to its rows.
        `classes` is needed only if the first rows hold a single class, or to name the columns of a
        0/1 matrix.
        """
        corpus, earlier = as_corpus(X, y, sample_weight), vars(self).get("model_")
        known = earlier.classes if earlier else Classes()
        if classes is not None:
            column = to_column(classes)
            labels = Labels.from_arrow(column, AS_WRITTEN, cleaned=False)
            rows = {labels.names[code]: 0 for code in labels.codes}
            known = known.extended(rows, [label_type(column)], False, ordered=True)
        spec = self._spec(corpus, earlier, classes=known, incremental=True)
        options = self._options(SoftmaxOptions)
        if not earlier:  # otherwise they were for the fit that made it
            options.refuse("does not apply to partial_fit", "holdout", "early_stopping")
        options.refuse("does not apply to partial_fit", "save_every")
        run = self._options(RunOptions)
        if run.resume and (options.online or corpus.identity is None or not run.work_dir):
            run.refuse(
                "applies to partial_fit only with files and a --work-dir, and without --online",
                "resume",
            )
        learner = vars(self).pop("_learner", None)  # and after a failure it is not used again
        if not learner or learner.model is not earlier:
            learner = Learner(earlier)
        with self._job([corpus]) as job:
            if not run.resume and is_small_update(job, corpus, spec, options):
                self.model_ = update(job, corpus, spec, options, learner)
                self._learner, self.seconds_ = learner, job.phase.seconds
                return self
        if options.online:
            raise OptionError("--online cannot learn this as one batch. Call fit with start_from.")
        options = options.replace(epochs=options.epochs or 1)
        return self._fit(
            [corpus], spec, None, lambda job: train_softmax(job, corpus, spec, options)
        )

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        return self._request_weights("fit", sample_weight)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        return self._request_weights("partial_fit", sample_weight)

    @property
    def _classifier(self) -> Softmax:
        assert isinstance(self._model.classifier, Softmax)
        return self._model.classifier

    @property
    def coef_(self) -> Any:
        """[classes, features], for encoded rows. Sparse with many classes."""
        return self._model.encoder.in_input_order(self._classifier.coefficients().copy())

    @property
    def intercept_(self) -> Array:
        return self._classifier.bias

    @property
    def history_(self) -> list[dict[str, float]]:
        """Held-out loss and accuracy after each epoch."""
        return self._model.training["history"]

    @overload
    def decision_function(self, X: DaskCollection) -> Any: ...
    @overload
    def decision_function(self, X: object) -> Array: ...
    def decision_function(self, X: object) -> Any:
        """[rows, classes] scores; for two classes, the second's score less the first's."""
        if _is_binary(self._model.classes):
            return self._array(_Scores(), np.empty(0), X, "score")
        return self._array(_Scores(), np.empty((0, len(self.classes_))), X, self.classes_)

    def top_terms(self, count: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """Each class's strongest terms or columns, with their weights."""
        return dict(zip(self.classes_.tolist(), self._model.strongest_terms(count), strict=True))
