"""What turns one kind of input into rows, and how it is fitted in two passes over a corpus.

Pass 1 calls `prepare` on each block. `fit` asks for totals over the prepared blocks. Pass 2 calls
`encode_prepared` on each. So an encoder never needs to know where those calls run.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import pyarrow as pa

from streamclf.arrays import Array, Inputs, Rows
from streamclf.features.counts import Survivors
from streamclf.kernels.counting import Counts
from streamclf.options import RowOptions, TextOptions
from streamclf.spaces import FeatureSpace, Heading

Arrays = Mapping[str, Array]
Packed = tuple[dict[str, Any], Arrays]  # the JSON and the arrays of a model file
MapFunction = Callable[[Callable[[Any], Any], Sequence[Any]], Any]


class Prepared(Protocol):
    """A block's inputs in the form in which they wait for pass 2."""

    @property
    def entries(self) -> int:
        """Tokens, or stored numbers."""

    def take(self, rows: Array) -> Self: ...

    def row_prints(self) -> Array:
        """A fingerprint of each row, which its copies share."""

    def pack(self) -> Arrays: ...


class Totals(Protocol):
    """Measures a whole corpus. Each call is one pass over its prepared blocks.

    The functions that are passed may be sent to other processes.
    """

    rows: int
    entries: int
    width: int  # of numeric rows
    space: FeatureSpace
    headings: Sequence[Heading]  # of a table

    def part(
        self, select: Callable[[Any], Any], space: FeatureSpace, width: int, entries: int
    ) -> Totals:
        """The same of what `select` takes from each block, such as one column of a table."""

    def sample(self, rows: int, summarise: Callable[[Any], Arrays]) -> Arrays:
        """What `summarise` gives for each of about so many rows, and a checksum of their `labels`.

        The rows are in order, and are the same however the corpus is divided.
        """

    def commonest_keys(
        self,
        count: Callable[[Any], Counts],
        prune: Callable[[Counts], Counts],
        limit: int,
        favoured: Array | None = None,
    ) -> Survivors:
        """Add up each block's `count`, which may have too many keys for one process.

        Gives the `limit` commonest of the keys that `prune` keeps. `favoured` keys always stay.
        """

    def summary(
        self, summarise: Callable[[Any], Arrays], combine: Callable[[Sequence[Arrays]], Arrays]
    ) -> Arrays:
        """Combine a summary of each block. The result must be small enough for one process."""


class EncoderSpec(NamedTuple):
    """What the user and the classifier ask of an encoder."""

    text: TextOptions
    rows: RowOptions
    most_features: int  # that fit in the memory budget
    memory: int  # that budget
    for_distances: bool = False  # and not for a linear model
    expects_more: bool = False  # further rows will update it
    for_export: bool = False  # the rows are written out, for any use
    classes: int = 0
    finds_copies: bool = False  # so a term that training never saw sets a text apart
    always_scaled: tuple[int, ...] = ()  # columns of dates, whose seconds are nobody's choice
    may_lack_values: bool = False  # these are some rows of a table that was checked as a whole


class Fitted(NamedTuple):
    encoder: Encoder
    # Columns that are counted as fingerprints get their names in pass 2, each from one block.
    # These are the numbers of those blocks, for the encoder's last columns.
    naming_sources: Array | None = None


class Encoder(ABC):
    kind: ClassVar[str]  # as stored, and as the `FeatureSpace` of its input has it
    unit_rows: ClassVar[bool] = False  # every row has length 1, or is empty
    sparse: bool
    spare_columns: int = 0  # after its `width`: they stand for no feature, and only keep rows apart
    growth: float = 1  # memory that a byte of input takes, relative to words and pairs

    @classmethod
    @abstractmethod
    def prepare(cls, inputs: Inputs, options: TextOptions) -> Prepared: ...

    @classmethod
    @abstractmethod
    def unpack_prepared(cls, arrays: Arrays) -> Prepared: ...

    @classmethod
    @abstractmethod
    def fit(cls, totals: Totals, spec: EncoderSpec, earlier: Any) -> Fitted:
        """An `earlier` encoder of this kind keeps its columns, and new ones follow them."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def check(self, space: FeatureSpace) -> None:
        """Raise unless rows of this space can be encoded."""

    @abstractmethod
    def encode(self, inputs: Inputs, space: FeatureSpace) -> Rows:
        """Rows whose columns are all below `width`, since kernels check no bounds."""

    @abstractmethod
    def encode_prepared(
        self, prepared: Any, space: FeatureSpace, unnamed: Array | None, exporting: bool
    ) -> tuple[Rows, Arrays | None]:
        """The rows, and the names of the columns that `unnamed` marks, for `with_names`."""

    @abstractmethod
    def name_columns(self, columns: Array, input_names: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def pack(self) -> Packed: ...

    @classmethod
    @abstractmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Arrays) -> Self: ...

    @property
    def input_width(self) -> int:
        """The columns of a matrix or a table that it takes."""
        return self.width

    def row_prints(self, prepared: Prepared) -> Array:
        """A fingerprint of what it reads of each row, which the row's copies share."""
        return prepared.row_prints()

    def with_names(self, parts: Sequence[Arrays], each: MapFunction) -> Encoder:
        return self

    def name_entries(self, inputs: Inputs) -> pa.Array | None:
        """A name for each entry of the encoded rows, if the inputs tell more than the columns."""
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Build now what threads would otherwise each build on first use."""

    def as_if_unseen(self, rows: Rows, unseen: Array) -> Rows:
        """Training rows as they would be had the `unseen` ones played no part in the fit."""
        return rows

    def in_input_order(self, coefficients: Any) -> Any:
        """[classes, columns], with the columns as the user numbers them."""
        return coefficients
