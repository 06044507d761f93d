"""Folders of results with a file for each input file: resumed, remote, and on a cluster."""

import gzip
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import json_lines, make_corpus
from test_cluster import local_cluster
from test_object_store import s3  # noqa: F401

import streamclf as sc
from streamclf.execution.predict import mirroring
from streamclf.readers.sources.compression import zstd

TEXTS = make_corpus(240, seed=2)[0]


def as_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def contents(folder):
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def shards_of(folder):
    return {name: data for name, data in contents(folder).items() if name[0] not in "_."}


@pytest.fixture
def crawl():
    Path("crawl/en/day=1").mkdir(parents=True)
    Path("crawl/en/day=1/a.jsonl.zst").write_bytes(zstd.compress(as_lines(TEXTS[0::4])))
    Path("crawl/en/b.jsonl").write_bytes(gzip.compress(as_lines(TEXTS[1::4])))
    Path("crawl/c.csv").write_text("\n".join(["text", *TEXTS[2::4], ""]))
    pq.write_table(pa.table({"text": TEXTS[3::4]}), "crawl/d.parquet")
    pq.write_table(pa.table({"text": TEXTS})[:0], "crawl/no-rows.parquet")
    Path("crawl/no-rows.csv").write_text("text,n\n")
    Path("crawl/no-rows.jsonl.gz").write_bytes(gzip.compress(b""))
    Path("crawl/nothing.jsonl").touch()
    return "crawl"


def test_each_file_keeps_its_path_format_and_compression(cli, model_file, crawl):
    cli("filter", model_file, crawl, "--keep", "c1", "-o", "kept/", "--rejects", "rest")
    model = sc.load(model_file)
    for folder, labels in ("kept", ["c1"]), ("rest", ["c0", "c2"]):
        files = contents(folder)
        assert files.keys() == {*contents(crawl), "_SUCCESS"}
        own = [[t for t in TEXTS[n::4] if model.predict([t])[0] in labels] for n in range(4)]
        assert zstd.decompress(files["en/day=1/a.jsonl.zst"]) == as_lines(own[0])
        assert gzip.decompress(files["en/b.jsonl"]) == as_lines(own[1])
        assert files["c.csv"].decode().splitlines() == ["text", *own[2]]
        assert pq.read_table(f"{folder}/d.parquet")["text"].to_pylist() == own[3]
        assert pq.read_table(f"{folder}/no-rows.parquet") == pq.read_table("crawl/no-rows.parquet")
        assert files["no-rows.csv"] == b"text,n\n" and files["nothing.jsonl"] == b""
        assert files["no-rows.jsonl.gz"] and not gzip.decompress(files["no-rows.jsonl.gz"])
    assert sorted(os.listdir()) == ["crawl", "kept", "rest"]


def test_a_folder_is_replaced_but_never_an_input(cli, model_file, crawl):
    command = "filter", model_file, "--keep", "c1", "-o"
    cli(*command, "kept/", crawl)
    assert "holds the input" in cli(*command, "kept", "kept/c.csv", status=2).stderr
    assert "among the inputs" in cli(*command, "crawl/kept/", crawl, status=2).stderr
    Path("kept/en/mine.txt").touch()
    assert "did not write" in cli(*command, "kept", crawl, status=2).stderr
    Path("kept/en/mine.txt").unlink()
    shutil.copy("crawl/c.csv", "crawl/en/c.csv")
    cli(*command, "kept", "crawl/c.csv", "crawl/en/c.csv")  # as a shell expands a glob
    assert sorted(map(str, Path("kept").rglob("*"))) == [
        f"kept/{name}" for name in ("_SUCCESS", "c.csv", "en", "en/c.csv")
    ]


def test_predictions_mirror_the_input(cli, model_file, crawl):
    cli("predict", model_file, "crawl/en", "-o", "p/", "--score", "c0")
    cli("predict", model_file, "crawl/en", "-o", "p.jsonl.gz", "--score", "c0")
    files = shards_of("p")
    assert list(files) == ["b.jsonl", "day=1/a.jsonl"]
    assert b"".join(files.values()) == gzip.decompress(Path("p.jsonl.gz").read_bytes())
    cli("predict", model_file, "crawl/en", "-o", "q.csv.zst/")
    assert len(zstd.decompress(shards_of("q.csv.zst")["day=1/a.csv.zst"]).splitlines()) == 61


@pytest.mark.parametrize("rule", [[], ["--top", 0.2]])
def test_resume_writes_only_what_is_missing(cli, model_file, crawl, monkeypatch, rule):
    command = "filter", model_file, crawl, "--keep", "c1", *rule, "--workers", 1, "--summary"
    cli(*command, "whole.json", "-o", "whole/")
    write, begun, limit = mirroring._write_shard, [], 4

    def write_some(function, paths, results):
        begun.append(paths[0])
        if len(begun) == limit:
            raise KeyboardInterrupt
        return write(function, paths, results)

    def resume():
        begun.clear()
        cli(*command, "resumed.json", "-o", "kept/", "--resume")
        assert shards_of("kept") == shards_of("whole") and "_SUCCESS" in contents("kept")
        whole, resumed = (json.loads(Path(f"{n}.json").read_text()) for n in ("whole", "resumed"))
        for name in "rows", "rows_kept", "bytes_kept", "threshold", "quantiles":
            assert resumed[name] == whole[name]
        return len(begun)

    monkeypatch.setattr(mirroring, "_write_shard", write_some)
    cli(*command, "s.json", "-o", "kept/", status=130)
    assert len(shards_of("kept")) == 3 and "_SUCCESS" not in contents("kept")
    limit = None
    Path("kept/.c.csv.0.streamclf-draft.lock").touch()  # as a kill at the wrong moment leaves it
    assert resume() == 5 and not list(Path("kept").glob(".*"))
    assert resume() == 0
    Path("kept/c.csv").unlink()
    assert resume() == 1
    with open("crawl/c.csv", "a") as file:
        file.write("\n")
    cli(*command, "whole.json", "-o", "whole/")
    assert resume() == 8


def test_a_folder_in_a_bucket(cli, model_file, crawl, s3):  # noqa: F811
    command = "filter", model_file, "crawl/en", "--keep", "c1", "--top", 0.3, "-o"
    cli(*command, "kept/")
    for extra in [], ["--resume"], []:
        cli(*command, "s3://bucket/kept/", *extra)
        s3.invalidate_cache()
        found = s3.cat(s3.find("bucket"))
        assert found.pop("bucket/kept/_SUCCESS")
        assert found == {f"bucket/kept/{name}": own for name, own in shards_of("kept").items()}
        s3.rm("bucket/kept/b.jsonl")


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(model_file):
    Path("crawl").mkdir()
    for number in range(10):
        lines = as_lines(make_corpus(300, seed=number)[0]) * 60
        Path(f"crawl/{number}.jsonl.zst").write_bytes(zstd.compress(lines))

    def run(name, **options):
        model, rule = sc.load(model_file, memory="400MB", **options), {"keep": "c1", "top": 0.3}
        model.filter(sc.read("crawl"), f"{name}/", rejects=f"{name}-rest/", **rule)
        model.filter(sc.read("crawl/[01].*"), f"{name}.jsonl.zst", **rule)
        return shards_of(name), shards_of(f"{name}-rest"), Path(f"{name}.jsonl.zst").read_bytes()

    with local_cluster(2) as cluster:
        pids, killed = [worker.pid for worker in cluster.workers.values()], []

        def is_writing(pid):
            return any("remote/." in file.path for file in psutil.Process(pid).open_files())

        def kill_a_writer():
            while not (killed or is_over.wait(0.002)):  # however long the kernels take to compile
                killed.extend(filter(is_writing, pids))
            for pid in killed[:1]:
                os.kill(pid, signal.SIGKILL)

        is_over = threading.Event()
        (killer := threading.Thread(target=kill_a_writer)).start()
        try:
            remote = run("remote", scheduler=cluster.scheduler_address)
        finally:
            is_over.set()
            killer.join()
    assert killed and remote == run("local", workers=3)
    assert contents("remote").keys() == {*contents("crawl"), "_SUCCESS"}
    assert sum(len(json_lines(zstd.decompress(own))) for own in remote[0].values()) == 54_000
