"""The peak memory of real processes."""

import gc
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import make_corpus, write_jsonl

import streamclf as sc
from streamclf import budget
from streamclf.budget import Budget
from streamclf.readers.batch import Request
from streamclf.readers.splitting import FileSplit

BUDGET = 450 * 10**6
on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="others count peak memory differently"
)


def peak_of(*arguments):
    """In bytes. A small helper starts the job, since a child inherits its parent's peak."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, '-m', 'streamclf', *sys.argv[1:]], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, *map(str, arguments), "--quiet"]
    return 1024 * int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@on_linux
def test_jobs_stay_within_a_budget_that_they_would_otherwise_pass(tmp_path):
    random = np.random.default_rng(0)
    words = np.array([f"w{number:x}" for number in range(1 << 20)], object)
    with open("a.jsonl", "w") as file:
        for row, own in enumerate(
            words[(2 ** random.uniform(0, 20, (200_000, 60))).astype(int) - 1]
        ):
            file.write(f'{{"text": "{" ".join(own)}", "label": {row % 16}}}\n')
    train = "train", "a.jsonl", "--min-df", 1, "--epochs", 1, "--workers", 4
    assert peak_of(*train, "-o", "large.model") > 1.5 * BUDGET  # which also compiles the kernels
    assert peak_of(*train, "-o", "a.model", "--memory", BUDGET) < BUDGET
    assert peak_of("predict", "a.model", "a.jsonl", "-o", "p.parquet", "--memory", BUDGET) < BUDGET


@on_linux
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_nothing_waits_for_the_garbage_collector(name, block_bytes):
    """The command line hardly ever runs it."""
    frame = pd.DataFrame(dict(zip(["text", "label"], make_corpus(4000), strict=True)))
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_csv("a.csv", index=False)
    frame.to_parquet("a.parquet", row_group_size=100)
    block_bytes(20_000)

    def job():
        model = sc.SoftmaxClassifier(epochs=3, lanes=2, ngrams=1).fit(sc.read(name))
        model.predictions(sc.read(name), "out.jsonl")

    job()
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        job()
        held = tracemalloc.get_traced_memory()[0]
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] < 1e6
    finally:
        tracemalloc.stop()
        gc.enable()


def test_long_ids_of_neighbours_stay_within_the_budget(cli, tmp_path):
    texts, labels = make_corpus(400)
    ids = [f"{row:3000}" for row in range(400)]
    write_jsonl(tmp_path / "a.jsonl", texts, labels, key=ids)
    write_jsonl(tmp_path / "q.jsonl", texts * 2, labels * 2)
    cli("train", "a.jsonl", "--classifier", "knn", "--id", "key", "-k", 60, "-o", "m")
    cli("explain", "m", "a.jsonl", "--top", 1)  # compiles the kernels
    for command in "neighbors", "explain":
        assert peak_of(command, "m", "q.jsonl", "-o", "n.jsonl", "--memory", BUDGET) < BUDGET
        assert (tmp_path / "n.jsonl").stat().st_size > 100e6


@on_linux
def test_many_threads_that_read_parquet_stay_within_the_budget(model_file):
    texts = [f"{row:x}".ljust(400, "x") for row in range(200_000)]
    pq.write_table(pa.table({"text": texts}), "a.parquet", 500, compression="none")
    predict = "predict", model_file, "a.parquet", "-o", "p.parquet", "--shards"
    peak_of(*predict)  # compiles the kernels
    assert peak_of(*predict, "--workers", 64, "--memory", BUDGET) < BUDGET


def read_watching_arrow(path, **options):
    """The batches' inputs one by one, with the most memory that Arrow held."""
    corpus = sc.read(path, **options)
    request = corpus.request(Request(block_bytes=1 << 19, max_row_bytes=1 << 22), labelled=True)
    before = pa.total_allocated_bytes()
    for split in corpus.splits(request):
        for block in split.blocks(request):
            batch = block.parse()
            yield batch, pa.total_allocated_bytes() - before


@pytest.mark.parametrize(
    "storage", ["dictionary", "null first", "category", "delta", "arrow category", "arrow views"]
)
def test_repeated_long_texts_are_read_a_block_at_a_time(storage):
    texts, picks = ["short", "long " * 8000], [0] * 3000 + [1] * 1500
    column = pa.DictionaryArray.from_arrays(pa.array(picks), texts)
    if storage == "arrow views":
        pytest.importorskip("pyarrow", "19")  # which can make them from buffers
        _, views, *data = pa.array(texts, pa.string_view()).buffers()
        views = pa.py_buffer(np.frombuffer(views, np.uint8, 32).reshape(2, 16)[picks])
        column = pa.Array.from_buffers(pa.string_view(), len(picks), [None, views, *data])
    elif "category" not in storage:
        column = column.dictionary_decode()
    if storage == "null first":
        column = pa.concat_arrays([pa.nulls(1, pa.string()), column[1:]])
    table = pa.table({"text": column, "label": picks})
    if "arrow" in storage:
        with pa.ipc.new_file("data", table.schema) as file:
            file.write_table(table)
    elif storage == "delta":
        encoding = {"text": "DELTA_BYTE_ARRAY"}
        pq.write_table(table, "data", use_dictionary=False, column_encoding=encoding)
    else:
        pq.write_table(table, "data")
    lengths = []
    for batch, held in read_watching_arrow("data"):
        assert held < 12e6 and len(batch.inputs.to_arrow().buffers()[2]) < 12e6
        lengths += np.diff(batch.inputs.offsets).tolist()
    assert lengths[1:] == [len(texts[pick]) for pick in picks[1:]]


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_a_compressed_batch_is_refused_before_it_is_unpacked(compression):
    table = pa.table({"text": ["long " * 8000] * 1500, "label": [0] * 1500})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file("data.arrow", table.schema, options=options) as file:
        file.write_table(table)
    script = (
        "import pyarrow as pa, pytest, streamclf as sc\n"
        "with pytest.raises(sc.DataError, match='too large'):\n"
        "    sc.SoftmaxClassifier(memory='400MB').fit(sc.read('data.arrow'))\n"
        "assert pa.default_memory_pool().max_memory() < 20e6"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_large_batch_is_not_held_while_its_blocks_are_worked_on(writer):
    texts = [f"{row:5000}" for row in range(8000)]
    table = pa.table({"text": texts, "label": [0] * len(texts)})
    with writer(
        "data.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as file:
        file.write_table(table, 4000)
    batches, held = zip(*read_watching_arrow("data.arrow"), strict=True)
    assert max(held) < 12e6
    assert [t for b in batches for t in b.inputs.to_arrow().cast(pa.string()).to_pylist()] == texts


def test_many_parquet_columns_are_not_all_open_at_once():
    numbers = np.random.default_rng(0).random((9000, 250))
    columns = {f"x{place}": column for place, column in enumerate(numbers.T)}
    pq.write_table(pa.table(columns | {"label": np.arange(9000) % 7}), "wide.parquet")
    batches, held = zip(*read_watching_arrow("wide.parquet", features="all"), strict=True)
    assert max(held) < 12e6
    np.testing.assert_array_equal(np.concatenate([batch.inputs for batch in batches]), numbers)
    labels = [int(label) for batch in batches for label in batch.labels.to_list()]
    assert labels == [row % 7 for row in range(9000)]


def test_threads_that_must_wait_read_nothing(corpus_file, monkeypatch):
    blocks, reading, counts = FileSplit.blocks, set(), []

    def watched(split, request):
        reading.add(id(split))
        counts.append(len(reading))
        time.sleep(0.01)  # lets the other threads in
        yield from blocks(split, request)
        reading.remove(id(split))

    monkeypatch.setattr(FileSplit, "blocks", watched)
    monkeypatch.setattr(Budget, "block_bytes", 2048)
    monkeypatch.setattr(Budget, "load_of_block", lambda self, size: size / 2048 / 3)
    sc.KNeighborsClassifier(workers=16, ngrams=1).fit(sc.read(corpus_file))
    assert len(counts) > 32 and max(counts) <= 4


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"a/memory.max": "500000000", "a/b/memory.max": "max", "a/cpu.max": "9 10"}),
        (
            "5:memory:/slurm/job_7/step_0\n4:cpu,cpuacct:/slurm/job_7\n1:name=systemd:/x\n0::/",
            {
                "memory/slurm/job_7/memory.limit_in_bytes": "500000000",
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": str(2**63 - 4096),
                "cpu/slurm/job_7/cpu.cfs_quota_us": "100000",
            },
        ),
        (
            "3:cpu:/docker/1\n2:memory:/docker/1",
            {"memory/memory.limit_in_bytes": "500000000", "cpu/cpu.cfs_quota_us": "50000"},
        ),
    ],
)
def test_the_limits_of_control_groups(tmp_path, monkeypatch, caplog, groups, files):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(budget, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(budget, "_ALL_GROUPS", tmp_path)
    for cached in "_control_files", "machine_memory":
        monkeypatch.setattr(budget, cached, getattr(budget, cached).__wrapped__)
    assert (Budget.choose(None).total, budget.machine_cores()) == (400e6, 1)
    Budget.choose(10**9)
    assert "may be killed" in caplog.text
