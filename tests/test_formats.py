"""Telling formats apart, unpacking them, naming those that are not read, and their options."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import random
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import batches, read_rows
from pyarrow import feather

import streamclf as sc
from streamclf.options import files
from streamclf.readers import formats
from streamclf.readers.batch import Request
from streamclf.readers.sources import compression
from streamclf.readers.sources.compression import zstd

ROWS = [(f"text number {number}", "ab"[number % 2]) for number in range(300)]
TABLE = pa.table(list(zip(*ROWS, strict=True)), ["text", "label"])
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist()).encode()
CSV = "".join(f"{text},{label}\n" for text, label in [("text", "label"), *ROWS]).encode()
PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def written_by(function):
    function(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def arrow_stream(file):
    with pa.ipc.new_stream(file, TABLE.schema) as writer:
        writer.write_table(TABLE, 70)


@pytest.fixture
def pipe():
    def fill(content):
        os.write(ends[1], content if isinstance(content, bytes) else content.encode())
        os.close(ends[1])
        return f"/dev/fd/{ends[0]}"

    ends = os.pipe()
    yield fill
    os.close(ends[0])


def test_the_option_names_every_format():
    assert tuple(formats.FORMATS) == files.FORMATS


CONTENTS = {
    "jsonl": JSON_LINES,
    "csv": CSV,
    "json": json.dumps(TABLE.to_pylist(), indent=1).encode(),
    "parquet": written_by(lambda file: pq.write_table(TABLE, file, 50)),
    "feather": written_by(lambda file: feather.write_feather(TABLE, file, chunksize=70)),
    "arrow": written_by(arrow_stream),
}


@pytest.mark.parametrize("suffix", CONTENTS)
@pytest.mark.parametrize("pack", [bytes, *PACKERS, lambda data: zipped({"inner": data})])
def test_the_first_bytes_tell_format_and_compression(suffix, pack):
    for name in f"a.{suffix}", "a", f"a.{suffix}.gz":
        assert read_rows(write(name, pack(CONTENTS[suffix])), 400) == ROWS


@pytest.mark.parametrize("content", [CONTENTS["arrow"], CONTENTS["json"], gzip.compress(CSV)])
def test_a_pipe(pipe, content):
    assert read_rows(pipe(content)) == ROWS


@pytest.mark.parametrize("pack", PACKERS)
def test_several_streams_may_be_padded_but_not_damaged(pack):
    packed = pack(JSON_LINES)
    assert read_rows(write("a.jsonl", packed + bytes(8) + packed + bytes(4))) == ROWS * 2
    with pytest.raises(sc.DataError, match="damaged"):
        read_rows(write("a.jsonl", packed + b"?" + packed[1:]))
    with pytest.raises(sc.DataError, match="damaged"):
        read_rows(write("a.jsonl.gz", b"?" + pack(random.Random(0).randbytes(900))[1:]))


def test_a_long_zstd_window_counts_as_far_as_it_is_filled(monkeypatch):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    write("a.jsonl.zst", packer.compress(JSON_LINES * 200) + packer.flush())
    assert len(read_rows("a.jsonl.zst", 1 << 20, 10_000)) == 60_000
    monkeypatch.setattr(compression, "_USUAL_WINDOW", 1000)
    assert len(read_rows(["a.jsonl.zst"] * 2)) == 120_000
    with pytest.raises(sc.DataError, match=r"zstd --long.*memory"):
        read_rows("a.jsonl.zst", 1 << 20, 10_000)


def test_a_zip_must_have_one_data_file():
    extras = {"README.md": "About", "__MACOSX/._a.csv": "?", "d/": ""}
    assert read_rows(write("a.zip", zipped({"d/a.csv": CSV, **extras}))) == ROWS
    with pytest.raises(sc.DataError, match=r"zip://train\.csv::b\.zip"):
        read_rows(write("b.zip", zipped({"train.csv": CSV, "test.csv": CSV})))
    assert read_rows("zip://train.csv::b.zip") == ROWS
    assert read_rows("zip://*.csv::b.zip") == ROWS * 2


def test_an_arrow_batch_beyond_the_budget_is_refused():
    with pytest.raises(sc.DataError, match="record batch"):
        read_rows(write("a.arrow", CONTENTS["arrow"]), 100, 100)


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.add(write("inner.csv", CSV))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (lambda: zipped({"xl/workbook.xml": "<a/>", "b": ""}), "Excel workbook"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Excel workbook"),
        (lambda: written_by(lambda file: np.save(file, np.eye(3))), "npy"),
        (lambda: written_by(lambda file: np.savez(file, np.eye(3))), "npz"),
        (lambda: pickle.dumps(ROWS), "pickle"),
        (lambda: written_by(tar), "tar archive"),
        (lambda: b"% note\n@RELATION r\n@ATTRIBUTE a real\n@DATA\n1\n", "ARFF"),
        (lambda: random.Random(0).randbytes(3000), "binary file"),
        (lambda: np.arange(999.0).tobytes(), "binary file"),
        (lambda: np.arange(999, dtype=np.int32).tobytes(), "binary file"),
        (lambda: b'{"text": {"0": "a"}, "label": {"0": "x"}}', "orient"),
        (lambda: b'{\n"text": ["a", "b"],\n"label": ["x", "y"]}', "orient"),
        (lambda: b'{"version": 1, "data": [{"text": "a", "label": "x"}]}', "under a key"),
    ],
)
@pytest.mark.parametrize("name", ["a", "a.json"])
def test_what_is_not_read_is_named(content, kind, name):
    with pytest.raises(sc.DataError, match=kind) as raised:
        read_rows(write(name, content()))
    assert "encoding" not in str(raised.value)


@pytest.mark.parametrize("features", ["v", "v.values", "all"])
def test_spark_vectors_are_named(features):
    vector = {"type": 0, "size": 9, "indices": [4], "values": [1.0]}
    pq.write_table(pa.table({"v": [vector], "label": [1]}), "a.parquet")
    for path in "a.parquet", write("a.jsonl", json.dumps({"v": vector, "label": 1})):
        with pytest.raises(sc.DataError, match="Spark vectors"):
            batches(path, features=features)


def test_texts_in_an_arrow_dictionary_count_at_their_full_size():
    texts = pa.DictionaryArray.from_arrays([0] * 100, pa.array(["a" * 1000], pa.string_view()))
    feather.write_feather(pa.table({"text": texts, "label": texts}), "a.feather")
    assert read_rows("a.feather") == [("a" * 1000, "a" * 1000)] * 100
    assert max(map(len, batches("a.feather", 10_000))) <= 10


def test_the_counts_above_an_extreme_classification_file_are_no_row():
    [batch] = batches(write("a.txt", "2 4 3\n0,2 1:0.5\n1 3:2\n"))
    assert batch.inputs.to_scipy(4).toarray().tolist() == [[0, 0.5, 0, 0], [0, 0, 0, 2]]


@pytest.mark.parametrize(
    "lines",
    [
        ["write, text, or phone"],
        ["write, text, or phone", "no", "thanks, bye"],
        ["hello", "write, text, or phone", "yes, no, maybe"],
        ["text", "more"],
    ],
)
def test_sentences_are_not_a_table(lines):
    rows = read_rows(write("a.txt", "\n".join(lines)), labelled=False)
    assert [text for text, _ in rows] == lines


def test_a_header_makes_a_table_unless_it_could_be_a_text():
    for content in "id,text\n1,a\n", "Export\nid\ttext\n1\ta\n", "id, text\n" + "1, a\n" * 3:
        assert read_rows(write("a.txt", content), labelled=False)[0] == ("a", None)
    for content in "id,text\n", "write, text, phone\nyes, no, maybe\n":
        with pytest.raises(sc.DataError, match="header or a text"):
            read_rows(write("a.txt", content), labelled=False)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CONTENTS["parquet"], {"encoding": "utf-8"}),
        (JSON_LINES, {"separator": ";"}),
        (JSON_LINES, {"header": False}),
        (CONTENTS["arrow"], {"decimal": "comma"}),
        ("__label__a b\n", {"text": "body"}),
        ("__label__a b\n", {"label": "topic"}),
        ("__label__a b\n", {"features": "a"}),
        ("1 2:3\n", {"features": "a,b"}),
        ("one line\n", {"format": "lines", "text": "body"}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_an_option_that_the_format_has_no_use_for_is_refused(content, options, pipe):
    for path in write("a", content), pipe(content):
        with pytest.raises(sc.OptionError, match="applies to"):
            batches(path, **options)


def test_a_pipe_is_searched_for_its_fields_as_it_is_read(pipe):
    with pytest.raises(sc.DataError, match="Did you mean 'text'"):
        read_rows(pipe(JSON_LINES), text="txt")


def test_an_option_may_apply_to_only_some_files():
    paths = [write("a.parquet", CONTENTS["parquet"]), write("b.csv", CSV)]
    assert read_rows(paths, encoding="cp1252", separator=",") == ROWS * 2


@pytest.mark.parametrize(
    ("name", "content", "options", "header"),
    [
        ("a.csv", 'x,"one, two"\n', {}, False),
        ("a", "x\tone, two\n", {}, False),
        ("a.txt", "one, two\n", {}, False),
        ("a.jsonl", '{"text": "one, two"}', {}, True),
        ("a.csv", 'body\n"one, two"\n', {"text": "body"}, True),
        ("a.csv", '1,2\nx,"one, two"\n', {"header": True}, True),
    ],
)
def test_a_model_trained_without_a_header_expects_none(name, content, options, header):
    corpus = sc.read(write(name, content), **options)
    request = corpus.request(Request(("2",), labels=("1",), header=False), labelled=False)
    [[block]] = [split.blocks(request) for split in corpus.splits(request)]
    assert block.parse().inputs.to_arrow().to_pylist() == ["one, two"]
    assert corpus.header is request.header is header
