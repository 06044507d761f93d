"""Turns scratch files into a folder of results."""

import posixpath
from collections.abc import Sequence

from streamclf.execution.runtime.job import Job
from streamclf.store.outputs import Publication

_FILES_IN_A_TASK = 64


def shard_names(shards: Sequence[str], suffix: str) -> dict[str, str]:
    digits = max(len(str(len(shards))), 5)
    return {shard: f"part-{number:0{digits}}.{suffix}" for number, shard in enumerate(shards)}


def publish(job: Job, output: str, names: dict[str, str], rows: int) -> None:
    """Make the folder `output` of files in the workspace, under new `names`."""
    publication = Publication(output, posixpath.basename(job.workspace.location))
    try:
        publication.begin(job.map_here)
        if publication.draft != publication.output:
            job.executor.check_reach([publication.draft])
        pairs = [(job.workspace.path(own), name) for own, name in names.items()]
        starts = range(0, len(pairs), _FILES_IN_A_TASK)
        job.map(publication.add, [pairs[start : start + _FILES_IN_A_TASK] for start in starts])
        publication.finish(list(names.values()), rows, job.map_here)
    except BaseException:
        publication.abandon(list(names.values()))
        raise
