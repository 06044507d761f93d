import csv
import json
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import job_folders, json_lines, make_corpus, start, write_csv, write_jsonl

import streamclf as sc
from streamclf.store.workspace import Workspace


def test_stored_kernels_bring_none_of_the_compiler_along(corpus_file):
    script = "import streamclf as sc, sys"
    script += f"; sc.SoftmaxClassifier().fit(sc.read({str(corpus_file)!r}))"
    script += "; print({'scipy.linalg', 'numba.cpython.unicode'} & set(sys.modules))"
    outputs = [subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)]
    assert outputs[1] == b"set()\n"  # the first run may have had to compile


def test_help_imports_nothing_heavy():
    script = (
        "from streamclf.cli import app; import sys; app(['train', '-h'], standalone_mode=False)"
    )
    script += "; print({'dask', 'numba', 'numpy', 'pyarrow'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Text features:" in output
    assert output.endswith("set()\n")


def test_train_evaluate_info(cli, corpus_file, tmp_path):
    trained = cli("train", corpus_file, "-o", "a.model", "--summary", "run.json")
    assert trained.stdout == ""
    assert "held-out loss" in trained.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.model", "run.json"]
    summary = json.loads((tmp_path / "run.json").read_text())
    assert (summary["rows"], summary["rows_skipped"]) == (900, 0)
    assert summary["seconds"]["Training"] > 0
    assert json.loads(cli("evaluate", "a.model", corpus_file, "--json").stdout)["accuracy"] > 0.95
    assert "precision" in cli("evaluate", "a.model", corpus_file).stdout
    assert json.loads(cli("info", "a.model", "--json").stdout)["classes"] == {
        "c0": 300,
        "c1": 300,
        "c2": 300,
    }
    assert "softmax" in cli("info", "a.model").stdout
    assert cli("train", corpus_file, "-o", "a.model", "--quiet").output == ""


def test_the_help_of_train_starts_with_the_common_options(cli):
    common = cli("train", "--help").stdout.partition("Common options:")[2].split("\n\n")[0]
    assert all(flag in common for flag in ("--output", "--text", "--label", "--features"))
    assert "--epochs" not in common


def test_info_leads_with_what_a_user_asks(cli):
    texts, labels = make_corpus(700, classes=2)
    write_csv(
        "a.csv", [("body", "stars"), *zip(texts, labels, strict=True), ("w1", "c1"), ("w2", "")]
    )
    log = cli(
        "train", "a.csv", "--text", "body", "--label", "stars", "--epochs", 1, "-o", "m"
    ).stderr
    loss, accuracy = re.search(r"held-out loss (\S+), accuracy (\S+%)", log).groups()
    *lines, size = (" ".join(line.split()) for line in cli("info", "m").stdout.splitlines())
    assert lines == [
        "model softmax regression",
        "reads text in the column body",
        "labels in the column stars",
        "classes 2: c1 (351 rows), c0 (350 rows)",
        "rows 701; 1 unlabelled left out",
        f"held out accuracy {accuracy}, loss {loss}",
    ]
    assert size.startswith("size")


def test_info_describes_every_stored_model(cli):
    for path in Path(__file__).parent.glob("saved/*.model"):
        assert "reads" in cli("info", path).stdout


def test_every_output_format_holds_the_same_predictions(
    cli, corpus, corpus_file, model_file, tmp_path, block_bytes
):
    block_bytes(9000)
    arguments = "predict", model_file, corpus_file, "--id", "number", "--top-k", 2
    rows = json_lines(cli(*arguments).stdout)
    assert [row["number"] for row in rows] == list(range(900))
    assert [row["label"] for row in rows] == sc.load(model_file).predict(corpus[0]).tolist()
    assert all(row["labels"][0] == row["label"] and len(row["probabilities"]) == 2 for row in rows)
    for name in ("p.parquet", "p.csv"):
        cli(*arguments, "-o", name)
    cli(*arguments, "-o", "shards.parquet", "--shards")
    assert pq.read_table("p.parquet")["labels"].to_pylist() == [row["labels"] for row in rows]
    assert pq.read_table("shards.parquet").equals(pq.read_table("p.parquet"))
    with open("p.csv", newline="") as file:
        assert [row["labels_2"] for row in csv.DictReader(file)] == [
            row["labels"][1] for row in rows
        ]
    assert not job_folders(tmp_path)


def test_a_threshold_abstains_but_keeps_the_row(cli, model_file, corpus, tmp_path):
    (tmp_path / "a.txt").write_text(f"{corpus[0][0]}\nunheard\n")
    rows = json_lines(cli("predict", model_file, "a.txt", "--threshold", 0.8).stdout)
    assert [row["label"] for row in rows] == ["c0", None]


def test_skipped_rows_keep_their_place_and_are_reported(cli, model_file, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "w400", "label": "c0"}\nbroken\n{"text": "w420"}\n')
    result = cli("predict", model_file, "a.jsonl", "--skip-bad-rows", "--quiet")
    assert [row["label"] for row in json_lines(result.stdout)] == ["c0", None, "c1"]
    assert "a.jsonl, line 2" in result.stderr
    figures = json.loads(cli("evaluate", model_file, "a.jsonl", "--skip-bad-rows", "--json").stdout)
    assert (figures["rows"], figures["rows_skipped"], figures["rows_without_label"]) == (1, 1, 1)


def test_a_model_remembers_its_columns(cli, corpus, tmp_path):
    write_csv(tmp_path / "a.csv", zip(corpus[1], corpus[0], strict=True))
    cli("train", "a.csv", "--no-header", "--label", 1, "--text", 2, "-o", "a.model")
    assert json.loads(cli("evaluate", "a.model", "a.csv", "--json").stdout)["rows"] == 900


def test_users_text_stays_text(cli, tmp_path):
    labels = ["=1+1", "-1", "\x1b[2J\x9b"]
    path = write_jsonl(tmp_path / "a.jsonl", ["x", "y", "z"], labels, key=["@a", "+1.5", "b"])
    cli("train", path, "-o", "a.model")
    assert (
        "before 2 CSV cells" in cli("predict", "a.model", path, "--id", "key", "-o", "p.csv").stderr
    )
    cli("predict", "a.model", path, "--id", "key", "-o", "v.csv", "--verbatim")
    for name, expected in [
        ("p.csv", [["'@a", "'=1+1"], ["+1.5", "-1"]]),
        ("v.csv", [["@a", "=1+1"], ["+1.5", "-1"]]),
    ]:
        with open(name, newline="") as file:
            assert [row[:2] for row in csv.reader(file)][1:3] == expected
    assert [row["label"] for row in json_lines(cli("predict", "a.model", path).stdout)] == labels
    for command in [
        ["info"],
        ["explain"],
        ["evaluate", path],
        ["evaluate", path, "--json"],
        ["predict", path],
    ]:
        output = cli(command[0], "a.model", *command[1:]).stdout
        assert "\\u001b[2J\\u009b" in output


@pytest.mark.parametrize("options", [[], ["--hash-bits", 20]])
def test_contributions_add_up_to_the_score(cli, corpus, corpus_file, options):
    cli("train", corpus_file, "-o", "a.model", *options)
    text = corpus[0][0]
    [row] = json_lines(cli("explain", "a.model", "--document", text).stdout)
    assert row["bias"] + sum(term["contribution"] for term in row["terms"]) == pytest.approx(
        row["score"]
    )
    assert row["score"] == pytest.approx(
        sc.load("a.model").decision_function([text]).max(), abs=1e-5
    )
    assert {term["term"] for term in row["terms"]} >= set(text.split())


def test_the_strongest_terms_of_a_class_are_its_own(cli, corpus_file):
    cli("train", corpus_file, "--char-ngrams", "none", "-o", "a.model")
    terms = json.loads(cli("explain", "a.model", "--json", "--top", 5).stdout)
    assert all(420 <= int(each["term"][1:]) < 440 for each in terms["c1"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train data/a.jsonl -o data/a.jsonl", "also an input"),
        ("train data/a.jsonl -o link", "also an input"),
        ("train data/a.jsonl -o data", "is a folder"),
        ("train data/a.jsonl -o notes.csv", "is not a model"),
        ("train data/a.jsonl -o nowhere/m", "does not exist"),
        ("train data/a.jsonl -o m --summary data/a.jsonl", "among the inputs"),
        ("vectorize data/a.jsonl -o data", "did not write"),
        ("predict a.model data -o data/p.jsonl", "read as data next time"),
        ("predict a.model data/*.jsonl -o data/p.jsonl", "read as data next time"),
        ("evaluate a.model data --report a.model", "is a model"),
        ("predict a.model data -o p.xlsx", ".parquet"),
        ("predict a.model data -k 3", "needs a k-NN model"),
        ("neighbors a.model data", "--classifier knn"),
        ("train data -o m -k 3", "needs --classifier knn"),
        ("train data -o m --classifier knn --epochs 3", "applies to softmax"),
        ("train data -o m --epochs many", "whole number"),
        ("train data -o m --memory 1MB", "at least 400 MB"),
        ("train data -o m --no-header", "CSV and TSV only"),
        ("train data -o m --text label", "both the label and an input"),
        ("train data -o m --class-weight nobody=2", "no class"),
        ("train data", "--output"),
    ],
)
def test_bad_usage_is_refused_and_harms_nothing(
    cli, corpus_file, model_file, tmp_path, arguments, message
):
    (tmp_path / "data").mkdir()
    files = {
        "data/a.jsonl": corpus_file.read_bytes(),
        "a.model": model_file.read_bytes(),
        "notes.csv": b"mine",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link").symlink_to("data/a.jsonl")
    assert message in cli(*arguments.split(), status=2).stderr
    assert all((tmp_path / name).read_bytes() == content for name, content in files.items())
    assert len(list(tmp_path.rglob("*"))) == 5


@pytest.mark.parametrize("command", ["train", "predict"])
def test_a_full_disk_leaves_the_earlier_output(corpus_file, model_file, tmp_path, command):
    earlier = model_file.read_bytes() if command == "train" else b"earlier results"
    (tmp_path / "out").write_bytes(earlier)
    arguments = [corpus_file] if command == "train" else [model_file, corpus_file]
    limit = (resource.RLIMIT_FSIZE, (20_000, 20_000))
    process = start(command, *arguments, "-o", "out", preexec_fn=lambda: resource.setrlimit(*limit))
    _, errors = process.communicate()
    assert (process.returncode, "Free some space" in errors, "Traceback" in errors) == (
        1,
        True,
        False,
    )
    assert (tmp_path / "out").read_bytes() == earlier
    assert not list(tmp_path.glob(".out*"))


def test_too_little_scratch_space_is_noticed_early(cli, corpus_file, monkeypatch):
    monkeypatch.setattr(Workspace, "free_bytes", lambda self: 1000)
    assert "--work-dir" in cli("train", corpus_file, "-o", "a.model", status=1).stderr


def test_a_dry_run_estimates_and_writes_nothing(cli, tmp_path, block_bytes):
    block_bytes(40_000)
    path = write_jsonl(tmp_path / "a.jsonl", *make_corpus(20_000))
    estimate = json.loads(cli("train", path, "--dry-run", "--json").stdout)
    assert list(tmp_path.iterdir()) == [path]
    cli("train", path, "-o", "a.model", "--epochs", 1)
    assert estimate["rows"] == pytest.approx(20_000, rel=0.05)
    assert 0.4 < estimate["model_bytes"] / (tmp_path / "a.model").stat().st_size < 2.5


def test_options_from_a_file_and_the_environment(cli, corpus_file, tmp_path, monkeypatch):
    (tmp_path / "job.toml").write_text(
        "seed = 5\nepochs = 9\nmin-df = 9\ntop_k = 2\n[train]\nbias = false\ntext = 'text'\n"
    )
    monkeypatch.setenv("STREAMCLF_EPOCHS", "2")
    cli("train", corpus_file, "-o", "a.model", "--config", "job.toml", "--min-df", 3)
    options = sc.load("a.model").get_params()
    assert [options[name] for name in ("seed", "epochs", "min_df", "bias")] == [5, 2, 3, False]
    (tmp_path / "job.toml").write_text("epoch = 9\n")
    assert (
        "no option 'epoch'"
        in cli("train", corpus_file, "-o", "m", "--config", "job.toml", status=2).stderr
    )


def test_a_pipe_is_answered_line_by_line_and_may_close(corpus, model_file):
    process = start("predict", model_file, "-", "--quiet", stdin=subprocess.PIPE)
    for text in corpus[0][::300]:
        print(text, file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline())
        assert answer["probability"] == pytest.approx(
            sc.load(model_file).predict_proba([text]).max(), abs=1e-6
        )
    process.stdout.close()
    print("one more", file=process.stdin, flush=True)
    assert (process.wait(60), process.stderr.read()) == (0, "")


def test_training_from_a_pipe(corpus_file, model_file, tmp_path):
    process = start("train", "-", "-o", "a.model", stdin=subprocess.PIPE)
    process.communicate(corpus_file.read_text())
    assert (tmp_path / "a.model").read_bytes() == model_file.read_bytes()


def test_tune_finds_what_the_defaults_miss_and_prints_its_recipe(cli, tmp_path):
    texts, _ = make_corpus(1200)
    texts = [text + "?!"[n % 2] for n, text in enumerate(texts)]
    path = write_jsonl(tmp_path / "my data.jsonl", texts, ["ask", "shout"] * 600)
    recipe = cli("tune", path, "-o", "a.model", "--time-limit", 3, "--epochs", 3).stdout
    tuned = (tmp_path / "a.model").read_bytes()
    assert "--punctuation" in recipe
    assert sc.load("a.model").predict(["w1?", "w1!"]).tolist() == ["ask", "shout"]
    (tmp_path / "a.model").unlink()
    cli(*shlex.split(recipe)[1:])
    assert (tmp_path / "a.model").read_bytes() == tuned


def test_a_piped_table_of_one_column_keeps_its_header(cli, model_file, tmp_path):
    def piped(text):
        return start("predict", model_file, "-", "-q", stdin=subprocess.PIPE).communicate(text)

    (tmp_path / "q.csv").write_text(table := 'text\nw400\n"w420,\nw421"\n\nw440\n')
    assert piped(table)[0] == cli("predict", model_file, "q.csv").stdout
    assert len(json_lines(piped("text\n")[0])) == 1
    assert "--format csv or --format lines" in piped("text\nw400, w401\n")[1]


def test_all_blocks_give_the_ids_one_type(cli, model_file, block_bytes, tmp_path):
    def types(name, *more):
        cli("predict", model_file, "a.jsonl", "--id", "id", "-o", name, *more)
        files = list((tmp_path / name).glob("*.parquet")) or [name]
        return {str(pq.read_schema(file).types[0]) for file in files}

    block_bytes(20_000)
    write_jsonl(tmp_path / "a.jsonl", ["w1"] * 2001, ["c0"] * 2001, id=[None] * 2000 + [7])
    assert types("late.parquet") == types("lates.parquet", "--shards") == {"int64"}
    write_jsonl(tmp_path / "a.jsonl", ["w1"] * 2001, ["c0"] * 2001, id=[*range(2000), "abc"])
    assert types("mixed.parquet", "--shards") == {"large_string"}
    assert pq.read_table("mixed.parquet")["id"].to_pylist() == [*map(str, range(2000)), "abc"]
    assert types("one.parquet") == {"large_string"}


def test_a_list_in_place_of_text_is_one_bad_row(cli, model_file, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", ["w400", "w420", ["a", "b"]], ["c0"] * 3)
    errors = cli("predict", model_file, "a.jsonl", status=1).stderr
    assert "line 3: field 'text' holds a list" in errors
    rows = json_lines(cli("predict", model_file, "a.jsonl", "--skip-bad-rows").stdout)
    assert [row["label"] for row in rows] == ["c0", "c1", None]


def test_a_fault_in_every_row_is_reported_at_the_first(cli, corpus, block_bytes, tmp_path):
    block_bytes(5000)
    write_jsonl(tmp_path / "a.jsonl", *corpus, w=[None] * 899 + [5])
    errors = cli("train", "a.jsonl", "--weight", "w", "-o", "m", "--workers", 1, status=1).stderr
    assert "line 1: the weight" in errors
