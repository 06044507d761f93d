"""Gets a model to the tasks that need it."""

from functools import partial

from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.models.model import Model
from streamclf.store.container import ArrayFile
from streamclf.store.model import load_model, write_model


def load_ready(path: str, checksum: int | None = None) -> Model:
    model = load_model(path)
    if checksum is not None and getattr(model.file, "checksum", None) != checksum:
        raise ArrayFile(path).replaced()
    return model.ready()


def file_in_place(model: Model) -> tuple[str, int | None] | None:
    """The arguments of `load_ready`, if other processes can read an index where it lies."""
    if model.location and isinstance(model.file, ArrayFile) and model.file.is_in_place():
        return model.location, model.file.checksum
    return None


def broadcast_model(job: Job, name: str, model: Model) -> Broadcast[Model]:
    if job.executor.shares_memory:
        return Broadcast(model.ready())
    if stored := file_in_place(model):
        job.executor.check_reach([stored[0]])
        return Broadcast(model, f"{job.workspace.location}/{name}", partial(load_ready, *stored))

    def write(scratch_name: str) -> None:
        with job.workspace.create(scratch_name) as file:
            write_model(file, model)

    return job.broadcast(name, model, write, load_ready)
