"""Learning from a pipe, small updates, and serving. `ratio` is the peer's time over streamclf's.

Run as a program, it is the process that one of these measures.
"""

import json
import random
import shlex
import sys
import time
import timeit
from functools import partial


def _shuffle(target, folder):
    lines = [line for path in sorted(folder.glob("train*.jsonl")) for line in path.open("rb")]
    random.Random(0).shuffle(lines)
    (target / "train.jsonl").write_bytes(b"".join(lines))


def _shuffled(target, folder):
    from benchmarks.corpora import made_once

    return made_once(_shuffle)(target, folder)


def online(bench, duel=None):
    """streamclf reads raw JSON from a pipe, and Vowpal Wabbit its own format from a file."""
    from benchmarks.harness import apart, streamclf
    from benchmarks.speed import Duel

    duel, peer = duel or Duel(bench), "VW, bigrams"
    data = apart(_shuffled, bench.work / f"{duel.folder.name}-shuffled", duel.folder)
    train = streamclf("train", "-", "--online", "--label", duel.label, "-o", "online.model")
    piped = ["sh", "-c", f"cat {shlex.quote(str(data / 'train.jsonl'))} | {shlex.join(train)}"]
    theirs, own = bench.race(duel.training(peer), piped)
    bench.record("online", f"train: {peer}", theirs, accuracy=duel.accuracy(peer))
    accuracy, ratio = bench.figure("online.model", duel.test), theirs.seconds / own.seconds
    bench.record("online", "train - --online", own, accuracy=accuracy, ratio=ratio)


def _measured(bench, name, *arguments):
    from benchmarks.harness import program

    return bench.race(program("streams.py", name, *arguments))[0]


def one_row(bench):
    from benchmarks.speed import unpacked

    timing = _measured(bench, "latencies", unpacked(bench, "banking77") / "train.jsonl")
    for job in (name for name in timing.reports[0] if not name.endswith(": peer")):
        own, theirs = timing.reported(job), timing.reported(f"{job}: peer")
        bench.record("one row", job, peer_microseconds=theirs, microseconds=own, ratio=theirs / own)


def serving(bench):
    """Loading a large model, its first prediction, and updates of it and of a small one."""
    from benchmarks.harness import streamclf
    from benchmarks.speed import unpacked

    folder = unpacked(bench, "reddit")
    for name, sample in ("small", 0.002), ("large", 1):
        options = "--label", "group", "--sample", sample, "-o", (model := f"served-{name}.model")
        bench.run(streamclf("train", folder / "train*.jsonl", *options))
        timing = _measured(bench, "costs", model, folder / "test.jsonl")
        figures = {figure: timing.reported(figure) for figure in timing.reports[0]}
        bench.record("serving", f"a {name} model", **figures)


def _microseconds(function, number=100):
    function()
    return min(timeit.repeat(function, number=number, repeat=3)) / number * 1e6


def _text_cases(path):
    """(name, our model, our row, the peer's call). The peer takes a table's text column itself."""
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from scripts import _text_model, rows_of

    texts, labels = rows_of(path)
    own, peer = (_text_model(name).fit(texts, labels) for name in ("streamclf", "sklearn"))
    row = [sorted(texts, key=len)[len(texts) // 2]]
    columns = {"list": row, "NumPy": np.array(row), "pandas": pd.Series(row)}
    for name, data in (columns | {"Polars": pl.Series(row)}).items():
        yield f"text, {name}", own, data, partial(peer.predict, data)
    column = pa.array(row)
    yield "text, Arrow", own, column, lambda: peer.predict(column.to_pylist())
    record = {"text": row[0]}
    yield "text, record", own, record, lambda: peer.predict([record["text"]])
    for name, kind in ("pandas", pd.DataFrame), ("Polars", pl.DataFrame):
        table = kind({"text": row})
        yield f"text, {name} table", own, table, lambda table=table: peer.predict(table["text"])


def _number_cases():
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from scipy import sparse
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    import streamclf as sc

    def models(rows, centred=True):
        peer = make_pipeline(StandardScaler(with_mean=centred), LogisticRegression(max_iter=1000))
        return sc.SoftmaxClassifier().fit(rows, labels), peer.fit(rows, labels)

    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    matrix, first = table.to_numpy(), table[:1]
    own, peer = models(matrix)
    for name, data in ("NumPy", matrix[:1]), ("list", matrix[:1].tolist()):
        yield f"numbers, {name}", own, data, partial(peer.predict, data)
    own, peer = models(rows := sparse.csr_matrix(matrix), centred=False)
    yield "numbers, SciPy", own, rows[:1], partial(peer.predict, rows[:1])
    own, peer = models(table)
    tables = {"pandas": first, "Polars": pl.from_pandas(first), "Arrow": pa.table(first)}
    for name, data in tables.items():
        yield f"numbers, {name}", own, data, partial(peer.predict, data)
    records = first.to_dict("records")
    yield "numbers, record", own, records, lambda: peer.predict(pd.DataFrame(records))


def latencies(path):
    figures = {}
    for cases in _text_cases(path), _number_cases():
        for name, model, row, peer in cases:
            figures[name] = _microseconds(partial(model.predict, row))
            figures[f"{name}: peer"] = _microseconds(peer)
    return figures


def costs(path, test):
    from scripts import rows_of

    import streamclf as sc

    def milliseconds(function):
        started = time.perf_counter()
        return function(), (time.perf_counter() - started) * 1e3

    rows = list(zip(*rows_of(test, "group"), strict=True))
    random.Random(0).shuffle(rows)
    model, load = milliseconds(lambda: sc.load(path))
    _, first = milliseconds(lambda: model.predict([rows[0][0]]))
    figures = {"features": model.model_.encoder.width, "load_ms": load, "first_row_ms": first}
    for size, number in (1, 100), (1000, 5):
        batches = (zip(*rows[at : at + size], strict=True) for at in range(0, len(rows), size))
        update = _microseconds(lambda own=batches: model.partial_fit(*next(own)), number)
        figures[f"update_{size}_ms"] = update / 1e3
    return figures


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
