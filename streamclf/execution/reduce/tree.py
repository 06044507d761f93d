"""Reduces many scratch files to one result, through a tree of bounded fan-in."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.store.workspace import Files, Workspace

FAN_IN = 64  # whole files that one task holds
Combine = Callable[[Sequence[Arrays]], Arrays]


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _write_combined(
    workspace: Workspace, combine: Combine, task: tuple[str, Sequence[str]]
) -> None:
    name, parts = task
    workspace.write(name, combine([workspace.open(part).read() for part in parts]))


def collect_files(job: Job, files: Files, combine: Combine, purpose: str = "") -> list[Arrays]:
    """The files' arrays in order, combined until there are at most `FAN_IN` parts.

    A `purpose` tells two reductions of the same group apart.
    """
    step, names = files.group + purpose, files.names
    while len(names) > FAN_IN:
        step += "+"
        tasks = [(f"{step}/{at}", names[at : at + FAN_IN]) for at in range(0, len(names), FAN_IN)]
        job.map(partial(_write_combined, job.workspace, combine), tasks, step=step)
        names = [name for name, _ in tasks]
    return job.map_here(lambda name: job.workspace.open(name).read(), names)


def reduce_files(job: Job, files: Files, combine: Combine, purpose: str = "") -> Arrays:
    return combine(collect_files(job, files, combine, purpose))
