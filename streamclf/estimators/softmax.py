"""Softmax regression."""

from typing import Any, Self

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.estimators.base import Path
from streamclf.estimators.classifier import Classifier
from streamclf.estimators.inputs import as_corpora, as_corpus
from streamclf.execution.inference import Finding
from streamclf.execution.softmax import train_softmax
from streamclf.execution.tables import strongest_terms
from streamclf.models.softmax import Softmax
from streamclf.options import RowOptions, RunOptions, SoftmaxOptions, TextOptions
from streamclf.readers.batch import Labels
from streamclf.readers.conversion import label_type, to_column
from streamclf.store.model import Classes, Model, load_model


def _scores(finding: Finding) -> Array:
    classifier = finding.model.classifier
    assert isinstance(classifier, Softmax)
    scores = classifier.scores(finding.rows)[:, : classifier.layout.classes].astype(float)
    is_binary = scores.shape[1] == 2 and not classifier.independent
    return scores[:, 1] - scores[:, 0] if is_binary else scores


def _earlier_model(start: Classifier | Path) -> Model:
    model = start._model if isinstance(start, Classifier) else load_model(start)
    if not isinstance(model.classifier, Softmax):
        raise OptionError("--from needs a softmax model.")
    return model


class SoftmaxClassifier(Classifier):
    """Softmax regression on text or numbers, trained out of core by minibatch SGD.

    >>> model = SoftmaxClassifier().fit(["fine work", "awful work"], ["good", "bad"])
    >>> model.predict(["fine"]).tolist()
    ['good']

    Its keywords are the options of `streamclf train`, with underscores for dashes.
    """

    kind = "softmax"
    groups = (TextOptions, RowOptions, SoftmaxOptions, RunOptions)
    tuned_: dict[str, Any]  # set by `streamclf.tune`
    trials_: list[dict[str, Any]]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        start_from: "SoftmaxClassifier | Path | None" = None,
        output: Path | None = None,
    ) -> Self:
        """Train on a corpus, or on texts or numbers `X` with labels `y`.

        `validation` is a corpus or an (X, y) pair to watch instead of held-out rows. `start_from`
        is an earlier model to continue. With `output`, the model is saved as part of the job.
        """
        corpora = as_corpora(X, y, sample_weight, validation)
        earlier = None if start_from is None else _earlier_model(start_from)
        brief = self._brief(corpora[0], earlier, classes=earlier.classes if earlier else Classes())
        options = SoftmaxOptions.pick(vars(self))
        return self._fit(
            corpora,
            brief,
            output,
            lambda job: train_softmax(job, corpora[0], brief, options, *corpora[1:]),
        )

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, over these rows. New terms and classes are added as they appear.

        `classes` is needed only if the first rows hold a single class.
        """
        corpus, earlier = as_corpus(X, y, sample_weight), vars(self).get("model_")
        known = earlier.classes if earlier else Classes()
        if classes is not None:
            column = to_column(classes)
            names = [name for name in Labels.from_arrow(column).names if name not in known.names]
            rows = known.rows + [0] * len(names)
            known = Classes(known.names + names, rows, label_type(column), known.multilabel)
        brief = self._brief(corpus, earlier, classes=known)
        options = SoftmaxOptions.pick(vars(self))
        options = options.replace(epochs=options.epochs or 1)
        return self._fit(
            [corpus],
            brief,
            None,
            lambda job: train_softmax(job, corpus, brief, options, steady=True),
        )

    @property
    def _classifier(self) -> Softmax:
        assert isinstance(self._model.classifier, Softmax)
        return self._model.classifier

    @property
    def coef_(self) -> Any:
        """[classes, features], for encoded rows. Sparse with many classes."""
        return self._classifier.coefficients()

    @property
    def intercept_(self) -> Array:
        return self._classifier.bias

    @property
    def history_(self) -> list[dict[str, float]]:
        """Held-out loss and accuracy after each epoch."""
        return self._model.training["history"]

    def decision_function(self, X: Any) -> Any:
        """[rows, classes] scores; for two classes, the second's score less the first's."""
        if len(self.classes_) == 2 and not self._classifier.independent:
            return self._array(_scores, np.empty(0), X, "score")
        return self._array(_scores, np.empty((0, len(self.classes_))), X, self.classes_)

    def top_terms(self, count: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """Each class's strongest terms or columns, with their weights."""
        return strongest_terms(self._model, count)
