"""Neighbours for their own sake: no labels, the index's own rows, and a greatest distance."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import json_lines, make_corpus, write_jsonl
from scipy import sparse
from scipy.spatial.distance import cdist
from test_cluster import local_cluster

import streamclf as sc

TEXTS = ["red fox", "grey owl", "fox red", "", "red owl"]


def brute_force(exact, k, max_distance=None):
    exact = np.where(exact <= (np.inf if max_distance is None else max_distance), exact, np.inf)
    rows = np.argsort(exact, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(exact, rows, 1)
    return distances, np.where(np.isfinite(distances), rows, -1)


def near_copies(rows=400):
    """Texts, each followed by copies with more and more of its words replaced."""
    random, texts = np.random.default_rng(0), []
    for text in make_corpus(rows // 4, words=24, vocabulary=3000)[0]:
        words = text.split()
        for _ in range(4):
            texts.append(" ".join(words))
            for place in random.integers(0, len(words), random.integers(1, 5)):
                words[place] = f"w{random.integers(500)}"
    return texts


@pytest.mark.parametrize("max_distance", [None, 0, 2])
@pytest.mark.parametrize(
    ("metric", "convert"),
    [("euclidean", np.asarray), ("manhattan", np.asarray), ("euclidean", sparse.csr_matrix)],
)
@pytest.mark.parametrize(("size", "workers"), [(300, 1), (2000, 3), (10**6, 2)])
def test_own_neighbours_equal_brute_force(
    block_bytes, metric, convert, max_distance, size, workers
):
    rows = np.random.default_rng(0).integers(-1, 3, (90, 4)).astype(float)
    rows[20:30] = rows[5]  # more copies than places, so some rows do not find themselves
    block_bytes(size)
    model = sc.KNeighborsClassifier(k=4, metric=metric, no_label=True, workers=workers)
    found = model.fit(convert(rows)).kneighbors(max_distance=max_distance)
    exact = cdist(rows, rows, metric.replace("manhattan", "cityblock"))
    np.fill_diagonal(exact, np.inf)
    np.testing.assert_array_equal(found, brute_force(exact, 4, max_distance))


def test_own_rows_are_not_scaled_twice():
    rows = np.random.default_rng(0).normal(50, [1, 30], (40, 2))
    model = sc.KNeighborsClassifier(k=3, scale=True, no_label=True).fit(rows)
    np.testing.assert_array_equal(model.kneighbors(), np.array(model.kneighbors(rows, 4))[..., 1:])


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("max_distance", [0.1, 0.3, 0.48, 0.8])
def test_a_greatest_distance_loses_no_near_text(block_bytes, metric, max_distance):
    texts = near_copies()
    rows = sc.Vectorizer(ngrams=1).fit_transform(texts).toarray()
    block_bytes(20_000)
    model = sc.KNeighborsClassifier(k=2, ngrams=1, metric=metric, no_label=True).fit(texts)
    exact = cdist(rows, rows, metric)
    np.fill_diagonal(exact, np.inf)
    distances, found = model.kneighbors(max_distance=max_distance + (metric != "cosine") * 0.3)
    expected = brute_force(exact, 2, max_distance + (metric != "cosine") * 0.3)
    assert (found >= 0).sum() > 20
    np.testing.assert_allclose(distances, expected[0], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("max_distance", [0.02, 0.2, 0.45])
def test_a_greatest_distance_among_sparse_numbers_of_either_sign(scale, max_distance):
    random = np.random.default_rng(0)
    rows = random.normal(size=(700, 6)) * (random.random((700, 6)) < 0.6) * scale
    rows = rows[rows.any(axis=1) & ((rows != 0).sum(axis=1) > 1)].astype(np.float32)
    model = sc.KNeighborsClassifier(k=400, metric="cosine", no_label=True)
    model.fit(sparse.csr_matrix(rows[:400]))
    distances, _ = model.kneighbors(sparse.csr_matrix(rows[400:]), max_distance=max_distance)
    expected, _ = brute_force(cdist(rows[400:], rows[:400], "cosine"), 400, max_distance)
    np.testing.assert_allclose(distances, expected, atol=1e-12)


def test_a_distance_of_zero_finds_every_copy():
    texts = make_corpus(200, words=60)[0]
    copies = [" ".join(reversed(text.split())) for text in texts]
    model = sc.KNeighborsClassifier(k=2, ngrams=1, no_label=True, max_distance=0).fit(texts)
    assert model.kneighbors(copies)[1].tolist() == [[row, -1] for row in range(200)]


def test_only_near_rows_vote():
    model = sc.KNeighborsClassifier(k=3, max_distance=1).fit([[0.0], [5.0], [6.0]], list("abb"))
    model.save("m")
    assert sc.load("m").predictions([[1.0], [-9.0]]).select([0, 2]).to_pylist() == [
        {"label": "a", "known_features": True},
        {"label": "b", "known_features": False},
    ]
    assert model.kneighbors([[1.0]], max_distance=4)[1].tolist() == [[0, 1, -1]]
    assert model.max_distance == 1


def test_one_row_has_no_neighbours():
    model = sc.KNeighborsClassifier(no_label=True).fit([[1.0]])
    assert model.kneighbors()[1].shape == (1, 0)
    assert model.neighbors().to_pylist() == [{"row": 0, "neighbors": []}]


def test_the_commands(cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", TEXTS, ["a", None, "b", "b", "a"], key=list("vwxyz"))
    train = "train", path, "--classifier", "knn", "--id", "key", "--ngrams", 1
    cli(*train, "--no-label", "-o", "bare")
    rows = json_lines(cli("neighbors", "bare", "--max-distance", 0.1).stdout)
    assert [(row["row"], row["id"]) for row in rows] == list(enumerate("vwxyz"))
    assert rows[0]["neighbors"] == [{"row": 2, "id": "x", "distance": pytest.approx(0)}]
    assert [len(row["neighbors"]) for row in rows] == [1, 0, 1, 0, 0]
    leaks = json_lines(cli("neighbors", "bare", path, "--max-distance", 0.1).stdout)
    assert [len(row["neighbors"]) for row in leaks] == [2, 1, 2, 0, 1]
    cli("neighbors", "bare", "--max-distance", 0.1, "--shards", "-o", "shards.parquet")
    assert pq.read_table("shards.parquet").to_pylist() == rows
    cli("neighbors", "bare", "-o", "a.csv")
    cli("info", "bare")
    cli(*train, "--no-label", "--dry-run")

    cli(*train, "-o", "labelled")
    rows = json_lines(cli("neighbors", "labelled", "-k", 1).stdout)
    assert [(row["row"], row["label"]) for row in rows] == [(0, "a"), (2, "b"), (3, "b"), (4, "a")]
    assert [[n["label"] for n in row["neighbors"]] for row in rows] == [["b"], ["a"], [], ["a"]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict bare a.jsonl", "no labels to predict"),
        ("evaluate bare a.jsonl", "no labels to predict"),
        ("evaluate bare a.jsonl -k 1,2", "no labels to predict"),
        ("filter bare a.jsonl -o b.jsonl --keep a", "no labels to predict"),
        ("explain bare a.jsonl", "no labels to predict"),
        ("neighbors bare --text body", "--text needs DATA"),
        ("neighbors bare --max-distance -1", "at least 0"),
        ("train --class a=a.jsonl -o m --classifier knn --no-label", "exclude each other"),
        ("train a.jsonl -o m --no-label", "needs --classifier knn"),
        ("train a.jsonl -o m --classifier knn --no-label --label label", "exclude each other"),
        ("train a.jsonl -o m --classifier knn --no-label --vote distance", "needs labels"),
    ],
)
def test_refusals(cli, tmp_path, command, message):
    write_jsonl(tmp_path / "a.jsonl", TEXTS, list("ababa"))
    sc.KNeighborsClassifier(no_label=True).fit(TEXTS, output="bare")
    assert message in cli(*command.split(), status=1 if "predict" in message else 2).output


def test_an_index_without_labels_in_the_library():
    model = sc.KNeighborsClassifier(no_label=True).fit(TEXTS)
    expected = model.neighbors()
    for call in (model.predict, model.predict_proba):
        with pytest.raises(sc.ModelError, match="no labels"):
            call(TEXTS)
    with pytest.raises(sc.OptionError, match="exclude each other"):
        model.fit(TEXTS, list("ababa"))
    assert pickle.loads(pickle.dumps(model)).neighbors() == expected


def test_a_stored_index_without_labels_still_opens():
    model = sc.load(Path(__file__).parent / "saved/knn-no-label.model")
    assert model.kneighbors()[1].tolist() == [[2, -1], [-1, -1], [0, -1], [-1, -1], [-1, -1]]


def test_own_neighbours_on_a_cluster(cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", near_copies(2000), [None] * 2000, key=range(2000))
    with local_cluster(2) as cluster:
        remote = "--scheduler", cluster.scheduler_address, "--memory", "400MB"
        cli("train", path, "--classifier", "knn", "--no-label", "--id", "key", "-o", "m", *remote)
        for k in (3, 500):  # one block that the workers divide; and whole blocks for each
            command = "neighbors", "m", "--max-distance", 0.4, "-k", k
            assert cli(*command, *remote).stdout == cli(*command).stdout


def test_texts_that_differ_only_in_words_of_their_own_are_no_duplicates(monkeypatch):
    monkeypatch.setattr("streamclf.features.dictionary._SINGLETONS_UP_TO", 0)
    index = sc.KNeighborsClassifier(k=1, no_label=True).fit(["the qqa qqb", "the zza zzb"])
    assert index.kneighbors()[0].min() > 0.5


def test_a_stored_distance_is_shown_and_can_be_lifted(cli):
    index = sc.KNeighborsClassifier(no_label=True, k=3, max_distance=0.1)
    index.fit(["a b", "a c"]).save("index")
    assert "3 by cosine distance, within 0.1" in cli("info", "index").output
    assert "distance" not in cli("neighbors", "index").output
    assert "distance" in cli("neighbors", "index", "--max-distance", "inf").output
    assert index.kneighbors(k=1, max_distance=np.inf)[1].tolist() == [[1], [0]]
    assert "Use neighbors" in cli("explain", "index", status=1).output
