"""From the paths and URLs on a command line to data that can be read."""

from collections.abc import Callable, Sequence
from typing import Any

import click

import streamclf as sc
from streamclf.cli.flags import Values, refuse, take
from streamclf.errors import OptionError
from streamclf.options import ColumnOptions, FileOptions
from streamclf.options.values import storage_options
lazy from streamclf.locations import Location


def has_url(value: Any) -> bool:
    return any("://" in str(own) for own in (value if isinstance(value, tuple) else [value]))


def location(path: str, values: Values) -> str:
    given = values.get("storage_options")
    return Location(path, given and storage_options(given))


def settle_data(values: Values) -> None:
    """For the commands that take either DATA or --class."""
    if "data" in values:
        refuse(values, "takes the place of DATA. Give each path a label, or none", "classes")
    elif "classes" not in values:
        raise click.UsageError("Missing argument 'DATA...', or --class LABEL=DATA.")
    values.setdefault("data", ())


def by_label(pairs: Sequence[str]) -> dict[str, list[str]]:
    """A path may have an = of its own, as Hive's folders do, so the first one counts."""
    classes: dict[str, list[str]] = {}
    for pair in pairs:
        label, _, path = pair.partition("=")
        if not label.strip() or not path:
            raise OptionError(f"--class must be LABEL=DATA, such as good=wiki/, not {pair!r}.")
        classes.setdefault(label, []).append(path)
    return classes


def take_reading(values: Values) -> Callable[[tuple[str, ...]], Any]:
    """Removes the options for reading, and returns a function that opens data with them.

    Given no paths, it opens the data of --class. Beside those, other data may be LABEL=DATA too.
    """
    storage, classes = values.get("storage_options"), values.pop("classes", ())
    starts = tuple(f"{label}=" for label in by_label(classes))
    reading = take(values, ColumnOptions, FileOptions)
    if storage:  # the estimator needs them too
        values["storage_options"] = storage

    def read(paths: tuple[str, ...]) -> Any:
        paths = paths or classes
        reading["storage_options"] = storage if has_url(paths) else None
        if all(path.startswith(starts) for path in paths):
            return sc.read(classes=by_label(paths), **reading)
        return sc.read(paths, **reading)

    return read
