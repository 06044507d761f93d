"""The record of a run that --summary writes."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

from streamclf import __version__
from streamclf.cli.flags import Values
from streamclf.cli.paths import by_label
from streamclf.errors import OptionError
from streamclf.wording import shown
lazy from streamclf.locations import refuse_read_only
lazy from streamclf.readers.sources import would_read
lazy from streamclf.store.atomic import writing
lazy from streamclf.store.outputs import check_output


class InterruptedWithResult(KeyboardInterrupt):
    """A signal ended a command whose work so far is kept, and so has a summary."""

    def __init__(self, summary: Mapping[str, Any]) -> None:
        self.summary = summary


def check_summary(path: str, values: Values) -> None:
    refuse_read_only(path, "--summary")
    others = [
        *values.get("data", ()),
        *chain(*by_label(values.get("classes", ())).values()),
        *values.get("validation", ()),
        values.get("output"),
        values.get("rejects"),
        values.get("report"),
    ]
    if any(would_read(other, path) for other in others if other):
        raise OptionError(f"--summary {path} is among the inputs or outputs. Choose another file.")
    check_output(path, "file", [])


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_secrets(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return shown(value) if isinstance(value, str) else value


def write_summary(
    path: str, command: str, values: Values, summary: Mapping[str, Any], seconds: float
) -> None:
    record = {
        "command": command,
        "version": __version__,
        "options": {name: own for name, own in values.items() if name != "storage_options"},
        **summary,
        "total_seconds": seconds,
    }
    with writing(path) as file:
        file.write(json.dumps(_without_secrets(record), indent=2).encode() + b"\n")
