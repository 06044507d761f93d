"""Runs commands in turn as whole processes, and records their time and peak memory."""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

# These pin OpenBLAS to an older processor's code, which would slow both sides.
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}

# Vowpal Wabbit and Omikuji have no build for our Python yet, so they may live in another.
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


def streamclf(*arguments):
    return [sys.executable, "-m", "streamclf", *map(str, arguments)]


def program(name, *arguments, python=sys.executable):
    """A file of this folder, as a process."""
    return [python, str(Path(__file__).with_name(name)), *map(str, arguments)]


def script(name, *arguments):
    """A function of scripts.py, as a process."""
    return program("scripts.py", name, *arguments)


@dataclass
class Timing:
    runs: list = field(default_factory=list)
    cpu_runs: list = field(default_factory=list)
    peak_mb: float = 0
    reports: list = field(default_factory=list)  # the JSON that each run printed last, if any

    @property
    def seconds(self):
        return statistics.median(self.runs)

    @property
    def cpu_seconds(self):
        return statistics.median(self.cpu_runs)

    def reported(self, name):
        return statistics.median(report[name] for report in self.reports)


def apart(function, *arguments):
    """Prepares data in another process: a child's peak memory starts from its parent's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


@dataclass
class Bench:
    data: Path
    work: Path
    repeats: int
    once_above: float
    results: list = field(default_factory=list)

    def run(self, command, timing=None):
        timing, started = timing or Timing(), time.perf_counter()
        with open(self.work / "stderr.txt", "w+") as errors:
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, env=ENVIRONMENT, cwd=self.work
            )
            output = process.stdout.read().decode()
            _, status, usage = os.wait4(process.pid, 0)
            timing.runs.append(time.perf_counter() - started)
            if status:
                errors.seek(0)
                raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()}")
        timing.cpu_runs.append(usage.ru_utime + usage.ru_stime)
        timing.peak_mb = max(
            timing.peak_mb, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        )
        if output.startswith("{"):
            timing.reports.append(json.loads(output.splitlines()[-1]))
        return timing

    def race(self, *commands):
        """Each command in turn, several times over."""
        timings = [Timing() for _ in commands]
        for _ in range(self.repeats):
            for command, timing in zip(commands, timings, strict=True):
                if not timing.runs or timing.runs[0] < self.once_above:
                    self.run(command, timing)
        return timings

    def figure(self, model, *test, name="accuracy"):
        return self.run(streamclf("evaluate", model, *test, "--json")).reported(name)

    def record(self, target, job, timing=None, **figures):
        if timing:
            figures = {
                "seconds": timing.seconds,
                "runs": len(timing.runs),
                "peak_mb": round(timing.peak_mb),
            } | figures
        figures = {name: round(v, 4) if isinstance(v, float) else v for name, v in figures.items()}
        self.results.append({"target": target, "job": job, **figures})
        print(
            f"{target:17}{job:58}",
            *(f"{name}={value}" for name, value in figures.items()),
            flush=True,
        )
