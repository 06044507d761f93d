"""What the columns of some rows mean. Rows carry this, so that no model is given another's."""

from typing import NamedTuple

from streamclf.records import record


@record
class FeatureSpace(NamedTuple):
    kind: str  # of the encoder that reads such rows: text, numbers or table
    sparse: bool = False
    width: int | None = None  # where the source states it
    vectoriser: int | None = None  # the identity of the text encoder that made the rows, if any

    def __str__(self) -> str:
        if self.vectoriser is not None:
            return "the output of vectorize"
        if self.kind != "numbers":
            return "a table" if self.kind == "table" else self.kind
        return "sparse numbers" if self.sparse else f"rows of {self.width} numbers"


TEXT, TABLE = FeatureSpace("text"), FeatureSpace("table")


@record
class Kind(NamedTuple):
    """What a column of a table holds."""

    name: str
    width: int = 1  # of a vector
    day_first: bool | None = None  # in dates such as 03/04/2024; None if no date has shown it
    numerals: bool = False  # some of a category's values look like numbers or dates
    unit: str = ""  # that follows each number, as in 12 kg
    zone: str = ""  # on whose clock times are read: a name, or an offset such as +02:00

    def __str__(self) -> str:
        if self.name == "vector":
            return f"vector of {self.width:,} numbers"
        order = {None: "", True: ", day first", False: ", month first"}[self.day_first]
        within = self.unit or self.zone
        return self.name + f" in {within}" * bool(within) + order

    @property
    def is_numeric(self) -> bool:
        """So a matrix can stand for it."""
        return self.name in ("number", "boolean", "number or boolean", "vector")

    @property
    def is_moment(self) -> bool:
        return self.name in ("date or time", "time of day")

    @property
    def has_numbers(self) -> bool:
        return self.is_numeric or self.is_moment or self.name == "duration"

    @property
    def is_one_number(self) -> bool:
        return self.has_numbers and self.name != "vector"

    @classmethod
    def of_numbers(cls, words: str) -> Kind:
        """A numeric kind, from the words that it prints as."""
        name, _, unit = words.partition(" in ")
        width = "".join(filter(str.isdigit, name))
        return cls("vector", int(width)) if width else cls(name, unit=unit)


UNSETTLED = Kind("unsettled")
NUMBER, BOOLEAN, VECTOR, DATE = map(Kind, ["number", "boolean", "vector", "date or time"])
CATEGORY, CATEGORIES, FREE_TEXT = map(Kind, ["category", "list of categories", "free text"])
CLOCK, DURATION, NUMBER_OR_BOOLEAN = map(Kind, ["time of day", "duration", "number or boolean"])
CODES = CATEGORY._replace(numerals=True)


class Heading(NamedTuple):
    """A column of a table, as the first pass left it."""

    name: str
    kind: Kind
    is_named: bool = True  # by the user, so it is used even if it looks like an id
    is_declared: bool = False  # a category by the user's word, even if it looks like free text
