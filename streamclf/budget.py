"""How one process's memory budget is divided."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from streamclf.errors import JobError, OptionError
from streamclf.wording import readable_size

DEFAULT = 4 * 10**9
SMALLEST = 400 * 10**6
BASELINE = 320 * 10**6  # Python, the libraries and the compiler
FEATURE_BYTES = 80  # beside its weights, a term has a key, name, count, accumulator and table slots
_BLOCK_GROWTH = 32  # bytes in use for each byte of text in work, at worst


@cache
def _control_files(name: str, old_name: str) -> list[str]:
    """What a container's control group, and those above it, say of one limit."""
    root, texts = Path("/sys/fs/cgroup"), []
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().split(":")[-1].strip().lstrip("/"))
        for path in [*(root / group / name for group in (own, *own.parents)), root / old_name]:
            with suppress(OSError):
                texts.append(path.read_text().strip())
    return texts


@cache
def machine_memory() -> int:
    limits = _control_files("memory.max", "memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])


def machine_cores() -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    for text in _control_files("cpu.max", "cpu/cpu.cfs_quota_us"):
        quota, _, period = text.partition(" ")
        if quota.isdigit():
            cores = min(cores, -(-int(quota) // int(period or 100_000)))
    return cores


@dataclass(frozen=True)
class Budget:
    """After the baseline, one half is for the model and one for the data in work."""

    total: int

    @classmethod
    def choose(cls, asked: int | None, worker_limit: int | None = None) -> "Budget":
        if asked is not None and asked < SMALLEST:
            raise OptionError(f"--memory must be at least {readable_size(SMALLEST)}.")
        # Dask pauses a worker at 80% of its limit.
        room = min(machine_memory() * 0.8, (worker_limit or DEFAULT * 2) * 0.75)
        if asked is None and room < SMALLEST * 0.9:
            raise JobError(f"Each process needs {readable_size(SMALLEST / 0.8)} of memory or more.")
        return cls(asked or int(min(DEFAULT, room)))

    @property
    def half(self) -> int:
        return (self.total - BASELINE) // 2

    @property
    def block_bytes(self) -> int:
        """Input read at once: as much as lets two threads work, up to 8 MiB."""
        return min(1 << ((self.half // (2 * _BLOCK_GROWTH)).bit_length() - 1), 8 << 20)

    @property
    def chunk_bytes(self) -> int:
        """Encoded rows held at once."""
        return 8 * self.block_bytes

    @property
    def max_row_bytes(self) -> int:
        return min(self.half // 18, 200 * 10**6)

    def load_of_block(self, size: float) -> float:
        """The part of the memory for data that work on so many bytes takes."""
        return size * _BLOCK_GROWTH / self.half

    def load_of_lane(self, weight_bytes: int) -> float:
        """Lanes have both halves, less a fifth for the dictionary."""
        return (weight_bytes + 1.5 * self.chunk_bytes) / (1.6 * self.half)

    def max_features(self, weights_per_feature: int) -> int:
        return self.half // (4 * weights_per_feature + FEATURE_BYTES)
