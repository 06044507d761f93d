"""However the same rows are stored, they give the same results, and one for each row."""

import csv
import gzip
import io
import json
import tempfile
import zipfile
from itertools import pairwise
from pathlib import Path

import dask
import dask.bag as db
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

import streamclf as sc

WORDS = st.sampled_from(["red", "fox", "é", "可能", "a,b", '"q"', "x;y", "1", "\n", "\\", "NA"])
TEXTS = st.none() | st.lists(WORDS, max_size=5).map(" ".join)
NUMBERS = st.none() | st.integers(-999, 999).map(lambda number: number / 4)
LABELS = st.none() | st.sampled_from(["a", "b", "1", "NA", "c d"])
SEEDS = [
    {"text": "red", "x": 1.0, "y": 2.0, "label": "a"},
    {"text": "fox", "x": 3.0, "y": 0.0, "label": "b"},
]
ROWS = st.lists(
    st.fixed_dictionaries({"text": TEXTS, "x": NUMBERS, "y": NUMBERS, "label": LABELS}), max_size=12
)
TYPES = {
    "key": pa.int64(),
    "text": pa.string(),
    "x": pa.float64(),
    "y": pa.float64(),
    "label": pa.string(),
}


def table_of(rows, names):
    return pa.Table.from_pylist(rows, pa.schema({name: TYPES[name] for name in names}))


def without_nulls(rows, names):
    return [{name: row[name] for name in names if row[name] is not None} for row in rows]


def delimited(separator):
    def write(rows, names, file):
        text = io.StringIO()
        writer = csv.DictWriter(text, names, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)
        file.write(text.getvalue().encode())

    return write


def json_lines(rows, names, file):
    file.writelines(json.dumps(row).encode() + b"\n" for row in without_nulls(rows, names))


def zipped(rows, names, file):
    with zipfile.ZipFile(file, "w") as archive, archive.open("rows.csv", "w") as inner:
        delimited(",")(rows, names, inner)


WRITERS = {
    "csv": delimited(","),
    "tsv": delimited("\t"),
    "jsonl": json_lines,
    "jsonl.gz": json_lines,
    "zip": zipped,
    "json": lambda rows, names, f: f.write(
        json.dumps(without_nulls(rows, names), indent=1).encode()
    ),
    "parquet": lambda rows, names, file: pq.write_table(table_of(rows, names), file, 3),
    "feather": lambda rows, names, file: pyarrow.feather.write_feather(table_of(rows, names), file),
}
CONTAINERS = [
    without_nulls,
    table_of,
    lambda rows, names: table_of(rows, names).to_pandas(),
    lambda rows, names: pl.from_arrow(table_of(rows, names)).lazy(),
    lambda rows, names: db.from_sequence(without_nulls(rows, names), npartitions=3),
]


def stored(draw, rows, folder):
    """In a container, or in shards of any formats, with the fields in any order."""
    orders = st.permutations(list(TYPES))
    if draw(st.booleans()):
        return draw(st.sampled_from(CONTAINERS))(rows, draw(orders))
    cuts = sorted({0, len(rows), *draw(st.lists(st.integers(0, len(rows)), max_size=3))})
    for number, (start, stop) in enumerate(pairwise(cuts)):
        suffix = draw(st.sampled_from(list(WRITERS)))
        with (gzip.open if suffix.endswith("gz") else open)(
            folder / f"{number}.{suffix}", "wb"
        ) as file:
            WRITERS[suffix](rows[start:stop], draw(orders), file)
    return folder


@settings(max_examples=80)
@given(
    ROWS, st.sampled_from([{"text": "text"}, {"features": "x,y"}]), st.integers(40, 2000), st.data()
)
def test_the_same_rows_give_the_same_predictions(tmp_path, block_bytes, rows, columns, size, data):
    rows = [{"key": key, **row} for key, row in enumerate(data.draw(st.permutations(SEEDS + rows)))]
    kind = data.draw(st.sampled_from([sc.SoftmaxClassifier, sc.KNeighborsClassifier]))
    block_bytes(1 << 20)
    plain = sc.read(pd.DataFrame(rows), **columns)
    expected = kind().fit(plain)
    wanted = expected.predict_proba(plain)

    # Only the reading is cut into small blocks, since their size also sets that of the chunks.
    corpus = sc.read(
        stored(data.draw, rows, Path(tempfile.mkdtemp(dir=tmp_path))), id="key", **columns
    )
    with dask.config.set(scheduler="sync"):
        model = kind().fit(corpus)
        block_bytes(size)
        np.testing.assert_allclose(model.predict_proba(corpus), wanted, atol=1e-5)
        assert [int(key) for key in model.predictions(corpus)["key"].to_pylist()] == list(
            range(len(rows))
        )
        figures = model.evaluate(corpus)
    assert (
        figures["rows"] == model.model_.training["rows"] == sum(bool(row["label"]) for row in rows)
    )
    assert figures["rows"] + figures["rows_without_label"] == len(rows)
