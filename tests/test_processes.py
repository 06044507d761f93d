"""Forks, signals, replaced files and file systems without locks."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import job_folders, wait_until

import streamclf as sc
from streamclf.store import model as stored

NO_FLOCK = """
import errno, fcntl
def flock(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = flock
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def knn(label):
    return sc.KNeighborsClassifier(k=1).fit(["a b", " ".join(label)], [label, "other"])


def test_an_index_outlives_a_forked_child(corpus_file):
    done = python(
        "import glob, os, sys, streamclf as sc\n"
        "model = sc.KNeighborsClassifier(work_dir='.').fit(sc.read(sys.argv[1]))\n"
        "if not os.fork():\n"
        "    sys.exit(len(model.predict(['w1'])) - 1)\n"
        "assert os.wait()[1] == 0 and glob.glob('streamclf-job-*/knn*')\n"
        "model.predict(['w1'])",
        corpus_file,
    )
    assert done.returncode == 0, done.stderr
    assert not job_folders(Path())


@pytest.mark.parametrize("change", [lambda: knn("newer").save("m"), lambda: os.remove("m")])
def test_a_loaded_index_outlives_its_file(change):
    knn("old").save("m")
    model = sc.load("m")
    change()
    model.save("copy")
    for each in model, pickle.loads(pickle.dumps(model)), sc.load("copy"):
        assert each.predict(["a b"]).tolist() == ["old"]


def test_an_index_that_is_overwritten_in_place_says_so(corpus):
    knn("old").save("m")
    sc.KNeighborsClassifier().fit(*corpus).save("other")
    model = sc.load("m")
    shutil.copyfile("other", "m")
    with pytest.raises(sc.ModelError, match="Load it again"):
        model.predict(["a b"])


def test_an_index_too_large_for_memory_is_not_pickled(monkeypatch):
    knn("old").save("m")
    monkeypatch.setattr(stored, "machine_memory", lambda: 1000)
    with pytest.raises(sc.ModelError, match="Call save"):
        pickle.dumps(sc.load("m"))


@pytest.mark.parametrize("prelude", ["", NO_FLOCK], ids=["flock", "no flock"])
@pytest.mark.parametrize("remedy", ["rerun", "clean"])
def test_only_the_draft_of_a_dead_job_is_removed(model_file, corpus_file, prelude, remedy):
    script = prelude + "from streamclf.cli import main; main()"
    rerun = "predict", model_file, corpus_file, "-o", "p.jsonl"
    tidy = rerun if remedy == "rerun" else ("clean", ".")
    command = [sys.executable, "-c", script, "predict", model_file, "-", "-o", "p.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as job:
        job.stdin.write(corpus_file.read_bytes() * 4)
        job.stdin.flush()
        wait_until(lambda: list(Path().glob(".p.jsonl*draft")), job)
        assert python(script, *tidy).returncode == 0
        assert list(Path().glob(".p.jsonl*draft"))
        job.kill()
    assert python(script, *tidy).returncode == 0
    assert not list(Path().glob(".*"))


def test_shards_of_a_killed_job_are_removed(cli, model_file, corpus_file):
    command = "predict", model_file, corpus_file, "-o", "p.parquet", "--shards"
    dying = "import os; os.rename = lambda *a: os._exit(9); from streamclf.cli import main; main()"
    assert python(dying, *command).returncode == 9
    assert list(Path().glob(".p.parquet*"))
    cli(*command)
    assert not list(Path().glob(".*"))


def test_a_job_runs_without_flock(corpus_file):
    script = NO_FLOCK + "from streamclf.cli import main; main()"
    done = python(script, "train", corpus_file, "--classifier", "knn", "-o", "m")
    assert done.returncode == 0, done.stderr
    assert os.listdir() == ["m"]


BAD_MOMENTS = {
    "in a finaliser": "type('Dying', (), {'__del__': lambda self: stop()})()",
    "in exec": "exec('stop()')",
    "swallowed": "with suppress(BaseException): stop()",
    "wrapped": "try: stop()\n    except BaseException: raise ImportError from None",
    "twice": "try: stop()\n    finally: stop(); print('tidied', end='')",
}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("moment", BAD_MOMENTS)
def test_a_signal_at_a_bad_moment(moment, number):
    done = python(
        "import signal, time\n"
        "from contextlib import suppress\n"
        "from streamclf.cli import app, main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"numbers = iter([{number:d}, signal.SIGTERM])\n"
        "stop = lambda: signal.raise_signal(next(numbers))\n"
        "@app.command()\n"
        "def job():\n"
        f"    {BAD_MOMENTS[moment]}\n"
        "    time.sleep(30)\n"
        "main()",
        "job",
    )
    assert (done.returncode, done.stderr.strip()) == (128 + number, "Interrupted.")
    assert done.stdout == ("tidied" if moment == "twice" else "")
