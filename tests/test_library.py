"""The estimators among other libraries."""

import doctest
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamclf as sc
from streamclf.estimators import neighbors, softmax, vectorizer

DIFFERENCES = {
    "check_supervised_y_2d": "a single column of labels is accepted without a warning",
    "check_sample_weight_equivalence_on_dense_data": "SGD agrees only at the optimum",
    "check_sample_weight_equivalence_on_sparse_data": "SGD agrees only at the optimum",
}


@parametrize_with_checks(
    [sc.SoftmaxClassifier(), sc.KNeighborsClassifier(k=1)],
    expected_failed_checks=lambda _: DIFFERENCES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_model_selection_and_pipelines(corpus):
    search = GridSearchCV(sc.SoftmaxClassifier(epochs=2), {"max_features": [2, 1000]}, cv=2).fit(
        *corpus
    )
    assert search.best_params_ == {"max_features": 1000}
    for last in (
        LogisticRegression(),
        sc.SoftmaxClassifier(scale=False),
        sc.KNeighborsClassifier(metric="cosine"),
    ):
        assert cross_val_score(make_pipeline(sc.Vectorizer(), last), *corpus, cv=2).min() > 0.85


@pytest.mark.parametrize("module", [neighbors, softmax, vectorizer])
def test_docstring_examples(module):
    assert doctest.testmod(module) == (0, 1 + (module is not vectorizer))


@pytest.mark.parametrize(
    "column",
    [
        tuple,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        pd.Categorical,
        lambda v: pa.chunked_array([v[:9], v[9:]]),
    ],
)
def test_columns_of_every_library(corpus, model_file, column):
    texts, labels = map(column, corpus)
    found = sc.SoftmaxClassifier().fit(texts, labels).predict_proba(texts)
    np.testing.assert_array_equal(found, sc.load(model_file).predict_proba(corpus[0]))


@pytest.mark.parametrize(
    "table", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pa.table(c).to_pylist()]
)
def test_tables_of_every_library(corpus, model_file, table):
    data = table({"body": corpus[0], "tag": corpus[1], "other": corpus[1]})
    model = sc.SoftmaxClassifier().fit(sc.read(data, text="body", label="tag"))
    np.testing.assert_array_equal(
        model.predict_proba(data), sc.load(model_file).predict_proba(corpus[0])
    )


def test_number_columns_are_matched_by_name():
    matrix, y = make_classification(200, 4, random_state=0)
    frame = pd.DataFrame(matrix, columns=list("abcd"))
    model = sc.SoftmaxClassifier().fit(frame, y)
    np.testing.assert_array_equal(
        model.predict_proba(frame[list("dcba")]), model.predict_proba(matrix)
    )


def test_a_model_of_a_bare_matrix_takes_a_table():
    matrix, y = make_classification(200, 4, random_state=0)
    model = sc.SoftmaxClassifier().fit(matrix, y)
    np.testing.assert_array_equal(model.predict(pd.DataFrame(matrix)), model.predict(matrix))


@pytest.mark.parametrize(
    "labels",
    [[10, 9], [True, False], np.uint8([10, 9]), np.float32([2, -1]), ["10", "9"], [2**60, 1]],
)
@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_labels_come_back_in_their_type(kind, labels):
    kind().fit(["x", "y"], labels).save("a.model")
    model = sc.load("a.model")
    found = model.predict(["x", "y"])
    assert found.tolist() == list(labels)
    assert found.dtype == (object if isinstance(labels[0], str) else np.asarray(labels).dtype)
    assert model.classes_.tolist() == sorted(labels)


def test_dask_dataframes_stay_lazy_and_keep_their_index(corpus, model_file):
    frame = pd.DataFrame({"text": corpus[0], "label": corpus[1]}, index=np.arange(900) * 2)
    lazy, expected = dd.from_pandas(frame, 4), sc.load(model_file)
    for model in (
        sc.SoftmaxClassifier().fit(lazy),
        sc.SoftmaxClassifier().fit(lazy["text"], lazy["label"]),
    ):
        predicted = model.predict(lazy)
        assert predicted.divisions == lazy.divisions
        assert predicted.compute().to_dict() == dict(
            zip(frame.index, expected.predict(corpus[0]), strict=True)
        )
        probabilities = model.predict_proba(lazy["text"]).compute()
        assert list(probabilities.columns) == ["c0", "c1", "c2"]
        np.testing.assert_array_equal(probabilities, expected.predict_proba(corpus[0]))


def test_dask_bags(corpus, model_file):
    pairs = db.from_sequence(list(zip(*corpus, strict=True)), npartitions=3)
    records = pairs.map(lambda pair: {"text": pair[0], "label": pair[1]})
    expected = sc.load(model_file).predict(corpus[0]).tolist()
    for data in [(pairs,), (records,), (pairs.pluck(0), pairs.pluck(1))]:
        predicted = sc.SoftmaxClassifier().fit(*data).predict(pairs.pluck(0))
        assert predicted.npartitions == 3
        assert predicted.compute(scheduler="threads") == expected
    assert predicted.compute(scheduler="processes", num_workers=1) == expected


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_dask_arrays(kind):
    matrix, y = make_classification(300, 6, random_state=0)
    lazy = da.from_array(matrix, (70, 4))
    model, expected = kind().fit(lazy, y), kind().fit(matrix, y)
    np.testing.assert_array_equal(model.predict(lazy).compute(), expected.predict(matrix))
    np.testing.assert_allclose(
        model.predict_proba(lazy).compute(), expected.predict_proba(matrix), atol=1e-5
    )


def test_a_model_is_pickled_and_shared_by_threads(corpus, model_file):
    model = pickle.loads(pickle.dumps(sc.load(model_file)))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: model.predict_proba([text])[0], corpus[0]))
    np.testing.assert_array_equal(found, sc.load(model_file).predict_proba(corpus[0]))


def test_small_data_uses_no_disk_and_prints_nothing(corpus, tmp_path, capfd):
    assert sc.SoftmaxClassifier(work_dir="scratch").fit(*corpus).score(*corpus) > 0.9
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_texts_without_known_features(model_file):
    rows = sc.load(model_file).predictions(["", "  ", None, "unheard of", "w1"]).to_pylist()
    assert [row["known_features"] for row in rows] == [False] * 4 + [True]
    assert rows[0] == rows[1] == rows[2] == rows[3]
    assert 0 < rows[0]["probability"] < 1


def test_mistakes_in_use_are_explained(model_file):
    with pytest.raises(sc.DataError, match="not one string"):
        sc.load(model_file).predict("one text")
    with pytest.raises(sc.DataError, match="trained on text"):
        sc.load(model_file).predict([[1.0, 2.0]])
    with pytest.raises(sc.DataError, match="2 rows, but 1 labels"):
        sc.SoftmaxClassifier().fit(["a", "b"], ["x"])
    with pytest.raises(sc.OptionError, match="Did you mean 'label'"):
        sc.read("a.csv", lable="x")


def test_a_job_limits_the_blas_that_kernels_load_later():
    script = """
from threadpoolctl import threadpool_info
from streamclf.execution.runtime.blas import one_blas_thread
with one_blas_thread:
    import scipy.linalg.cython_blas
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"{1}\n"
