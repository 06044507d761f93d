"""Gets a model to the tasks that need it."""

from functools import partial

from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.models.model import Model
from streamclf.store.model import load_model, write_model


def load_ready(path: str) -> Model:
    return load_model(path).ready()


def broadcast_model(job: Job, name: str, model: Model) -> Broadcast[Model]:
    if job.executor.shares_memory:
        return Broadcast(model.ready())
    if model.location:  # an index is read where it lies
        job.executor.check_reach([model.location])
        key = f"{job.workspace.location}/{name}"
        return Broadcast(model, key, partial(load_ready, model.location))

    def write(scratch_name: str) -> None:
        with job.workspace.create(scratch_name) as file:
            write_model(file, model)

    return job.broadcast(name, model, write, load_ready)
