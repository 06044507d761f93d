"""Makes flags of the declared options, and picks from the values that they were given."""

from collections.abc import Sequence
from typing import Any

import click

from streamclf.errors import OptionError
from streamclf.options import Group, Option
from streamclf.options.output import labels
from streamclf.options.values import listed_names, names

PREFIX = "STREAMCLF_"
Values = dict[str, Any]  # the options that were given, by name


def variable(flag: str) -> str:
    return PREFIX + flag.lstrip("-").replace("-", "_").upper()


class Flag(click.Option):
    """An option under a heading of `--help`. It is None unless it is given."""

    shown_as: str | None = None  # in --help, if only one side of a switch is worth showing

    def __init__(self, *names: str, heading: str = "Options", **details: Any) -> None:
        self.repeatable = details.pop("multiple", False)
        self.is_listed = details.pop("listed", False)  # each value is COL,COL, so they add up
        # Every value is collected, since click would keep only the last without a word.
        takes_value = not details.get("is_flag") and "/" not in names[0]
        super().__init__(names, default=None, multiple=takes_value, **details)
        self.heading, self.envvar = heading, variable(self.opts[-1])

    def value_from_envvar(self, context: click.Context) -> Any:
        """One value, even if it has spaces."""
        if not self.multiple:
            return super().value_from_envvar(context)
        return [value] if (value := self.resolve_envvar_value(context)) else None

    def help_line(self, context: click.Context) -> tuple[str, str]:
        spellings, meaning = self.get_help_record(context) or ("", "")
        return self.shown_as or spellings, meaning

    def settled(self, value: Any) -> Any:
        if not self.multiple or self.repeatable or not value:
            return value
        if self.is_listed:
            return ",".join(value)
        if len(set(value)) > 1:
            raise OptionError(f"{self.opts[-1]} is given {len(value)} times, and takes one value.")
        return value[0]


def _flag(option: Option, heading: str) -> Flag:
    if not option.is_switch:
        default = f"{option.default:g}" if isinstance(option.default, float) else option.default
        help = option.help if default is None else f"{option.help} Default: {default}."
        return Flag(
            option.flag,
            option.name,
            heading=heading,
            metavar=option.metavar,
            help=help,
            multiple=option.parse in (names, labels),
            listed=option.parse is listed_names,
        )
    flag = Flag(
        f"{option.flag}/{option.flag_for(False)}", option.name, heading=heading, help=option.help
    )
    if option.default is not None:
        flag.shown_as = option.flag_for(not option.default)
    return flag


def flags(
    group: type[Group], *, only: Sequence[str] = (), without: Sequence[str] = ()
) -> list[Flag]:
    chosen = [
        each
        for each in group.declared()
        if each.name not in without and each.name in (only or [each.name])
    ]
    return [_flag(each, str(group.__doc__)) for each in chosen]


def take(values: Values, *groups: type[Group]) -> Values:
    """Remove and return the values of some groups."""
    return {
        each.name: values.pop(each.name)
        for group in groups
        for each in group.declared()
        if each.name in values
    }


def refuse(values: Values, reason: str, *refused: str) -> None:
    for each in click.get_current_context().command.params:
        if each.name in refused and each.name in values:
            raise OptionError(f"{each.opts[-1]} {reason}.")


MODEL = click.Argument(["model"])
DATA = click.Argument(["data"], nargs=-1, required=True)
LABELLED_DATA = (
    click.Argument(["data"], nargs=-1),
    Flag(
        "--class",
        "classes",
        metavar="LABEL=DATA",
        multiple=True,
        help="In place of DATA: every row here has this label. Repeat for each class.",
    ),
)
JSON = Flag("--json", is_flag=True, help="Print JSON instead of tables.")
