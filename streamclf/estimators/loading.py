"""Opens saved models."""

from typing import Any

from streamclf.estimators.base import Path
from streamclf.estimators.neighbors import KNeighborsClassifier
from streamclf.estimators.softmax import SoftmaxClassifier
from streamclf.estimators.vectorizer import Vectorizer
from streamclf.models.softmax import Softmax
from streamclf.store.container import FORMAT_VERSION
from streamclf.store.model import load_model, open_model
from streamclf.store.vectors import VECTORISER, is_vector_folder


def _model_file(path: Path) -> Path:
    return f"{path}/{VECTORISER}" if is_vector_folder(str(path)) else path


def load(path: Path, **options: Any) -> Any:
    """The classifier or vectoriser in a model file. Options such as `workers` say how it runs.

    Loading checks the file for damage, and runs no code from it.
    """
    model = load_model(_model_file(path))
    if model.classifier is None:
        return Vectorizer._of(model, **options)
    kind = SoftmaxClassifier if isinstance(model.classifier, Softmax) else KNeighborsClassifier
    return kind._of(model, **options)


def describe(path: Path) -> dict[str, Any]:
    """What a model file holds, after checking all of it."""
    file = open_model(_model_file(path))
    for name in file.entries:
        file.verify(name)
    meta, encoder = file.meta, file.meta["encoder"]
    classifier = {
        name: value for name, value in (meta["classifier"] or {}).items() if name != "first_rows"
    }
    return {
        "kind": classifier.pop("kind", "vectorizer"),
        "format_version": FORMAT_VERSION,
        "bytes": file.size,
        "input": encoder["kind"],
        "tokeniser": encoder.get("tokeniser"),
        "features": file.length_of("encoder/keys" if encoder["kind"] == "text" else "encoder/mean"),
        "classes": dict(zip(meta["classes"]["names"], meta["classes"]["rows"], strict=True)),
        "multilabel": meta["classes"]["multilabel"],
        "columns": meta["columns"],
        "classifier": classifier,
        "options": meta["options"],
        "training": meta["training"],
    }
