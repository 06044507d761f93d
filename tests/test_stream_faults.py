"""What `train --online` keeps, and says, when its input is not as it should be."""

import json
import logging
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, make_corpus, start, wait_until, write_jsonl
from test_streams import STREAM, lines, online

import streamclf as sc

ROWS = lines(*STREAM)
LISTED = '{"text": "w1", "label": ["c0", "c1"]}\n'


def piped(text, *arguments):
    command = [*COMMAND, "train", "-", "--online", *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_a_mistyped_field_leaves_the_live_model_alone(model_file):
    Path("m").write_bytes(model_file.read_bytes())
    run = piped(ROWS, "--text", "body", "--save-every", 100, "-o", "m")
    assert run.returncode == 1
    assert "nothing is saved until" in run.stderr and "no column 'body'" in run.stderr
    assert Path("m").read_bytes() == model_file.read_bytes()


def test_a_field_may_come_late(cli, tmp_path, block_bytes):
    block_bytes(1 << 14)
    Path("a.jsonl").write_text(ROWS + '{"text": "w1", "title": "w2", "label": "c0"}\n')
    cli(
        "train",
        "a.jsonl",
        "--online",
        "--text",
        "text",
        "--text",
        "title",
        "--save-every",
        100,
        "-o",
        "m",
    )
    assert sc.load("m").model_.training["rows"] == 3001


def test_an_empty_pipe_is_called_empty(model_file):
    assert "it is empty" in piped("", "--from", model_file, "-o", "m").stderr


@pytest.mark.parametrize("bad", ["{bad\n", LISTED])
@pytest.mark.parametrize("before", [7, 2000])
def test_the_rows_before_a_bad_one_are_saved(cli, model_file, block_bytes, bad, before):
    block_bytes(1 << 14)
    rows = ROWS.splitlines(keepends=True)
    Path("a.jsonl").write_text("".join([*rows[:before], bad, *rows[before:]]))
    arguments = ["train", "a.jsonl", "--online", "-o", "m"]
    arguments += ["--from", model_file] * (before == 7)
    assert f"a.jsonl, line {before + 1}: the row" in cli(*arguments, status=1).stderr
    assert not Path("m").exists()
    cli(*arguments, "--save-every", 10**6, status=1)
    assert sc.load("m").model_.training["rows"] == before
    assert f"line {before + 1}: the row" in cli(*arguments, "--skip-bad-rows").stderr
    training = sc.load("m").model_.training
    assert (training["rows"], training["rows_skipped"]) == (3000, 1)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize("before", [7, 2000])
def test_the_rows_before_a_byte_that_is_not_utf8_are_saved(cli, model_file, suffix, before):
    rows, bad = ROWS.encode().splitlines(keepends=True), b'{"text": "caf\xe9", "label": "c0"}\n'
    if suffix == "csv":
        rows = [f'"{text}\né",{label}\n'.encode() for text, label in zip(*STREAM, strict=True)]
        rows[0], bad = b"text,label\n" + rows[0], b'"a\ncaf\xe9",c0\n'
    data = b"".join([*rows[:before], bad, *rows[before:]])
    place = "line {}: byte 0xe9".format(data[: data.index(b"\xe9")].count(b"\n") + 1)
    arguments = "--online", "--from", str(model_file), "--save-every", "1000000", "-o"
    Path(f"a.{suffix}").write_bytes(data)
    assert place in cli("train", f"a.{suffix}", *arguments, "m", status=1).stderr
    assert sc.load("m").model_.training["rows"] == before
    if before == 2000:
        command = [*COMMAND, "train", "-", *arguments, "n"]
        assert place in subprocess.run(command, input=data, capture_output=True).stderr.decode()
        assert sc.load("n").model_.training["rows"] == before


def test_a_list_of_one_label_is_that_label(model_file):
    Path("a.jsonl").write_text('{"text": "w1", "label": ["c0"]}\n')
    model = online().fit(sc.read("a.jsonl"), start_from=model_file).model_
    assert model.training["rows"] == 1 and not model.classes.multilabel


def test_a_signal_leaves_a_summary():
    arguments = "train", "-", "--online", "--save-every", 2, "-o", "m", "--summary", "s.json"
    with start(*arguments, stdin=subprocess.PIPE) as run:
        try:
            print(lines(["red", "blue"], ["a", "b"]), end="", file=run.stdin, flush=True)
            wait_until(Path("m").exists, run)
            run.send_signal(signal.SIGTERM)
            assert run.wait(30) == 143
        finally:
            run.kill()
    summary = json.loads(Path("s.json").read_text())
    assert (summary["rows"], summary["interrupted"]) == (2, True)


def test_partial_fit_does_not_ignore_resume():
    with pytest.raises(sc.OptionError, match="resume"):
        sc.SoftmaxClassifier(resume=True).partial_fit(*STREAM)


def test_the_warning_of_sorted_rows_comes_last_and_needs_no_logging(cli, tmp_path, monkeypatch):
    path = write_jsonl(tmp_path / "a.jsonl", *make_corpus(900))
    last = cli("train", path, "--online", "-o", "m", "-q").stderr.splitlines()[-1]
    assert "far worse" in last and "plain train" in last
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="sorted by label"):
        patch.setattr(logging.getLogger(), "handlers", [])
        online().fit(sc.read(path))
