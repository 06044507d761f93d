"""--score and --keep-columns, and labels that come from --class."""

import csv
import datetime
import decimal
import gzip
import json
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, json_lines, read_rows, write_csv, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

import streamclf as sc
from streamclf.arrays import Strings
from streamclf.readers.copies.json_types import Shape, typed
from streamclf.readers.copies.json_values import Members

RESULTS = ["label", "probability", "known_features"]


@pytest.fixture(scope="module")
def model(model_file):
    return sc.load(model_file)


def write_records(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return sc.read(name)


def test_scores_are_the_probabilities_of_the_named_labels(
    cli, model, model_file, corpus, corpus_file
):
    result = cli("predict", model_file, corpus_file, "--score", "c2", "--score", "c0")
    scores = [[row["score_c2"], row["score_c0"]] for row in json_lines(result.stdout)]
    assert scores == pytest.approx(model.predict_proba(corpus[0])[:, [2, 0]], abs=1e-6)
    assert (
        "no class 'x'" in cli("predict", model_file, corpus_file, "--score", "x", status=2).stderr
    )


def test_json_fields_stay_as_written_and_results_give_way(model, block_bytes):
    block_bytes(300)
    values = '"n": 12345678901234567890123, "x": 1.10, "deep": {"a": [1, {"b": "}\\","}]}'
    lines = [f'{{"text": "w1", {values}}}'] * 20 + ['{"text": "w2", "Label": 1}', "{ }"]
    Path("a.jsonl").write_text("\n".join(lines))
    model.predictions(sc.read("a.jsonl"), "all.jsonl", keep_columns="all")
    for line, result in zip(lines, Path("all.jsonl").read_text().splitlines(), strict=True):
        assert result.startswith(line[:-1].strip())
        assert list(json.loads(result)) == [*json.loads(line), "predicted_label", *RESULTS[1:]]
    model.predictions(sc.read("a.jsonl"), "some.jsonl", keep_columns="x,deep.a,n")
    results = Path("some.jsonl").read_text().splitlines()
    assert results[0].startswith(
        '{"x": 1.10, "deep.a": [1, {"b": "}\\","}], "n": 123456789012345678'
    )
    assert results[-1].startswith('{"x": null, "deep.a": null, "n": null, "label": ')
    with pytest.raises(sc.DataError, match=r"no column 'depe'.*Did you mean 'deep'"):
        model.predictions(sc.read("a.jsonl"), keep_columns="depe")


def test_json_fields_get_types_that_hold_the_whole_corpus(model, block_bytes):
    block_bytes(300)
    early = {"text": "w1", "id": 1, "x": 1, "huge": 1, "mixed": 1, "meta": {"tags": []}}
    late = {"text": "é\n", "id": 2**64 - 1, "x": 0.5, "huge": -(10**30), "mixed": "a", "new": True}
    late["meta"] = {"tags": ["a", None], "hash": 2**62 + 1, "weight": 0.25}
    corpus = write_records("a.jsonl", [early] * 20 + [late])
    model.predictions(corpus, "p.parquet", keep_columns="all")
    table = pq.read_table("p.parquet")
    assert table.column_names == [*early, "new", *RESULTS]
    assert table.drop(RESULTS).to_pylist()[-1] == late
    assert table["meta"][0].as_py() == {"tags": [], "hash": None, "weight": None}
    model.predictions(corpus, "p.csv", keep_columns="all")
    *_, before, last = csv.DictReader(Path("p.csv").read_text().splitlines(True))
    assert (last["text"], last["huge"], before["new"]) == ("é\n", str(-(10**30)), "")
    assert json.loads(last["meta"]) == late["meta"]


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    scalars, lambda own: st.lists(own) | st.dictionaries(st.text(), own), max_leaves=6
)


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", '"', "é:,"]), values), max_size=4), st.booleans()
)
def test_members_are_those_that_python_finds(records, is_ascii):
    texts = [json.dumps(record, ensure_ascii=is_ascii, indent=1) for record in records]
    members = Members(Strings.of(texts).to_arrow())
    assert set(members.names) == {name for record in records for name in record}
    for name in members.names:
        column = members.column(name)
        assert [json.loads(own or "null") for own in column.to_pylist()] == [
            r.get(name) for r in records
        ]
        assert len(typed(column, Shape.of(column).type)) == len(records)


def test_parquet_columns_keep_their_types(model):
    columns = {
        "text": ["w1", "w2"],
        "label": pa.array(["x", "y"]).dictionary_encode(),
        "meta": [{"ids": [2**63 - 1]}, None],
        "labels": [["a", "b", "c"], None],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
        "price": [decimal.Decimal("1.10"), None],
        "day": [datetime.date(2020, 1, 2), None],
    }
    pq.write_table(pa.table(columns | {"raw": [b"\xff", b""]}), "a.parquet")
    given = pq.read_table("a.parquet")
    assert model.predictions(sc.read("a.parquet"), keep_columns="all").select(range(8)) == given
    with pytest.raises(sc.DataError, match="'raw' holds raw bytes"):
        model.predictions(sc.read("a.parquet"), "p.jsonl", keep_columns="all")
    model.predictions(sc.read("a.parquet"), "p.jsonl", keep_columns=list(columns), top_k=2)
    first, second = (list(row.values())[:7] for row in json_lines(Path("p.jsonl").read_text()))
    assert first == ["w1", "x", {"ids": [2**63 - 1]}, ["a", "b", "c"], {"k": 1}, 1.1, "2020-01-02"]
    assert second == ["w2", "y", *[None] * 5]
    model.predictions(sc.read("a.parquet"), "p.csv", keep_columns="labels", top_k=2)
    first, second = csv.DictReader(Path("p.csv").read_text().splitlines())
    assert (first["labels"], second["labels"]) == ('["a", "b", "c"]', "")
    assert "predicted_labels_2" in first


def test_csv_cells_stay_text_and_skipped_rows_keep_their_place(cli, model_file):
    write_csv(
        "a.csv", [["zip", "text", "probability"], ["007", "w1", "1.0"], ["ragged"], ["", "w2", "2"]]
    )
    write_csv("b.csv", [["text", "other"], ["w3", "x"]])
    cli(
        "predict",
        model_file,
        "a.csv",
        "b.csv",
        "--keep-columns",
        "all",
        "--skip-bad-rows",
        "-o",
        "p.csv.gz",
    )
    header, *rows = csv.reader(gzip.decompress(Path("p.csv.gz").read_bytes()).decode().splitlines())
    assert header == [
        "zip",
        "text",
        "probability",
        "other",
        "label",
        "predicted_probability",
        RESULTS[2],
    ]
    assert [row[:4] for row in rows] == [
        ["007", "w1", "1.0", ""],
        [""] * 4,
        ["", "w2", "2", ""],
        ["", "w3", "", "x"],
    ]
    result = cli("predict", model_file, "b.csv", "--keep-columns", "text", "--id", "other")
    assert list(json_lines(result.stdout)[0]) == ["other", "text", *RESULTS]


def test_fields_of_frames_and_pipes(model, model_file):
    frame = pd.DataFrame({"text": ["w1", "w2"], "n": [2**62 + 1, 2]})
    table = model.predictions(frame, keep_columns="all")
    assert table.drop(RESULTS).to_pylist() == frame.to_dict("records")
    command = [*COMMAND, "predict", model_file, "-", "--keep-columns", "all"]
    result = subprocess.run(command, input=b'{"text": "w1", "label": [1]}\n', capture_output=True)
    [row] = json_lines(result.stdout)
    assert row["label"] == [1] and "predicted_label" in row


def test_classes_label_the_rows_of_any_format():
    write_jsonl(Path("a.jsonl"), ["one"], ["its own"])
    write_csv("b.csv", [["text", "n"], ["two", 1]])
    pq.write_table(pa.table({"text": ["three"]}), "c.parquet")
    Path("d.txt").write_text("four, five\n")
    classes = {"good": ["a.jsonl", "c.parquet"], 0: "[bd].*"}
    rows = [("one", "good"), ("three", "good"), ("two", "0"), ("four, five", "0")]
    assert read_rows(None, classes=classes) == rows
    write_records("e.jsonl", [{"body": "six"}])
    Path("f.jsonl").touch()
    for bad, message in (
        ("e.jsonl", "no column 'text'"),
        ("a.*", "'bad' and of 'good'"),
        ("f.jsonl", "is empty"),
    ):
        with pytest.raises(sc.DataError, match=message):
            read_rows(None, classes={"good": "a.jsonl", "bad": bad})


def test_commands_take_classes_in_place_of_data(cli, corpus):
    classes = []
    for label in "c0", "c1":
        texts = [text for text, own in zip(*corpus, strict=True) if own == label]
        Path(f"day={label}.txt").write_text("\n".join(texts))
        classes += ["--class", f"{label}=day={label}.txt"]
    cli("train", *classes, "--validation", classes[1], "--validation", classes[3], "-o", "a.model")
    figures = json.loads(cli("evaluate", "a.model", *classes, "--json").stdout)
    assert figures["rows"] == 600 and figures["accuracy"] > 0.9
    recipe = cli("tune", *classes, "--time-limit", 0.01, "-o", "b.model").stdout
    assert shlex.join(classes) in recipe
    for extra, message in (
        (["a.csv"], "takes the place of DATA"),
        (["--label", "x"], "without one"),
        (["--class", "x"], "LABEL=DATA"),
    ):
        assert message in cli("train", *classes, *extra, "-o", "c.model", status=2).stderr
