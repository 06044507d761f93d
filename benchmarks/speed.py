"""Speed and memory beside the peers. `ratio` is the peer's time over streamclf's."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks import corpora
from benchmarks.harness import ENVIRONMENT, PEER_PYTHON, apart, script, streamclf
from streamclf.budget import machine_cores

UNIGRAMS = "--ngrams", 1, "--epochs", 1


def unpacked(bench, name):
    return apart(corpora.unpacked, bench.work / name, bench.data / name)


class Duel:
    """streamclf, Vowpal Wabbit and fastText on one corpus and label."""

    def __init__(self, bench, folder=None, label="group"):
        self.bench, self.folder, self.label = bench, folder or unpacked(bench, "reddit"), label
        self.tag = f"{self.folder.name}-{label}"
        self.peers = apart(corpora.for_peers, bench.work / self.tag, self.folder, label)
        self.train, self.test = self.folder / "train*.jsonl", self.folder / "test.jsonl"
        classes, vw = (self.peers / "classes").read_text(), ["--loss_function", "logistic", "--oaa"]
        self.settings = {
            "streamclf": [],
            "streamclf, unigrams": UNIGRAMS,
            "streamclf, hashed unigrams": [*UNIGRAMS, "--hash-bits", 20],  # VW's 2^24 over 16
            "VW, unigrams": [*vw, classes, "-b", "24"],
            "VW, bigrams": [*vw, classes, "-b", "26", "--ngram", "2"],
            "fastText, unigrams": {"dim": 10, "epoch": 1},
            "fastText, bigrams": {"dim": 16, "wordNgrams": 2},
            "fastText, 64 dimensions": {"dim": 64},
        }

    def model(self, name):
        return str(self.bench.work / f"{self.tag} {name}.model")

    def training(self, name, *extra):
        settings, model = self.settings[name], self.model(name)
        if name.startswith("VW"):
            return [
                PEER_PYTHON,
                "-m",
                "vowpalwabbit",
                "--quiet",
                "-d",
                str(self.peers / "train.vw"),
                *settings,
                "-f",
                model,
            ]
        if name.startswith("fastText"):
            return script(
                "fasttext_train",
                self.peers / "train.ft",
                model,
                json.dumps({"lr": 0.5, "thread": machine_cores(), **settings}),
            )
        return streamclf("train", self.train, "--label", self.label, "-o", model, *settings, *extra)

    def prediction(self, name, split="train"):
        if not (self.bench.work / self.model(name)).exists():
            self.bench.run(self.training(name))
        if name.startswith("VW"):
            data = str(self.peers / f"{split}.vw")
            return [
                PEER_PYTHON,
                "-m",
                "vowpalwabbit",
                "--quiet",
                "-t",
                "-d",
                data,
                "-i",
                self.model(name),
                "-p",
                "peer.txt",
            ]
        if name.startswith("fastText"):
            return script(
                "fasttext_predict", self.model(name), self.peers / f"{split}.ft", "peer.txt"
            )
        return streamclf("predict", self.model(name), self.train, "-o", "predictions.jsonl")

    def accuracy(self, name):
        if name.startswith("streamclf"):
            return self.bench.figure(self.model(name), self.test)
        self.bench.run(self.prediction(name, "test"))
        truth = self.peers / ("test.vw" if name.startswith("VW") else "test.ft")
        return self.bench.run(script("agreement", truth, "peer.txt")).reported("accuracy")

    def race(self, target, verb, peers, ours):
        names, command = [*peers, *ours], self.training if verb == "train" else self.prediction
        timings = self.bench.race(*map(command, names))
        fastest = min(timing.seconds for timing in timings[: len(peers)])
        for name, timing in zip(names, timings, strict=True):
            figures = {"accuracy": self.accuracy(name)} if verb == "train" else {}
            figures |= {"ratio": fastest / timing.seconds} if name in ours else {}
            self.bench.record(target, f"{verb}: {name}", timing, **figures)


def training(bench, duel=None):
    (duel or Duel(bench)).race(
        "training", "train", ["VW, bigrams", "fastText, bigrams"], ["streamclf"]
    )


def one_pass(bench, duel=None):
    duel = duel or Duel(bench)
    duel.race(
        "one_pass", "train", ["VW, unigrams"], ["streamclf, unigrams", "streamclf, hashed unigrams"]
    )
    duel.race("context", "train", ["fastText, unigrams"], [])


def prediction(bench, duel=None):
    duel = duel or Duel(bench)
    duel.race("prediction", "predict", ["VW, bigrams", "fastText, bigrams"], ["streamclf"])
    duel.race(
        "prediction",
        "predict",
        ["VW, unigrams", "fastText, unigrams"],
        ["streamclf, unigrams", "streamclf, hashed unigrams"],
    )


def thousand_classes(bench):
    Duel(bench, label="label").race(
        "thousand_classes", "train", ["fastText, 64 dimensions"], ["streamclf"]
    )


def versus(bench, target, job, peer_name, peer, ours):
    theirs, own = bench.race(peer, ours)
    bench.record(
        target, f"{job}: {peer_name}", theirs, **(theirs.reports[0] if theirs.reports else {})
    )
    bench.record(
        target,
        f"{job}: streamclf",
        own,
        **(own.reports[0] if own.reports else {}),
        ratio=theirs.seconds / own.seconds,
    )


def vectorizing(bench):
    train = unpacked(bench, "reddit") / "train*.jsonl"
    for ngrams in (
        1,
        2,
    ):  # by default, a corpus of this size keeps the terms of two documents or more
        ours = streamclf("vectorize", train, "--ngrams", ngrams, "-o", "vectors")
        versus(
            bench,
            "vectorizing",
            f"vectorize, {ngrams}-grams",
            "TfidfVectorizer",
            script("tfidf", train, ngrams, 2),
            ours,
        )


def some_queries(bench, count):
    return (
        apart(corpora.queries, bench.work / f"queries-{count}", unpacked(bench, "reddit"), count)
        / "test.jsonl"
    )


def sparse_search(bench):
    for name, queries in [
        ("reddit", some_queries(bench, 10_000)),
        ("imdb", unpacked(bench, "imdb") / "test.jsonl"),
    ]:
        train = unpacked(bench, name) / "train*.jsonl"
        bench.run(
            streamclf("train", train, "--classifier", "knn", "--ngrams", 1, "-o", "knn.model")
        )
        bench.run(streamclf("vectorize", train, "--ngrams", 1, "-o", "index-vectors"))
        bench.run(streamclf("vectorize", queries, "--from", "index-vectors", "-o", "query-vectors"))
        theirs, command, alone = bench.race(
            script("topn", "index-vectors", "query-vectors", machine_cores()),
            streamclf("neighbors", "knn.model", queries, "-o", "neighbors.jsonl"),
            script("search", "knn.model", "query-vectors"),
        )
        peer, search = theirs.reported("search"), alone.reported("search")
        bench.record("sparse_search", f"{name}: sp_matmul_topn alone", theirs, seconds=peer)
        bench.record(
            "sparse_search", f"{name}: streamclf neighbors", command, ratio=peer / command.seconds
        )
        bench.record(
            "sparse_search", f"{name}: search alone", alone, seconds=search, ratio=peer / search
        )


def images(bench):
    folder = apart(corpora.fashion_mnist, bench.work / "fashion")
    ours = script("images", folder, "streamclf-15")
    versus(
        bench,
        "images",
        "Fashion-MNIST 15-NN",
        "scikit-learn",
        script("images", folder, "neighbors"),
        ours,
    )
    ours = script("images", folder, "streamclf")
    versus(
        bench,
        "dense",
        "Fashion-MNIST softmax",
        "LogisticRegression, 30 steps",
        script("images", folder, "logistic-30"),
        ours,
    )


def small_jobs(bench):
    train = unpacked(bench, "banking77") / "train.jsonl"
    versus(
        bench,
        "small_jobs",
        "train on banking77",
        "scikit-learn",
        script("fit", "sklearn", train),
        streamclf("train", train, "-o", "small.model"),
    )
    bench.record("small_jobs", "--help", *bench.race(streamclf("--help")))


def tenfold(bench):
    reddit, budget = unpacked(bench, "reddit"), ("--memory", "1GB")
    sizes = {
        "1x": reddit / "train*.jsonl",
        "10x": apart(corpora.tenfold, bench.work / "tenfold", reddit) / "train*.jsonl",
    }
    queries = some_queries(bench, 2000)
    jobs = {
        "train": lambda size, data: ("train", data, "--label", "group", "-o", f"{size}.model"),
        "predict": lambda size, data: ("predict", f"{size}.model", data, "-o", "predictions.jsonl"),
        "k-NN index": lambda size, data: (
            "train",
            data,
            "--classifier",
            "knn",
            "-o",
            f"{size}-knn.model",
        ),
        "k-NN search": lambda size, data: (
            "neighbors",
            f"{size}-knn.model",
            queries,
            "-o",
            "neighbors.jsonl",
        ),
    }
    for job, arguments in jobs.items():
        small, large = bench.race(
            *(streamclf(*arguments(*each), *budget) for each in sizes.items())
        )
        bench.record("tenfold", f"{job}, 1x", small)
        bench.record("tenfold", f"{job}, 10x", large, times=large.seconds / small.seconds)
    (bench.work / "10x-knn.model").unlink()


@contextmanager
def worker_processes(bench, count=2):
    file, dask = bench.work / "scheduler.json", [sys.executable, "-m", "dask"]
    file.unlink(missing_ok=True)
    common = [
        "--host",
        "127.0.0.1",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        str(file),
    ]
    commands = [
        [*dask, "scheduler", "--port", "0", *common],
        [
            *dask,
            "worker",
            "--nworkers",
            str(count),
            "--nthreads",
            "1",
            "--memory-limit",
            "6GB",
            *common,
        ],
    ]
    processes = [
        subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL)
        for command in commands
    ]
    try:
        while not file.exists() and processes[0].poll() is None:
            time.sleep(0.1)
        yield "--scheduler", file, "--workers", count
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def cores(bench):
    duel = Duel(bench)
    with worker_processes(bench) as cluster:
        bench.run(duel.training("streamclf, unigrams", *cluster))  # waits for the workers to start
        threads, workers, one = bench.race(
            duel.training("streamclf", "--workers", 2),
            duel.training("streamclf", *cluster),
            script("on_one_core", *duel.training("streamclf")),
        )
        [predicting] = bench.race([*duel.prediction("streamclf"), *map(str, cluster)])
    bench.record("cores", "two threads", threads)
    bench.record("cores", "two worker processes", workers, times=workers.seconds / threads.seconds)
    bench.record("cores", "one core", one, times=one.seconds / threads.seconds)
    bench.record("wide", "predict on two worker processes", predicting)
