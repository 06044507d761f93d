"""Many threads, lanes and worker processes, scratch space, and a corpus larger than memory.

Run as a program, it watches a command for one of these.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import corpora
from benchmarks.harness import apart, streamclf
from benchmarks.speed import unpacked, worker_processes


def _module(*arguments):
    root = str(Path(__file__).parents[1])
    start = f"import sys; sys.path.insert(0, {root!r}); import benchmarks.scale as s; s.main()"
    return [sys.executable, "-c", start, *map(str, arguments)]


def _train(data, *options, label="group", model="scale.model"):
    return streamclf("train", data, "--label", label, "-o", model, *options)


def _digest(bench, model):
    return hashlib.sha256((bench.work / model).read_bytes()).hexdigest()[:8]


def threads(bench):
    data, counts = unpacked(bench, "reddit") / "train*.jsonl", (2, 1, 8, 64)
    timings = bench.race(*(_train(data, "--workers", n, model=f"{n}.model") for n in counts))
    for count, timing in zip(counts, timings, strict=True):
        times, model = timing.seconds / timings[0].seconds, _digest(bench, f"{count}.model")
        bench.record("threads", f"--workers {count}", timing, times=times, model=model)
    command = _train(data, "--workers", 64)[3:]
    bench.record("threads", "tasks at once", **bench.run(_module("tasks", *command)).reports[0])
    watched = bench.run(_module("watch", *_train(data))).reports[0]
    bench.record("threads", "serial seconds", serial=watched["serial"], of=watched["seconds"])


def _watched(bench, job, data, size, memory):
    command = _train(data, "--memory", memory, "--work-dir", "watched")
    own = bench.run(_module("watch", *command)).reports[0]
    shares = {name: own[name] / size for name in ("scratch", "written")}
    bench.record("scale", job, seconds=own["seconds"], peak_mb=own["peak_mb"], **shares)
    return own["seconds"]


def scratch(bench):
    folder = apart(corpora.tenfold, bench.work / "tenfold", unpacked(bench, "reddit"))
    size = sum(path.stat().st_size for path in folder.glob("train*"))
    _watched(bench, "ten times, in 1 GB", folder / "train*", size, "1GB")


def larger_than_memory(bench):
    reddit = unpacked(bench, "reddit")
    folder = apart(corpora.hundredfold, bench.work / "hundredfold", reddit)
    size = sum(path.stat().st_size for path in reddit.glob("train*"))
    ten = _watched(bench, "ten times, zstd, in 2 GB", folder / "train-0?.*", 10 * size, "2GB")
    all_ = _watched(bench, "a hundred times", folder / "train-*", 100 * size, "2GB")
    bench.record("scale", "a hundred times against ten", times=all_ / ten)


def lanes(bench):
    reddit, alone = unpacked(bench, "reddit"), None
    for count in (1, 8, 32, 400):
        [timing] = bench.race(_train(reddit / "train*.jsonl", "--lanes", count))
        alone, accuracy = alone or timing, bench.figure("scale.model", reddit / "test.jsonl")
        cpu = timing.cpu_seconds / alone.cpu_seconds
        bench.record("lanes", f"--lanes {count}", timing, cpu_times=cpu, accuracy=accuracy)


def clusters(bench):
    reddit = unpacked(bench, "reddit")

    def train(job, label, *options):
        timing = bench.run(_train(reddit / "train*.jsonl", *options, label=label))
        accuracy = bench.figure("scale.model", reddit / "test.jsonl")
        model = _digest(bench, "scale.model")
        bench.record("clusters", f"{label}: {job}", timing, accuracy=accuracy, model=model)

    for label in ("group", "label"):
        train("threads", label)
    for count in (2, 8, 32):
        with worker_processes(bench, count) as cluster:
            for label in ("group", "label"):
                train(f"{count} processes", label, *cluster)
            if count == 2:
                train("2 processes, --lanes 1", "group", *cluster, "--lanes", 1)


def _size_of(folder):
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.stat(os.path.join(parent, name)).st_size
    return size


def watch(*command):
    """Serial time is the time that one core would have had to itself, had the others been full."""
    process, started = psutil.Popen(command), time.perf_counter()
    seen, cores = Counter(), len(os.sched_getaffinity(0))
    while not (ended := os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        seen["scratch"] = max(seen["scratch"], _size_of("watched"))
        time.sleep(max((time.perf_counter() - started) / 200, 0.02))
    seen["seconds"], seen["written"] = (
        time.perf_counter() - started,
        process.io_counters().write_chars,
    )
    if ended.si_status:
        raise subprocess.CalledProcessError(ended.si_status, command)
    usage = os.wait4(process.pid, 0)[2]
    idle = cores * seen["seconds"] - usage.ru_utime - usage.ru_stime
    return seen | Counter(peak_mb=usage.ru_maxrss * 1024 // 10**6, serial=idle / max(cores - 1, 1))


def tasks(*arguments):
    """The most that each phase lets run at once. Each lingers, as if it had a core of its own."""
    from streamclf.cli import app
    from streamclf.execution.runtime import job
    from streamclf.execution.runtime.phases import Phases
    from streamclf.execution.runtime.turns import Turns

    job.machine_cores = lambda: 64
    take, begin, running, most, phase = Turns.take, Phases.__call__, set(), Counter(), [""]

    @contextmanager
    def counted(turns, load):
        with take(turns, load):
            running.add(threading.get_ident())
            most[phase[0]] = max(most[phase[0]], len(running))
            time.sleep(0.5)
            yield
            running.discard(threading.get_ident())

    def named(phases, name, *details):
        phase[0] = name
        return begin(phases, name, *details)

    Turns.take, Phases.__call__ = counted, named
    app(list(arguments), standalone_mode=False)
    return most


def main():
    print(json.dumps({"watch": watch, "tasks": tasks}[sys.argv[1]](*sys.argv[2:])))
