"""Shows and times the phases of a job."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamclf import progress

log = logging.getLogger(__name__)


class Phases:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.inform = log.info
        self.advance: progress.Advance = lambda amount: None  # the progress of the current phase
        self._display = progress.display.get()

    @contextmanager
    def __call__(self, title: str, total: float | None = None, unit: str = "") -> Iterator[None]:
        started = time.perf_counter()
        with self._display(title, total, unit) as self.advance:
            yield
        self.seconds[title] = self.seconds.get(title, 0) + time.perf_counter() - started

    def silence(self) -> None:
        """Show no more progress: what follows are trials, not the user's model."""
        self._display, self.inform = progress.silent, log.debug
