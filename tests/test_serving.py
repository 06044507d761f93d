"""A loaded model in a server: few rows at a time, in several processes, while its file changes."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import streamclf as sc

SERVER = """
import json, sys, psutil
import streamclf as sc
model = sc.load(sys.argv[1])
modules = set(sys.modules)
for line in sys.stdin:
    answer = model.predict_proba([{"text": line}]).tolist()
    maps = [m for m in psutil.Process().memory_maps() if "streamclf-models" in m.path]
    shared = sum(m.shared_clean + m.shared_dirty for m in maps)
    memory = psutil.Process().memory_info()
    facts = [answer, shared, memory.rss - memory.shared, sorted(set(sys.modules) - modules)]
    print(json.dumps([*facts, "dask" in sys.modules]), flush=True)
"""


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    texts = [" ".join(f"t{row}x{n}" for n in range(100)) for row in range(3200)]
    path = tmp_path_factory.mktemp("large") / "large.model"
    sc.SoftmaxClassifier().partial_fit(texts, np.arange(3200) % 16).save(path)
    return path


def ask(server):
    print("t1x1 t1x2", file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_processes_share_a_model_and_survive_its_file(large_file, model_file, tmp_path):
    shutil.copy(large_file, "m")
    size = os.path.getsize("m")

    def serve(**variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | {"TMPDIR": str(tmp_path)} | variables
        return subprocess.Popen([sys.executable, "-c", SERVER, "m"], env=environment, **pipes)

    with serve() as one, serve() as other, serve(STREAMCLF_SHARE_MODELS="0") as alone:
        answer, _, private_alone, _, _ = ask(alone)
        assert ask(one)[0] == ask(other)[0] == answer
        shutil.copyfile(model_file, "m")  # in place, as cp does
        for server in one, other:
            own_answer, shared, private, imported, has_dask = ask(server)
            assert own_answer == answer
            assert shared > size
            assert private < private_alone - 0.7 * size
            assert not imported
            assert not has_dask
    assert not list(tmp_path.glob("streamclf-models-*/*"))


def test_a_shared_model_goes_on_learning_without_changing_the_others(large_file):
    one, other = sc.load(large_file), sc.SoftmaxClassifier.load(large_file)
    before = other.predict_proba(["t1x1"])
    assert one.partial_fit(["t1x1"] * 50, [7] * 50).predict(["t1x1"]) == [7]
    assert np.array_equal(other.predict_proba(["t1x1"]), before)


def test_a_damaged_copy_or_an_open_folder_is_not_used(large_file, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    first = sc.load(large_file)
    expected, [copy] = first.predict_proba(["t1x1"]), tmp_path.glob("streamclf-models-*/*")
    with open(copy, "r+b") as file:
        file.write(bytes(copy.stat().st_size))
    assert np.array_equal(sc.load(large_file).predict_proba(["t1x1"]), expected)
    copy.unlink()
    copy.parent.chmod(0o777)
    last = sc.load(large_file)
    assert not copy.exists()
    assert np.array_equal(last.predict_proba(["t1x1"]), expected)


def by_job(model, data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("streamclf.estimators.classifier.batch_of_few", lambda *_: None)
        return model.predict_proba(data)


def tables(columns):
    records = pa.table(columns).to_pylist()
    return [
        records,
        records[0],
        columns,
        *(t(columns) for t in (pd.DataFrame, pl.DataFrame, pa.table)),
    ]


def test_few_texts_get_the_answers_of_a_job_without_one(corpus, monkeypatch):
    table = pd.DataFrame({"a": corpus[0], "b": corpus[0][::-1], "label": corpus[1]})
    model = sc.SoftmaxClassifier(epochs=1).fit(sc.read(table, text=["a", "b"]))
    given = []
    for texts in corpus[0][:2], [corpus[0][0], None]:
        given += [kind(texts) for kind in (list, tuple, np.array, pd.Series, pl.Series, pa.array)]
        given += tables({"b": texts, "other": [1, 2], "a": corpus[0][5:7]})
    expected = [by_job(model, data, monkeypatch) for data in given]
    monkeypatch.delattr("streamclf.estimators.base.Job")
    for data, own in zip(given, expected, strict=True):
        assert np.array_equal(model.predict_proba(data), own), data


def test_few_numbers_get_the_answers_of_a_job_without_one(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = sc.SoftmaxClassifier(epochs=1).fit(pd.DataFrame(rows, columns=[*"abc"]), rows[:, 0] > 0)
    given = [rows[:2], rows[:2].tolist(), rows[:2].astype(int), sparse.csr_matrix(rows[:2])]
    twice = sparse.csr_matrix(([1.0, 2.0], [1, 1], [0, 2]), (1, 3))
    given += [sparse.csr_matrix(rows[:1]), twice]
    given += [np.array([[1, np.nan, 2]]), [[1, None, 2]]]
    given += tables({"a": [1, 2], "b": [0.5, 3.0], "c": [4, 5]})
    given += tables({"c": [1, 2], "b": [None, 3.0], "a": [4, 5]})
    expected = [by_job(model, data, monkeypatch) for data in given]
    monkeypatch.delattr("streamclf.estimators.base.Job")
    for data, own in zip(given, expected, strict=True):
        assert np.array_equal(model.predict_proba(data), own), data
    with pytest.raises(sc.DataError, match="infinite"):
        model.predict(np.array([[1, np.inf, 2]]))
    with pytest.raises(sc.DataError, match="2 features"):
        model.predict(rows[:1, :2])
