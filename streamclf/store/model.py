"""A model's file. Stored pickles name `load_model` here, so it must not move."""

import copyreg
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from streamclf.budget import machine_memory
from streamclf.errors import ModelError, UnknownContentError, expect_only
from streamclf.features.encoder import Arrays, Encoder
from streamclf.features.registry import ENCODERS
from streamclf.locations import absolute, locate
from streamclf.models.classes import Classes
from streamclf.models.model import CLASSIFIERS, Columns, Model
from streamclf.options import STORED_GROUPS
from streamclf.readers.libsvm_indexes import IndexUse
from streamclf.store.atomic import writing
from streamclf.store.container import ArrayFile, ArrayWriter
from streamclf.store.migrations import current_meta
from streamclf.wording import readable_size

Source = str | bytes | os.PathLike[str]


def _pack_columns(columns: Columns) -> dict[str, Any]:
    packed = columns._asdict() | {"indexes": columns.indexes and columns.indexes._asdict()}
    labels = columns.labels
    del packed["labels"]
    return packed | {"label": list(labels) if len(labels) > 1 else next(iter(labels), None)}


def unpack_columns(stored: Mapping[str, Any]) -> Columns:
    own = dict(stored)
    label, indexes = own.pop("label"), own.pop("indexes", None)
    expect_only(own, *Columns._fields)
    expect_only(indexes or (), *IndexUse._fields)
    own["labels"] = [label] if isinstance(label, str) else label or ()
    own |= {name: tuple(own[name]) for name in ("text", "features", "labels")}
    return Columns(**own, indexes=indexes and IndexUse(**indexes))


def start_file(file: Any, classifier_arrays: Iterable[Arrays]) -> ArrayWriter:
    """The classifier's arrays come first, since those of an index are written as they are made."""
    writer = ArrayWriter(file, checked=True)
    for arrays in classifier_arrays:
        writer.add("classifier/", arrays)
    return writer


def finish_file(writer: ArrayWriter, model: Model, classifier: Mapping[str, Any] | None) -> None:
    encoder, arrays = model.encoder.pack()
    writer.add("encoder/", arrays)
    meta = {
        "classes": {each.name: getattr(model.classes, each.name) for each in fields(Classes)},
        "columns": _pack_columns(model.columns),
        "options": model.options,
        "training": model.training,
        "encoder": {"kind": model.encoder.kind, **encoder},
        "classifier": classifier,
    }
    writer.finish(meta)


def write_model(file: Any, model: Model) -> None:
    if not model.classifier:
        return finish_file(start_file(file, []), model, None)
    meta, arrays = model.classifier.pack()
    finish_file(start_file(file, arrays), model, {"kind": model.classifier.kind, **meta})


def save_model(model: Model, location: str) -> None:
    with writing(location, durable=True) as file:
        write_model(file, model)


def model_bytes(model: Model) -> bytes:
    write_model(file := io.BytesIO(), model)
    return file.getvalue()


def _pickled(model: Model) -> tuple[Any, ...]:
    """Whole, since a pickle may outlive any file. The index and the pickle both take memory."""
    if model.location and model.file and model.file.size > machine_memory() // 3:
        raise ModelError(
            f"An index of {readable_size(model.file.size)} is too large to pickle in this"
            " machine's memory. Call save, and streamclf.load where it is needed."
        )
    # Through the file format, so that arrays arrive aligned and writable as kernels expect.
    return load_model, (model_bytes(model),)


copyreg.pickle(Model, _pickled)


def open_model(source: Source, *, held: bool = False) -> ArrayFile:
    """The file, with its `meta` in the current format."""
    if not isinstance(source, bytes):
        filesystem, path = locate(os.fspath(source))
        if not filesystem.isfile(path):
            what = "a folder, not a model file" if filesystem.isdir(path) else "no such model file"
            raise ModelError(f"{source}: {what}.")
    file = ArrayFile(source if isinstance(source, bytes) else absolute(source), held=held)
    with file.interpreting():
        file.meta = current_meta(file)
    return file


def _of_kind[Kind](
    kinds: Mapping[str, Kind], what: str, meta: Mapping[str, Any]
) -> tuple[Kind, Any]:
    """The class that unpacks a part, and the rest of the part's description."""
    rest = dict(meta)
    if (kind := rest.pop("kind")) not in kinds:
        raise UnknownContentError(f"{what} of the kind {kind!r}")
    return kinds[kind], rest


def _check_options(options: Mapping[str, Any]) -> None:
    names = [[each.name for each in group.declared()] for group in STORED_GROUPS]
    expect_only(options, *(name for own in names for name in own))
    for group, own in zip(STORED_GROUPS, names, strict=True):
        group.stored({name: options[name] for name in own if name in options})


def load_encoder(file: ArrayFile, arrays: Iterable[str] | None = None) -> Encoder:
    with file.interpreting():
        kind, meta = _of_kind(ENCODERS, "an encoder", file.meta["encoder"])
        return kind.unpack(meta, file.read("encoder/", arrays))


def _unpack(file: ArrayFile) -> Model:
    meta = file.meta
    expect_only(meta, "classes", "columns", "options", "training", "encoder", "classifier")
    expect_only(meta["classes"], *(each.name for each in fields(Classes)))
    _check_options(meta["options"])
    encoder, classes, classifier = load_encoder(file), Classes(**meta["classes"]), None
    if meta["classifier"]:
        kind, own = _of_kind(CLASSIFIERS, "a classifier", meta["classifier"])
        classifier = kind.unpack(own, file, classes)
        if classifier.shape != (encoder.width + encoder.spare_columns, len(classes)):
            raise ValueError("the classifier does not fit the features and classes")
    columns = unpack_columns(meta["columns"])
    return Model(encoder, classifier, classes, columns, meta["options"], meta["training"])


def load_model(source: Source, *, held: bool = True) -> Model:
    """Reads numbers and JSON, and runs nothing. A k-NN index stays in the file, which is `held`."""
    file = open_model(source, held=held)
    with file.interpreting():
        return _unpack(file)
