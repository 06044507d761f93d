"""A job: somewhere to run tasks, a memory budget and a place for scratch data."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, starmap
from operator import call
from typing import Any, TypeVar

from streamclf import __version__, progress
from streamclf.arrays import Array
from streamclf.budget import Budget, machine_cores
from streamclf.errors import JobError, OptionError
from streamclf.execution.bags import is_lazy, run_on_threads
from streamclf.execution.cluster import Cluster, open_cluster
from streamclf.execution.crew import Crew, one_blas_thread, ordered_map
from streamclf.execution.tasks import BlockWork, Shared, Task, checkpoint_name
from streamclf.models.softmax import Softmax
from streamclf.options import RunOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.container import ArrayFile
from streamclf.store.index import Index
from streamclf.store.job_folders import MARKER, JobFolder, digest, find_interrupted
from streamclf.store.model import Model, load_model
from streamclf.store.workspace import MemoryWorkspace, Workspace
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

Value = TypeVar("Value")
BlockFunction = Callable[[Batch, str], Any]
_MOST_TASKS = 4096  # in one step, so that the scheduler's work does not grow with the corpus


@dataclass(frozen=True)
class Purpose:
    """What a job makes. An interrupted job is resumed only by one with the same purpose."""

    name: str
    settings: Any  # JSON: all that the result depends on, apart from the corpora


def load_ready(path: str) -> Model:
    return load_model(path).ready()


def _load_arrays(path: str) -> dict[str, Array]:
    return ArrayFile(path).read()


def _each(function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
    return [function(item) for item in items]


class Job:
    """A context. Scratch data goes when the job succeeds, and stays if it could be resumed."""

    def __init__(
        self,
        run: RunOptions,
        corpora: Sequence[Corpus],
        purpose: Purpose | None = None,
        *,
        on_disk: bool = False,
    ) -> None:
        self.run, self._corpora, self._purpose = run, corpora, purpose
        self._on_disk = on_disk
        self.inform = log.info
        self.seconds: dict[str, float] = {}
        self._resources = ExitStack()
        self._folder: JobFolder | None = None
        self._workspace: Workspace | None = None
        self._advance: progress.Advance = lambda amount: None
        self._display = progress.display.get()
        self.resumed = False
        for corpus in corpora:
            corpus.refresh()
        identities = [corpus.identity for corpus in corpora]
        self._identity = None
        if purpose and run.work_dir and None not in identities:
            self._identity = digest([__version__, purpose.settings, identities, run.memory])
        elif run.resume:
            raise OptionError(
                "--resume needs input files (not a pipe), an output and a work directory."
            )

    def __enter__(self) -> "Job":
        with ExitStack() as resources:
            self._in_memory = all(isinstance(corpus, MemoryCorpus) for corpus in self._corpora)
            self.cluster: Cluster | None = resources.enter_context(
                open_cluster(self.run, use_active=not self._in_memory)
            )
            self.crew = Crew(
                machine_cores() if self.cluster else self.run.workers or machine_cores()
            )
            self.threads = self.cluster.threads if self.cluster else self.crew.threads
            self.budget = Budget.choose(
                self.run.memory, self.cluster.memory_limit if self.cluster else None
            )
            if self.cluster:
                self._check_inputs(self.cluster)
            if self.run.resume:
                self._take_over()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._resources:
            if not self._folder:
                return
            location = self._folder.workspace.location
            self.forget_shared()
            if error is None or not self._is_worth_keeping(self._folder, error):
                self._folder.remove()
                return
            self._folder.release()
            advice = (
                "Remove" if isinstance(error, ValueError) else "Continue with --resume, or remove"
            )
            message = "Scratch data is kept in %s. %s it with `streamclf clean %s`."
            log.warning(message, location, advice, self.run.work_dir)

    def _is_worth_keeping(self, folder: JobFolder, error: BaseException) -> bool:
        """Not if nothing could be resumed, nor for a mistake in data that is read in a moment."""
        is_slight = sum(corpus.unpacked_size or 0 for corpus in self._corpora) <= 8 << 20
        if isinstance(error, ValueError) and is_slight and not self.resumed:
            return False
        return bool(self._identity) and folder.has_finished_work()

    def _check_inputs(self, cluster: Cluster) -> None:
        for corpus in self._corpora:
            if corpus.locations and corpus.size is None:
                raise OptionError("A cluster's workers cannot read a pipe. Give them files.")
            cluster.check(corpus.locations[:: len(corpus.locations) // 16 + 1])

    def _take_over(self) -> None:
        assert self.run.work_dir and self._purpose and self._identity
        self._folder = find_interrupted(self.run.work_dir, self._purpose.name, self._identity)
        if self._folder:
            self.resumed = True
            # What the first run took from its machine shaped the work that is already done.
            self.budget, self.threads = (
                Budget(self._folder.marker["memory"]),
                self._folder.marker["threads"],
            )

    @property
    def workspace(self) -> Workspace:
        """Made on first use: a local prediction needs none."""
        if self._workspace is None:
            self._workspace = self._open_workspace()
        return self._workspace

    def _open_workspace(self) -> Workspace:
        size = sum(corpus.size or 0 for corpus in self._corpora)
        if (
            self._in_memory
            and not self.cluster
            and not self._on_disk
            and size < self.budget.half // 50
        ):
            return MemoryWorkspace()
        if not self._folder:
            marker: dict[str, Any] = {
                "purpose": self._purpose and self._purpose.name,
                "identity": self._identity,
            }
            marker |= {"memory": self.budget.total, "threads": self.threads}
            self._folder = JobFolder.create(self.run.work_dir or tempfile.gettempdir(), marker)
        if self.cluster:
            self.cluster.check([str(self._folder.workspace.source(MARKER))])
        return self._folder.workspace

    @property
    def _checkpoints(self) -> Workspace | None:
        return self.workspace if self._identity else None

    def request(
        self,
        corpus: Corpus,
        remembered: Request,
        *,
        labelled: bool,
        growth: float = 1,
        results: float = 1,
    ) -> Request:
        """The columns to read, in blocks that fit the budget.

        `growth` and `results` tell how many times more terms and output than usual there will be.
        """
        request = corpus.request(remembered, labelled=labelled)
        if request.features and not self.cluster:
            self._resources.enter_context(one_blas_thread)
        return replace(
            request,
            block_bytes=int(self.budget.block_bytes / growth / results) or 1,
            max_row_bytes=int(self.budget.max_row_bytes / growth),
            growth=growth * results,
        )

    @contextmanager
    def phase(self, title: str, total: float | None = None, unit: str = "") -> Iterator[None]:
        started = time.perf_counter()
        with self._display(title, total, unit) as self._advance:
            yield
        self.seconds[title] = self.seconds.get(title, 0) + time.perf_counter() - started

    def silence(self) -> None:
        """Show no more progress: what follows are trials, not the user's model."""
        self._display = progress.silent
        self.inform = log.debug

    def _task(
        self,
        step: str,
        number: int,
        function: Any,
        share: float | None,
        consumed: Sequence[str] = (),
    ) -> Task:
        checkpoints, advance = (
            self._checkpoints if step else None,
            None if self.cluster else self._advance,
        )
        return Task(function, f"{step}/{number}", self.crew, share, checkpoints, advance, consumed)

    def _run(self, tasks: Sequence[Task], items: Sequence[Any]) -> list[Any]:
        if self.cluster and tasks:
            return self.cluster.run(tasks, items, self._advance)
        small = len(tasks) < 2 or self._in_memory
        if small and not any(map(is_lazy, items)):
            calls = [partial(task, item) for task, item in zip(tasks, items, strict=True)]
            outcomes = list(chain(*self.map_here(call, calls)))
        else:
            outcomes = run_on_threads(tasks, items, self.crew)
        self._advance(sum(unreported for _, unreported in outcomes))
        return [result for result, _ in outcomes]

    def map(
        self,
        step: str,
        function: Callable[[Any], Value],
        items: Sequence[Any],
        share: float | Callable[[Any], float] | None = None,
        consumes: Sequence[str] = (),
    ) -> list[Value]:
        """`function` of each item, which takes `share` of the memory (by default, a block's).

        Under a `step`'s name, results must be plain JSON, and a resumed job does not repeat them.
        Each item may be the last to need a scratch file, which it then `consumes`.
        """
        size, share = (
            len(items) // _MOST_TASKS + 1,
            share or self.budget.share_of_block(self.budget.block_bytes),
        )
        tasks, groups = [], []
        for number, start in enumerate(range(0, len(items), size)):
            groups.append(group := items[start : start + size])
            own_share = max(map(share, group)) if callable(share) else share
            tasks.append(
                self._task(
                    step,
                    number,
                    partial(_each, function),
                    own_share,
                    consumes[start : start + size],
                )
            )
        return list(chain(*self._run(tasks, groups)))

    def each(
        self, function: Callable[[Any], Value], items: Sequence[Any], share: Callable[[Any], float]
    ) -> Iterator[Value]:
        """As `map` on this process's threads, but each result is handed on at once and not kept."""

        def run(item: Any) -> Value:
            return self._task("", 0, function, share(item))(item)[0][0]

        return ordered_map(run, items, self.crew.threads)

    def map_here(self, function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
        """On this process's threads, for work on what only it holds."""
        return list(ordered_map(function, items, min(self.crew.threads, max(len(items), 1))))

    def has_finished(self, step: str, items: int) -> bool:
        """Whether an earlier run finished the `map` of that name."""
        tasks = range(0, items, items // _MOST_TASKS + 1)
        names = (checkpoint_name(f"{step}/{number}") for number in range(len(tasks)))
        return self.resumed and all(map(self.workspace.has, names))

    def map_blocks(
        self,
        step: str,
        functions: Sequence[BlockFunction],
        splits: Sequence[Any],
        request: Request,
        fold: Callable[[list[Any]], Any] = list,
    ) -> list[Any]:
        """For each function and split, `fold` of `function(batch, name)` over the blocks."""
        count = len(functions) * len(splits)
        helpers = 1 if count >= 2 * self.threads else 2 * self.threads // max(count, 1)
        checkpoints = self._checkpoints if step else None
        works = [
            BlockWork(
                function, request, self.crew, self.budget, helpers, f"{step}{n}", checkpoints, fold
            )
            for n, function in enumerate(functions)
        ]
        readings = [partial(work, number) for work in works for number in range(len(splits))]
        tasks = [self._task(step, number, each, None) for number, each in enumerate(readings)]
        return self._run(tasks, [*splits] * len(works))

    def can_stream(self, splits: Sequence[Any]) -> bool:
        return not self.cluster and not any(map(is_lazy, splits))

    def stream(
        self,
        function: Callable[[Batch, str], Value],
        splits: Sequence[Any],
        request: Request,
        *,
        nested: bool = False,
    ) -> Iterator[Value]:
        """`function` of each block as it is read, in order. If `nested`, it runs tasks itself."""
        work = BlockWork(function, request, Crew(1) if nested else self.crew, self.budget, 1)
        blocks = chain.from_iterable(starmap(work.blocks, enumerate(splits)))
        for result, consumed in ordered_map(work.apply, blocks, work.crew.threads):
            yield result
            self._advance(consumed)

    def check_fits(self, model: Model) -> None:
        weights = model.classifier.parameters.nbytes if isinstance(model.classifier, Softmax) else 0
        if (size := weights + 64 * model.encoder.width) > 1.5 * self.budget.half:
            raise JobError(
                f"This model needs --memory {readable_size(1.4 * size + 330e6)} or more."
            )

    def share_model(self, name: str, model: Model) -> Shared[Model]:
        if not self.cluster:
            return Shared(model.ready())
        if isinstance(model.classifier, Index) and (path := model.classifier.location):
            self.cluster.check([path])
        else:
            with self.workspace.create(f"shared/{name}") as file:
                model.write(file)
            path = str(self.workspace.source(f"shared/{name}"))
        return Shared(model, f"{self.workspace.location}/{name}", partial(load_ready, path))

    def forget_shared(self) -> None:
        """Let the workers drop what was shared with them so far."""
        if self.cluster and self._folder:
            self.cluster.forget(self._folder.workspace.location)

    def share_arrays(self, name: str, arrays: Mapping[str, Array]) -> Shared[Mapping[str, Array]]:
        if not self.cluster:
            return Shared(arrays)
        self.workspace.write(f"shared/{name}", arrays)
        path = str(self.workspace.source(f"shared/{name}"))
        return Shared(arrays, f"{self.workspace.location}/{name}", partial(_load_arrays, path))
