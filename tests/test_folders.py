"""Which files an input stands for, and that they stay as they were while a job reads them."""

import gzip
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import batches, read_rows

import streamclf as sc
from streamclf.readers.batch import Request
from streamclf.readers.sources import would_read


def write(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def shard(path, *texts):
    if not str(path).endswith(".parquet"):
        return write(path, "".join(json.dumps({"text": t, "label": "x"}) + "\n" for t in texts))
    return pq.write_table(pa.table({"text": texts, "label": ["x"] * len(texts)}), write(path, ""))


def texts(path, **options):
    return [text for text, _ in read_rows(path, **options)]


def replace_by_lookalike(path):
    other = write("other", path.read_bytes().replace(b"row", b"new"))
    os.utime(other, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
    other.replace(path)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize(
    "change", [lambda path: os.truncate(path, 1000), replace_by_lookalike, os.remove]
)
def test_a_file_that_changes_during_a_job_is_an_error(name, change):
    shard(name, *(f"row {number}" for number in range(2000)))
    corpus = sc.read(name, skip_bad_rows=True)
    request = corpus.request(Request(block_bytes=5000), labelled=True)
    splits = corpus.splits(request)
    change(Path(name))
    with pytest.raises(sc.DataError, match=f"{name} .* during the job"):
        [block.parse() for split in splits for block in split.blocks(request)]


def test_a_file_that_is_cut_while_it_is_open_is_an_error():
    path = write("a.csv", "text,label\n" + "some words,x\n" * 100_000)
    request = Request(("text",), block_bytes=300_000)
    blocks = sc.read(path).splits(request)[0].blocks(request)
    next(blocks)
    os.truncate(path, 11 + 13 * 60_000)
    with pytest.raises(sc.DataError, match="changed during the job"):
        list(blocks)


def test_links_are_followed_and_each_file_is_read_once():
    shard("data/v2/a.jsonl", "a")
    shard("elsewhere/b.jsonl", "b")
    shard("unrelated.jsonl", "not below data")
    for link, target in {"self": ".", "up": "..", "latest": "v2", "x": "../elsewhere"}.items():
        os.symlink(target, f"data/{link}")
    assert [source.name for source in sc.read("data").sources] == [
        "data/v2/a.jsonl",
        "data/x/b.jsonl",
    ]
    assert texts("data/[lvx]*/*.jsonl") == texts("data/**/*.jsonl") == ["a", "b"]
    assert texts("data/**/latest/a*") == ["a"]
    assert texts(["data/latest/a.jsonl", "data/v2/a.jsonl"]) == ["a"]
    assert texts(["data/v2/a.jsonl"] * 2) == ["a", "a"]


@pytest.mark.parametrize(("link", "given"), [("b.jsonl", "*.jsonl"), ("more", "**/*.jsonl")])
def test_a_broken_link_is_an_error(link, given):
    shard("data/a.jsonl", "a")
    os.symlink("gone", f"data/{link}")
    for path in "data", f"data/{given}", f"data/{link}":
        with pytest.raises(sc.DataError, match=f"{link} is a broken link"):
            sc.read(path)
    assert texts("data/a*") == ["a"]


def test_an_unreadable_subfolder_is_an_error(monkeypatch):
    def scandir(path, real=os.scandir):  # permissions would not stop a test that runs as root
        if path.endswith(("locked", ".git")):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    for folder in "open", "locked", "open/.git":
        shard(f"data/{folder}/a.jsonl", folder)
    monkeypatch.setattr(os, "scandir", scandir)
    for path in "data", "data/*/a.jsonl":
        with pytest.raises(sc.DataError, match="locked: Permission denied"):
            sc.read(path)
    assert texts("data/open") == ["open"]


def test_would_read():
    assert would_read("data", "data/a/b.csv") and would_read("data/**/*.csv", "data/b.csv")
    assert not would_read("data/*.csv", "data/b.jsonl") and not would_read("data", "data2/b.csv")


def test_a_files_own_column_wins_over_a_folder():
    write("text=raw/label=k/a.csv", "Text,label\nown,\n")
    write("text=raw/label=k/a.jsonl", '{"text": "own"}\n{"label": "x"}\n')
    write("text=raw/label=k/a.txt", "__label__x own\n")
    write("text=raw/label=k/b.csv", "text\nown\n")
    write("text=raw/label=k/b.jsonl", '{"text": "own"}\n')
    write("text=raw/label=k/b.txt", "own\n")
    assert read_rows("text=raw/label=k/a.csv") == [("own", None)]
    assert read_rows("text=raw/label=k/a.jsonl") == [("own", None), ("", "x")]
    assert read_rows("text=raw/label=k/a.txt") == [("own", "x")]
    assert read_rows("text=raw/label=k/b.*") == [("own", "k")] * 3


def test_the_working_folder_gives_no_keys(monkeypatch):
    monkeypatch.chdir(write("label=k/a.csv", "text\nown\n").parent.absolute())
    with pytest.raises(sc.DataError, match="no column 'label'"):
        read_rows("a.csv")


def commit(number, *actions):
    write(f"t/_delta_log/{number:020}.json", "\n".join(map(json.dumps, actions)))


def test_a_delta_table_gives_its_live_rows():
    for name in "old", "new", "day=a b/kept", "day=a b/never committed":
        shard(f"t/{name}.parquet", name)
    commit(0, {"add": {"path": "old.parquet"}}, {"add": {"path": "day=a%20b/kept.parquet"}})
    commit(1, {"add": {"path": "new.parquet"}}, {"remove": {"path": "old.parquet"}})
    assert texts("t") == texts(".") == ["day=a b/kept", "new"]
    assert texts("t/*.parquet") == texts("*/*.parquet") == ["new"]
    assert texts("t/day=a b") == ["day=a b/kept"]
    assert texts("t/old.parquet") == ["old"]
    with pytest.raises(sc.DataError, match=r"old\.parquet holds rows that its Delta table"):
        sc.read(["t/new.parquet", "t/old.parquet"])
    commit(2, {"add": {"path": "new.parquet", "deletionVector": {"cardinality": 1}}})
    with pytest.raises(sc.DataError, match="Delta table"):
        sc.read("t")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        (f"_delta_log/{10:020}.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("given", ["t", "t/data", "t/**/*.parquet"])
def test_other_tables_with_a_log_are_named(marker, kind, given):
    shard("t/data/a.parquet", "a")
    write(f"t/{marker}", "{}")
    with pytest.raises(sc.DataError, match=f"{kind} table"):
        sc.read(given)


@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl", "test.jsonl"],
        ["data/train-00000-of-00001.parquet", "data/validation-00000-of-00001.parquet"],
        ["train/a.jsonl", "dev/a.jsonl", "extra/a.jsonl"],
        ["split=train/a.jsonl", "split=test/a.jsonl"],
        ["reviews.train", "reviews.valid"],
        ["train/good/1.txt", "test/good/1.txt"],
    ],
)
def test_a_folder_of_splits_is_refused(names):
    for name in names:
        shard(f"d/{name}", name)
    for given in "d", "d/*":
        with pytest.raises(sc.DataError, match=r"splits of a data set.*'d/.*train"):
            sc.read(given)
    assert texts([f"d/{name}" for name in names]) == names


def test_what_only_looks_like_splits_is_read():
    for label in "train", "test", "bus":
        write(f"classes/{label}/{label}_notes.txt", "one document")
    assert [label for _, label in read_rows("classes")] == ["bus", "test", "train"]
    for name in "train", "test":
        shard(f"d/{name}.jsonl", name)
        shard(f"hive/split={name}/a.parquet", name)
    assert texts("d/*.jsonl") == texts("hive", label="split") == ["test", "train"]
    shard("words/constraint.jsonl", "a")
    shard("words/latest.jsonl", "b")
    assert texts("words") == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "line"), [("0.jsonl.gz", '{"text": "a"}'), ("part-0.gz", "a"), ("0.csv.gz", "a,b")]
)
def test_shards_are_not_taken_for_documents(name, line):
    for label in "good", "bad":
        write(f"d/{label}/{name}", gzip.compress(f"{line}\n".encode() * 3))
    with pytest.raises(sc.DataError, match=r"shard of many rows.*bad=FOLDER"):
        sc.read("d", format="folders")


def test_documents_may_be_compressed():
    for label in "good", "bad":
        write(f"d/{label}/1.txt.gz", gzip.compress(b"two\nlines"))
    assert read_rows("d") == [("two\nlines", "bad"), ("two\nlines", "good")]


def test_a_folder_from_save_to_disk():
    table = pa.table({"text": ["a", "b"], "label": [0, 1]})
    write("d/dataset_info.json", "{}")
    write("d/state.json", json.dumps({"_data_files": [{"filename": "data-0.arrow"}]}))
    for name in "data-0", "cache-1f":
        with pa.ipc.new_stream(f"d/{name}.arrow", table.schema) as writer:
            writer.write_table(table)
    assert read_rows("d") == [("a", "0"), ("b", "1")]


def test_all_features_come_from_every_shard():
    write("d/1.csv", "a,label\n1,x\n")
    write("d/2.csv", "A,b,label\n1,2,x\n")
    with pytest.raises(sc.DataError, match=r"1\.csv: no column 'b'"):
        batches("d", features="all")
