"""Real worker processes on loopback, and real failures."""

import logging
import os
import signal
import socket
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import dask.bag as db
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster, Security
from helpers import job_folders, make_corpus, start, wait_until, write_jsonl

import streamclf as sc
from streamclf.execution.runtime import cluster as clustering
from streamclf.execution.runtime.threads import Threads

OPTIONS = {"lanes": 5, "epochs": 2, "memory": "400MB", "holdout": 0.01}


@contextmanager
def local_cluster(workers, **options):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "memory_limit": "2GB", "silence_logs": 50} | options
    with LocalCluster(n_workers=workers, **loopback, **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "a.jsonl", *make_corpus(40_000, words=25))


@pytest.fixture(scope="module")
def on_threads(data):
    path = data.with_name("threads.model")
    sc.SoftmaxClassifier(**OPTIONS).fit(sc.read(data), output=path)
    return path


def train(data, cluster, output="a.model"):
    return sc.SoftmaxClassifier(scheduler=cluster.scheduler_address, **OPTIONS).fit(
        sc.read(data), output=output
    )


def test_the_cluster_gives_the_model_that_threads_give(cluster, data, on_threads, tmp_path):
    with ThreadPoolExecutor(2) as pool:  # two jobs, sharing one work directory
        list(pool.map(lambda name: train(data, cluster, name), ["a.model", "b.model"]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.model", "b.model"]
    assert (
        (tmp_path / "a.model").read_bytes()
        == (tmp_path / "b.model").read_bytes()
        == on_threads.read_bytes()
    )


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_job_opens_no_port(cluster, data, on_cluster):
    remote = ["--scheduler", cluster.scheduler_address] if on_cluster else []
    job, connections = start("train", data, "-o", "a.model", "--epochs", 2, *remote), set()
    while job.poll() is None:
        with suppress(psutil.Error):
            process = psutil.Process(job.pid)
            for each in [process, *process.children(recursive=True)]:
                connections |= {own.status for own in each.net_connections()}
    assert job.returncode == 0, job.communicate()
    assert "LISTEN" not in connections
    assert ("ESTABLISHED" in connections) == on_cluster


@pytest.mark.parametrize(
    "step", ["training-02", "counts-kept", "rows", "epoch1.1-lanes", "epoch2.1-merge"]
)
def test_a_worker_killed_in_any_phase_changes_nothing(
    cluster, data, on_threads, tmp_path, monkeypatch, step
):
    run, killed = clustering.Cluster.run, []

    def run_with_a_death(self, tasks, items, advance):
        if tasks[0].name.rstrip("0/") != step.rstrip("0"):
            return run(self, tasks, items, advance)

        def busy():
            return [w.name for w in list(cluster.scheduler.workers.values()) if w.processing]

        def kill():
            wait_until(lambda: killed.extend(busy()[:1]) or killed)
            os.kill(cluster.workers[killed[0]].pid, signal.SIGKILL)

        (killer := threading.Thread(target=kill)).start()
        results = run(self, tasks, items, advance)
        killer.join()
        return results

    cluster.wait_for_workers(2)
    monkeypatch.setattr(clustering.Cluster, "run", run_with_a_death)
    train(data, cluster)
    assert killed
    assert (tmp_path / "a.model").read_bytes() == on_threads.read_bytes()


def test_workers_join_and_leave(data, on_threads, tmp_path, monkeypatch):
    run, sizes = clustering.Cluster.run, {"rows/0": 3, "epoch2.1-lanes/0": 1}

    def run_after_scaling(self, tasks, items, advance):
        if size := sizes.pop(tasks[0].name, None):
            cluster.scale(size)
            wait_until(lambda: len(cluster.scheduler.workers) == size)
        return run(self, tasks, items, advance)

    monkeypatch.setattr(clustering.Cluster, "run", run_after_scaling)
    with local_cluster(0) as cluster, ThreadPoolExecutor(1) as pool:
        job = pool.submit(train, data, cluster)
        cluster.scale(1)
        job.result()
    assert not sizes
    assert (tmp_path / "a.model").read_bytes() == on_threads.read_bytes()


class Stop(Exception):
    pass


@pytest.mark.parametrize("first_on_cluster", [False, True])
@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (sc.SoftmaxClassifier, "rows/0"),
        (sc.SoftmaxClassifier, "epoch2-assess/0"),
        (sc.KNeighborsClassifier, "Saving"),
    ],
)
def test_a_job_begun_in_one_mode_resumes_in_the_other(
    cluster, data, tmp_path, monkeypatch, caplog, first_on_cluster, kind, step
):
    def stop(*arguments):
        raise Stop

    def fit(on_cluster, output):
        options = {"memory": "400MB"} | ({"lanes": 2, "epochs": 3} if step != "Saving" else {})
        scheduler = cluster.scheduler_address if on_cluster else None
        kind(scheduler=scheduler, resume=True, **options).fit(sc.read(data), output=output)

    cluster.wait_for_workers(2)
    executor = clustering.Cluster if first_on_cluster else Threads
    run = executor.run
    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(executor, "run", lambda *a: stop() if a[1][0].name == step else run(*a))
        patch.setattr(kind, "_keep", stop)
        fit(first_on_cluster, "a.model")
    with caplog.at_level(logging.INFO):
        fit(not first_on_cluster, "a.model")
    assert "Resuming" in caplog.text
    fit(False, "unbroken.model")
    assert (tmp_path / "a.model").read_bytes() == (tmp_path / "unbroken.model").read_bytes()


def test_every_command_runs_on_the_cluster(cli, cluster, data, on_threads, corpus_file, tmp_path):
    cluster.wait_for_workers(2)
    remote = "--scheduler", cluster.scheduler_address, "--memory", "400MB", "--work-dir", "scratch"
    cli("train", data, "--classifier", "knn", "-o", "knn.model", *remote)
    for command in [
        ("predict", on_threads, data, "--top-k", 2),
        ("evaluate", on_threads, corpus_file, "--json"),
        ("explain", on_threads, corpus_file, "--top", 2),
        ("neighbors", "knn.model", corpus_file, "-k", 3),  # few queries, so the index is divided
        ("evaluate", "knn.model", corpus_file),
    ]:
        assert cli(*command, *remote).stdout == cli(*command).stdout
    cli("predict", on_threads, data, "-o", "shards.parquet", "--shards", *remote)
    assert (
        pq.read_table("shards.parquet")["label"].to_pylist()
        == sc.load(on_threads).predict(sc.read(data)).tolist()
    )
    assert (tmp_path / "shards.parquet/_SUCCESS").exists()
    cli("vectorize", corpus_file, "-o", "features", *remote)
    assert (
        "streamclf train"
        in cli(
            "tune", "features", "-o", "t.model", "--time-limit", 1, "--epochs", 1, *remote
        ).stdout
    )
    assert not job_folders(tmp_path / "scratch")


def test_the_library_uses_the_active_client_and_its_memory_limit(cluster, corpus_file):
    with Client(cluster):
        model = sc.SoftmaxClassifier(epochs=1).fit(sc.read(corpus_file))
    assert model.model_.training["memory"] == 1.5e9


def test_a_large_model_travels_outside_the_graph(cluster, tmp_path):
    texts, labels = make_corpus(28_000, 32, words=34, vocabulary=10**6)
    model = sc.SoftmaxClassifier(epochs=1, holdout=0).fit(texts, labels)
    assert model.coef_.nbytes > 40e6
    cluster.wait_for_workers(2)
    with Client(cluster) as client, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        predicted = model.predict(db.from_sequence(texts[::100], npartitions=200)).compute()
        loaded = client.run(
            lambda: len(sys.modules["streamclf.execution.runtime.broadcast"]._loaded)
        )
    np.testing.assert_array_equal(predicted, model.predict(texts[::100]))
    assert set(loaded.values()) == {1}


def test_a_wrong_address_is_an_error(cli, corpus_file, tmp_path, monkeypatch):
    monkeypatch.setattr(clustering, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert (
            "Cannot reach"
            in cli("train", corpus_file, "-o", "m", "--scheduler", address, status=1).stderr
        )
    assert (
        "scheduler file"
        in cli("train", corpus_file, "-o", "m", "--scheduler", "no.json", status=1).stderr
    )
    assert not list(tmp_path.iterdir())


def test_checks_before_work_starts(cli, cluster, corpus_file, monkeypatch):
    arguments = "train", corpus_file, "-o", "m", "--scheduler", cluster.scheduler_address
    assert "cannot see" in cli(*arguments, "--work-dir", "memory://only-here", status=1).stderr
    assert (
        "of 9 workers" in cli(*arguments, "--workers", 9, "--cluster-timeout", 0.2, status=1).stderr
    )
    monkeypatch.setattr(clustering, "__version__", "99")
    assert "not 99" in cli(*arguments, status=1).stderr


def test_tls_and_a_scheduler_file(cli, corpus_file, tmp_path):
    security = Security.temporary()
    for name, text in [
        ("cert.pem", security.tls_client_cert),
        ("key.pem", security.tls_client_key),
    ]:
        (tmp_path / name).write_text(text)
    with local_cluster(1, security=security) as cluster, Client(cluster) as client:
        client.write_scheduler_file("scheduler.json")
        tls = "--tls-ca-file", "cert.pem", "--tls-cert", "cert.pem", "--tls-key", "key.pem"
        cli(
            "train",
            corpus_file,
            "-o",
            "a.model",
            "--epochs",
            1,
            "--scheduler",
            "scheduler.json",
            *tls,
        )
        assert cluster.scheduler_address.startswith("tls://")
    assert sc.load("a.model").score(sc.read(corpus_file)) > 0.9
