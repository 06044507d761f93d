"""The commands and snippets of the README and the how-to pages run as they are written."""

import gzip
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import json_lines, make_corpus

ROOT = Path(__file__).parent.parent
HOW_TO = ROOT / "docs/how-to"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MISLABELLED, COPY = 7, 599  # rows of tickets.csv


def write(name, content):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, pd.DataFrame):
        is_csv = path.suffix == ".csv"
        content = (
            content.to_csv(index=False) if is_csv else content.to_json(orient="records", lines=True)
        )
    pack = {".gz": gzip.compress, ".zst": lambda data: pa.compress(data, "zstd", asbytes=True)}
    path.write_bytes(pack.get(path.suffix, bytes)(content.encode()))


def texts(rows, seed, classes=3):
    text, label = make_corpus(rows, classes, signal=0.6, seed=seed)
    return pd.DataFrame({"text": text, "label": label}).sample(
        frac=1, random_state=seed, ignore_index=True
    )


def reviews(rows, seed):
    frame = texts(rows, seed)
    stars = frame["label"].map({"c0": 1, "c1": 3, "c2": 5})
    return pd.DataFrame({"review_id": frame.index, "body": frame["text"], "stars": stars})


def payments(rows, seed):
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.05
    return pd.DataFrame(
        {
            "payment_id": range(rows),
            "amount": random.lognormal(3 + 2 * fraud, 0.5).round(2),
            "merchant": random.integers(0, 10, rows) + 9 * fraud,
            "time": np.datetime64("2024-01-01T00:00") + random.integers(0, 500_000, rows),
            "outcome": np.where(fraud, "fraud", "fine"),
        }
    )


@pytest.fixture
def made_up_files(in_own_folder):
    """Every file that the pages speak of."""
    for seed in (0, 1):
        write(f"reviews/{seed}.jsonl.gz", reviews(150, seed))
        write(f"crawl/{seed}.jsonl.zst", texts(100, seed, 2).rename(columns={"label": "url"}))
    write("test.csv", reviews(90, 2))
    write("more-reviews.csv", reviews(90, 3))
    write("new.csv", reviews(30, 4).drop(columns="stars"))
    write("payments.csv", payments(1000, 0))
    write("later.csv", payments(600, 1))
    write("today.csv", payments(400, 2).drop(columns="outcome"))
    (_, good), (_, bad) = texts(200, 5, 2).groupby("label")
    write("wiki/0.jsonl.zst", good[["text"]])
    write("crawl-sample/0.jsonl", bad[["text"]])
    write("events.jsonl", texts(200, 6))
    for seed, name in enumerate(["train.txt", "test.txt"]):
        write(name, "".join(f"__label__{c} {text}\n" for text, c in texts(90, seed).values))
    tickets = texts(600, 7).rename(columns={"label": "team"}).reset_index(names="ticket")
    tickets.loc[MISLABELLED, "team"] = "c1" if tickets["team"][MISLABELLED] == "c0" else "c0"
    tickets.loc[COPY, ["text", "team"]] = tickets.loc[0, ["text", "team"]]
    write("tickets.csv", tickets)
    write("new-tickets.csv", pd.DataFrame({"ticket": [1, 2], "text": ["new", tickets["text"][3]]}))


@pytest.fixture
def follow(made_up_files, cli, monkeypatch):
    """Does what a page says, from top to bottom, and returns the names that its Python defines."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = str(probe.getsockname()[1])

    def run(command):
        program, *arguments = shlex.split(command, comments=True)
        if program in ("make", "."):  # test_install.py installs the package
            return
        if arguments[-1] == "&":
            background.callback(
                background.enter_context(subprocess.Popen([program, *arguments[:-1]])).terminate
            )
        elif program == "streamclf":
            cli(*arguments)  # in this process, which saves a start for each
        else:
            subprocess.run(command, shell=True, check=True, timeout=120)

    def follow(page):
        names = {}
        for language, code in FENCED.findall(page.read_text()):
            if language == "sh":
                for command in (
                    re.sub(r"\b8000\b", free_port, code).replace("\\\n", "").splitlines()
                ):
                    run(command)
            elif file := re.match(r"# (\w+\.py)\n", code):
                write(file[1], code)
            else:
                exec(compile(code, page.name, "exec"), names)
        return names

    with ExitStack() as background:
        yield follow


def test_the_readme(follow):
    follow(ROOT / "README.md")
    assert Path("kept/_SUCCESS").exists()


def test_classify_text(follow):
    follow(HOW_TO / "classify-text.md")
    assert pd.read_csv("predictions.csv")["label"].tolist() == reviews(30, 4)["stars"].tolist()


def test_find_rare_rows(follow):
    alarms = follow(HOW_TO / "find-rare-rows.md")["alarms"]
    fraud = payments(400, 2)["outcome"] == "fraud"
    for found in (alarms, pd.read_csv("alarms.csv")):
        assert fraud[found["payment_id"]].sum() > 0.7 * max(len(found), fraud.sum())


def test_filter_a_corpus(follow):
    assert follow(HOW_TO / "filter-a-corpus.md")["summary"]["rows_kept"] == 20
    kept = pa.input_stream("kept/0.jsonl.zst").read().decode()
    assert {row["url"] for row in json_lines(kept)} == {"c0"}


def test_find_wrong_labels(follow):
    names = follow(HOW_TO / "find-wrong-labels.md")
    assert names["doubtful"]["ticket"].iloc[0] == str(MISLABELLED)
    assert names["repeats"] == [str(COPY)]
    leaks = json_lines(Path("leaks.jsonl").read_text())
    assert [[near["id"] for near in row["neighbors"]] for row in leaks] == [[], ["3"]]


def test_run_on_a_cluster(follow):
    follow(HOW_TO / "run-on-a-cluster.md")
    assert len(pd.read_parquet("predictions.parquet")) == 300


def test_serve_a_model(follow, cli, capfd):
    cli("train", "reviews", "--text", "body", "--label", "stars", "-o", "reviews.model")
    follow(HOW_TO / "serve-a-model.md")
    served, piped = map(json.loads, re.findall(r'{"label".*}', capfd.readouterr().out))
    assert served["label"] == piped["label"]
    assert served["probability"] == pytest.approx(piped["probability"], abs=1e-4)


def test_switch_from_other_tools(follow):
    assert list(follow(HOW_TO / "switch-from-other-tools.md")["model"].classes_) == [
        "c0",
        "c1",
        "c2",
    ]


def test_every_how_to_page_is_followed():
    for page in HOW_TO.iterdir():
        assert f"test_{page.stem.replace('-', '_')}" in globals()
