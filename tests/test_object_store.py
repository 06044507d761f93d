"""S3, as served by moto on loopback."""

import json
import socket

import fsspec
import pytest
from helpers import json_lines, read_rows
from moto.server import ThreadedMotoServer

import streamclf as sc
from streamclf.locations import locate
from streamclf.readers.batch import Request


@pytest.fixture
def s3(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    filesystem = fsspec.filesystem("s3")
    filesystem.mkdir("bucket")
    yield filesystem
    filesystem.invalidate_cache()
    filesystem.rm("bucket", recursive=True)
    server.stop()


def test_data_scratch_model_and_results_in_a_bucket(s3, cli, corpus, corpus_file, block_bytes):
    block_bytes(40_000)
    s3.put(str(corpus_file), "bucket/data/train.jsonl")
    cli("train", "s3://bucket/data", "-o", "s3://bucket/a.model", "--epochs", 2)
    cli("predict", "s3://bucket/a.model", "s3://bucket/data/*.jsonl", "-o", "s3://bucket/p.jsonl")
    cli("predict", "s3://bucket/a.model", corpus_file, "-o", "s3://bucket/shards.csv", "--shards")

    s3.invalidate_cache()
    expected = sc.SoftmaxClassifier(epochs=2).fit(*corpus).predict(corpus[0]).tolist()
    assert [row["label"] for row in json_lines(s3.cat("bucket/p.jsonl").decode())] == expected
    assert s3.ls("bucket") == [
        "bucket/a.model",
        "bucket/data",
        "bucket/p.jsonl",
        "bucket/shards.csv",
    ]
    assert s3.exists("bucket/shards.csv/_SUCCESS")

    s3.pipe("bucket/bad.jsonl", corpus_file.read_bytes() + b"{")
    earlier = s3.cat("bucket/p.jsonl")
    cli(
        "predict",
        "s3://bucket/a.model",
        "s3://bucket/bad.jsonl",
        "-o",
        "s3://bucket/p.jsonl",
        status=1,
    )
    assert s3.cat("bucket/p.jsonl") == earlier


def test_objects_that_another_client_writes_are_seen(s3):
    other = fsspec.filesystem("s3", skip_instance_cache=True)
    other.pipe("bucket/d/1.csv", b"text,label\nold,x\n")
    assert read_rows("s3://bucket/d") == [("old", "x")]
    other.pipe(
        {"bucket/d/1.csv": b"text,label\nreplaced,x\n", "bucket/d/2.csv": b"text,label\nb,y"}
    )
    assert read_rows("s3://bucket/d") == [("replaced", "x"), ("b", "y")]

    request, keys = Request(("text",)), {"key": "own", "secret": "hush"}
    [split] = sc.read("s3://bucket/d/*.csv", storage_options=keys).splits(request)
    assert locate(split.spans[0].source.location)[0].key == "own"
    other.pipe("bucket/d/2.csv", b"text,label\nc,y")
    with pytest.raises(sc.DataError, match=r"2\.csv changed during the job"):
        list(split.blocks(request))


def test_storage_options_reach_every_location_and_no_output(
    s3, cli, corpus_file, tmp_path, monkeypatch
):
    s3.put(str(corpus_file), "bucket/train.jsonl")
    given = json.dumps(
        {
            "endpoint_url": fsspec.config.conf["s3"]["endpoint_url"],
            "secret": "hunter22",
            "key": "me",
        }
    )
    with socket.socket() as closed:  # where any request without the options would go
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setitem(
            fsspec.config.conf,
            "s3",
            {"endpoint_url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
        )
        for command in [
            "vectorize ~/train.jsonl -o ~/features",
            "train ~/features -o ~/a.model --epochs 1 --summary run.json",
            "train ~/train.jsonl -o b.model --from ~/a.model --epochs 1 --work-dir ~/scratch",
            "train ~/train.jsonl -o ~/knn.model --classifier knn",
            "predict ~/knn.model ~/train.jsonl -o ~/shards.csv --shards",
            "evaluate ~/a.model ~/features --report ~/report.html",
            "info ~/a.model",
            "clean ~/scratch",
        ]:
            result = cli(*command.replace("~", "s3://bucket").split(), "--storage-options", given)
            assert "hunter22" not in result.output
    s3.invalidate_cache()
    assert s3.exists("bucket/shards.csv/_SUCCESS") and s3.exists("bucket/report.html")
    assert b"hunter22" not in s3.cat("bucket/a.model") + (tmp_path / "run.json").read_bytes()
    assert "URLs only" in cli("info", "b.model", "--storage-options", given, status=2).stderr
