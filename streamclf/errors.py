"""The errors that users see. Each message names the cause and, where there is one, the remedy."""

import logging
from collections.abc import Iterable

from streamclf.wording import in_keywords, shown


class StreamclfError(Exception):
    """Base of every error that streamclf raises on purpose."""

    @property
    def in_flags(self) -> str:
        """The message as it was written, which names options as the command line does."""
        return shown(super().__str__())

    def __str__(self) -> str:
        return in_keywords(self.in_flags)


class OptionError(StreamclfError, ValueError):
    """An option is invalid, or contradicts another."""


class DataError(StreamclfError, ValueError):
    """The input cannot be read, or cannot be learned from."""


class ModelError(StreamclfError, ValueError):
    """A model file is missing, damaged or from a later release."""


class JobError(StreamclfError, RuntimeError):
    """The machine or cluster cannot run the job."""


class UnknownContentError(Exception):
    """A stored model has something that this release does not know. Loading names the file."""


def expect_only(stored: Iterable[str], *known: str) -> None:
    if unknown := set(stored) - set(known):
        raise UnknownContentError(f"the setting {min(unknown)!r}")


class KeywordHandler(logging.Handler):
    """Rewords log messages as `StreamclfError` does errors, before other handlers see them."""

    def emit(self, record: logging.LogRecord) -> None:
        record.in_flags = message = shown(record.getMessage())
        record.msg, record.args = in_keywords(message), None
