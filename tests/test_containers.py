"""Rows as other libraries and generators hand them over."""

import dask
import dask.bag as db
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamclf as sc
from streamclf.readers import iterables


@pytest.fixture
def frame(corpus, monkeypatch):
    monkeypatch.setattr(iterables, "_ROWS_AT_ONCE", 100)
    return pd.DataFrame({"text": corpus[0], "label": corpus[1]})


@pytest.mark.parametrize(
    "stream",
    [
        lambda frame: (row for row in frame.to_dict("records")),
        lambda frame: (frame[start : start + 250] for start in range(0, 900, 250)),
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: duckdb.from_df(frame),
        lambda frame: pa.table(frame).to_reader(200),
    ],
    ids=["records", "chunks", "polars", "duckdb", "arrow"],
)
def test_streams_give_the_model_of_the_file(frame, model_file, stream):
    model, expected = sc.SoftmaxClassifier().fit(stream(frame)), sc.load(model_file)
    np.testing.assert_array_equal(model.predict_proba(stream(frame)), expected.predict_proba(frame))


def test_generators_of_texts_and_pairs(frame, corpus, model_file):
    expected = sc.load(model_file).predict_proba(frame)
    for data in (iter(corpus[0]), corpus[1]), (zip(*corpus, strict=True),):
        np.testing.assert_array_equal(
            sc.SoftmaxClassifier().fit(*data).predict_proba(frame), expected
        )
    with pytest.raises(sc.DataError, match="900 rows, but 901 labels"):
        sc.SoftmaxClassifier().fit(iter(corpus[0]), [*corpus[1], "c0"])
    assert sc.Vectorizer().fit_transform(iter(corpus[0])).shape[0] == 900


def test_a_generator_that_was_read_is_not_taken_for_empty(frame):
    rows = (row for row in frame.to_dict("records"))
    model = sc.SoftmaxClassifier(epochs=1).fit(rows)
    with pytest.raises(sc.DataError, match="has been read"):
        model.predict(rows)


def test_one_record_gets_one_prediction(model_file):
    model = sc.load(model_file)
    assert model.predict({"text": "w421 w422", "n": 1}).tolist() == ["c1"]
    assert model.predict({"text": ["w421", "w441"]}).tolist() == ["c1", "c2"]
    with pytest.raises(sc.DataError, match="differ in length"):
        model.predict({"text": ["w421", "w441"], "n": [1]})
    with pytest.raises(sc.DataError, match="no order"):
        model.predict({"w421", "w441"})


def test_fields_of_records_may_come_late_and_change_case(frame):
    records = [{"x": 1, "label": "a"}] * 150 + [{"X": 1, "late": {"y": 5}, "label": "b"}] * 150
    for data in records, db.from_sequence(records, npartitions=3):
        with dask.config.set(scheduler="sync"):
            model = sc.SoftmaxClassifier().fit(sc.read(data, features="all"))
        assert model.model_.columns.features == ("x", "late.y")
    with pytest.raises(sc.DataError, match=r"'late\.y' first appears after row 100"):
        sc.SoftmaxClassifier().fit(iter(records))


def test_sparse_columns_of_pandas():
    labels = ["a", "b", "c"] * 9
    sparse, dense = (pd.get_dummies(labels, sparse=own) for own in (True, False))
    np.testing.assert_array_equal(
        *(sc.SoftmaxClassifier().fit(x, labels).coef_ for x in (sparse, dense))
    )


@pytest.mark.parametrize("reorder", ["merge", "shuffle"])
def test_dask_columns_keep_their_rows_together(reorder):
    labels = np.random.default_rng(0).integers(0, 2, 2000)
    rows = pd.DataFrame({"key": range(2000), "text": [f"word{n}" for n in labels], "label": labels})
    rows["weight"] = 1 + labels
    lazy = dd.from_pandas(rows, 8)
    if reorder == "merge":
        lazy = lazy[["key", "text"]].merge(
            dd.from_pandas(rows.drop(columns="text"), 7), on="key", broadcast=False
        )
    else:
        lazy = lazy.shuffle("key")
    model = sc.SoftmaxClassifier().fit(lazy["text"], lazy["label"], lazy["weight"])
    assert model.predict_proba(["word0", "word1"]).diagonal().min() > 0.99
    assert model.score(lazy["text"], lazy["label"], lazy["weight"]) == 1


def test_dask_columns_of_parquet_files(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(600, 12))
    rows = pd.DataFrame(matrix, columns=[*"abcdefghijkl"]).assign(label=matrix[:, 0] > 0)
    dd.from_pandas(rows, 12).to_parquet("rows")
    lazy, names = dd.read_parquet("rows"), [*"abcdefgh"]
    assert (
        sc.SoftmaxClassifier().fit(lazy[names], lazy["label"]).score(rows[names], rows["label"])
        > 0.95
    )


def test_arrays_from_two_shuffles_are_refused():
    rows = pd.DataFrame({"key": range(99), "x": 1.0, "label": np.arange(99) % 2})
    lazy = dd.from_pandas(rows, 4).shuffle("key")
    with pytest.raises(sc.DataError, match="separate shuffles"):
        sc.SoftmaxClassifier().fit(lazy[["x"]].values, lazy["label"].values)


def test_dask_columns_whose_indexes_differ_are_refused(frame):
    lazy = dd.from_pandas(frame, npartitions=3)
    backwards = lazy.map_partitions(lambda part: part[::-1])
    with pytest.raises(sc.DataError, match="different indexes"):
        sc.SoftmaxClassifier().fit(backwards.text, lazy.label)


def test_a_row_of_a_frame_is_not_taken_for_several_texts(frame):
    model = sc.SoftmaxClassifier().fit(frame)
    np.testing.assert_array_equal(
        model.predict_proba(frame.iloc[2]), model.predict_proba(frame.iloc[[2]])
    )


def test_a_list_of_pairs_is_labelled_data(corpus):
    texts, labels = corpus
    model = sc.SoftmaxClassifier().fit([*zip(texts, labels, strict=True)], validation=[*corpus])
    assert model.score(texts, labels) > 0.9


def test_an_update_with_an_array_keeps_the_names_of_the_columns():
    labels = np.arange(90) % 3
    table = pd.DataFrame(np.eye(3)[labels], columns=["a", "b", "sample_weight"])
    model = sc.SoftmaxClassifier().fit(table, labels, np.ones(90))
    assert model.partial_fit(table.to_numpy(), labels).score(table.iloc[:, ::-1], labels) == 1
    assert model.coef_[2].argmax() == 2  # the weights did not take that column's place


def test_an_update_without_a_bias_has_none(corpus):
    earlier = sc.SoftmaxClassifier().fit(*corpus)
    assert earlier.intercept_.any()
    assert not sc.SoftmaxClassifier(bias=False).fit(*corpus, start_from=earlier).intercept_.any()


def test_hugging_face_marks_unlabelled_rows_and_may_transform_them(frame):
    datasets = pytest.importorskip("datasets")
    numbers, names = pd.factorize(frame.label)
    numbers[::7] = -1
    label = datasets.ClassLabel(names=list(names))
    features = datasets.Features(text=datasets.Value("string"), label=label)
    rows = datasets.Dataset.from_dict({"text": list(frame.text), "label": numbers}, features)
    assert sc.SoftmaxClassifier().fit(rows).classes_.tolist() == [*range(len(names))]
    halved = rows.with_transform(lambda own: own | {"label": [n % 2 for n in own["label"]]})
    assert sc.SoftmaxClassifier().fit(halved).classes_.tolist() == [0, 1]
