"""Builds commands from the declared options, and fills them from a file and the environment."""

import difflib
import functools
import json
import os
import time
import tomllib
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import click

import streamclf as sc
from streamclf import __version__
from streamclf.cli.display import reporting
from streamclf.errors import OptionError
from streamclf.options import ColumnOptions, FileOptions, Group, Option
from streamclf.options.output import labels
from streamclf.options.values import listed_names, names, storage_options
from streamclf.wording import shown

_LOCATIONS = (
    "data",
    "classes",
    "rejects",
    "validation",
    "model",
    "start_from",
    "output",
    "work_dir",
    "report",
    "summary",
)
_PREFIX = "STREAMCLF_"
_OWN_VARIABLES = {"STREAMCLF_CACHE_DIR"}  # that are no options
Values = dict[str, Any]  # the options that were given, by name


def _variable(flag: str) -> str:
    return _PREFIX + flag.lstrip("-").replace("-", "_").upper()


class Flag(click.Option):
    """An option under a heading of `--help`. It is None unless it is given."""

    shown_as: str | None = None  # in --help, if only one side of a switch is worth showing

    def __init__(self, *names: str, heading: str = "Options", **details: Any) -> None:
        self.repeatable = details.pop("multiple", False)
        self.is_listed = details.pop("listed", False)  # each value is COL,COL, so they add up
        # Every value is collected, since click would keep only the last without a word.
        takes_value = not details.get("is_flag") and "/" not in names[0]
        super().__init__(names, default=None, multiple=takes_value, **details)
        self.heading, self.envvar = heading, _variable(self.opts[-1])

    def value_from_envvar(self, context: click.Context) -> Any:
        """One value, even if it has spaces."""
        if not self.multiple:
            return super().value_from_envvar(context)
        return [value] if (value := self.resolve_envvar_value(context)) else None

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


def _commands(context: click.Context) -> dict[str, click.Command]:
    return context.find_root().command.commands  # type: ignore[attr-defined]


def _refuse_unknown_variables(context: click.Context) -> None:
    """Only near misses: Kubernetes, for one, sets many variables from the name of a service."""
    every = [p for own in _commands(context).values() for p in own.params if isinstance(p, Flag)]
    known = _OWN_VARIABLES | {str(flag.envvar) for flag in every}
    negated = {_variable(no): flag.envvar for flag in every for no in flag.secondary_opts}
    for name, value in sorted(os.environ.items()):
        if name.startswith(_PREFIX) and value and name not in known:
            endings = [each.removeprefix(_PREFIX) for each in known]
            near = difflib.get_close_matches(name.removeprefix(_PREFIX).upper(), endings, 1, 0.85)
            fault = f"The environment variable {name} names no option."
            if name in negated:
                raise OptionError(f"{fault} Set {negated[name]}=0 instead.")
            if near:
                raise OptionError(f"{fault} Did you mean {_PREFIX}{near[0]}?")


def _read_config(context: click.Context, parameter: Flag, paths: tuple[str, ...]) -> None:
    """Top-level keys apply to every command that has them; a [table] to the command of its name."""
    if not (path := parameter.settled(paths)):
        return
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise OptionError(f"--config {path}: {error}") from None
    commands = _commands(context)
    sections = {name: config.pop(name) for name in commands if isinstance(config.get(name), dict)}
    context.default_map = {}
    for section, values in [(None, config), *sections.items()]:
        # This command comes last, since two may give one flag different names.
        owners = [*commands.values(), context.command] if section is None else [commands[section]]
        known = {
            flag.lstrip("-"): each
            for owner in owners
            for each in owner.params
            for flag in each.opts
        }
        keys: dict[str, str] = {}  # by flag, which has several spellings
        for key, value in values.items():
            if not isinstance(flag := known.get(key.replace("_", "-")), Flag):
                raise OptionError(f"--config {path}: there is no option {key!r}.")
            if (first := keys.setdefault(flag.opts[-1], key)) != key:
                raise OptionError(
                    f"--config {path}: {first!r} and {key!r} are the same option. Keep one."
                )
            if section in (None, context.command.name):
                context.default_map[flag.name] = _as_typed(value, flag)


def _as_typed(value: Any, flag: Flag) -> Any:
    if not flag.multiple:
        return value
    if isinstance(value, dict) and flag.name == "storage_options":
        return [json.dumps(value)]
    if isinstance(value, dict):
        value = [f"{key}={weight}" for key, weight in value.items()]
    values = list(map(str, value if isinstance(value, list) else [value]))
    return values if flag.repeatable else [",".join(values)]


class Command(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.params:
            if isinstance(each, Flag) and (record := each.get_help_record(context)):
                sections.setdefault(each.heading, []).append(
                    (each.shown_as or record[0], record[1])
                )
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_secrets(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return shown(value) if isinstance(value, str) else value


def _has_url(value: Any) -> bool:
    return any("://" in str(own) for own in (value if isinstance(value, tuple) else [value]))


def location(path: str, values: Values) -> str:
    from streamclf.locations import Location

    given = values.get("storage_options")
    return Location(path, given and storage_options(given))


def _write_summary(
    path: str, command: str, values: Values, summary: Mapping[str, Any], seconds: float
) -> None:
    from streamclf.store.atomic import writing

    record = {
        "command": command,
        "version": __version__,
        "options": {name: own for name, own in values.items() if name != "storage_options"},
        **summary,
        "total_seconds": seconds,
    }
    with writing(path) as file:
        file.write(json.dumps(_without_secrets(record), indent=2).encode() + b"\n")


def command(
    *parameters: click.Parameter, summarised: bool = True
) -> Callable[[Callable[[Values], Any]], Command]:
    """A command whose function takes the given values, and returns a summary of its run."""
    heading = "Reporting"
    common: list[click.Parameter] = [
        Flag(
            "--config",
            heading=heading,
            metavar="FILE",
            is_eager=True,
            expose_value=False,
            callback=_read_config,
            help="Options in TOML.",
        ),
        Flag("--summary", heading=heading, metavar="FILE", help="Write a JSON summary of the run."),
        Flag("-q", "--quiet", heading=heading, is_flag=True, help="Show warnings and errors only."),
    ]

    def decorate(function: Callable[[Values], Any]) -> Command:
        @functools.wraps(function)
        def run(**everything: Any) -> None:
            _refuse_unknown_variables(context := click.get_current_context())
            for flag in context.command.params:
                if isinstance(flag, Flag) and flag.name in everything:
                    everything[flag.name] = flag.settled(everything[flag.name])
            values = {name: value for name, value in everything.items() if value not in (None, ())}
            path, started = values.pop("summary", None), time.perf_counter()
            if "classes" in everything:
                _settle_data(values)
            if not any(_has_url(own) for name, own in everything.items() if name in _LOCATIONS):
                refuse(values, "applies to URLs only", "storage_options")
            if "scheduler" not in values:  # in Python, a client may be active without it
                refuse(values, "needs --scheduler", "cluster_timeout")
            if path:
                _check_summary(path := location(path, values), values)
            with reporting(values.pop("quiet", False)):
                summary = function(dict(values))
            if path:
                _write_summary(
                    path, function.__name__, values, summary or {}, time.perf_counter() - started
                )

        own = common if summarised else common[2:]
        distinct = {each.name: each for each in [*parameters, *own]}  # two groups may share one
        return Command(
            function.__name__, callback=run, params=[*distinct.values()], help=function.__doc__
        )

    return decorate


def _settle_data(values: Values) -> None:
    """For the commands that take either DATA or --class."""
    if "data" in values:
        refuse(values, "takes the place of DATA. Give each path a label, or none", "classes")
    elif "classes" not in values:
        raise click.UsageError("Missing argument 'DATA...', or --class LABEL=DATA.")
    values.setdefault("data", ())


def _by_label(pairs: Sequence[str]) -> dict[str, list[str]]:
    """A path may have an = of its own, as Hive's folders do, so the first one counts."""
    classes: dict[str, list[str]] = {}
    for pair in pairs:
        label, _, path = pair.partition("=")
        if not label.strip() or not path:
            raise OptionError(f"--class must be LABEL=DATA, such as good=wiki/, not {pair!r}.")
        classes.setdefault(label, []).append(path)
    return classes


def _check_summary(path: str, values: Values) -> None:
    from streamclf.locations import refuse_read_only
    from streamclf.readers.sources import would_read
    from streamclf.store.outputs import check_output

    refuse_read_only(path, "--summary")
    others = [
        *values.get("data", ()),
        *chain(*_by_label(values.get("classes", ())).values()),
        *values.get("validation", ()),
        values.get("output"),
        values.get("rejects"),
        values.get("report"),
    ]
    if any(would_read(other, path) for other in others if other):
        raise OptionError(f"--summary {path} is among the inputs or outputs. Choose another file.")
    check_output(path, "file", [])


def take(values: Values, *groups: type[Group]) -> Values:
    """Remove and return the values of some groups."""
    return {
        each.name: values.pop(each.name)
        for group in groups
        for each in group.declared()
        if each.name in values
    }


def take_reading(values: Values) -> Callable[[tuple[str, ...]], Any]:
    """Removes the options for reading, and returns a function that opens data with them.

    Given no paths, it opens the data of --class. Beside those, other data may be LABEL=DATA too.
    """
    storage, classes = values.get("storage_options"), values.pop("classes", ())
    starts = tuple(f"{label}=" for label in _by_label(classes))
    reading = take(values, ColumnOptions, FileOptions)
    if storage:  # the estimator needs them too
        values["storage_options"] = storage

    def read(paths: tuple[str, ...]) -> Any:
        paths = paths or classes
        reading["storage_options"] = storage if _has_url(paths) else None
        if all(path.startswith(starts) for path in paths):
            return sc.read(classes=_by_label(paths), **reading)
        return sc.read(paths, **reading)

    return read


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
