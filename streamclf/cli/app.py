"""The group of commands, and what happens when one fails."""

import errno
import os
import signal
import sys
from typing import Any

import click

from streamclf import __version__
from streamclf.cli.display import say
from streamclf.cli.process import Interruption
from streamclf.errors import OptionError, StreamclfError
from streamclf.wording import shown


def _explain(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{place}{error.strerror}. Free some space, or choose another --work-dir or output."
    return shown(f"{place}{error.strerror or error}.")


def _failure(error: BaseException, signal_number: int | None) -> tuple[str, int]:
    """The message and exit status. A fault of the program's own is raised again."""
    # A library may turn an interruption into any other error.
    if signal_number or isinstance(error, KeyboardInterrupt):
        return "Interrupted.", 128 + (signal_number or signal.SIGINT)
    if isinstance(error, StreamclfError):
        return f"Error: {error.in_flags}", 2 if isinstance(error, OptionError) else 1
    if isinstance(error, OSError):
        return f"Error: {_explain(error)}", 1
    if isinstance(error, MemoryError):
        return "Error: the machine ran out of memory. Lower --memory.", 1
    raise error


class App(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        with Interruption() as interruption:
            try:
                try:
                    return super().invoke(context)
                finally:
                    interruption.disarm()
            except BrokenPipeError:  # the reader has all that it wants
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return None
            except BaseException as error:
                message, status = _failure(error, interruption.number)
            say(message)
        context.exit(status)


@click.group(
    cls=App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="streamclf %(version)s")
def app() -> None:
    """Classify text, tables and numbers, in corpora larger than memory.

    \b
      streamclf train 'reviews/*.jsonl.gz' --label stars -o reviews.model
      streamclf evaluate reviews.model test.csv
      streamclf predict reviews.model new.csv -o predictions.parquet
    """
