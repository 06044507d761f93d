"""Outputs of no rows, names and keys that an output must keep, and folders left unfinished."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, json_lines, make_corpus, write_jsonl

import streamclf as sc
from streamclf.store.mirrors import Mirror

TEXTS, LABELS = make_corpus(60, seed=1)
FRAME = pd.DataFrame({"n": range(60), "text": TEXTS, "part": ["x", "y"] * 30})


@pytest.fixture(scope="module")
def model(model_file):
    return sc.load(model_file)


@pytest.fixture(scope="module")
def kept(model):
    return FRAME[model.predict(TEXTS) == "c1"]


@pytest.fixture
def shards(tmp_path):
    Path("in").mkdir()
    for name in "ab":
        write_jsonl(tmp_path / f"in/{name}.jsonl", TEXTS, LABELS, n=range(60))


@pytest.mark.parametrize(
    "options", ["--keep-columns all --score c1", "--id n --top-k 2", "--keep-columns text --id n"]
)
def test_an_empty_shard_has_the_columns_of_the_others(cli, model_file, shards, options):
    Path("in/0.jsonl").touch()
    for name in "p.parquet/", "p.csv/":
        cli("predict", model_file, "in", "-o", name, *options.split())
    assert pq.read_schema("p.parquet/0.parquet") == pq.read_schema("p.parquet/a.parquet")
    assert Path("p.csv/0.csv").read_text() == Path("p.csv/a.csv").read_text().splitlines(True)[0]


def test_no_rows_give_the_same_columns_as_some(model):
    asked = {"score": "c1", "keep_columns": "all"}
    for name, rows in ("some", FRAME), ("none", FRAME[:0]):
        rows.to_csv(f"{name}.csv", index=False)
        rows.to_parquet(f"{name}.parquet")
    pairs = [(sc.read(f"some.{own}"), sc.read(f"none.{own}")) for own in ("csv", "parquet")]
    lazy = dd.from_pandas(FRAME, 2)
    for some, none in [*pairs, (FRAME, FRAME[:0]), (lazy, lazy[lazy.n < 0])]:
        schema = model.predictions(some, **asked).schema
        assert model.predictions(none, **asked).schema == schema
        model.predictions(none, "p.parquet", shards=True, **asked)
        assert pq.read_table("p.parquet").column_names == schema.names
    with pytest.raises(sc.DataError, match="no column 'm'"):
        model.predictions(sc.read("none.csv"), keep_columns="m")


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
@pytest.mark.parametrize(
    "columns", [{"text": "text"}, {"features": "n"}, {"text": "text", "features": "n,part"}]
)
def test_every_kind_of_model_explains_no_rows(kind, columns):
    model = kind().fit(sc.read(FRAME.assign(label=LABELS), **columns))
    assert model.explain(FRAME[:0]).schema == model.explain(FRAME).schema


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_filtering_no_rows_writes_a_schema_or_header(model, suffix):
    read, lazy = getattr(pd, f"read_{suffix}"), dd.from_pandas(FRAME, 3)
    for data in FRAME[:0], lazy[lazy.n > 30]:
        model.filter(data, f"k.{suffix}/", keep="c1")
        assert list(read(f"k.{suffix}/part-00000.{suffix}")) == list(FRAME)
    model.filter(FRAME[:0], f"one.{suffix}", keep="c1")
    assert list(read(f"one.{suffix}")) == list(FRAME)


def test_one_record_is_filtered_as_a_list_of_one(model, kept):
    record = {"text": kept.text.iloc[0], "n": 1, "meta": {"a": 2}}
    assert model.filter(record, keep="c1") == [record]
    assert model.filter(record, keep="c0") == []
    model.filter(record, "k.jsonl", keep="c1")
    assert json_lines(Path("k.jsonl").read_text()) == [record]


def test_hive_keys_become_columns_or_are_refused(model, kept):
    FRAME.to_parquet("hive", partition_cols=["part"], index=False)
    model.filter(sc.read("hive"), "k.parquet", keep="c1")
    for table in pq.read_table("k.parquet"), model.filter(sc.read("hive"), keep="c1"):
        assert table.sort_by("n").to_pydict() == kept.to_dict("list")
    for part, rows in FRAME.groupby("part"):
        Path(f"text/part={part}").mkdir(parents=True)
        rows.drop(columns="part").to_csv(f"text/part={part}/a.csv", index=False)
    with pytest.raises(sc.OptionError, match="'part' only in its path"):
        model.filter(sc.read("text"), "k.csv", keep="c1")
    model.filter(sc.read("text/part=x"), "k.csv", keep="c1")


def test_results_do_not_repeat_a_hive_key(cli, model_file):
    FRAME.assign(label=LABELS).to_parquet("hive", partition_cols=["part", "label"], index=False)
    cli("predict", model_file, "hive", "--id", "part", "--keep-columns", "n", "-o", "p/")
    results = pd.read_parquet("p").sort_values("n")
    assert (list(results.part), list(results.label)) == (list(FRAME.part), LABELS)
    assert "predicted_label" in results


def test_a_named_index_is_kept(model, kept, block_bytes):
    block_bytes(2000)
    for data in FRAME.set_index("n"), dd.from_pandas(FRAME.set_index("n"), 3):
        model.filter(data, "k.parquet", keep="c1")
        assert pq.read_table("k.parquet").to_pydict() == kept.to_dict("list")
    ranged = FRAME.set_axis(pd.RangeIndex(500, 620, 2, name="key"))
    ranged.to_parquet("a.parquet", row_group_size=25)
    model.filter(sc.read("a.parquet"), "k.parquet", keep="c1")
    pd.testing.assert_frame_equal(pd.read_parquet("k.parquet"), ranged.iloc[kept.n])
    ranged.to_feather("a.feather", chunksize=25)
    model.filter(sc.read("a.feather"), "k.feather", keep="c1")
    pd.testing.assert_frame_equal(pd.read_feather("k.feather"), ranged.iloc[kept.n])


def test_a_shard_of_one_broken_line_can_be_skipped(cli, model_file, shards):
    Path("in/0.jsonl").write_text('{"n": 1, "text": "cut sh')
    arguments = "filter", model_file, "in", "--keep", "c1", "-o", "k/", "--rejects", "r/"
    assert "--skip-bad-rows" in cli(*arguments, status=1).stderr
    cli(*arguments, "--skip-bad-rows")
    assert Path("r/0.jsonl").read_text() == Path("in/0.jsonl").read_text()


def test_a_folder_is_compressed_as_its_name_says(model, shards):
    model.filter(sc.read("in"), "plain/", keep="c1")
    model.filter(sc.read("in"), "k.jsonl.gz/", keep="c1")
    packed = Path("k.jsonl.gz/a.jsonl.gz").read_bytes()
    assert gzip.decompress(packed) == Path("plain/a.jsonl").read_bytes()


@pytest.mark.parametrize(
    "outputs",
    [
        "z.csv/",
        "x.jsonl.lz4",
        "x.jsonl.lz4/",
        "w.xlsx",
        "k/ --rejects r.jsonl",
        "k.jsonl.gz/ --rejects r/",
    ],
)
def test_a_suffix_that_cannot_be_honoured_is_refused(cli, model_file, shards, outputs):
    cli("filter", model_file, "in", "--keep", "c1", "-o", *outputs.split(), status=2)
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ('text,m\n"w1",1\n', "its column 2 is 'm', not 'n'"),
        ("text;n\nw1;1\n", "its dialect is ';'"),
        ('text,n\n"w1 \\"w2, w3\\" w4",1\n', 'as \\", not ""'),
    ],
)
def test_files_that_cannot_be_joined_are_told_apart(cli, model_file, other, difference):
    Path("a.csv").write_text('text,n\n"w1 ""w2"" w3",1\n')
    Path("b.csv").write_text(other)
    arguments = "filter", model_file, "a.csv", "b.csv", "--keep", "c1", "-o", "k.csv"
    assert difference in cli(*arguments, status=1).stderr


def test_an_empty_field_is_no_doubled_quote(model):
    Path("a.csv").write_text('text,n\n"w1",""\n')
    Path("b.csv").write_text('text,n\n"w1 \\"w2, w3\\"",1\n')
    assert model.filter(sc.read(["a.csv", "b.csv"]), "k.csv", keep="c1")["rows"] == 2


def test_resuming_says_what_it_does(cli, model_file, shards):
    def run(label="c1"):
        return cli("filter", model_file, "in", "--keep", label, "-o", "k/", "--resume").stderr

    assert "nothing to resume" in run()
    Path("k/a.jsonl").unlink()
    assert "afresh" not in (report := run()) and "1 of 2" in report
    assert "afresh: the model or an option changed" in run("c0")
    Path("in/b.jsonl").unlink()
    assert "afresh: the input" in run("c0")


def test_an_incomplete_folder_is_not_taken_for_a_whole_one(model, shards, caplog):
    model.filter(sc.read("in"), "k/", keep="c1")
    shutil.move("k/_SUCCESS", "k/_started")
    with pytest.raises(sc.DataError, match="k is incomplete"):
        sc.read("k")
    assert len(model.predict(sc.read("k/*.jsonl"))) and "is incomplete" in caplog.text
    Path("k/_started").write_text(json.dumps({"by": "another program"}))
    sc.read("k")


def test_the_threshold_of_several_labels_can_be_given_again(model, shards):
    with pytest.raises(sc.OptionError, match="at most 1"):
        model.filter(TEXTS, keep=["c0", "c1"], threshold=1.5)
    lists = [[label, "both"] if label == "c0" else [label] for label in LABELS]
    several, keep = sc.SoftmaxClassifier().fit(TEXTS * 9, lists * 9), ["c0", "both"]
    found = several.filter(sc.read("in"), "a.jsonl", keep=keep, top=0.1)["threshold"]
    assert found > 1
    assert several.filter(sc.read("in"), "b.jsonl", keep=keep, threshold=found)["rows_kept"] >= 12


def test_a_field_that_a_pipe_never_has_is_an_error(model, model_file):
    command = [*COMMAND, "predict", model_file, "-", "--keep-columns", "ur", "-o", "p.jsonl"]
    run = subprocess.run(command, input=b'{"text": "w1", "url": "u"}\n', capture_output=True)
    assert run.returncode == 1 and b"Did you mean 'url'" in run.stderr
    assert not Path("p.jsonl").exists()
    late = [pa.record_batch({"text": ["w1"]}), pa.record_batch({"text": ["w1"], "url": ["u"]})]
    urls = model.predictions(iter(late), keep_columns="url")["url"]
    assert np.array_equal(urls.is_valid(), [False, True])


def test_scratch_data_does_not_vouch_for_a_folder_that_was_removed(model_file, shards, monkeypatch):
    model = sc.load(model_file, resume=True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Mirror, "finish", lambda *arguments: 1 / 0)
        model.filter(sc.read("in"), "k/", keep="c1")
    shutil.rmtree("k")
    model.filter(sc.read("in"), "k/", keep="c1")
    assert sorted(path.name for path in Path("k").iterdir()) == ["_SUCCESS", "a.jsonl", "b.jsonl"]


@pytest.mark.parametrize("late", ["x7", "007"])
@pytest.mark.parametrize("options", ["", "--keep-columns text", "--workers 1"])
def test_one_parquet_file_takes_ids_that_turn_to_text(
    cli, model_file, block_bytes, tmp_path, late, options
):
    block_bytes(100_000)
    ids = [*range(5999), late]  # beyond the file's head, which is looked at beforehand
    path = write_jsonl(tmp_path / "a.jsonl", TEXTS * 100, LABELS * 100, n=ids)
    path.write_text(path.read_text().replace("\n", "\n{broken\n", 1))
    options = ["--id", "n", "--skip-bad-rows", *options.split()]
    result = cli("predict", model_file, path, "-o", "p.parquet", *options)
    assert pq.read_table("p.parquet")["n"].drop_null().to_pylist() == list(map(str, ids))
    assert "Gave no label to 1 " in result.stderr


def test_a_pipe_whose_ids_turn_to_text_leaves_no_parquet_file(model_file, tmp_path):
    lines = "".join(json.dumps({"n": n, "text": "a"}) + "\n" for n in [*range(50_000), "007"])
    command = [*COMMAND, "predict", model_file, "-", "--id", "n", "-o", "p.parquet"]
    result = subprocess.run(command, input=lines, text=True, capture_output=True, check=False)
    assert result.returncode == 1
    assert "ids change type after row" in result.stderr
    assert not list(tmp_path.iterdir())
