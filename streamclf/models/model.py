"""A fitted model: how to read rows, encode them and classify them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypedDict

import numpy as np

from streamclf.arrays import Array, Inputs, Rows, SparseRows
from streamclf.features.encoder import Encoder
from streamclf.features.tables.encoder import TableEncoder
from streamclf.models.classes import Classes
from streamclf.models.classifier import Classifier, StoredArrays
from streamclf.models.linear.softmax import Softmax
from streamclf.models.neighbors.index import Index
from streamclf.readers.batch import Batch, Request, RowReport
from streamclf.readers.labels import AS_WRITTEN
from streamclf.readers.libsvm_indexes import IndexUse, check_against_training, shifted
from streamclf.spaces import FeatureSpace, Kind

CLASSIFIERS: dict[str, type[Classifier]] = {"softmax": Softmax, "knn": Index}


class Columns(NamedTuple):
    """Where the training rows had their inputs and labels. Later data is read the same way."""

    text: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    header: bool = True
    label_separator: str | None = None
    label_vectors: bool = False  # each label had a place in a 0/1 vector, or a column of its own
    indexes: IndexUse | None = None  # of sparse numbers
    libsvm: bool = False  # those came from LIBSVM files


class Training(TypedDict, total=False):
    """What a run measured and chose. No answer depends on it."""

    rows: int
    rows_skipped: int
    rows_without_label: int
    rows_held_out: int
    memory: int
    column_kinds: dict[str, str]  # of a table, in words
    epochs: int
    planned_epochs: int
    rate: float
    batch_size: int
    lanes: int
    chunks: int
    rounds_per_epoch: int
    history: list[dict[str, float]]
    shrunk: dict[str, float]  # as an item of `history`, after --max-model-size
    rows_in_all: int  # with those of the runs that it continues
    mean_weight: float  # of all those rows


@dataclass(frozen=True, eq=False)
class Model:
    """A vectoriser is a model without a classifier."""

    encoder: Encoder
    classifier: Classifier | None = None
    classes: Classes = field(default_factory=Classes)
    columns: Columns = field(default_factory=Columns)
    options: Mapping[str, Any] = field(default_factory=dict)  # as they were given
    training: Training = field(default_factory=Training)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Of its columns, if they are to be read as a table and not as text or a matrix."""
        encoder = self.encoder
        return (
            tuple(encoder.kinds)
            if isinstance(encoder, TableEncoder) and not encoder.is_numeric
            else ()
        )

    @cached_property
    def matrix_kinds(self) -> tuple[Kind, ...]:
        """Of its columns, if it was trained on a table that a matrix can stand for."""
        words, names = self.training.get("column_kinds", {}), self.columns.features
        if self.kinds or not all(name in words for name in names):
            return ()
        kinds = tuple(Kind.of_numbers(words[name]) for name in names)
        return kinds if sum(kind.width for kind in kinds) == self.encoder.input_width else ()

    @property
    def request(self) -> Request:
        """The columns that it remembers."""
        text, features, labels, header, separator, vectors, *_ = self.columns
        classes = self.classes
        names = tuple(classes.names) if vectors else None
        if classes.multilabel and not vectors and not "".join(classes.names).isdigit():
            names = ()
        return Request(
            text,
            features,
            labels,
            kinds=self.kinds,
            matrix_kinds=self.matrix_kinds,
            header=header,
            label_separator=separator or (AS_WRITTEN if classes.look_like_lists else None),
            multilabel=classes.multilabel,
            shortest_vector=3 if classes.multilabel and names is None else 2,
            vector_names=names,
        )

    @property
    def file(self) -> StoredArrays | None:
        """Its file, if it cannot do without."""
        return self.classifier.file if self.classifier else None

    @property
    def location(self) -> str | None:
        """Of that file, unless it is in memory."""
        return self.file.source if self.file and isinstance(self.file.source, str) else None

    def ready(self) -> Model:
        self.encoder.warm_up()
        return self

    def _is_counted_from_zero(self, space: FeatureSpace) -> bool:
        """scikit-learn drops the unused column 0 of a LIBSVM file as it loads one."""
        known = self.columns.indexes
        counts_from_one = self.columns.libsvm and known is not None and not known.with_zero
        return counts_from_one and space.sparse and space.width == self.encoder.width - 1

    def encode(self, batch: Batch) -> Rows:
        inputs: Inputs = batch.inputs
        if batch.encoded:
            assert isinstance(inputs, SparseRows | np.ndarray)
            return inputs
        if isinstance(inputs, SparseRows) and self._is_counted_from_zero(batch.space):
            return self.encoder.encode(shifted(inputs, 1, ""), batch.space._replace(width=None))
        return self.encoder.encode(inputs, batch.space)

    def check_indexes(self, report: RowReport, *, whole: bool) -> None:
        """That sparse rows count their columns as training did, if a LIBSVM file is involved."""
        for source, use in report.indexes.items():
            is_in_doubt = use.width is None or (
                self.columns.libsvm and use.width == self.encoder.width
            )
            if is_in_doubt and self.columns.indexes:
                check_against_training(source, use, self.columns.indexes, whole=whole)

    def name_columns(self, columns: Array) -> list[str]:
        return self.encoder.name_columns(columns, self.columns.features)

    def strongest_terms(self, count: int) -> list[list[tuple[str, float]]]:
        """For each class, the features with the largest positive weights; empty for k-NN."""
        strongest = self.classifier and self.classifier.strongest_features(count)
        if not strongest:
            return []
        columns, weights = map(np.concatenate, zip(*strongest, strict=True))
        terms = zip(self.name_columns(columns), weights.tolist(), strict=True)
        return [list(islice(terms, len(own))) for own, _ in strongest]

    def fingerprint(self) -> int:
        """Tells models apart without reading a whole index."""
        if self.file:
            return zlib.crc32(repr(self.file.entries).encode())
        parts = [self.encoder.pack()[1], *(self.classifier.pack()[1] if self.classifier else ())]
        checksums = [zlib.crc32(array.data) for part in parts for array in part.values()]
        return zlib.crc32(repr([self.classes, self.training, *checksums]).encode())
