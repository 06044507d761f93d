"""What all estimators share: scikit-learn's conventions, without depending on it."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from streamclf.errors import OptionError
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.estimates import estimate
from streamclf.execution.fitting import Brief, request_for, with_stop_words_read
from streamclf.execution.job import Job
from streamclf.execution.scratch import Purpose
from streamclf.features.text import TextEncoder
from streamclf.locations import absolute
from streamclf.options import Group, RowOptions, RunOptions, TextOptions, check_names
from streamclf.readers.batch import Corpus
from streamclf.store.model import Model, load_model
from streamclf.store.outputs import beside, check_output

Path = str | os.PathLike[str]


class NotFittedError(ValueError, AttributeError):
    """Raised where scikit-learn, which has its own, is not in use."""


class Estimator:
    """The constructor only stores its options; `fit` validates them."""

    kind: ClassVar[str]
    groups: ClassVar[Sequence[type[Group]]] = ()
    model_: Model
    seconds_: dict[str, float]  # that each phase of the fit took

    def __init_subclass__(cls) -> None:
        defaults = {each.name: each.default for group in cls.groups for each in group.declared()}

        def __init__(self: Estimator, **options: Any) -> None:
            if unknown := options.keys() - defaults.keys():
                raise TypeError(f"{cls.__name__} has no option {min(unknown)!r}.")
            vars(self).update(defaults | options)

        keywords = [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=d)
            for n, d in defaults.items()
        ]
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        vars(__init__)["__signature__"] = inspect.Signature([own, *keywords])
        if "groups" in vars(cls):
            type.__setattr__(cls, "__init__", __init__)

    def __init__(self, **options: Any) -> None:
        """Each subclass gets one whose keywords are the options of its `groups`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {
            each.name: vars(self)[each.name] for group in self.groups for each in group.declared()
        }

    def set_params(self, **options: Any) -> Self:
        check_names(type(self).__name__, options, self.groups)
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        changed = [
            f"{n}={v!r}" for n, v in self.get_params().items() if repr(v) != repr(defaults[n])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @property
    def _model(self) -> Model:
        if "model_" in vars(self):
            return self.model_
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        raise error(f"This {type(self).__name__} is not fitted yet. Call fit, or streamclf.load.")

    @property
    def n_features_in_(self) -> int:
        if isinstance(self._model.encoder, TextEncoder):
            raise AttributeError("Text has no fixed number of input features.")
        return self._model.encoder.width

    def _recorded_options(self) -> dict[str, Any]:
        """Those that shape the model; where and how it runs is not part of it."""
        groups = [group.pick(vars(self)) for group in self.groups if group is not RunOptions]
        return {name: value for group in groups for name, value in group.values().items()}

    def save(self, path: Path) -> None:
        """Write the model as one file, which `streamclf.load` opens."""
        check_output(os.fspath(path), "model", [])
        self._model.save(os.fspath(path))

    def _job(
        self,
        corpora: Sequence[Corpus],
        output: str | None = None,
        settings: Any = None,
        on_disk: bool = False,
    ) -> Job:
        """With `settings`, the job can be resumed. Scratch data goes beside the output."""
        run = RunOptions.pick(vars(self))
        if output and not run.work_dir:
            run = run.replace(work_dir=beside(output))
        if settings is None:
            return Job(run.replace(resume=False), corpora, on_disk=on_disk)
        purpose = Purpose(absolute(output) if output else self.kind, settings)
        return Job(run, corpora, purpose, on_disk=on_disk)

    def _brief(self, corpus: Corpus, earlier: Model | None = None, **details: Any) -> Brief:
        text, encoder = with_stop_words_read(TextOptions.pick(vars(self))), None
        if corpus.vectoriser:
            encoder = load_model(corpus.vectoriser).encoder
            if earlier:
                raise OptionError("--from needs the texts themselves, not vectorize's output.")
        if isinstance(fixed := encoder or (earlier and earlier.encoder), TextEncoder):
            for each in text.changed():
                if getattr(text, each.name) != getattr(fixed.options, each.name):
                    source = "the earlier model" if earlier else "the vectoriser"
                    raise OptionError(f"{each.flag} was settled by {source}, and cannot change.")
            text = fixed.options
        options = self._recorded_options() | text.values()
        details = {"encoder": encoder} | details
        return Brief(self.kind, text, RowOptions.pick(vars(self)), options, earlier, **details)

    def _fit(
        self,
        corpora: Sequence[Corpus],
        brief: Brief,
        output: Path | None,
        train: Callable[[Job], Model],
    ) -> Self:
        """The model is saved before the job ends, so that a failure to save loses no work."""
        location = None if output is None else os.fspath(output)
        if location:
            check_output(location, "model", corpora)
        settings = [brief.kind, brief.options, brief.earlier and brief.earlier.fingerprint()]
        with self._job(corpora, location, settings) as job:
            model = train(job)
            with job.phase("Saving"):
                self.model_ = self._keep(model, location, job)
        self.seconds_ = job.seconds
        return self

    def _keep(self, model: Model, output: str | None, job: Job) -> Model:
        if output:
            model.save(output)
        return model

    def estimate(self, data: Any, y: Any = None) -> dict[str, Any]:
        """What fitting would need (rows, scratch space, memory, model size), from a sample."""
        corpus = as_corpus(data, y)
        brief = self._brief(corpus, labelled=self.kind != "vectorizer")
        with self._job([corpus]) as job:
            return estimate(
                job, corpus, request_for(job, corpus, brief), brief.text, brief.rows, self.kind
            )

    @classmethod
    def _of(cls, model: Model, **options: Any) -> Self:
        names = {each.name for group in cls.groups for each in group.declared()}
        estimator = cls(**{name: value for name, value in model.options.items() if name in names})
        estimator.model_ = model
        return estimator.set_params(**options)
