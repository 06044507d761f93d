"""What every command does around its own work, and how its help is laid out."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import click

from streamclf.cli.config import read_config, refuse_unknown_variables
from streamclf.cli.display import reporting
from streamclf.cli.flags import Flag, Values, refuse
from streamclf.cli.paths import has_url, location, settle_data
from streamclf.cli.summary import InterruptedWithResult, check_summary, write_summary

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


class Command(click.Command):
    def __init__(self, name: str, foremost: Sequence[str], **details: Any) -> None:
        super().__init__(name, **details)
        self.foremost = foremost

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        others = {each.opts[-1]: each for each in self.params if isinstance(each, Flag)}
        sections = {"Common options": [others.pop(flag) for flag in self.foremost]}
        for each in others.values():
            sections.setdefault(each.heading, []).append(each)
        for heading, members in sections.items():
            if members:
                with formatter.section(heading):
                    formatter.write_dl([each.help_line(context) for each in members], col_max=26)


def command(
    *parameters: click.Parameter, summarised: bool = True, foremost: Sequence[str] = ()
) -> Callable[[Callable[[Values], Any]], Command]:
    """A command whose function takes the given values, and returns a summary of its run.

    Its help starts with the `foremost` flags.
    """
    heading = "Reporting"
    common: list[click.Parameter] = [
        Flag(
            "--config",
            heading=heading,
            metavar="FILE",
            is_eager=True,
            expose_value=False,
            callback=read_config,
            help="Options in TOML.",
        ),
        Flag("--summary", heading=heading, metavar="FILE", help="Write a JSON summary of the run."),
        Flag("-q", "--quiet", heading=heading, is_flag=True, help="Show warnings and errors only."),
    ]

    def decorate(function: Callable[[Values], Any]) -> Command:
        @functools.wraps(function)
        def run(**everything: Any) -> None:
            refuse_unknown_variables(context := click.get_current_context())
            for flag in context.command.params:
                if isinstance(flag, Flag) and flag.name in everything:
                    everything[flag.name] = flag.settled(everything[flag.name])
            values = {name: value for name, value in everything.items() if value not in (None, ())}
            path, started = values.pop("summary", None), time.perf_counter()
            if "classes" in everything:
                settle_data(values)
            if not any(has_url(own) for name, own in everything.items() if name in _LOCATIONS):
                refuse(values, "applies to URLs only", "storage_options")
            if "scheduler" not in values:  # in Python, a client may be active without it
                refuse(values, "needs --scheduler", "cluster_timeout")
            if path:
                check_summary(path := location(path, values), values)

            def summarise(summary: Values) -> None:
                if path:
                    seconds = time.perf_counter() - started
                    write_summary(path, function.__name__, values, summary, seconds)

            try:
                with reporting(values.pop("quiet", False)):
                    summary = function(dict(values))
            except InterruptedWithResult as interruption:
                summarise({**interruption.summary, "interrupted": True})
                raise
            summarise(summary or {})

        own = common if summarised else common[2:]
        distinct = {each.name: each for each in [*parameters, *own]}  # two groups may share one
        return Command(
            function.__name__,
            foremost,
            callback=run,
            params=[*distinct.values()],
            help=function.__doc__,
        )

    return decorate
