"""Which rows `filter` keeps, and that each format comes out as it went in."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import zipfile
from pathlib import Path

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, json_lines, make_corpus, write_jsonl

import streamclf as sc
from streamclf.readers.sources.compression import zstd

TEXTS = [str(text) for text in np.random.default_rng(0).permutation(make_corpus(300, seed=1)[0])]
PACKERS = {".gz": gzip, ".zst": zstd, ".bz2": bz2, ".xz": lzma}


@pytest.fixture(scope="module")
def model(model_file):
    return sc.load(model_file)


@pytest.fixture(scope="module")
def wanted(model):
    return model.predict(TEXTS) == "c1"


def pick(items, chosen):
    return [item for item, is_chosen in zip(items, chosen, strict=True) if is_chosen]


def csv_record(*cells, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerow(cells)
    return text.getvalue()


# A file's name, its header, how a record is written, its encoding and the options that read it.
TEXT_FORMATS = [
    ("a.jsonl", "", lambda t: f'{{ "n":1e400,"text" : "{t}", "é": "\\u00e9" }}\r\n', "utf-8", {}),
    ("a.jsonl", "\ufeff", lambda t: f'{{"text": "{t}"}}\n', "utf-8", {}),
    ("a.csv", "\ufeffA title\r\n\r\nnote,text\r\n", lambda t: csv_record('x\n"y"', t), "utf-8", {}),
    ("a.csv", "note,text\n", lambda t: f'"say \\"hi\\", ok",{t}\n', "utf-8", {}),
    ("a.csv", "note;text\r", lambda t: f"1,5;{t}\r", "utf-8", {}),
    ("a.csv", "café,text\n", lambda t: f"€,{t}\n", "cp1252", {"encoding": "cp1252"}),
    ("a.csv", "", lambda t: f"007,{t}\n", "utf-8", {"header": False, "text": 2}),
    ("a.tsv", "\ufeffn\ttext\r\n", lambda t: f'5" 𝄞\t{t}\r\n', "utf-16-be", {"encoding": "utf-16"}),
    ("a.txt", "", lambda t: f"__label__x __label__y {t}\n", "utf-8", {}),
    ("a.txt", "", lambda t: f" {t}\t\r\n", "utf-8", {"format": "lines"}),
]


@pytest.mark.parametrize(("name", "header", "spell", "encoding", "options"), TEXT_FORMATS)
def test_text_formats_are_copied_byte_for_byte(
    model, wanted, block_bytes, name, header, spell, encoding, options
):
    block_bytes(3000)
    records = list(map(spell, TEXTS))
    records[-1] = records[-1].rstrip("\r\n")
    Path(name).write_bytes((header + "".join(records)).encode(encoding))
    summary = model.filter(sc.read(name, **options), f"k{name}", keep="c1", rejects=f"r{name}")
    for output, chosen in (f"k{name}", wanted), (f"r{name}", ~wanted):
        assert Path(output).read_bytes() == (header + "".join(pick(records, chosen))).encode(
            encoding
        )
    assert summary["bytes_kept"] == len("".join(pick(records, wanted)).encode())
    assert (summary["rows"], summary["rows_kept"]) == (300, wanted.sum())


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_stays_one(model, wanted, block_bytes, indent):
    block_bytes(3000)
    records = [{"text": text, "deep": {"n": [2**80, None]}} for text in TEXTS]
    Path("a.json").write_text(json.dumps(records, indent=indent))
    model.filter(sc.read("a.json"), "k.json.gz", keep="c1", rejects="r.json")
    assert json.loads(gzip.decompress(Path("k.json.gz").read_bytes())) == pick(records, wanted)
    assert json.loads(Path("r.json").read_text()) == pick(records, ~wanted)


def rich_table():
    count = len(TEXTS)
    columns = {
        "big": pa.array(range(2**63, 2**63 + count), pa.uint64()),
        "text": TEXTS,
        "meta": [{"tags": ["a", str(n)], "x": n / 2} if n % 7 else None for n in range(count)],
        "kind": pa.array([f"k{n % 3}" for n in range(count)]).dictionary_encode(),
        "when": pa.array(range(count), pa.timestamp("ms", "UTC")),
        "raw": [bytes([255, n % 256]) for n in range(count)],
        "view": pa.array(TEXTS, pa.string_view()),
    }
    return pa.table(columns, metadata={"origin": "test"})


def test_parquet_keeps_its_schema_and_codec(model, wanted, block_bytes):
    block_bytes(8000)
    pq.write_table(rich_table(), "a.parquet", row_group_size=70, compression="zstd")
    model.filter(sc.read("a.parquet"), "k.parquet", keep="c1", rejects="r.parquet")
    given = pq.read_table("a.parquet")
    for name, chosen in ("k.parquet", wanted), ("r.parquet", ~wanted):
        assert pq.read_schema(name).equals(given.schema, check_metadata=True)
        assert pq.read_table(name).to_pylist() == pick(given.to_pylist(), chosen)
        assert pq.read_metadata(name).row_group(0).column(0).compression == "ZSTD"


def test_very_wide_parquet_is_copied_through_bands(model, wanted, block_bytes):
    block_bytes(400_000)
    table = pa.table({"text": TEXTS} | {f"n{n}": np.arange(300) + n for n in range(900)})
    pq.write_table(table, "a.parquet")
    model.filter(sc.read("a.parquet"), "k.parquet", keep="c1")
    assert pq.read_table("k.parquet") == table.filter(wanted)


@pytest.mark.parametrize("kind", ["file", "stream"])
def test_arrow_files_keep_their_kind(model, wanted, kind):
    table, options = rich_table(), pa.ipc.IpcWriteOptions(compression="lz4")
    with getattr(pa.ipc, f"new_{kind}")("a.arrow", table.schema, options=options) as writer:
        writer.write_table(table, 64)
    model.filter(sc.read("a.arrow"), "k.arrow", keep="c1")
    kept = getattr(pa.ipc, f"open_{kind}")("k.arrow").read_all()
    assert kept.schema.equals(table.schema, check_metadata=True)
    assert kept.to_pylist() == pick(table.to_pylist(), wanted)
    assert b"\x04\x22\x4d\x18" in Path("k.arrow").read_bytes()


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_numbers_in_libsvm_and_printed_tables(kind):
    rows = np.random.default_rng(0).integers(1, 99, (200, 2))
    labels = (rows[:, 0] > rows[:, 1]).astype(int)
    spellings = {
        "a.svm": ("", "{} 1:{} 2:{} # note\n", {}),
        "a.tsv": ("label    x   y\n", "  {}  {:4} {:4} \n", {"features": "x,y", "separator": " "}),
    }
    for name, (header, spelling, options) in spellings.items():
        lines = [spelling.format(label, *row) for label, row in zip(labels, rows, strict=True)]
        Path(name).write_text(header + "".join(lines))
        model = kind().fit(corpus := sc.read(name, **options))
        model.filter(corpus, f"k{name}", keep=1)
        expected = pick(lines, model.predict(corpus) == "1")
        assert len(expected) > 50 and Path(f"k{name}").read_text() == header + "".join(expected)


def test_malformed_rows_and_blank_lines_go_to_the_rejects(cli, model_file):
    lines = [json.dumps({"text": text}) + "\n" for text in TEXTS[:20]]
    Path("a.jsonl").write_text("".join([*lines[:5], '{"text": "cut\n', "\n", *lines[5:]]))
    command = (
        "filter",
        model_file,
        "a.jsonl",
        "--keep",
        "c1",
        "-o",
        "k.jsonl",
        "--rejects",
        "r.jsonl",
    )
    assert "a.jsonl, line 6" in cli(*command, "--threshold", 0, status=1).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a.jsonl"]
    for rule in ("--threshold", 0), ("--top", 1):
        result = cli(*command, *rule, "--skip-bad-rows", "--summary", "s.json")
        assert result.stderr.count("1 malformed rows") == 1
        assert Path("k.jsonl").read_text() == "".join(lines)
        assert Path("r.jsonl").read_text() == '{"text": "cut\n\n'
        summary = json.loads(Path("s.json").read_text())
        assert [summary[f"rows_{n}"] for n in ("kept", "rejected", "skipped")] == [20, 1, 1]


def numbers_kept(model, texts, **rule):
    write_jsonl(Path("a.jsonl"), texts, range(len(texts)))
    summary = model.filter(sc.read("a.jsonl"), "k.jsonl", **rule)
    return [row["label"] for row in json_lines(Path("k.jsonl").read_text())], summary


def test_the_threshold_is_on_the_summed_probability(model):
    scores = model.predict_proba(TEXTS)[:, [0, 2]].sum(axis=1)
    kept, summary = numbers_kept(model, TEXTS, keep=["c2", "c0"], threshold=0.9)
    assert kept == np.flatnonzero(scores >= 0.9).tolist()
    for share, score in summary["quantiles"].items():
        expected = np.quantile(scores, float(share), method="inverted_cdf")
        assert score == pytest.approx(expected, abs=0.00051)


@pytest.mark.parametrize("share", [0.001, 0.1, 0.37, 1])
@pytest.mark.parametrize(("workers", "size"), [(1, 1 << 20), (3, 2000)])
def test_top_keeps_exactly_the_best_share(model_file, block_bytes, share, workers, size):
    block_bytes(size)
    model, texts = sc.load(model_file, workers=workers), TEXTS[:41] * 9
    scores = model.predictions(texts, score="c1")["score_c1"].to_numpy()
    best = np.argsort(-scores, kind="stable")[: max(round(share * len(texts)), 1)]
    kept, summary = numbers_kept(model, texts, keep="c1", top=share)
    assert kept == sorted(best)
    assert np.float32(summary["threshold"]) == scores[best[-1]]
    kept, _ = numbers_kept(model, texts, keep="c1", threshold=summary["threshold"])
    assert kept == np.flatnonzero(scores >= scores[best[-1]]).tolist()


def test_multilabel_and_neighbour_models(corpus):
    texts, labels = corpus
    lists = [[label, "early"] if label < "c2" else [label] for label in labels]
    model = sc.SoftmaxClassifier().fit(texts, lists)
    expected = [n for n, own in enumerate(model.predict(TEXTS)) if "c1" in own]
    assert numbers_kept(model, TEXTS, keep="c1")[0] == expected
    scores = model.predict_proba(TEXTS)[:, [1, 3]].sum(axis=1)
    assert numbers_kept(model, TEXTS, keep=["c1", "early"], top=0.1)[0] == sorted(
        np.argsort(-scores.astype(np.float32), kind="stable")[:30]
    )
    model = sc.KNeighborsClassifier(k=3).fit(texts, labels)
    best = np.argsort(-model.predict_proba(TEXTS)[:, 0].astype(np.float32), kind="stable")[:45]
    assert numbers_kept(model, TEXTS, keep="c0", top=0.15)[0] == sorted(best)


@pytest.mark.parametrize("suffix", PACKERS)
def test_files_are_joined_and_compressed(model, wanted, block_bytes, suffix):
    block_bytes(3000)
    Path("a.csv").write_text("text\n" + "\n".join(TEXTS[:100]))
    Path("b.csv.gz").write_bytes(gzip.compress(("text\n" + "\n".join(TEXTS[100:]) + "\n").encode()))
    model.filter(sc.read(["a.csv", "b.csv.gz"]), f"k.csv{suffix}", keep=["c0", "c1", "c2"])
    assert PACKERS[suffix].open(f"k.csv{suffix}", "rt").read() == "\n".join(["text", *TEXTS, ""])
    model.filter(
        sc.read(write_jsonl(Path("c.jsonl"), [""], [1])), f"n{suffix}", keep="c1", threshold=1
    )
    assert Path(f"n{suffix}").stat().st_size and PACKERS[suffix].open(f"n{suffix}").read() == b""


def test_a_pipe_is_filtered_to_a_pipe(model_file, wanted):
    command = [*COMMAND, "filter", model_file, "-", "--keep", "c1", "-o", "-"]
    lines = [text + "\n" for text in TEXTS]
    result = subprocess.run(command, input="".join(lines), capture_output=True, text=True)
    assert result.stdout == "".join(pick(lines, wanted)), result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv -o k.csv", "--keep is needed"),
        ("a.csv -o k.csv --keep c9", "no class 'c9'. It has 'c0', 'c1', 'c2'"),
        ("a.csv -o k.csv --keep c1 --top 0.1 --threshold 0.5", "exclude each other"),
        ("a.csv -o a.csv --keep c1", "is also an input"),
        ("a.csv -o k.csv --rejects a.csv --keep c1", "is also an input"),
        ("a.csv -o k.csv --rejects ./k.csv --keep c1", "apart from -o"),
        ("a.csv -o k/ --rejects k/r/ --keep c1", "apart from -o"),
        ("a.csv -o k.csv --rejects r/ --keep c1", "both be folders"),
        ("a.csv -o k.parquet --keep c1", "a.csv is CSV, so it cannot write k.parquet"),
        ("a.csv -o k.csv --keep c1 --resume", "End -o with /"),
        ("a.csv b.csv -o k.csv --keep c1", "differs from a.csv"),
        ("a.zip -o k/ --keep c1", "cannot be written with zip"),
        ("docs -o k/ --keep c1", "each file is one document"),
        ("a.csv -o docs --keep c1", "files that streamclf did not write"),
        ("- -o k.csv --keep c1 --top 0.5", "--top reads the rows twice"),
        ("- -o k/ --keep c1 --format lines", "no files for a folder to mirror"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(cli, model_file, arguments, message):
    Path("a.csv").write_text("text,n\nw1,1\n")
    Path("b.csv").write_text("n,text\n1,w1\n")
    Path("docs/x").mkdir(parents=True)
    Path("docs/x/1.txt").write_text("w1 w2")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.csv")
    before = sorted(Path().rglob("*"))
    arguments += " --format lines" * ("- -o k.csv" in arguments)
    status = 1 if "differs" in message else 2
    assert message in cli("filter", model_file, *arguments.split(), status=status).stderr
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("rule", [{}, {"threshold": 0.2}, {"top": 0.25}])
def test_the_library_gives_rows_in_the_container_they_came_in(model, rule):
    texts = TEXTS[:50] * 4
    kept = numbers_kept(model, texts, keep="c1", **rule)[0]
    frame = pd.DataFrame({"text": texts, "n": range(200)}, index=range(1000, 1200))
    records = frame.to_dict("records")

    def filtered(data):
        return model.filter(data, keep="c1", **rule)

    assert filtered(texts) == [texts[n] for n in kept]
    assert filtered(frame).equals(frame.iloc[kept])
    assert filtered(pl.from_pandas(frame))["n"].to_list() == kept
    assert filtered(pa.table(frame))["n"].to_pylist() == kept
    assert filtered(sc.read("a.jsonl"))["label"].to_pylist() == kept
    assert filtered(dd.from_pandas(frame, 3)).compute().index.tolist() == [1000 + n for n in kept]
    bag = filtered(db.from_sequence(records, npartitions=7))
    assert bag.compute(scheduler="sync") == [records[n] for n in kept]
    if "top" not in rule:
        assert filtered(iter(records)).to_pylist() == [records[n] for n in kept]


def test_matrices_are_filtered_too():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = sc.SoftmaxClassifier().fit(rows, rows[:, 0] > 0)
    expected = rows[model.predict(rows)]
    assert np.array_equal(model.filter(rows, keep=True), expected)
    assert np.array_equal(model.filter(da.from_array(rows, (60, 2)), keep=True).compute(), expected)
    with pytest.raises(sc.DataError, match="no named columns"):
        model.filter(rows, "k.csv", keep=True)


def test_frames_and_bags_can_be_written(model, wanted):
    frame = pd.DataFrame({"text": TEXTS, "n": range(300), "formula": "=1"})
    model.filter(frame, "k.csv.gz", keep="c1", rejects="r.csv")
    assert pd.read_csv("k.csv.gz").values.tolist() == frame[wanted].values.tolist()
    assert pd.read_csv("r.csv")["n"].tolist() == frame["n"][~wanted].tolist()
    model.filter(dd.from_pandas(frame, 3), "k.parquet/", keep="c1")
    assert pq.read_table("k.parquet")["n"].to_pylist() == frame["n"][wanted].tolist()
    assert model.filter(dd.from_pandas(frame, 3), "t.csv", keep="c1", top=0.1)["rows_kept"] == 30
    assert (
        pd.read_csv("t.csv")["n"].tolist() == model.filter(frame, keep="c1", top=0.1)["n"].tolist()
    )
    records = [{"text": text, "deep": {"n": 2**70}} for text in TEXTS]
    model.filter(db.from_sequence(records, npartitions=2), "k.jsonl", keep="c1")
    assert json_lines(Path("k.jsonl").read_text()) == pick(records, wanted)


def test_a_model_of_a_mixed_table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"text": TEXTS, "age": random.integers(0, 99, 300), "town": list("abc") * 100}
    )
    frame.assign(label=frame["age"] > 50).to_csv("a.csv", index=False)
    model = sc.SoftmaxClassifier().fit(sc.read("a.csv", text="text", features="age,town"))
    model.filter(sc.read("a.csv"), "k.csv", keep="true")
    header, *lines = Path("a.csv").read_text().splitlines()
    expected = pick(lines, model.predict(sc.read("a.csv")) == "True")
    assert len(expected) > 100 and Path("k.csv").read_text().splitlines() == [header, *expected]


def test_text_that_would_not_come_back_the_same_is_refused(model):
    Path("a.txt").write_bytes(b"w1 \x87\x90\n")  # cp932 has two codes for this character
    with pytest.raises(sc.DataError, match="byte for byte from cp932"):
        model.filter(sc.read("a.txt", encoding="cp932"), "k.txt", keep="c1")
    sc.Vectorizer().write(TEXTS, "vectors")
    with pytest.raises(sc.OptionError, match="no records or fields"):
        model.filter(sc.read("vectors"), "k.txt", keep="c1")
