"""What every reader produces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pyarrow as pa

from streamclf.arrays import Array, Inputs, row_count
from streamclf.errors import DataError
from streamclf.options import ColumnOptions
from streamclf.readers.labels import Labels
from streamclf.readers.libsvm_indexes import IndexUse
from streamclf.readers.tables.census import Census
from streamclf.records import record
from streamclf.spaces import TEXT, FeatureSpace, Kind

if TYPE_CHECKING:
    from streamclf.readers.marks import Groups

REPORTED_PLACES = 5
ROW_BYTES = 64  # a row counts as at least this, since its results take room however short it is


@dataclass(frozen=True)
class Request:
    """The columns to read, and how much to hold at once."""

    text: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # one column, or a 0/1 column for each label
    # Of the text columns and then the features, if they are read as a table and not as a matrix.
    kinds: tuple[Kind, ...] = ()
    matrix_kinds: tuple[Kind, ...] = ()  # of the features in training, if they make a matrix
    categories: tuple[str, ...] = ()  # the features that are categories whatever they look like
    takes_all: bool = False  # the features were not named one by one
    header: bool = True  # False if the model was trained on columns that go by number
    id: str | None = None
    weight: str | None = None
    group: str | None = None  # for cross-validation, as is the time
    time: str | None = None
    label_separator: str | None = None
    multilabel: bool = False  # known beforehand, so a LIBSVM row without labels is an empty list
    # `[0, 1]` is a 0/1 vector, unless other rows show that 0 and 1 are the names of labels.
    shortest_vector: int = 2
    vector_names: tuple[str, ...] | None = None  # a model's labels for the places of a vector
    bare_inputs: bool = False  # passed as texts or a matrix, and not read from a column
    bare_labels: bool = False  # passed as values
    index_shift: int | None = None
    block_bytes: int = 8 << 20
    max_row_bytes: int = 100 * 10**6
    growth: float = 1.0  # memory that a byte of input will take, relative to words and pairs
    copies: bool = False  # also hand on each row as it was written, for filter and --keep-columns
    copied_keys: tuple[str, ...] = ()  # of Hive folders, which copies of tables get as columns
    is_awaited: bool = False  # a pipe's rows are wanted as they come, not in full blocks
    hands_on_faults: bool = False  # a malformed row ends its batch, which has it as its `fault`

    @property
    def columns(self) -> list[str]:
        wanted = [
            *self.text,
            *self.features,
            *self.labels,
            self.id,
            self.weight,
            self.group,
            self.time,
        ]
        return list(dict.fromkeys(name for name in wanted if name))


@record
@dataclass
class RowReport:
    """What a reader has to say of some rows, which adds up over a corpus."""

    skipped: int = 0  # malformed rows that were passed over
    places: list[str] = field(default_factory=list)  # of the first few of those
    indexes: dict[str, IndexUse] = field(default_factory=dict)  # for each source of sparse rows
    census: Census = field(default_factory=Census)  # of a table whose kinds are not settled

    def add(self, later: RowReport) -> None:
        self.skipped += later.skipped
        self.places = (self.places + later.places)[:REPORTED_PLACES]
        self.census.add(later.census)
        for source, use in later.indexes.items():
            self.indexes[source] = use.plus(self.indexes.get(source, IndexUse()))

    def describe_skipped(self) -> str:
        return f"{self.skipped:,} malformed rows, starting with:\n  " + "\n  ".join(self.places)


@dataclass
class Batch:
    """Consecutive rows. A skipped row keeps its place, so that results line up with the input."""

    inputs: Inputs
    readable: Array  # bool [rows]
    space: FeatureSpace = TEXT
    labels: Labels | None = None
    ids: pa.Array | None = None
    weights: Array | None = None
    groups: Groups | None = None
    times: Array | None = None  # see `read_times`
    report: RowReport = field(default_factory=RowReport)
    label_type: str = "str"  # the NumPy type of labels that came from memory
    is_libsvm: bool = False
    originals: Sequence[Any] = ()  # of each part, if the request asks for copies
    encoded: bool = False  # the inputs go to the classifier as they are
    # For a stream, which is learned before all of it has been checked:
    absent: frozenset[str] = frozenset()  # wanted fields that none of these rows has
    fault: DataError | None = None  # no row from there on is readable
    place: Callable[[int], str] = str  # where a row is, for messages
    skip_bad_rows: bool | None = None  # as for `assemble`

    def __len__(self) -> int:
        return row_count(self.inputs)


class Block(NamedTuple):
    """Bytes that have been read, and the work of parsing them, which any thread may do."""

    parse: Callable[[], Batch]
    size: int  # in memory
    consumed: int  # of the corpus's size


class Split(Protocol):
    """A part of a corpus that one task reads. It is small enough to send to a worker."""

    def blocks(self, request: Request) -> Iterator[Block]: ...


class Corpus(ABC):
    """Rows that are read only when a job needs them. Made by `streamclf.read`."""

    columns: ColumnOptions  # as the user named them
    size: int | None = None  # bytes as stored, if known
    identity: Any = None  # JSON that changes when the data does; None if a change could be missed
    paths: Sequence[str] = ()  # as given
    locations: Sequence[str] = ()  # of its files
    header = True
    vectoriser: str | None = None  # the file of the one that encoded these rows, if any did
    is_local = False  # only this process can read it

    @abstractmethod
    def request(self, remembered: Request, *, labelled: bool) -> Request:
        """The columns to read: those that were named, or else the `remembered` ones."""

    @abstractmethod
    def splits(self, request: Request) -> Sequence[Any]:
        """Each a `Split`, or a Dask task that gives one."""

    @property
    def unpacked_size(self) -> int | None:
        """A guess, for compressed files."""
        return self.size

    @property
    def reads_once(self) -> bool:
        """As a pipe does."""
        return bool(self.locations) and self.size is None

    def refresh(self) -> None:  # noqa: B027
        """A job is starting, and files may have changed since an earlier one."""

    def empty_originals(self, request: Request) -> Iterator[Any]:
        """As `Batch.originals`, of no rows: the fields that headers and schemas tell of."""
        return iter(())

    def has_labels(self) -> bool:
        """For jobs that can do without them."""
        return bool(self.columns.label)
