"""Tells whoever watches how far a job has come. Nobody does unless they ask to."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], object]
# (title, total if known, unit) -> a context that gives the function to call as work is done
Display = Callable[[str, float | None, str], AbstractContextManager[Advance]]


@contextmanager
def silent(title: str, total: float | None, unit: str) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=silent)
