"""Prepares the benchmarks' input. None of this is timed."""

import gzip
import json
import random
import re
import shutil
import string
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from streamclf.arrays import Strings
from streamclf.store.writers import Writer

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def made_once(function):
    """`function(target, ...)` fills the folder `target`, unless an earlier run has."""

    @wraps(function)
    def make(target, *arguments):
        if not (target / "_READY").exists():
            target.mkdir(parents=True, exist_ok=True)
            function(target, *arguments)
            (target / "_READY").touch()
        return target

    return make


def table_of(folder, split):
    return pa.concat_tables(map(pyarrow.json.read_json, sorted(folder.glob(f"{split}*.jsonl"))))


def write_jsonl(path, table):
    with pa.output_stream(path) as file:
        Writer("jsonl").write(
            file,
            map(
                Writer("jsonl").encode,
                (table[n : n + 50_000] for n in range(0, len(table), 50_000)),
            ),
        )


@made_once
def unpacked(target, source):
    for path in source.iterdir():
        with (
            pa.input_stream(path) as packed,
            open(target / path.name.removesuffix(".zst"), "wb") as file,
        ):
            shutil.copyfileobj(packed, file)


@made_once
def own_corpus(target, train, test):
    for name, path in [("train", train), ("test", test)]:
        with pa.input_stream(path) as packed, open(target / f"{name}.jsonl", "wb") as file:
            shutil.copyfileobj(packed, file)


@made_once
def for_peers(target, folder, label):
    """Lower-cased, tokenised and shuffled, in Vowpal Wabbit's and fastText's formats."""
    numbers = {}
    for split in ("train", "test"):
        table = table_of(folder, split)
        rows = list(zip(table["text"].to_pylist(), table[label].to_pylist(), strict=True))
        random.Random(0).shuffle(rows)
        with open(target / f"{split}.vw", "w") as vw, open(target / f"{split}.ft", "w") as fasttext:
            for text, name in rows:
                words = " ".join(re.findall(r"\w+", (text or "").lower()))
                number = numbers.setdefault(name, len(numbers) + 1)
                print(number, "|", words, file=vw)
                print(f"__label__{number}", words, file=fasttext)
    (target / "classes").write_text(str(len(numbers)))


@made_once
def queries(target, folder, count):
    table = table_of(folder, "test")
    write_jsonl(
        target / "test.jsonl", table.take(np.linspace(0, len(table) - 1, count).astype(int))
    )


def _respelled(table, letters):
    texts = Strings.from_arrow(table["text"].combine_chunks())
    mapping = np.arange(256, dtype=np.uint8)
    mapping[list(string.ascii_letters.encode())] = list((letters + letters.upper()).encode())
    return table.set_column(
        table.column_names.index("text"),
        "text",
        Strings(texts.offsets, mapping[texts.data]).to_arrow(),
    )


def _copies(folder, count):
    """The corpus, and then copies that each have its letters swapped in another way."""
    table, letters = table_of(folder, "train"), list(string.ascii_lowercase)
    for copy in range(count):
        yield copy, partial(_respelled, table, "".join(letters))
        random.Random(copy).shuffle(letters)


@made_once
def tenfold(target, folder):
    for copy, table in _copies(folder, 10):
        write_jsonl(target / f"train-{copy}.jsonl", table())


@made_once
def hundredfold(target, folder):
    for copy, table in _copies(folder, 100):
        if not (path := target / f"train-{copy:02}.jsonl.zst").exists():
            write_jsonl(target / "draft.zst", table())
            (target / "draft.zst").rename(path)


@made_once
def reshaped(target, folder):
    """The same rows in other formats, and the same text in other shapes."""
    table = table_of(folder, "train").select(["text", "group", "label"])
    pyarrow.csv.write_csv(table, target / "train.csv")
    pyarrow.parquet.write_table(table, target / "train.parquet")
    write_jsonl(target / "one.jsonl", table)
    with (
        open(target / "one.jsonl", "rb") as file,
        gzip.open(target / "one.jsonl.gz", "wb", 1) as packed,
    ):
        shutil.copyfileobj(file, packed)
    (target / "many").mkdir(exist_ok=True)
    for start in range(0, len(table), 200):
        write_jsonl(target / f"many/{start:07}.jsonl", table[start : start + 200])

    texts, groups, labels = (column.to_pylist() for column in table.columns)
    cyrillic = {ord(letter): 0x430 + n % 26 for n, letter in enumerate(string.ascii_letters)}
    shapes = {
        "cyrillic": (
            {"text": t.translate(cyrillic), "group": g} for t, g in zip(texts, groups, strict=True)
        ),
        "tiny": (
            {"text": t[at : at + 30], "group": g}
            for t, g in zip(texts, groups, strict=True)
            for at in range(0, min(len(t), 300), 30)
        ),
        "huge": (
            {"text": " ".join(texts[n : n + 210_000])[:64_000_000], "group": f"g{n // 420_000}"}
            for n in range(0, 840_000, 210_000)
        ),
        "tags": (
            {"text": t, "group": [g, name[0].lower()]}
            for t, g, name in zip(texts, groups, labels, strict=True)
        ),
        "classes": (
            {"text": t, "group": f"{name}{min(len(t) // 60, 9)}"}
            for t, name in zip(texts, labels, strict=True)
        ),
    }
    for name, rows in shapes.items():
        with open(target / f"{name}.jsonl", "w") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@made_once
def other_formats(target, folder):
    table = table_of(folder, "train").select(["text", "group"])
    pyarrow.csv.write_csv(table, target / "train.tsv", pyarrow.csv.WriteOptions(delimiter="\t"))
    pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream())
    (target / "utf16.csv").write_bytes(sink.getvalue().to_pybytes().decode().encode("utf-16"))
    for number, row in enumerate(table.take(np.arange(0, 10**6, 20)).to_pylist()):
        (target / "folders" / row["group"]).mkdir(parents=True, exist_ok=True)
        (target / "folders" / row["group"] / f"{number}.txt").write_text(row["text"], "utf-8")

    generator = np.random.default_rng(0)
    with open(target / "train.svm", "w") as file:
        for columns in generator.geometric(1 / 500, (500_000, 40)).cumsum(axis=1).tolist():
            print(columns[0] % 4, *(f"{column}:0.25" for column in columns), file=file)
    values = generator.normal(size=(30, 10**6)).round(4)
    columns = {f"x{number}": column for number, column in enumerate(values)}
    numbers = pa.table(columns | {"group": values[:4].argmax(axis=0)})
    pyarrow.csv.write_csv(numbers, target / "numbers.csv")
    pyarrow.parquet.write_table(numbers, target / "numbers.parquet")
    write_jsonl(target / "numbers.jsonl", numbers)


@made_once
def small_and_large(target, texts, tables):
    """5,000 rows, and all of them, in random order. The texts' classes are g0, g1 and so on."""
    text, table = table_of(texts, "train"), pyarrow.csv.read_csv(tables / "train.csv")
    groups = np.unique(text["group"].to_numpy(), return_inverse=True)[1]
    text = pa.table({"text": text["text"], "label": [f"g{group}" for group in groups]})
    for name, rows in ("text", text), ("table", table):
        rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
        pyarrow.parquet.write_table(rows[:5000], target / f"small-{name}.parquet")
        pyarrow.parquet.write_table(rows, target / f"large-{name}.parquet")


@made_once
def wide_table(target):
    """As many cells as the million rows of 30 numbers. One column in ten holds categories."""
    values = np.random.default_rng(0).normal(size=(1000, 30_000)).round(4)
    columns = {f"x{number}": column for number, column in enumerate(values)}
    letters = np.array(list(string.ascii_lowercase))
    columns |= {f"x{n}": letters[(4 * values[n]).astype(int) % 26] for n in range(0, 1000, 10)}
    table = pa.table(columns | {"group": values[:4].argmax(axis=0)})
    pyarrow.csv.write_csv(table, target / "wide.csv")


@made_once
def fashion_mnist(target):
    for split, name in [("train", "train"), ("test", "t10k")]:
        pixels, labels = (
            np.frombuffer(
                gzip.decompress((FASHION_MNIST / f"{name}-{part}-ubyte.gz").read_bytes()),
                np.uint8,
                offset=offset,
            )
            for part, offset in [("images-idx3", 16), ("labels-idx1", 8)]
        )
        np.savez(target / f"{split}.npz", pixels=pixels.reshape(-1, 784), labels=labels)
        table = pa.table(
            {"pixels": pa.FixedSizeListArray.from_arrays(pixels, 784), "label": labels}
        )
        pyarrow.parquet.write_table(table, target / f"{split}.parquet")
