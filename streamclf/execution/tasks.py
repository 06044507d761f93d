"""What runs on a thread or a worker. Tasks take names and small values, and may be repeated."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from streamclf import __version__
from streamclf.budget import Budget
from streamclf.errors import JobError
from streamclf.execution.crew import Crew, ordered_map
from streamclf.readers.batch import Batch, Block, Request, Split
from streamclf.store.workspace import Workspace

Value = TypeVar("Value")

_progress: ContextVar[Callable[[float], None]] = ContextVar("progress", default=lambda amount: None)
_loaded: OrderedDict[str, Any] = OrderedDict()
_loading = threading.Lock()


def report_progress(amount: float) -> None:
    """From within a task. Raises if the job has been cancelled."""
    _progress.get()(amount)


class Shared(Generic[Value]):
    """A large value that many tasks need. Each worker loads it once, from a file."""

    def __init__(
        self, value: Value | None, key: str = "", load: Callable[[], Value] | None = None
    ) -> None:
        self._value, self._key, self._load = value, key, load

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (None, self._key, self._load)

    def get(self) -> Value:
        if self._value is not None:
            return self._value
        assert self._load
        with _loading:
            if self._key not in _loaded:
                while len(_loaded) > 2:
                    _loaded.popitem(last=False)
                _loaded[self._key] = self._load()
            _loaded.move_to_end(self._key)
            return _loaded[self._key]


def forget_shared(folder: str) -> None:
    with _loading:
        for key in [key for key in _loaded if key.startswith(folder)]:
            del _loaded[key]


def checkpoint_name(name: str) -> str:
    return "done/" + name.replace("/", "-")


def remembered(workspace: Workspace | None, name: str, compute: Callable[[], Value]) -> Value:
    """`compute()`, unless an earlier run finished it. The result must be plain JSON."""
    if workspace is None:
        return compute()
    name = checkpoint_name(name)
    if workspace.has(name):
        return workspace.open(name).meta
    try:
        result = compute()
    except FileNotFoundError:  # another attempt may have finished meanwhile, and used up the input
        if not workspace.has(name):
            raise
        return workspace.open(name).meta
    workspace.write(name, {}, result)
    return result


@dataclass(frozen=True)
class Task:
    """Runs `function(item)`, and gives [(result, progress not yet reported)]."""

    function: Callable[[Any], Any]
    name: str
    crew: Crew
    share: float | None  # of the memory; None if the function takes its own turns
    checkpoints: Workspace | None
    advance: Callable[[float], object] | None
    consumed: Sequence[str] = ()  # scratch files that nothing needs once this task is checkpointed
    version: str = __version__

    def __call__(self, item: Any) -> list[tuple[Any, float]]:
        if self.version != __version__:
            raise JobError(
                f"A worker has streamclf {__version__}, not {self.version}. Install the same."
            )
        reported = []

        def report(amount: float) -> None:
            self.crew.check()
            reported.append(amount)
            if self.advance:
                self.advance(amount)

        def compute() -> tuple[Any, float]:
            if self.share is None:
                return self.function(item), sum(reported)
            with self.crew.turn(self.share):
                return self.function(item), sum(reported)

        token = _progress.set(report)
        try:
            result, progress = remembered(self.checkpoints, self.name, compute)
        finally:
            _progress.reset(token)
        if self.checkpoints:
            for name in self.consumed:
                self.checkpoints.delete(name)
        return [(result, progress - sum(reported) * bool(self.advance))]


@dataclass(frozen=True)
class BlockWork:
    """Applies `function(batch, block's name)` to each block of a split.

    A split that cannot be divided, such as a compressed file, feeds `helpers` threads.
    """

    function: Callable[[Batch, str], Any]
    request: Request
    crew: Crew
    budget: Budget
    helpers: int
    step: str = ""
    checkpoints: Workspace | None = None
    fold: Callable[[list[Any]], Any] = list

    def _compute(self, block: Block, name: str) -> Any:
        with self.crew.turn(self.budget.share_of_block(block.size * self.request.growth)):
            return self.function(block.parse(), name)

    def apply(self, named: tuple[str, Block]) -> tuple[Any, int]:
        name, block = named
        compute = partial(self._compute, block, name)
        return remembered(self.checkpoints, f"{self.step}/{name}", compute), block.consumed

    def blocks(self, number: int, split: Split) -> Iterator[tuple[str, Block]]:
        return ((f"{number}.{n}", block) for n, block in enumerate(split.blocks(self.request)))

    def __call__(self, number: int, split: Split) -> Any:
        results, threads = [], min(self.helpers, self.crew.threads)
        for result, consumed in ordered_map(self.apply, self.blocks(number, split), threads):
            results.append(result)
            report_progress(consumed)
        return self.fold(results)
