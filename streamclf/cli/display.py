"""Messages and progress on stderr, and readable results on stdout."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
lazy from tqdm import tqdm

from streamclf import progress
from streamclf.wording import printable

_SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    text = "\n".join(map(printable, message.split("\n")))
    if tqdm := sys.modules.get("tqdm"):
        tqdm.tqdm.write(text, sys.stderr)  # above the bar
    else:
        click.echo(text, err=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(vars(record)["in_flags"])


@contextmanager
def _bar(title: str, total: float | None, unit: str) -> Iterator[progress.Advance]:
    unit = unit if unit == "B" else f" {unit}"
    with tqdm(
        desc=title,
        total=total,
        unit=unit,
        unit_scale=True,
        leave=False,
        delay=0.2,
        dynamic_ncols=True,
    ) as bar:
        yield bar.update


@contextmanager
def _lines(title: str, total: float | None, unit: str) -> Iterator[progress.Advance]:
    """For a batch log: a plain line now and then."""
    started = shown = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, shown
        done, now = done + amount, time.monotonic()
        if done and now - shown >= _SECONDS_BETWEEN_LINES:
            shown, rate = now, done / (now - started)
            line = f"{title}: {rate:,.0f} {unit}/s"
            if total:
                left = max(total - done, 0)
                line += f", {1 - left / total:.0%} done, {left / rate:,.0f} s left"
            say(line)

    yield advance


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Even when `quiet`, warnings are shown: they account for rows that were not used."""
    logger, handler = logging.getLogger("streamclf"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    display = _bar if sys.stderr.isatty() else _lines
    token = progress.display.set(progress.silent if quiet else display)
    try:
        yield
    finally:
        progress.display.reset(token)
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_json(value: Any) -> None:
    click.echo(printable(json.dumps(value, ensure_ascii=False)).encode())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def print_table(rows: Sequence[Sequence[Any]], heading: Sequence[str] = ()) -> None:
    """Columns of numbers are set to the right, all others to the left."""
    numeric = [
        all(type(value) in (int, float) for value in column) for column in zip(*rows, strict=True)
    ]
    lines = [[_cell(value) for value in row] for row in [heading, *rows] if row]
    widths = [min(max(map(len, column)), 48) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        click.echo("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())
