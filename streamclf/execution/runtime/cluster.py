"""Runs tasks on dask.distributed."""

import logging
import os
import queue
import sys
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

lazy from distributed import KilledWorker
lazy from distributed.client import FutureCancelledError

from streamclf import __version__, heap
from streamclf.budget import Budget, default_memory
from streamclf.errors import JobError, OptionError
from streamclf.execution.runtime.broadcast import forget_broadcasts
from streamclf.execution.runtime.executor import as_bag
from streamclf.execution.runtime.tasks import Task
from streamclf.locations import locate
from streamclf.options import RunOptions
from streamclf.progress import Advance
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_POLL_SECONDS = 2
_PAUSED_SECONDS = 60  # a worker that is idle and still paused by then has nothing more to free
_TASKS_FOR_A_THREAD = 10  # that must wait before an adaptive cluster adds one, by Dask's defaults


def _probe(locations: Sequence[str]) -> tuple[str, list[str]]:
    unseen = []
    for location in locations:
        filesystem, path = locate(location)
        filesystem.invalidate_cache()
        if not filesystem.exists(path):
            unseen.append(location)
    return __version__, unseen


def active_client() -> Any:
    """The caller's `Client`. Code that is itself a task has none."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def _connect(run: RunOptions) -> Any:
    try:
        from distributed import Client, Security
    except ImportError:
        raise OptionError(
            "--scheduler needs dask.distributed: install the cluster extra."
        ) from None
    assert run.scheduler
    is_file = os.path.exists(run.scheduler) or ":" not in run.scheduler
    if is_file and not os.path.isfile(run.scheduler):
        raise JobError(f"{run.scheduler} is neither a scheduler file nor an address with a port.")
    target: dict[str, Any] = {"scheduler_file" if is_file else "address": run.scheduler}
    try:
        if run.tls_cert:
            files = {"tls_client_cert": run.tls_cert, "tls_client_key": run.tls_key}
            target["security"] = Security(
                tls_ca_file=run.tls_ca_file, require_encryption=True, **files
            )
        return Client(**target, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise JobError(f"Cannot reach the scheduler {run.scheduler}: {error}") from None


class _StrandedError(Exception):
    """Tasks wait on paused workers, while others are idle."""


class Cluster:
    shares_memory = False

    def __init__(self, client: Any, run: RunOptions) -> None:
        self._client, self._patience = client, run.cluster_timeout
        # Held for the whole job, so that the last worker does not go between two steps.
        self._demand = self._ask_for(1)
        try:
            self._wait_for(1, run.workers or 1)
            workers = self._wait_for(run.workers or 1, run.workers or 1)
        except BaseException:
            self.close()
            raise
        self.threads = sum(worker["nthreads"] for worker in workers)
        self.processes = len(workers)
        self.memory_limit = min(filter(None, (w["memory_limit"] for w in workers)), default=None)
        self._budget = Budget(run.memory or default_memory(self.memory_limit))

    def close(self) -> None:
        for future in self._demand:
            future.release()

    def _workers(self) -> list[Any]:
        return list(self._client.scheduler_info(n_workers=-1)["workers"].values())

    def _ask_for(self, tasks: int) -> list[Any]:
        """An adaptive cluster grows only for tasks that wait. No worker can run these."""
        never = {"key": f"streamclf-waiting-{uuid.uuid4().hex}", "resources": {"streamclf": 1}}
        return self._client.map(abs, range(tasks), **never)

    def _wait_for(self, count: int, wanted: int) -> list[Any]:
        """`count` workers, on the way to the `wanted` number."""
        if len(workers := self._workers()) >= count:
            return workers
        log.info("Waiting up to %.0f s for %d workers.", self._patience, wanted)
        threads = max((worker["nthreads"] for worker in workers), default=0)
        demand = self._ask_for((count - 1) * threads * _TASKS_FOR_A_THREAD)
        with suppress(TimeoutError):
            self._client.wait_for_workers(count, timeout=self._patience)
        workers = self._workers()
        for future in demand:
            future.release()
        if len(workers) < count:
            raise JobError(
                f"Only {len(workers)} of {wanted} workers joined within {self._patience:.0f} s."
                " Check the queue, or raise --cluster-timeout."
            )
        return workers

    def check_reach(self, locations: Sequence[str]) -> None:
        """That every worker runs this version and sees these files."""
        for worker, answer in self._client.run(_probe, list(locations), on_error="return").items():
            if isinstance(answer, OSError):  # it has just left
                continue
            if isinstance(answer, Exception):
                raise JobError(
                    f"Worker {worker} cannot run streamclf ({answer}). Install it there."
                )
            version, unseen = answer
            if version != __version__:
                raise JobError(f"Worker {worker} has streamclf {version}, not {__version__}.")
            if unseen:
                raise JobError(
                    f"Worker {worker} cannot see {unseen[0]}. The input and --work-dir must be on"
                    " storage that every worker reaches by the same path."
                )

    def _suggest(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run on every worker something that the job can do without."""
        with suppress(Exception):
            self._client.run(function, *arguments, on_error="ignore")

    def forget(self, folder: str) -> None:
        self._suggest(forget_broadcasts, folder)

    @contextmanager
    def keeping_freed_memory(self) -> Iterator[None]:
        """Dask has workers return each freed array to the system, which is slow to give it back."""
        each_thread = self._budget.half * self.processes // (2 * self.threads)  # has its own heap
        self._suggest(heap.keep_freed_memory, each_thread, self._budget.total - self._budget.half)
        try:
            yield
        finally:
            self._suggest(heap.return_freed_memory)

    def _check_stalled(self, workers: list[Any], seconds: float) -> None:
        """No task has run for so many seconds. Revive the cluster, or give up in the end."""
        paused = [worker for worker in workers if worker["status"] == "paused"]
        if not workers and seconds > self._patience:
            raise JobError(f"The cluster has had no workers for {self._patience:.0f} s.")
        if not paused:
            return
        if seconds > min(self._patience, _PAUSED_SECONDS):
            used, limit = paused[0]["metrics"]["memory"], paused[0]["memory_limit"]
            raise JobError(
                f"Dask has paused worker {paused[0]['name']}, which holds {readable_size(used)} of"
                f" its {readable_size(limit)} while idle. Restart the workers, give them more"
                " memory, or lower --memory."
            )
        self._suggest(heap.return_freed_memory)
        if len(paused) < len(workers):
            raise _StrandedError

    def _next_finished(self, finished: queue.SimpleQueue[Any]) -> Any:
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=min(self._patience, _POLL_SECONDS))
            workers = self._workers()
            is_busy = any(w["metrics"].get("task_counts", {}).get("executing") for w in workers)
            if is_busy or {worker["status"] for worker in workers} == {"running"}:
                self._last_active = time.monotonic()
            else:
                self._check_stalled(workers, time.monotonic() - self._last_active)

    def _finishing(self, tasks: Sequence[Task], items: Sequence[Any]) -> Generator[tuple[int, Any]]:
        """Each task's place and outcome, as it finishes."""
        futures = self._client.compute(as_bag(tasks, items).to_delayed(optimize_graph=False))
        places = {future.key: place for place, future in enumerate(futures)}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        try:
            for _ in futures:
                future = self._next_finished(finished)
                self._last_active = time.monotonic()
                outcome = future.result()[0]
                future.release()  # or Dask would run it again, unawaited, if its worker were lost
                yield places[future.key], outcome
        finally:
            for future in futures:
                future.release()

    def run(self, tasks: Sequence[Task], items: Sequence[Any], advance: Advance) -> list[Any]:
        results: dict[int, Any] = {}
        self._last_active = time.monotonic()
        try:
            # Dask leaves tasks with a worker that it pauses, but sends it no new ones.
            while left := [number for number in range(len(tasks)) if number not in results]:
                outcomes = self._finishing([tasks[n] for n in left], [items[n] for n in left])
                with suppress(_StrandedError), closing(outcomes):
                    for place, (result, progress) in outcomes:
                        results[left[place]] = result
                        advance(progress)
        except KilledWorker as error:  # Dask does not know why they went
            raise JobError(
                f"{error.allowed_failures + 1} workers in turn were lost during one task, the last"
                f" at {error.last_worker.address}. Their logs tell why. If they were pre-empted or"
                " ran out of time, continue with --resume, and raise the scheduler's"
                " distributed.scheduler.allowed-failures. If they were killed for their size, start"
                " larger ones."
            ) from None
        except FutureCancelledError as error:
            raise JobError(f"The cluster dropped the job: {error}") from None
        return [results[number] for number in range(len(tasks))]


@contextmanager
def open_cluster(run: RunOptions, *, use_active: bool) -> Iterator[Cluster | None]:
    with ExitStack() as stack:
        if run.scheduler:
            client = stack.enter_context(closing(_connect(run)))
        else:
            client = active_client() if use_active else None
        yield client and stack.enter_context(closing(Cluster(client, run)))
