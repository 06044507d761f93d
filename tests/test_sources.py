"""Formats other than JSON Lines and CSV; compression; folders and globs."""

import bz2
import gzip
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import batches, read_rows, write_csv, write_jsonl
from sklearn.datasets import dump_svmlight_file

import streamclf as sc
from streamclf.readers.batch import Request

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def test_every_format_gives_the_same_model(corpus, corpus_file, tmp_path, block_bytes):
    block_bytes(9000)
    rows = list(zip(*corpus, strict=True))
    pq.write_table(pa.table({"text": corpus[0], "label": corpus[1]}), "a.parquet", 100)
    (tmp_path / "a.txt").write_text("".join(f"__label__{label} {text}\n" for text, label in rows))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(corpus_file.read_bytes()))
    write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    for number, (text, label) in enumerate(rows):
        (folder := tmp_path / "classes" / label).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:04}.txt").write_text(text)
    sc.SoftmaxClassifier().fit(*corpus).save("memory.model")
    for name in [corpus_file, "a.parquet", "a.txt", "a.jsonl.gz", "a.csv", "classes"]:
        sc.SoftmaxClassifier().fit(sc.read(name), output="file.model")
        assert (tmp_path / "file.model").read_bytes() == (tmp_path / "memory.model").read_bytes(), (
            name
        )


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_streamed_and_checked(corpus, corpus_file, tmp_path, suffix):
    packed = COMPRESSORS[suffix](corpus_file.read_bytes())
    (path := tmp_path / f"a.jsonl.{suffix}").write_bytes(packed * 2)  # as `cat` joins them
    assert read_rows(path, 5000) == list(zip(*corpus, strict=True)) * 2
    assert max(map(len, batches(path, 5000))) < 200
    path.write_bytes(packed[:-30])
    with pytest.raises(sc.DataError, match=f"a.jsonl.{suffix}: .*cut short"):
        read_rows(path, 5000, skip_bad_rows=True)


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_parquet_string_types(kind):
    column = pa.array(["a", None, "b"]).cast(kind)
    nested = pa.array([{"tag": 1}, {"tag": 2}, None])
    pq.write_table(pa.table({"Text": column, "label": column, "meta": nested}), "a.parquet", 2)
    assert read_rows("a.parquet") == [("a", "a"), ("", None), ("b", "b")]
    assert read_rows("a.parquet", label="meta.tag") == [("a", "1"), ("", "2"), ("b", None)]


def test_one_huge_row_group_is_not_held_whole():
    texts = [np.random.default_rng(n).bytes(500).hex() for n in range(40_000)]
    pq.write_table(pa.table({"text": texts}), "a.parquet", len(texts))
    corpus, before, peak, rows = sc.read("a.parquet"), pa.total_allocated_bytes(), 0, 0
    request = corpus.request(Request(block_bytes=1 << 20), labelled=False)
    for block in (block for split in corpus.splits(request) for block in split.blocks(request)):
        rows, peak = rows + len(block.parse()), max(peak, pa.total_allocated_bytes() - before)
    assert rows == len(texts)
    assert peak < 15e6


def test_a_hive_key_can_be_the_label():
    table = pa.table({"text": ["a", "b", "c"], "label": ["x y", "z/w", None]})
    pq.write_to_dataset(table, "hive", partition_cols=["label"])
    assert sorted(read_rows("hive")) == [("a", "x y"), ("b", "z/w"), ("c", None)]


def test_a_list_column_of_pixels():
    pixels = pa.array([[1, 2, 3], [4, 5, 6]], pa.list_(pa.uint8(), 3))
    pq.write_table(pa.table({"pixels": pixels, "label": [0, 1]}), "a.parquet")
    assert batches("a.parquet", features="all")[0].inputs.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_libsvm(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(50, 9)).astype(np.float32).clip(0)
    dump_svmlight_file(
        matrix, np.arange(50) % 2, "a.svm", comment="made up", query_id=np.arange(50)
    )
    [batch] = batches("a.svm")
    np.testing.assert_array_equal(batch.inputs.to_scipy(9).toarray(), matrix)
    assert batch.labels.to_list() == ["0", "1"] * 25
    for line in ["1 2:x", "1 two", "1 2:1 2:1", "1 -2:1", "1 2:inf"]:
        (tmp_path / "a.svm").write_text(f"+1 1:1\n\n{line}\n")
        with pytest.raises(sc.DataError, match="line 3"):
            batches("a.svm")


def test_old_line_ends_and_no_break_spaces(tmp_path):
    (tmp_path / "a.txt").write_bytes("__label__a\u00a0one\r__label__b two\r".encode() * 9)
    assert read_rows("a.txt", 40) == [("\u00a0one", "a"), ("two", "b")] * 9


def test_fasttext_tags_stand_anywhere(tmp_path):
    (tmp_path / "a.txt").write_text("__label__a __label__b one\r\n\ntwo __label__c\nno__label__d\n")
    assert read_rows("a.txt") == [("one", ["a", "b"]), ("two", ["c"]), ("no__label__d", None)]


def test_a_text_about_a_tag_is_no_fasttext(tmp_path):
    (tmp_path / "a.txt").write_text("fine\nwhat does __label__x mean\n\nbroken\n")
    model = sc.SoftmaxClassifier().fit(["fine", "broken"], ["good", "bad"])
    assert len(model.predict(sc.read("a.txt"))) == 4


def test_plain_lines_keep_blank_ones(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one, two\r\n\nthree")
    assert read_rows("a.txt", labelled=False) == [("one, two", None), ("", None), ("three", None)]


def test_a_folder_of_shards(tmp_path, model_file):
    (folder := tmp_path / "shards").mkdir()
    for name in ["b", "a", "c"]:
        write_jsonl(folder / f"{name}.jsonl", [name], ["x"])
    for name in ["empty.jsonl", "_SUCCESS", ".a.jsonl.crc"]:
        (folder / name).touch()
    (folder / "README.md").write_text("About these shards")
    (folder / "old.model").write_bytes(model_file.read_bytes())
    assert read_rows(folder) == read_rows(folder / "*") == [("a", "x"), ("b", "x"), ("c", "x")]


def test_tasks_follow_bytes_and_not_files(tmp_path):
    for number in range(600):
        write_jsonl(tmp_path / f"{number:03}.jsonl", [str(number)], ["x"])
    assert len(batches("*.jsonl")) == 1
    assert [text for text, _ in read_rows("*.jsonl")] == [str(number) for number in range(600)]


def test_an_ambiguous_folder_asks_for_the_format(tmp_path):
    for label in "ab":
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "1.txt").write_text("__label__x hello\n")
    with pytest.raises(sc.DataError, match="format='folders"):
        read_rows("data")
    assert read_rows("data", format="fasttext") == [("hello", "x")] * 2
    assert [label for _, label in read_rows("data", format="folders")] == ["a", "b"]


@pytest.mark.parametrize("path", ["nothing.csv", "nothing/*.csv"])
def test_a_missing_input_is_an_error(path):
    with pytest.raises(sc.DataError, match="nothing"):
        sc.read(path)


def test_text_files_without_class_folders_ask_for_the_format(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("one\ntwo")
    with pytest.raises(sc.DataError, match="format='folders"):
        sc.read(tmp_path)
    assert len(read_rows(tmp_path, labelled=False, format="folders")) == 2
    assert len(read_rows(tmp_path, labelled=False, format="lines")) == 4


def test_a_job_sees_a_file_as_it_is_now(corpus, tmp_path, block_bytes):
    block_bytes(5000)
    data = sc.read(write_jsonl(tmp_path / "a.jsonl", corpus[0][:400], corpus[1][:400]))
    write_jsonl(tmp_path / "a.jsonl", *corpus)
    assert sc.SoftmaxClassifier(epochs=1).fit(data).model_.training["rows"] == 900


def test_documents_in_class_folders_may_have_commas_but_not_columns(tmp_path):
    documents = {"bad": "Slow, loud; and dear.\nNever again\n", "good": "Quick, quiet"}
    for label, text in documents.items():
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_text(text)
    assert read_rows(tmp_path) == [(text, label) for label, text in documents.items()]
    (tmp_path / "bad/1.txt").write_text("slow\t1\nloud\t2\n")
    with pytest.raises(sc.DataError, match="one document or many rows"):
        sc.read(tmp_path)


def test_parquet_is_cut_only_where_row_groups_start(tmp_path):
    rows = [(f"text {number * 7919}", "a") for number in range(3000)]
    table = pa.table(list(zip(*rows, strict=True)), ["text", "label"])
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=1000)
    assert len(sc.read(path).splits(Request(("text",), block_bytes=500))) == 3
    assert read_rows(path, 500) == rows
