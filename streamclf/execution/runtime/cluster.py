"""Runs tasks on dask.distributed."""

import logging
import os
import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from streamclf import __version__, heap
from streamclf.errors import JobError, OptionError
from streamclf.execution.runtime.broadcast import forget_broadcasts
from streamclf.execution.runtime.executor import as_bag
from streamclf.execution.runtime.tasks import Task
from streamclf.locations import locate
from streamclf.options import RunOptions
from streamclf.progress import Advance

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5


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


class Cluster:
    shares_memory = False

    def __init__(self, client: Any, run: RunOptions) -> None:
        self._client, self._patience = client, run.cluster_timeout
        wanted = run.workers or 1
        if len(self._workers()) < wanted:
            log.info("Waiting up to %.0f s for %d workers.", self._patience, wanted)
            with suppress(TimeoutError):
                client.wait_for_workers(wanted, timeout=self._patience)
        workers = self._workers()
        if len(workers) < wanted:
            raise JobError(
                f"Only {len(workers)} of {wanted} workers joined within {self._patience:.0f} s."
                " Check the queue, or raise --cluster-timeout."
            )
        self.threads = sum(worker["nthreads"] for worker in workers)
        self.processes = len(workers)
        self.memory_limit = min(filter(None, (w["memory_limit"] for w in workers)), default=None)

    def _workers(self) -> list[Any]:
        return list(self._client.scheduler_info(n_workers=-1)["workers"].values())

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
        self._suggest(heap.keep_freed_memory)
        try:
            yield
        finally:
            self._suggest(heap.return_freed_memory)

    def _next_finished(self, finished: "queue.SimpleQueue[Any]") -> Any:
        staffed = time.monotonic()
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=min(self._patience, 5))
            if self._workers():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._patience:
                raise JobError(f"The cluster has had no workers for {self._patience:.0f} s.")

    def run(self, tasks: Sequence[Task], items: Sequence[Any], advance: Advance) -> list[Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        futures = self._client.compute(as_bag(tasks, items).to_delayed(optimize_graph=False))
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        results = {}
        try:
            for _ in futures:
                future = self._next_finished(finished)
                [(results[future.key], progress)] = future.result()
                advance(progress)
        except KilledWorker as error:
            raise JobError(f"One task outlived several workers; lower --memory. {error}") from None
        except FutureCancelledError as error:
            raise JobError(f"The cluster dropped the job: {error}") from None
        finally:
            for future in futures:
                future.release()
        return [results[future.key] for future in futures]


@contextmanager
def open_cluster(run: RunOptions, *, use_active: bool) -> Iterator[Cluster | None]:
    if run.scheduler:
        client = _connect(run)
        try:
            yield Cluster(client, run)
        finally:
            client.close()
    else:
        client = active_client() if use_active else None
        yield client and Cluster(client, run)
