"""The same jobs, small and large, from the command line, from Python and on a cluster.

Run as a program, this file is the library's side. It starts with its rows in a pandas DataFrame.
"""

import json
import re
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ALL, UNLABELLED = ("--features", "all"), ("--classifier", "knn", "--no-label")


def commands(text, table):
    """In order, since some use the model of another."""
    return {
        "train on text": ("train", text, "-o", "text.model"),
        "filter the best tenth": (
            *("filter", "text.model", text, "--keep", "g0", "--top", 0.1, "-o", "kept.parquet"),
        ),
        "find a threshold": (
            *("evaluate", "text.model", text, "--positive", "g0", "--precision", 0.8),
        ),
        "cross-validate text": ("crossval", text),
        "train online": ("train", text, "--online", "-o", "online.model"),
        "train on a table": ("train", table, *ALL, "-o", "table.model"),
        "predict a table": ("predict", "table.model", table, "-o", "out.parquet"),
        "cross-validate a table": ("crossval", table, *ALL),
        "index unlabelled text": ("train", text, *UNLABELLED, "-o", "index.model"),
    }


def calls(text, table):
    import pandas as pd

    import streamclf as sc

    text, table = pd.read_parquet(text), pd.read_parquet(table)
    texts, labels, outcomes = text["text"], text["label"], table.pop("label")
    of_text, of_table = sc.SoftmaxClassifier(), sc.SoftmaxClassifier()
    return {
        "train on text": lambda: of_text.fit(texts, labels),
        "filter the best tenth": lambda: of_text.filter(text, keep="g0", top=0.1),
        "find a threshold": lambda: of_text.evaluate(texts, labels, positive="g0", precision=0.8),
        "cross-validate text": lambda: sc.crossval(texts, labels),
        "train online": lambda: sc.SoftmaxClassifier(online=True).fit(texts, labels),
        "train on a table": lambda: of_table.fit(table, outcomes),
        "predict a table": lambda: of_table.predict(table),
        "cross-validate a table": lambda: sc.crossval(table, outcomes),
        "index unlabelled text": lambda: sc.KNeighborsClassifier(no_label=True).fit(texts),
    }


def interfaces(bench):
    from benchmarks import corpora
    from benchmarks.harness import apart, program, streamclf
    from benchmarks.speed import unpacked, worker_processes

    sources = unpacked(bench, "reddit"), unpacked(bench, "flights")
    folder = apart(corpora.small_and_large, bench.work / "small-and-large", *sources)
    for size in ("small", "large"):
        files = folder / f"{size}-text.parquet", folder / f"{size}-table.parquet"
        jobs, library = commands(*files), bench.run(program("interfaces.py", *files))
        own = {job: bench.run(streamclf(*words)) for job, words in jobs.items()}
        del jobs["train online"]  # which is refused on a cluster
        with worker_processes(bench) as cluster:
            bench.run(streamclf(*jobs["train on text"], *cluster))  # waits for the workers to start
            remote = {job: bench.run(streamclf(*w, *cluster)).seconds for job, w in jobs.items()}
        for job, timing in own.items():
            others = {"library": library.reported(job), "cluster": remote.get(job)}
            bench.record("interfaces", f"{size}: {job}", timing, **others)


class _Ranges(SimpleHTTPRequestHandler):
    """Python's own server sends whole files only."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if not path.is_file():
            return self.send_error(404)
        size = path.stat().st_size
        asked = re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        first, last = (int(asked[1]), int(asked[2] or size)) if asked else (0, size)
        count = min(last + 1, size) - first
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", count)
        self.send_header("Content-Range", f"bytes {first}-{first + count - 1}/{size}")
        self.end_headers()
        with open(path, "rb") as file:
            self.connection.sendfile(file, first, count)

    def log_message(self, *arguments):
        pass


@contextmanager
def _served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Ranges, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def remote_input(bench):
    from benchmarks import corpora
    from benchmarks.harness import apart, streamclf
    from benchmarks.speed import unpacked

    folder = apart(corpora.reshaped, bench.work / "reshaped", unpacked(bench, "reddit"))
    with _served(folder) as url:
        for name in ("one.jsonl", "train.parquet"):
            command = streamclf("train", f"{url}/{name}", "--label", "group", "-o", "wide.model")
            bench.record("wide", f"train: {name} over HTTP", bench.run(command))


if __name__ == "__main__":
    seconds = {}
    for job, call in calls(*sys.argv[1:]).items():
        started = time.perf_counter()
        call()
        seconds[job] = time.perf_counter() - started
    print(json.dumps(seconds))
