"""What every kind of classifier provides."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import pyarrow as pa

from streamclf.arrays import Array, Rows
from streamclf.features.encoder import Arrays
from streamclf.models.answers import Answers, Question
from streamclf.models.classes import Classes


class StoredArrays(Protocol):
    """A model's file, from which a classifier reads its arrays when it needs them."""

    source: str | bytes  # a location, or the file's contents
    size: int
    entries: Mapping[str, Any]

    def read(self, prefix: str = "", names: Iterable[str] | None = None) -> dict[str, Array]: ...

    def damaged(self, how: str) -> Exception: ...


class Explaining(NamedTuple):
    """What it takes to give the reasons for a batch's labels."""

    chosen: Array  # each row's class
    readable: Array  # bool [rows]
    name_entries: Callable[[Array], pa.Array]  # given the columns of all the rows' entries
    top: int | None  # reasons to show for a row


class Evidence(Protocol):
    """What a classifier has found out about some rows."""

    def answer(self, question: Question) -> Answers: ...

    def reasons(self, explaining: Explaining) -> dict[str, pa.Array]: ...


class Classifier(Protocol):
    kind: ClassVar[str]  # as stored

    @property
    def shape(self) -> tuple[int, int]:
        """Features and classes."""

    @property
    def resident_bytes(self) -> int:
        """That it keeps in memory."""

    @property
    def file(self) -> StoredArrays | None:
        """The model's file, if the classifier's arrays stay there."""

    def examine(self, rows: Rows, settings: Any) -> Evidence:
        """`settings` holds the options that may change after fitting, if it has any."""

    def strongest_features(self, count: int) -> list[tuple[Array, Array]] | None:
        """For each class, columns and their weights; None if classes have no features."""

    def pack(self) -> tuple[dict[str, Any], Iterator[Arrays]]:
        """The arrays come in parts, which need not fit in memory together."""

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], file: StoredArrays, classes: Classes) -> Self: ...
