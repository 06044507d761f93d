"""The command line: options, progress and exit codes. The only layer that uses click."""

import gc
import os

from streamclf.cli import applying, inspecting, training
from streamclf.cli.app import app

for command in (
    training.train,
    applying.predict,
    applying.evaluate,
    applying.neighbors,
    inspecting.explain,
    training.tune,
    training.vectorize,
    inspecting.info,
    inspecting.clean,
):
    app.add_command(command)


def main() -> None:
    # Jobs fill the cores with their own threads, so BLAS need start none.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    try:
        app(prog_name="streamclf")
    finally:
        gc.freeze()  # nor is there anything to gain from a collection on the way out
