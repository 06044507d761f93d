"""How one process's memory budget is divided."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from streamclf.errors import JobError, OptionError
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

DEFAULT = 4 * 10**9
SMALLEST = 400 * 10**6
BASELINE = 320 * 10**6  # Python, the libraries and the compiler
FEATURE_BYTES = 80  # beside its weights, a term has a key, name, count, accumulator and table slots
_BLOCK_GROWTH = 32  # bytes in use for each byte of text in work, at worst
_SMALLEST_BLOCK = 1 << 19  # below this, the work that each block needs outweighs that on its rows
_PAUSED_AT = 0.8  # of its limit, Dask pauses a worker
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def _control_files(controller: str, name: str, old_name: str) -> list[str]:
    """What this process's control groups, and those above them, say of one limit."""
    paths, texts = [], []
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups = [own := Path(group.lstrip("/")), *own.parents]
            if not controllers:  # version 2 has one tree for all
                paths += [_ALL_GROUPS / each / name for each in groups]
            elif controller in controllers.split(","):
                paths += [_ALL_GROUPS / controller / each / old_name for each in groups]
    for path in paths:
        with suppress(OSError):
            texts.append(path.read_text().strip())
    return texts


@cache
def machine_memory() -> int:
    limits = _control_files("memory", "memory.max", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])


def default_memory(worker_limit: int | None) -> int:
    return int(min(DEFAULT, machine_memory() * 0.8, (worker_limit or DEFAULT * 2) * 0.75))


def machine_cores() -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    for text in _control_files("cpu", "cpu.max", "cpu.cfs_quota_us"):
        quota, _, period = text.partition(" ")
        if quota.isdigit():
            cores = min(cores, -(-int(quota) // int(period or 100_000)))
    return cores


@dataclass(frozen=True)
class Budget:
    """After the baseline, one half is for the model and one for the data in work."""

    total: int
    threads: int = 1  # of the process

    @classmethod
    def choose(cls, asked: int | None, worker_limit: int | None = None) -> Budget:
        if asked is None:
            if (total := default_memory(worker_limit)) < SMALLEST * 0.9:
                needed = readable_size(SMALLEST / 0.75)
                raise JobError(f"Each process needs {needed} of memory or more.")
            return cls(total)
        if asked < SMALLEST:
            raise OptionError(f"--memory must be at least {readable_size(SMALLEST)}.")
        cls(asked).check_within(worker_limit)
        if asked > machine_memory():  # small data may never need it
            log.warning(
                "--memory is more than the %s that this process may use, so it may be killed.",
                readable_size(machine_memory()),
            )
        return cls(asked)

    def check_within(self, worker_limit: int | None) -> None:
        if worker_limit and self.total > worker_limit * _PAUSED_AT:
            raise OptionError(
                f"A budget of {readable_size(self.total)} is more than a worker can use: its limit"
                f" is {readable_size(worker_limit)}, and Dask pauses it at"
                f" {readable_size(worker_limit * _PAUSED_AT)}. Lower --memory, or start larger"
                " workers."
            )

    @property
    def half(self) -> int:
        return (self.total - BASELINE) // 2

    @property
    def block_bytes(self) -> int:
        """As much input as lets two threads work at once, up to 8 MiB."""
        return min(1 << ((self.half // (2 * _BLOCK_GROWTH)).bit_length() - 1), 8 << 20)

    @property
    def thread_block_bytes(self) -> int:
        """Input read at once: less, if that lets more threads work. No result depends on it."""
        shared = self.half // (self.threads * _BLOCK_GROWTH)
        return min(max(shared, _SMALLEST_BLOCK), self.block_bytes)

    @property
    def task_bytes(self) -> int:
        """The memory of an ordinary task."""
        return self.thread_block_bytes * _BLOCK_GROWTH

    @property
    def busy_threads(self) -> int:
        """That have room for such a task."""
        return max(min(self.half // self.task_bytes, self.threads), 1)

    @property
    def chunk_bytes(self) -> int:
        """Rows that are shuffled together, as they would be unpacked."""
        return 8 * self.block_bytes

    @property
    def max_row_bytes(self) -> int:
        return min(self.half // 18, 200 * 10**6)

    def load_of_block(self, size: float) -> float:
        """The part of the memory for data that work on so many bytes takes."""
        return size * _BLOCK_GROWTH / self.half

    def load_of_lane(self, size: int) -> float:
        """Lanes have both halves, less a fifth for the dictionary."""
        return size / (1.6 * self.half)

    def room_beside(self, weight_bytes: int) -> int:
        """For the rows of a lane with so many weights."""
        return int(min(1.6 * self.half - weight_bytes, self.half))

    def max_features(self, weights_per_feature: int) -> int:
        return self.half // (4 * weights_per_feature + FEATURE_BYTES)
