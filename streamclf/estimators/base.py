"""What all estimators share: scikit-learn's conventions, without depending on it."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self, Unpack

from streamclf.errors import ModelError, OptionError
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.passes.dry_run import estimate
from streamclf.execution.passes.groundwork import request_for
from streamclf.execution.passes.spec import FitSpec, Needs
from streamclf.execution.runtime.job import Job
from streamclf.execution.runtime.scratch import Purpose
from streamclf.features.registry import Vectorising
from streamclf.features.stop_words import with_stop_words_read
from streamclf.locations import Location, absolute, refuse_read_only
from streamclf.models.classes import Classes
from streamclf.models.model import Model
from streamclf.options import Group, RowOptions, RunOptions, TextOptions, check_names
from streamclf.options.keywords import ForLoad
from streamclf.options.values import Path
from streamclf.readers.batch import Corpus
from streamclf.readers.sources import STDIN
from streamclf.store.model import load_model, save_model
from streamclf.store.outputs import beside, check_output
from streamclf.store.vectors import model_file_of
from streamclf.wording import shown


class NotFittedError(ValueError, AttributeError):
    """Raised where scikit-learn, which has its own, is not in use."""


def _differs(value: Any, default: Any) -> bool:
    return value is not default and repr(value) != repr(default)  # `!=` would not do for arrays


def _settled_text_options(own: TextOptions, source: Model, what: str) -> TextOptions:
    """Those of an encoder that exists. The user may repeat them, but not change them."""
    assert isinstance(source.encoder, Vectorising)
    fixed = source.encoder.options
    # Format 1 took the phrases among its stop words apart.
    as_given = with_stop_words_read(fixed.replace(stop_words=source.options["stop_words"]))
    for name in own.given:
        if getattr(own, name) not in (getattr(fixed, name), getattr(as_given, name)):
            [flag] = (
                each.flag_for(getattr(own, name)) for each in own.declared() if each.name == name
            )
            raise OptionError(f"{flag} was settled by {what}, and cannot change.")
    return fixed


class Estimator:
    """The constructor only stores its options; `fit` validates them."""

    kind: ClassVar[str]
    groups: ClassVar[Sequence[type[Group]]]
    needs: ClassVar[Needs]
    model_: Model
    seconds_: dict[str, float]  # that each phase of the fit took
    _given: frozenset[str] = frozenset()  # options that were named, even with their default values

    @classmethod
    @cache
    def _defaults(cls) -> Mapping[str, Any]:
        return {each.name: each.default for group in cls.groups for each in group.declared()}

    def __init_subclass__(cls) -> None:
        """Spells out the keywords for `help`, notebooks and scikit-learn."""
        if "groups" in vars(cls):
            kinds = inspect.Parameter
            parameters = [kinds("self", kinds.POSITIONAL_OR_KEYWORD)]
            parameters += [
                kinds(n, kinds.KEYWORD_ONLY, default=d) for n, d in cls._defaults().items()
            ]
            vars(cls.__init__)["__signature__"] = inspect.Signature(parameters)

    def _store(self, options: Mapping[str, Any]) -> None:
        if unknown := options.keys() - self._defaults().keys():
            raise TypeError(f"{type(self).__name__} has no option {min(unknown)!r}.")
        vars(self).update(self._defaults(), **options)
        self._note_given(options)

    def _note_given(self, options: Mapping[str, Any]) -> None:
        if len(options) < len(self._defaults()):  # all at once are a copy of `get_params`
            self._given = self._given.union(options)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """A pickle from an earlier release lacks the options that came since."""
        vars(self).update(self._defaults(), **state)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._defaults()}

    def set_params(self, **options: Any) -> Self:
        check_names(type(self).__name__, options, self.groups)
        vars(self).update(options)
        self._note_given(options)
        return self

    def _options[Options: Group](self, group: type[Options]) -> Options:
        own = {each.name: (vars(self)[each.name], each.default) for each in group.declared()}
        return group.pick({n: v for n, (v, d) in own.items() if n in self._given or _differs(v, d)})

    def __repr__(self) -> str:
        shown = self.get_params() | {"storage_options": vars(self)["storage_options"] and "..."}
        changed = [f"{n}={v!r}" for n, v in shown.items() if _differs(v, self._defaults()[n])]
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
        if self._model.encoder.unit_rows:
            raise AttributeError("Text has no fixed number of input features.")
        return self._model.encoder.input_width

    def _location(self, path: Path) -> str:
        return Location(os.fspath(path), self._options(RunOptions).storage_options)

    def _destination(self, path: Path) -> str:
        refuse_read_only(location := self._location(path), "output")
        return location

    def save(self, path: Path) -> None:
        """Write the model as one file, which `streamclf.load` opens."""
        check_output(location := self._destination(path), "model", [])
        save_model(self._model, location)

    @classmethod
    def load(cls, path: Path, **options: Unpack[ForLoad]) -> Self:
        """As `streamclf.load`, for a file that must hold this kind of model."""
        model = open_stored(path, options)
        if kind_of(model) != cls.kind:
            raise ModelError(f"{path} holds a {kind_of(model)} model, not a {cls.__name__}.")
        return cls._of(model, **options)

    @classmethod
    def _of(cls, model: Model, **options: Any) -> Self:
        """The sample described the rows that the model was fitted on, and not the next ones."""
        stored = {n: v for n, v in model.options.items() if n in cls._defaults() and n != "sample"}
        estimator = cls()
        vars(estimator).update({n: v for n, v in stored.items() if v is not None}, model_=model)
        return estimator.set_params(**options)

    def _job(
        self,
        corpora: Sequence[Corpus],
        output: str | None = None,
        settings: Any = None,
        on_disk: bool = False,
        mirrors: bool = False,
    ) -> Job:
        """With `settings`, the job can be resumed. Scratch data goes beside the output."""
        if sum(corpus.paths.count(STDIN) for corpus in corpora) > 1:
            raise OptionError(
                "Standard input (-) is used twice, and can be read only once. Save it as a file."
            )
        run = self._options(RunOptions)
        refuse_read_only(run.work_dir or "", "the scratch data of --work-dir")
        if output and not run.work_dir:
            run = run.replace(work_dir=str(beside(output)))
        if settings is None:
            return Job(run.replace(resume=False), corpora, on_disk=on_disk)
        purpose = Purpose(shown(absolute(output)) if output else self.kind, settings, mirrors)
        return Job(run, corpora, purpose, on_disk=on_disk)

    def _spec(self, corpus: Corpus, earlier: Model | None = None, **details: Any) -> FitSpec:
        as_given = self._options(TextOptions)
        text = with_stop_words_read(as_given)
        if corpus.vectoriser:
            if earlier:
                raise OptionError("An update needs the texts themselves, not vectorize's output.")
            vectoriser = load_model(corpus.vectoriser)
            text = _settled_text_options(text, vectoriser, "the vectoriser")
            details["encoder"] = vectoriser.encoder
            if vectoriser.columns.label_vectors:
                names = vectoriser.classes.names
                details |= {"classes": Classes(names, [0] * len(names)), "label_columns": True}
        elif earlier and isinstance(earlier.encoder, Vectorising):
            text = _settled_text_options(text, earlier, "the earlier model")
        groups = [self._options(group) for group in self.groups if group is not RunOptions]
        options = {name: value for own in [*groups, text] for name, value in own.values().items()}
        if str(as_given.stop_words).lower() == "english":
            options["stop_words"] = "english"
        return FitSpec(self.needs, text, self._options(RowOptions), options, earlier, **details)

    def _fit(
        self,
        corpora: Sequence[Corpus],
        spec: FitSpec,
        output: Path | None,
        train: Callable[[Job], Model],
    ) -> Self:
        """The model is saved before the job ends, so that a failure to save loses no work."""
        location = None if output is None else self._destination(output)
        if location:
            check_output(location, "model", corpora)
        settings = [self.kind, spec.options, spec.earlier and spec.earlier.fingerprint()]
        with self._job(corpora, location, settings) as job:
            model = train(job)
            with job.phase("Saving"):
                self.model_ = self._keep(model, location, job)
        self.seconds_ = job.phase.seconds
        return self

    def _keep(self, model: Model, output: str | None, job: Job) -> Model:
        if output:
            save_model(model, output)
        return model

    def estimate(self, data: Any, y: Any = None) -> dict[str, int]:
        """What fitting would need (rows, scratch space, memory, model size), from a sample."""
        corpus = as_corpus(data, y)
        spec = self._spec(corpus, labelled=self.needs.classifies)
        with self._job([corpus]) as job:
            return estimate(job, corpus, request_for(job, corpus, spec), spec)


def kind_of(model: Model) -> str:
    return model.classifier.kind if model.classifier else "vectorizer"


def open_stored(path: Path, options: Mapping[str, Any]) -> Model:
    storage = RunOptions.pick({"storage_options": options.get("storage_options")}).storage_options
    return load_model(model_file_of(Location(os.fspath(path), storage)))
