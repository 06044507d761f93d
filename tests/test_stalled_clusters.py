"""Clusters that are empty, paused, short of memory or losing workers."""

import os
import signal
import sys
import time
from contextlib import contextmanager, suppress

import dask
import dask.bag as db
import numpy as np
import pytest
from distributed import Client, get_worker
from helpers import wait_until
from test_cluster import local_cluster

import streamclf as sc
from streamclf.execution.runtime import cluster as clustering
from streamclf.execution.runtime.tasks import Task
from streamclf.options import RunOptions


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(clustering, "_POLL_SECONDS", 0.2)


@contextmanager
def executor(cluster, patience=30):
    run = RunOptions(scheduler=cluster.scheduler_address, cluster_timeout=patience)
    with clustering.open_cluster(run, use_active=False) as opened:
        yield lambda function, items: opened.run([Task(function) for _ in items], items, int)


def pausing(folder):
    """A task, sent by value, whose first run leaves its worker paused for good."""

    def task(item):
        with suppress(FileExistsError):
            os.mkdir(folder / "paused")
            worker = get_worker()
            worker.memory_manager.memory_pause_fraction = 0.001
            while worker.status.name != "paused":
                time.sleep(0.01)
        return item

    return task


@pytest.mark.parametrize("workers", [None, 2])
def test_an_adaptive_cluster_starts_from_nothing(corpus_file, workers):
    with local_cluster(0) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        options = {"scheduler": cluster.scheduler_address, "cluster_timeout": 60}
        sc.KNeighborsClassifier(workers=workers, **options).fit(sc.read(corpus_file), output="m")
        wait_until(lambda: not cluster.scheduler.workers)  # nothing keeps them afterwards
    assert sc.load("m").score(sc.read(corpus_file)) > 0.8


def test_a_worker_that_stays_paused_is_an_error(tmp_path):
    with (
        local_cluster(1) as cluster,
        executor(cluster, patience=2) as run,
        pytest.raises(sc.JobError, match="paused worker"),
    ):
        run(pausing(tmp_path), [0, 1, 2])


def test_tasks_leave_a_paused_worker(tmp_path):
    scheduler = {"work-stealing": False, "worker-saturation": float("inf")}
    settings = {f"distributed.scheduler.{name}": value for name, value in scheduler.items()}
    with dask.config.set(settings), local_cluster(2) as cluster, executor(cluster) as run:
        assert run(pausing(tmp_path), list(range(12))) == list(range(12))


def test_lost_workers_are_not_blamed_on_the_budget():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1) as cluster,
        executor(cluster) as run,
        pytest.raises(sc.JobError, match=r"pre-empted.*resume") as error,
    ):
        run(lambda item: os.kill(os.getpid(), signal.SIGKILL), [0])
    assert "--memory" not in error.value.in_flags


def test_a_budget_above_a_workers_limit_is_refused(cli, corpus_file):
    with local_cluster(1, memory_limit="1GB") as cluster:
        remote = "--scheduler", cluster.scheduler_address, "--memory", "900MB"
        assert "its limit is 1" in cli("train", corpus_file, "-o", "m", *remote, status=2).stderr


def test_workers_use_the_index_that_was_loaded():
    sc.KNeighborsClassifier(k=1).fit(["a b", "c d"], ["old", "other"]).save("m")
    model = sc.load("m")
    sc.KNeighborsClassifier(k=1).fit(["a b", "c d"], ["new", "other"]).save("m")
    with local_cluster(1) as cluster, Client(cluster):
        assert model.predict(db.from_sequence(["a b"])).compute() == ["old"]
        assert model.predictions(db.from_sequence(["a b"]))["label"].to_pylist() == ["old"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count peak memory differently")
def test_a_worker_with_many_threads_stays_within_the_budget(cli, tmp_path):
    random = np.random.default_rng(0)
    words = np.array([f"w{number:x}" for number in range(1 << 17)], object)
    rows = words[(2 ** random.uniform(0, 17, (20_000, 60))).astype(int) - 1]
    lines = (f'{{"text": "{" ".join(row)}", "label": {n % 4}}}\n' for n, row in enumerate(rows))
    (tmp_path / "a.jsonl").write_text("".join(lines) * 15)
    (tmp_path / "few.jsonl").write_text('{"text": "a b", "label": 0}\n{"text": "a", "label": 1}\n')
    cli("train", "few.jsonl", "--classifier", "knn", "-o", "m")  # compiles the kernels
    with local_cluster(1, threads_per_worker=32, memory_limit="800MB") as cluster:
        remote = "--scheduler", cluster.scheduler_address, "--cluster-timeout", 20
        cli("train", "a.jsonl", "--classifier", "knn", "-o", "m", *remote)
        with open(f"/proc/{cluster.workers[0].pid}/status") as status:
            [peak] = (int(line.split()[1]) * 1024 for line in status if "VmHWM" in line)
    assert peak < 600e6
