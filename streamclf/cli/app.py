"""The group of commands, and what happens when one fails."""

import errno
import os
import signal
import sys
from typing import Any

import click

from streamclf import __version__
from streamclf.cli.display import say
from streamclf.errors import OptionError, StreamclfError
from streamclf.wording import shown


class _Terminated(KeyboardInterrupt):
    """A batch system's SIGTERM unwinds a job as Ctrl-C does."""


def _terminate(number: int, frame: Any) -> None:
    raise _Terminated


def _explain(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{place}{error.strerror}. Free some space, or choose another --work-dir or output."
    return shown(f"{place}{error.strerror or error}.")


class App(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        previous = signal.signal(signal.SIGTERM, _terminate)
        try:
            return super().invoke(context)
        except BrokenPipeError:  # the reader has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except KeyboardInterrupt as error:
            message = "Interrupted."
            status = 143 if isinstance(error, _Terminated) else 130
        except StreamclfError as error:
            message = f"Error: {error.in_flags}"
            status = 2 if isinstance(error, OptionError) else 1
        except OSError as error:
            message, status = f"Error: {_explain(error)}", 1
        except MemoryError:
            message = "Error: the machine ran out of memory. Lower --memory."
            status = 1
        finally:
            signal.signal(signal.SIGTERM, previous)
        say(message)
        context.exit(status)


@click.group(
    cls=App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="streamclf %(version)s")
def app() -> None:
    """Classify text and numeric rows, in corpora larger than memory.

    \b
      streamclf train 'reviews/*.jsonl.gz' --label stars -o reviews.model
      streamclf evaluate reviews.model test.csv
      streamclf predict reviews.model new.csv -o predictions.parquet
    """
