import json
import pickle

import numpy as np
import pytest
from helpers import json_lines, make_corpus, write_jsonl
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as reference

import streamclf as sc
from streamclf.models.neighbors.search import search


def check_against_brute_force(distances, rows, exact, tolerance=1e-9):
    order = np.argsort(exact, axis=1, kind="stable")[:, : rows.shape[1]]
    np.testing.assert_allclose(
        distances, np.take_along_axis(exact, order, 1), rtol=tolerance, atol=tolerance
    )
    np.testing.assert_allclose(
        distances, np.take_along_axis(exact, rows, 1), rtol=tolerance, atol=tolerance
    )
    for own in zip(distances.tolist(), rows.tolist(), strict=True):
        assert list(zip(*own, strict=True)) == sorted(set(zip(*own, strict=True)))


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [
            ("euclidean", False),
            ("cosine", False),
            ("manhattan", False),
            ("euclidean", True),
            ("cosine", True),
        ]
    ),
    st.integers(1, 12),
    st.sampled_from([100, 700, 10**6]),
    st.integers(1, 3),
)
def test_neighbours_equal_brute_force(block_bytes, seed, form, k, size, workers):
    (metric, is_sparse), random = form, np.random.default_rng(seed)
    index, queries = (random.integers(-2, 3, (rows, 5)).astype(float) for rows in (60, 70))
    index[:, 0], queries[:, 0] = 1, 2  # so that every row has a direction
    convert = sparse.csr_matrix if is_sparse else np.asarray
    block_bytes(size)
    model = sc.KNeighborsClassifier(k=k, metric=metric, workers=workers).fit(
        convert(index), np.arange(60) % 2
    )
    distances, rows = model.kneighbors(convert(queries))
    exact = cdist(queries, index, metric.replace("manhattan", "cityblock"))
    check_against_brute_force(distances, rows, exact)
    if metric != "cosine":  # whole numbers, so ties are exact
        np.testing.assert_array_equal(rows, np.argsort(exact, axis=1, kind="stable")[:, :k])


def test_text_neighbours_equal_brute_force_at_any_chunk_size(block_bytes):
    (texts, labels), (queries, _) = make_corpus(1500, words=30), make_corpus(2500, words=30, seed=1)
    vectorizer = sc.Vectorizer().fit(texts)
    index, rows = (vectorizer.transform(each).astype(float) for each in (texts, queries))
    exact = reference.NearestNeighbors(metric="cosine").fit(index).kneighbors(rows, 15)
    whole = sc.KNeighborsClassifier().fit(texts, labels).kneighbors(queries)
    np.testing.assert_allclose(whole[0], exact[0], atol=1e-12)
    assert np.mean(whole[1] == exact[1]) > 0.999
    block_bytes(30_000)
    np.testing.assert_array_equal(
        sc.KNeighborsClassifier(workers=3).fit(texts, labels).kneighbors(queries), whole
    )


@pytest.mark.parametrize("offset", [1e9, [1e9, -1e9]])
def test_large_values_with_small_differences(offset):
    random = np.random.default_rng(0)
    index, queries = (
        random.normal(0, 1e-3, (n, 8)) + random.choice(np.ravel(offset), (n, 1)) for n in (300, 40)
    )
    model = sc.KNeighborsClassifier(k=4).fit(index, np.arange(300) % 2)
    check_against_brute_force(*model.kneighbors(queries), cdist(queries, index))


def test_row_numbers_past_32_bits():
    chunks = [(np.array([[0.0], [5.0]]), np.array([2**31, 2**40]))]
    assert search(np.array([[4.0]]), chunks, 2, "euclidean", 1).rows.tolist() == [[2**40, 2**31]]


@pytest.mark.parametrize("labels", [["ant", "zebra"], ["zebra", "ant"]])
def test_a_tied_vote_goes_to_the_nearer(labels):
    model = sc.KNeighborsClassifier(k=2).fit([[0.0], [3.0]], labels)
    assert model.predict([[2.0]]).tolist() == [labels[1]]
    assert model.predict_proba([[2.0]]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("size", [1, 50, 10_000])
def test_identical_rows_come_in_order_of_number(block_bytes, size):
    block_bytes(size)
    model = sc.KNeighborsClassifier(k=4).fit(["same words"] * 9, list("cbacbacba"))
    assert model.kneighbors(["same"])[1].tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(("vote", "weights"), [("majority", "uniform"), ("distance", "distance")])
def test_probabilities_are_vote_shares(vote, weights):
    random = np.random.default_rng(0)
    index, labels = random.normal(size=(200, 3)), random.integers(0, 3, 200)
    queries = np.vstack([random.normal(size=(50, 3)), index[:3]])
    theirs = reference.KNeighborsClassifier(7, weights=weights).fit(index, labels)
    ours = sc.KNeighborsClassifier(k=7, vote=vote).fit(index, labels)
    np.testing.assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9
    )


@pytest.mark.parametrize("options", [{}, {"hash_bits": 20}, {"metric": "euclidean"}])
def test_rows_with_nothing_in_common_do_not_vote(options):
    model = sc.KNeighborsClassifier(k=50, **options).fit(
        ["fox", "owl", "owl elk", ""], list("abbb")
    )
    assert model.kneighbors(["fox", "yak"])[1].tolist() == [[0, -1, -1, -1], [-1] * 4]
    assert model.predictions(["fox", "yak"]).to_pylist() == [
        {"label": "a", "probability": 1.0, "known_features": True},
        {"label": "b", "probability": 0.75, "known_features": False},
    ]


@pytest.mark.parametrize("hash_bits", [None, 24])
def test_unknown_words_set_a_query_apart(hash_bits):
    options = {"no_label": True, "ngrams": 1, "idf": "none", "hash_bits": hash_bits}
    sc.KNeighborsClassifier(**options).fit(["thanks", "other words"], output="m")
    queries = ["thanks", "thanks but bill me", "never seen"]
    distances, rows = sc.load("m").kneighbors(queries, k=1)
    assert distances.ravel() == pytest.approx([0, 0.5, np.inf], abs=1e-6)
    assert rows.ravel().tolist() == [0, 0, -1]
    assert sc.load("m", max_distance=0.4).kneighbors(queries, k=1)[1].ravel().tolist() == [
        0,
        -1,
        -1,
    ]


def test_queries_of_the_wrong_width_are_refused():
    model = sc.KNeighborsClassifier().fit(np.eye(3), [0, 1, 1])
    for queries in (np.eye(4), sparse.eye(2).tocsr()):
        with pytest.raises(sc.DataError, match="expecting 3 features"):
            model.predict(queries)


def test_the_commands(cli, tmp_path, block_bytes):
    block_bytes(60)
    path = write_jsonl(
        tmp_path / "a.jsonl",
        ["red fox", "no label", "red owl", "elk"],
        ["a", None, "b", "b"],
        key=list("wxyz"),
    )
    cli("train", path, "--classifier", "knn", "-k", 2, "--id", "key", "-o", "a.model")
    (tmp_path / "a.model").rename(tmp_path / "moved.model")
    rows = json_lines(cli("neighbors", "moved.model", path, "--id", "key").stdout)
    assert [row["key"] for row in rows] == list("wxyz")
    assert [(n["row"], n["id"], n["label"]) for n in rows[2]["neighbors"]] == [
        (2, "y", "b"),
        (0, "w", "a"),
    ]
    assert rows[1]["neighbors"] == []
    explained = json_lines(cli("explain", "moved.model", path).stdout)
    assert [row["neighbors"] for row in explained] == [row["neighbors"] for row in rows]


def test_several_values_of_k_come_from_one_search(cli, corpus_file, tmp_path):
    cli("train", corpus_file, "--classifier", "knn", "-o", "a.model")
    test = write_jsonl(tmp_path / "test.jsonl", *make_corpus(300, seed=1))
    together = json.loads(cli("evaluate", "a.model", test, "-k", "1,9", "--json").stdout)["by_k"]
    apart = [sc.load("a.model", k=k).score(sc.read(test)) for k in (1, 9)]
    assert [each["accuracy"] for each in together] == apart
    assert apart[0] < apart[1]


def test_a_damaged_chunk_is_an_error(corpus, tmp_path, block_bytes):
    block_bytes(10_000)
    model = sc.KNeighborsClassifier().fit(*corpus, output="a.model")
    file, prefix = model.model_.classifier.file, "classifier/2/"
    data = bytearray((tmp_path / "a.model").read_bytes())
    data[file.entries[prefix + "values"][2]] ^= 1
    (tmp_path / "a.model").write_bytes(data)
    with pytest.raises(sc.ModelError, match="damaged"):
        sc.load("a.model").predict(corpus[0][:1])


def test_an_index_without_an_output_lasts_as_long_as_its_model(corpus, corpus_file, tmp_path):
    model = sc.KNeighborsClassifier(work_dir="scratch").fit(sc.read(corpus_file))
    expected, copy = model.predict(corpus[0]).tolist(), pickle.loads(pickle.dumps(model))
    del model
    assert not list((tmp_path / "scratch").iterdir())
    assert copy.predict(corpus[0]).tolist() == expected
