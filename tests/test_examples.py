import json
import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import COMMAND, write_csv

import streamclf as sc
from streamclf.cli import app
from streamclf.cli.flags import Flag
from streamclf.kernels import cache

ROOT = Path(__file__).parent.parent


def run(script, *arguments):
    return subprocess.check_output([sys.executable, ROOT / script, *arguments], text=True)


@pytest.mark.parametrize(
    ("name", "figure", "least"),
    [
        ("fraud", "average precision", 0.7),
        ("digits", "accuracy", 0.93),
        ("dataframe_pipeline", "accuracy", 0.99),
    ],
)
def test_examples_learn(name, figure, least):
    assert min(map(float, re.findall(rf"{figure} ([\d.]+)", run(f"examples/{name}.py")))) >= least


def test_decision_regions_are_drawn(tmp_path):
    run("examples/decision_regions.py")
    assert (tmp_path / "decision_regions.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_corpus():
    run("examples/docstrings.py", "demo")
    assert (
        sc.SoftmaxClassifier().fit(sc.read("demo/train.jsonl")).score(sc.read("demo/test.jsonl"))
        > 0.75
    )


def test_the_slurm_job_script_uses_tls(tmp_path):
    with runpy.run_path(str(ROOT / "examples/slurm.py"))["slurm_cluster"](
        "lo", tmp_path
    ) as cluster:
        script = cluster.job_script()
    assert all(
        part in script for part in ("#SBATCH", "tls://127.0.0.1", "--tls-cert", "--interface lo")
    )


def test_the_images_kernels_are_enough_for_a_job(corpus_file, tmp_path, monkeypatch):
    # To compile nothing twice, the script runs on the suite's cache, and then on a copy. Loading a
    # kernel renews its date, so those that the script did not ask for can be removed from the copy.
    run("docker/compile_kernels.py")
    kernels = tmp_path / "kernels"
    kernels.mkdir(0o700)
    for entry in cache._folders()[-1].glob("streamclf.kernels.*"):
        os.utime(shutil.copy(entry, kernels), (0, 0))
    monkeypatch.setenv("STREAMCLF_CACHE_DIR", str(kernels))
    run("docker/compile_kernels.py")
    for entry in kernels.iterdir():
        if entry.stat().st_mtime == 0:
            entry.unlink()

    compiled = set(kernels.iterdir())
    rows = [(n * n % 97 / 7, f"k{n % 5}", ["a", "b", "c"][n % 3 :], n % 2) for n in range(200)]
    write_csv("table.csv", [("size", "kind", "tags", "label"), *rows])
    for job in (
        ["train", corpus_file, "-o", "a.model"],
        ["predict", "a.model", corpus_file],
        ["filter", "a.model", corpus_file, "--keep", "c0", "--top", "0.1", "-o", "kept/"],
        ["crossval", corpus_file, "--folds", "2"],
        ["train", "table.csv", "--features", "all", "-o", "b.model"],
        ["predict", "b.model", "table.csv"],
    ):
        subprocess.run([*COMMAND, *job], stdout=subprocess.DEVNULL, check=True)
    assert compiled
    assert set(kernels.iterdir()) == compiled


def test_the_compose_commands_as_local_processes(corpus_file, tmp_path):
    compose = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())
    assert compose["networks"]["cluster"]["internal"]
    assert not any("ports" in service for service in compose["services"].values())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    local = {
        "--host scheduler": "--host 127.0.0.1",
        "//scheduler": "//127.0.0.1",
        "8786": str(port),
        "dask worker": "dask worker --host 127.0.0.1",
        "/data": str(corpus_file.parent),
        "/work/": f"{tmp_path}/",
    }
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    processes = []
    try:
        for service in compose["services"].values():
            command = re.sub("|".join(local), lambda match: local[match[0]], service["command"])
            for _ in range(service.get("deploy", {}).get("replicas", 1)):
                processes.append(subprocess.Popen(shlex.split(command), env=environment))
        assert processes[-1].wait(180) == 0
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()
    assert json.loads((tmp_path / "run.json").read_text())["rows"] == 900
    assert sc.load(tmp_path / "corpus.model").score(sc.read(corpus_file)) > 0.95


def test_every_command_and_option_is_documented():
    docs = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    for name, command in app.commands.items():
        assert f"streamclf {name}" in docs
        for flag in (each for each in command.params if isinstance(each, Flag)):
            spellings = "|".join(flag.opts + flag.secondary_opts)
            assert re.search(rf"({spellings})(?![\w-])", docs), flag.opts
