"""Options that come from a file or the environment."""

import difflib
import json
import os
import tomllib
from typing import Any

import click

from streamclf.cli.flags import PREFIX, Flag, variable
from streamclf.errors import OptionError

_OWN_VARIABLES = {"STREAMCLF_CACHE_DIR"}  # that are no options


def _commands(context: click.Context) -> dict[str, click.Command]:
    return context.find_root().command.commands  # type: ignore[attr-defined]


def refuse_unknown_variables(context: click.Context) -> None:
    """Only near misses: Kubernetes, for one, sets many variables from the name of a service."""
    every = [p for own in _commands(context).values() for p in own.params if isinstance(p, Flag)]
    known = _OWN_VARIABLES | {str(flag.envvar) for flag in every}
    negated = {variable(no): flag.envvar for flag in every for no in flag.secondary_opts}
    for name, value in sorted(os.environ.items()):
        if name.startswith(PREFIX) and value and name not in known:
            endings = [each.removeprefix(PREFIX) for each in known]
            near = difflib.get_close_matches(name.removeprefix(PREFIX).upper(), endings, 1, 0.85)
            fault = f"The environment variable {name} names no option."
            if name in negated:
                raise OptionError(f"{fault} Set {negated[name]}=0 instead.")
            if near:
                raise OptionError(f"{fault} Did you mean {PREFIX}{near[0]}?")


def read_config(context: click.Context, parameter: Flag, paths: tuple[str, ...]) -> None:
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
