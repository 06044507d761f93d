"""The command line: options, progress and exit codes. The only layer that uses click."""

import gc

from streamclf.cli import (
    applying,
    crossval,
    describing,
    evaluating,
    inspecting,
    neighbors,
    training,
)
from streamclf.cli.app import app
from streamclf.cli.process import prepare_process

for command in (
    training.train,
    applying.predict,
    applying.filter,
    evaluating.evaluate,
    crossval.crossval,
    neighbors.neighbors,
    inspecting.explain,
    training.tune,
    training.vectorize,
    describing.info,
    inspecting.clean,
):
    app.add_command(command)


def main() -> None:
    prepare_process()
    try:
        app(prog_name="streamclf")
    finally:
        gc.freeze()  # or Python would collect garbage on its way out, for nothing
