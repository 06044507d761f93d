"""Gets large values to tasks: as they are on threads, and through a file on a cluster."""

from collections.abc import Mapping
from functools import partial

from streamclf.arrays import Array
from streamclf.execution.job import Job
from streamclf.execution.tasks import Shared
from streamclf.store.container import ArrayFile
from streamclf.store.index import Index
from streamclf.store.model import Model, load_model


def load_ready(path: str) -> Model:
    return load_model(path).ready()


def _load_arrays(path: str) -> dict[str, Array]:
    return ArrayFile(path).read()


def share_model(job: Job, name: str, model: Model) -> Shared[Model]:
    if not job.cluster:
        return Shared(model.ready())
    if isinstance(model.classifier, Index) and (path := model.classifier.location):
        job.cluster.check([path])
    else:
        with job.workspace.create(f"shared/{name}") as file:
            model.write(file)
        path = job.workspace.path(f"shared/{name}")
    return Shared(model, f"{job.workspace.location}/{name}", partial(load_ready, path))


def share_arrays(job: Job, name: str, arrays: Mapping[str, Array]) -> Shared[Mapping[str, Array]]:
    if not job.cluster:
        return Shared(arrays)
    job.workspace.write(f"shared/{name}", arrays)
    path = job.workspace.path(f"shared/{name}")
    return Shared(arrays, f"{job.workspace.location}/{name}", partial(_load_arrays, path))
