"""The client is stopped by real signals."""

import signal
import stat

import pyarrow.parquet as pq
import pytest
from helpers import job_folders, make_corpus, start, wait_until, write_jsonl

import streamclf as sc

OPTIONS = "--lanes", 2, "--epochs", 4, "--memory", "400MB"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "a.jsonl", *make_corpus(60_000, words=25))


@pytest.fixture(scope="module")
def unbroken(data):
    path = data.with_name("unbroken.model")
    sc.SoftmaxClassifier(lanes=2, epochs=4, memory="400MB").fit(sc.read(data), output=path)
    return path


def interrupt(folder, finished, number, *arguments):
    """Send a signal once the step `finished` has left its mark."""
    process = start(*arguments)
    wait_until(lambda: list(folder.glob(f"streamclf-job-*/done/{finished}*")), process)
    process.send_signal(number)
    _, errors = process.communicate()
    assert process.returncode
    return process.returncode, errors


def test_a_job_killed_again_and_again_reaches_the_same_model(cli, data, unbroken, tmp_path):
    arguments, kept = ("train", data, "-o", "a.model", "--resume", *OPTIONS), {}
    for step in ["training", "counts", "rows", "epoch1.1", "epoch2", "final1"]:
        interrupt(tmp_path, step, signal.SIGKILL, *arguments)
        [folder] = job_folders(tmp_path)
        marks = {path.name: path.stat().st_mtime_ns for path in folder.glob("done/[!.]*")}
        assert marks.items() >= kept.items()  # nothing finished was done twice
        kept = marks
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert "Resuming" in cli(*arguments, "--workers", 1).stderr
    assert (tmp_path / "a.model").read_bytes() == unbroken.read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["a.model"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_job_says_where_its_scratch_is(
    cli, data, unbroken, model_file, tmp_path, number, status
):
    (tmp_path / "a.model").write_bytes(model_file.read_bytes())
    found, errors = interrupt(tmp_path, "epoch2", number, "train", data, "-o", "a.model", *OPTIONS)
    assert (found, "Traceback" in errors) == (status, False)
    assert str(job_folders(tmp_path)[0]) in errors
    assert (tmp_path / "a.model").read_bytes() == model_file.read_bytes()
    cli("train", data, "-o", "a.model", "--resume", *OPTIONS)
    assert (tmp_path / "a.model").read_bytes() == unbroken.read_bytes()


def test_stale_work_is_never_used_and_goes_only_on_request(cli, data, tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(data.read_bytes())
    arguments = "train", path, "-o", "a.model", "--resume", *OPTIONS
    interrupt(tmp_path, "rows", signal.SIGKILL, *arguments)
    assert "Starting afresh" in cli(*arguments, "--ngrams", 1).stderr
    path.write_bytes(data.read_bytes().replace(b'"c0"', b'"c9"', 1))
    assert "Starting afresh" in cli(*arguments).stderr
    assert "c9" in sc.load("a.model").classes_

    [folder] = job_folders(tmp_path)
    (folder / "done/mine.txt").write_text("not streamclf's")
    (tmp_path / "streamclf-job-mine").mkdir()
    cli("clean", tmp_path)
    assert sorted(path.name for path in folder.rglob("*")) == ["done", "mine.txt"]
    assert (tmp_path / "streamclf-job-mine").exists()


def test_cleaning_spares_a_running_job(cli, data, unbroken, tmp_path):
    process = start("train", data, "-o", "a.model", *OPTIONS)
    wait_until(lambda: list(tmp_path.glob("*/done/training*")), process)
    process.send_signal(signal.SIGSTOP)
    cli("clean")
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert (tmp_path / "a.model").read_bytes() == unbroken.read_bytes()


def test_sharded_prediction_resumes(cli, data, unbroken, tmp_path):
    arguments = (
        "predict",
        unbroken,
        data,
        data,
        data,
        "-o",
        "p.parquet",
        "--shards",
        "--resume",
        "--memory",
        "400MB",
    )
    interrupt(tmp_path, "shards", signal.SIGKILL, *arguments)
    assert not (tmp_path / "p.parquet").exists()
    assert "Resuming" in cli(*arguments).stderr
    expected = sc.load(unbroken).predict(sc.read(data)).tolist()
    assert pq.read_table("p.parquet")["label"].to_pylist() == expected * 3
    assert [path.name for path in tmp_path.iterdir()] == ["p.parquet"]


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_a_job_whose_model_could_not_be_saved_resumes(data, tmp_path, monkeypatch, kind):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    kind(memory="400MB").fit(sc.read(data), output=tmp_path / "unbroken.model")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(kind, "_keep", full_disk)
        kind(memory="400MB").fit(sc.read(data), output=tmp_path / "a.model")
    assert job_folders(tmp_path)
    kind(memory="400MB", resume=True).fit(sc.read(data), output=tmp_path / "a.model")
    assert (tmp_path / "a.model").read_bytes() == (tmp_path / "unbroken.model").read_bytes()
    assert not job_folders(tmp_path)
