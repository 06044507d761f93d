"""The built package, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import streamclf as sc

ROOT = Path(__file__).parent.parent


def test_a_read_only_install_without_a_home_folder_compiles_once(corpus_file, tmp_path):
    shutil.copytree(
        ROOT / "streamclf", "source/streamclf", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", "./source"],
        check=True,
    )
    subprocess.run(["chmod", "-R", "a-w", "site"], check=True)
    installed = sorted((tmp_path / "site").rglob("*"))
    (tmp_path / "temporary").mkdir()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {
        "HOME": str(tmp_path / "none"),
        "TMPDIR": str(tmp_path / "temporary"),
        "PYTHONPATH": "site",
    }

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert str(tmp_path) in run("-c", "import streamclf; print(streamclf.__file__)").stdout
    train = "site/bin/streamclf", "train", corpus_file, "-o", "a.model", "--stop-words", "english"
    assert "Compiling" in run(*train).stderr
    assert "Compiling" not in run(*train).stderr
    run("site/bin/streamclf", "evaluate", "a.model", corpus_file, "--report", "report.html")
    assert sc.load("a.model").score(sc.read(corpus_file)) > 0.95
    assert sorted((tmp_path / "site").rglob("*")) == installed
    assert not (tmp_path / "none").exists()
