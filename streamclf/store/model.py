"""A fitted model, and its file."""

import io
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows
from streamclf.errors import ModelError
from streamclf.features.numbers import NumberEncoder
from streamclf.features.terms import growth_of
from streamclf.features.text import TextEncoder
from streamclf.locations import absolute, locate
from streamclf.models.softmax import Softmax
from streamclf.readers.batch import Batch
from streamclf.store.atomic import writing
from streamclf.store.container import ArrayFile, ArrayWriter
from streamclf.store.index import Index

Encoder = TextEncoder | NumberEncoder
Packed = tuple[Any, Mapping[str, Array]]  # JSON and arrays
_LARGEST_PICKLED_INDEX = 256 * 10**6  # a larger one travels as the path of its file
_ENCODERS: dict[str, type[Encoder]] = {"text": TextEncoder, "numbers": NumberEncoder}


@dataclass(frozen=True)
class Classes:
    names: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # that each was trained on
    type: str = "str"  # or the NumPy type that the labels had in memory
    multilabel: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def typed(self) -> Array:
        if self.type == "str":
            return np.array(self.names, dtype=object)
        if self.type == "bool":
            return np.array([name == "true" for name in self.names])
        return np.array(self.names).astype(np.dtype(self.type))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def numbers_of(self, names: list[str]) -> Array:
        """-1 for a name that is no class."""
        return np.array([self._numbers.get(name, -1) for name in names], np.int64)


@dataclass(frozen=True, eq=False)
class Model:
    """A vectoriser is a model without a classifier."""

    encoder: Encoder
    classifier: Softmax | Index | None = None
    classes: Classes = field(default_factory=Classes)
    columns: Mapping[str, Any] = field(default_factory=dict)  # text, features, label, header
    options: Mapping[str, Any] = field(default_factory=dict)  # as they were given
    training: Mapping[str, Any] = field(default_factory=dict)  # what the run measured and chose

    def encode(self, batch: Batch) -> Rows:
        if isinstance(self.encoder, NumberEncoder):
            self.encoder.check_width(batch.width)
        elif batch.encoded:
            return self.encoder.adopt(SparseRows(*batch.inputs))
        return self.encoder.encode(batch.inputs)

    @property
    def growth(self) -> float:
        return growth_of(self.encoder.options) if isinstance(self.encoder, TextEncoder) else 1

    def ready(self) -> "Model":
        """With its look-up table built, so that threads do not each build one."""
        getattr(self.encoder, "table", None)
        return self

    def write(self, file: Any) -> None:
        writer = ArrayWriter(file, checked=True)
        if isinstance(self.classifier, Index):
            self.classifier.copy_chunks(writer)
        self.finish_file(writer, self.classifier.pack() if self.classifier else (None, {}))

    def finish_file(self, writer: ArrayWriter, classifier: Packed) -> None:
        """Write all but the chunks of a k-NN index, which come first."""
        meta: dict[str, Any] = {
            "classes": asdict(self.classes),
            "columns": self.columns,
            "options": self.options,
            "training": self.training,
        }
        for name, part in [("encoder", self.encoder.pack()), ("classifier", classifier)]:
            meta[name], arrays = part
            writer.add(f"{name}/", arrays)
        writer.finish(meta)

    def save(self, location: str) -> None:
        with writing(location, durable=True) as file:
            self.write(file)

    def to_bytes(self) -> bytes:
        self.write(file := io.BytesIO())
        return file.getvalue()

    def fingerprint(self) -> int:
        """Tells models apart without reading a whole index."""
        if isinstance(self.classifier, Index):
            return zlib.crc32(repr(self.classifier.file.entries).encode())
        parts = [self.encoder, self.classifier] if self.classifier else [self.encoder]
        checksums = [zlib.crc32(a.data) for part in parts for a in part.pack()[1].values()]
        return zlib.crc32(repr([self.classes, self.training, *checksums]).encode())

    def __reduce__(self) -> tuple[Any, ...]:
        index = self.classifier
        if isinstance(index, Index) and index.file.size > _LARGEST_PICKLED_INDEX:
            return load_model, (index.file.source,)
        # Through the file format, so that arrays arrive aligned and writable as kernels expect.
        return load_model, (self.to_bytes(),)


def open_model(source: str | bytes | os.PathLike[str]) -> ArrayFile:
    if isinstance(source, bytes):
        return ArrayFile(source)
    filesystem, path = locate(os.fspath(source))
    if not filesystem.isfile(path):
        what = "a folder, not a model file" if filesystem.isdir(path) else "no such model file"
        raise ModelError(f"{source}: {what}.")
    return ArrayFile(absolute(source))


def _unpack(file: ArrayFile) -> Model:
    meta, classes = file.meta, Classes(**file.meta["classes"])
    encoder = _ENCODERS[meta["encoder"]["kind"]].unpack(meta["encoder"], file.read("encoder/"))
    classifier: Softmax | Index | None = None
    shape = encoder.width, len(classes)
    if meta["classifier"] and meta["classifier"]["kind"] == "knn":
        classifier = Index(meta["classifier"], file)
        shape = classifier.meta["width"], len(classes)
    elif meta["classifier"]:
        classifier = Softmax.unpack(meta["classifier"], file.read("classifier/"))
        shape = classifier.layout.features, classifier.layout.classes
    if shape != (encoder.width, len(classes)):
        raise ValueError("the classifier does not fit the features and classes")
    return Model(encoder, classifier, classes, meta["columns"], meta["options"], meta["training"])


def load_model(source: str | bytes | os.PathLike[str]) -> Model:
    """Reads numbers and JSON, and runs nothing. A k-NN index stays in the file."""
    file = open_model(source)
    try:
        return _unpack(file)
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise file.damaged(f"its contents are inconsistent ({error})") from None
