"""Opens saved models."""

from typing import Any, Unpack

from streamclf.estimators.base import kind_of, open_stored
from streamclf.estimators.neighbors import KNeighborsClassifier
from streamclf.estimators.serving import served
from streamclf.estimators.softmax import SoftmaxClassifier
from streamclf.estimators.vectorizer import Vectorizer
from streamclf.features.registry import Vectorising
from streamclf.models.model import Model
from streamclf.options.keywords import ForLoad
from streamclf.options.values import Path
from streamclf.store.model import load_model, open_model
from streamclf.store.vectors import model_file_of

Loaded = SoftmaxClassifier | KNeighborsClassifier | Vectorizer
_ESTIMATORS: dict[str, type[Loaded]] = {
    each.kind: each for each in (SoftmaxClassifier, KNeighborsClassifier, Vectorizer)
}


def load(path: Path, **options: Unpack[ForLoad]) -> Loaded:
    """The classifier or vectoriser in a model file. Options such as `workers` say how it runs.

    Loading checks the file for damage, and runs no code from it.
    """
    model = served(open_stored(path, options))
    return _ESTIMATORS[kind_of(model)]._of(model, **options)


def _chosen_text_options(model: Model) -> dict[str, Any]:
    """With the defaults that the corpus got. A list of stop words stays under its name."""
    settled = model.encoder.options.values() if isinstance(model.encoder, Vectorising) else {}
    return {name: value for name, value in settled.items() if name != "stop_words"}


def describe(location: str) -> dict[str, Any]:
    """What a model file holds, after checking all of it."""
    model, file = load_model(model_file_of(location)), open_model(model_file_of(location))
    for name in file.entries:
        file.verify(name)
    meta, unshown = file.meta, ("kind", "first_rows")
    return {
        "kind": kind_of(model),
        "format_version": file.version,
        "bytes": file.size,
        "input": model.encoder.kind,
        "tokeniser": meta["encoder"].get("tokeniser"),
        "features": model.encoder.width,
        "classes": dict(zip(model.classes.names, model.classes.rows, strict=True)),
        "multilabel": model.classes.multilabel,
        "columns": meta["columns"],
        "classifier": {n: v for n, v in (meta["classifier"] or {}).items() if n not in unshown},
        "options": {**model.options, **_chosen_text_options(model)},
        "training": model.training,
    }
