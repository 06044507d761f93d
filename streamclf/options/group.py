"""How an option is declared. Flags, estimator parameters and model metadata derive from this."""

import dataclasses
import difflib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from streamclf.errors import OptionError, UnknownContentError, expect_only
from streamclf.options.values import Parser, switch


class Option(NamedTuple):
    name: str
    default: Any
    parse: Parser
    metavar: str
    help: str

    @property
    def flag(self) -> str:
        return "-k" if self.name == "k" else "--" + self.name.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.parse is switch

    def flag_for(self, value: Any) -> str:
        return f"--no-{self.flag[2:]}" if self.is_switch and not value else self.flag


def option(default: Any, parse: Parser, metavar: str, help: str) -> Any:
    """A field of a `Group`. A default of None means off, or chosen from the data."""
    return dataclasses.field(default=default, metadata={"option": (parse, metavar, help)})


@dataclasses.dataclass(frozen=True)
class Group:
    """Options that belong together. An instance holds parsed values that agree with each other."""

    # The options that the user named, even with their default values.
    given: frozenset[str] = dataclasses.field(
        default=frozenset(), compare=False, repr=False, kw_only=True
    )

    @classmethod
    @functools.cache
    def declared(cls) -> list[Option]:
        fields = [field for field in dataclasses.fields(cls) if field.metadata]
        return [Option(field.name, field.default, *field.metadata["option"]) for field in fields]

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """The group's part of the options that a user gave."""
        names = [each.name for each in cls.declared() if values.get(each.name) is not None]
        return cls(**{name: values[name] for name in names}, given=frozenset(names))

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """From a model file, where a name or value that is not known can only be a newer one."""
        expect_only(values, *(each.name for each in cls.declared()))
        try:
            return cls(**values)
        except OptionError as error:
            raise UnknownContentError(f"options of its own ({error.in_flags[:-1]})") from None

    def __post_init__(self) -> None:
        for each in self.declared():
            value = getattr(self, each.name)
            try:
                parsed = each.default if value is None else each.parse(value)
            except OptionError:
                raise
            except (ValueError, TypeError) as error:
                raise OptionError(f"{each.flag} must be {error}, not {value!r}.") from None
            object.__setattr__(self, each.name, parsed)
        self.check()

    def check(self) -> None:
        """Refuse values that contradict each other."""

    def values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in self.declared()}

    def chosen(self) -> list[Option]:
        """The options that ask for something: all that were given, but a switch left as it is."""
        return [
            each
            for each in self.declared()
            if getattr(self, each.name) != each.default
            or (each.name in self.given and not each.is_switch)
        ]

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def refuse(self, reason: str, *names: str) -> None:
        """Raise if any of the named options was chosen; if none is named, any option at all."""
        for each in self.chosen():
            if not names or each.name in names:
                raise OptionError(f"{each.flag_for(getattr(self, each.name))} {reason}.")


def check_names(owner: str, options: Mapping[str, Any], groups: Sequence[type[Group]]) -> None:
    names = [each.name for group in groups for each in group.declared()]
    for name in options.keys() - names:
        guess = "".join(
            f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, names, 1)
        )
        raise OptionError(f"{owner} has no option {name!r}.{guess}")
