"""Softmax training as users meet it."""

import logging
import os

import numpy as np
import pytest
from helpers import make_corpus, write_jsonl
from scipy import sparse
from sklearn.datasets import make_classification

import streamclf as sc
from streamclf.execution.softmax import holdout
from streamclf.models.linear import layout

HARD = {"signal": 0.1, "vocabulary": 3000}


def test_forty_separable_rows_are_fitted_confidently():
    texts = [f"{word} item {n}" for word in ("good", "bad") for n in range(20)]
    labels = ["yes"] * 20 + ["no"] * 20
    model = sc.SoftmaxClassifier().fit(texts, labels)
    assert model.predict(texts).tolist() == labels
    assert model.predict_proba(texts).max(axis=1).min() > 0.9


def test_files_sorted_by_label_do_as_well_as_a_shuffled_copy(tmp_path, block_bytes):
    block_bytes(8000)
    (texts, labels), test = make_corpus(6000, **HARD), make_corpus(3000, seed=1, **HARD)
    for part in range(3):
        rows = slice(2000 * part, 2000 * (part + 1))
        write_jsonl(tmp_path / f"{part}.jsonl", texts[rows], labels[rows])
    order = np.random.default_rng(0).permutation(6000)
    shuffled = sc.SoftmaxClassifier(epochs=1).fit(np.array(texts)[order], np.array(labels)[order])
    as_sorted = sc.SoftmaxClassifier(epochs=1).fit(sc.read("*.jsonl"))
    assert as_sorted.model_.training["chunks"] > 8
    assert as_sorted.score(*test) == pytest.approx(shuffled.score(*test), abs=0.015)


@pytest.mark.parametrize("form", ["text", "dense", "multilabel"])
def test_lanes_lose_no_accuracy(form):
    if form == "dense":
        matrix, y = make_classification(
            12_000, 30, n_informative=10, n_redundant=15, n_classes=4, random_state=0
        )
        train, test = (matrix[:8000], y[:8000]), (matrix[8000:], y[8000:])
    else:
        train, test = make_corpus(8000, 8, **HARD), make_corpus(4000, 8, seed=1, **HARD)
    if form == "multilabel":
        train, test = ((texts, [[label] for label in labels]) for texts, labels in (train, test))
    one, many = (sc.SoftmaxClassifier(lanes=n, epochs=5).fit(*train).score(*test) for n in (1, 16))
    assert many > one - 0.01


def test_lanes_keep_what_one_of_them_learned_of_a_rare_term():
    """Each row has a term of three rows, which is right, and a common one, which often is not."""
    random = np.random.default_rng(0)
    terms = np.arange(12_000) % 3000
    labels = terms % 4
    hints = np.where(random.random(12_000) < 0.6, labels, random.integers(0, 4, 12_000))
    texts = [f"rare{term} hint{hint}" for term, hint in zip(terms, hints, strict=True)]
    options = {"ngrams": 1, "epochs": 3, "holdout": 0}
    one, many = (
        sc.SoftmaxClassifier(lanes=lanes, **options)
        .fit(texts[:9000], labels[:9000])
        .score(texts[9000:], labels[9000:])
        for lanes in (1, 16)
    )
    assert many > one - 0.02 > 0.9


def test_the_model_is_the_same_bit_for_bit_whatever_the_threads(corpus_file, tmp_path, block_bytes):
    block_bytes(9000)
    for workers, seed in [(1, 0), (3, 0), (3, 1)]:
        sc.SoftmaxClassifier(lanes=3, epochs=3, workers=workers, seed=seed).fit(
            sc.read(corpus_file), output=f"{workers}-{seed}"
        )
    assert (tmp_path / "1-0").read_bytes() == (tmp_path / "3-0").read_bytes()
    assert not np.array_equal(sc.load("3-0").coef_, sc.load("3-1").coef_)


def test_many_classes_use_a_sparse_tail_and_lose_little(monkeypatch):
    train, test = make_corpus(6000, 150), make_corpus(3000, 150, seed=1)
    dense = sc.SoftmaxClassifier(term_weights="none", epochs=4).fit(*train)
    monkeypatch.setattr(layout, "_HEAD_BYTES", 1)
    tailed = sc.SoftmaxClassifier(term_weights="none", epochs=4, lanes=2, memory="400MB").fit(
        *train
    )
    assert sparse.issparse(tailed.coef_)
    assert tailed.coef_.nnz < dense.coef_.size / 10
    assert tailed.score(*test) > dense.score(*test) - 0.02
    rows = sc.Vectorizer().fit(train[0]).transform(test[0][:50])
    expected = (rows @ tailed.coef_.T).toarray() + tailed.intercept_
    np.testing.assert_allclose(tailed.decision_function(test[0][:50]), expected, atol=1e-4)
    [explained] = tailed.explain(test[0][:1]).to_pylist()
    assert explained["score"] == pytest.approx(expected[0].max(), abs=1e-4)

    before = tailed.score(*test)
    tailed.partial_fit(["brand new words"] * 30, ["a new class"] * 30)
    assert tailed.predict(["brand new"]).tolist() == ["a new class"]
    assert tailed.score(*test) > before - 0.02


def test_extreme_input_gives_a_finite_model_or_names_the_cause(corpus):
    texts, labels = ["spam " * 1_000_000, *corpus[0][1:]], corpus[1]
    model = sc.SoftmaxClassifier(rate=1e6, epochs=2, term_frequency="count").fit(texts, labels)
    assert np.isfinite(model.predict_proba(texts[:5])).all()
    with pytest.raises(sc.OptionError, match="`rate` must be"):
        sc.SoftmaxClassifier(rate=1e30).fit(*corpus)
    for weight in (np.inf, -1, np.nan):
        with pytest.raises(sc.DataError, match="row 1: the weight"):
            sc.SoftmaxClassifier().fit(["a", "b"], ["x", "y"], [1, weight])
    with pytest.raises(sc.DataError, match="scale"):
        sc.SoftmaxClassifier(scale=False).fit([[1e30], [-1e30]], [0, 1])


def test_ids_are_no_labels_in_an_update_or_a_stream(corpus):
    texts, ids = corpus[0][:50], [f"id{n}" for n in range(50)]
    model = sc.SoftmaxClassifier().fit(texts, ["a", "b"] * 25)
    with pytest.raises(sc.DataError, match="unique ids"):
        sc.SoftmaxClassifier().fit(texts, ids, start_from=model)
    with pytest.raises(sc.DataError, match="unique ids"):
        sc.SoftmaxClassifier(online=True, save_every=10).fit(texts, ids, output="live.model")
    assert not os.path.exists("live.model")
    assert len(sc.SoftmaxClassifier().fit(texts[:5], ids[:5], start_from=model).classes_) == 7


def test_a_remembered_separator_leaves_no_spaces():
    rows = sc.read(
        [{"text": "x", "label": "a; b"}, {"text": "y", "label": "a"}], label_separator=";"
    )
    model = sc.SoftmaxClassifier().fit(rows).partial_fit(["z"], ["b; c"])
    assert model.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("labels", "cause"), [(range(50), "unique ids"), (["a"] * 50, "one class only")]
)
def test_a_wrong_label_column_is_refused(labels, cause):
    with pytest.raises(sc.DataError, match=cause):
        sc.SoftmaxClassifier().fit(["some text"] * 50, list(labels))


def test_labels_come_back_as_written(tmp_path, caplog):
    names = [
        "home garden",
        "a,b",
        "NA",
        "null",
        "01",
        "1",
        "1.1",
        "1.10",
        "-1",
        "9000000000",
        "é",
        "spam",
        "Spam",
    ]
    texts = [f"word{n}" for n in range(len(names))]
    path = write_jsonl(
        tmp_path / "a.jsonl",
        texts * 3 + ["word5", "word10", "word11"],
        names * 3 + [1, "e\u0301", " spam "],
    )
    model = sc.SoftmaxClassifier().fit(sc.read(path))
    assert sorted(model.classes_) == sorted(names)
    assert model.predict(texts).tolist() == names
    assert "differ only in case" in caplog.text


@pytest.mark.parametrize("small_up_to", [10**6, 0])
def test_a_class_seen_only_in_the_last_row_is_learned(monkeypatch, small_up_to):
    monkeypatch.setattr(holdout, "SMALL_CORPUS", small_up_to)
    texts, labels = make_corpus(3000)
    model = sc.SoftmaxClassifier().fit([*texts, "quokka quest"], [*labels, "rare"])
    assert model.predict(["quokka quest"]).tolist() == ["rare"]
    assert bool(model.model_.training["rows_held_out"]) == (not small_up_to)


def test_a_small_corpus_is_trained_on_all_its_rows(corpus):
    watched, plain = (
        sc.SoftmaxClassifier(holdout=h, early_stopping=False).fit(*corpus) for h in (0.1, 0)
    )
    assert watched.history_ and not plain.history_
    np.testing.assert_array_equal(watched.coef_, plain.coef_)


def test_duplicates_stay_on_one_side():
    random = np.random.default_rng(0)
    texts = [f"unique{n}" for n in range(1000)]
    model = sc.SoftmaxClassifier().fit(texts * 3, random.integers(0, 2, 1000).tolist() * 3)
    assert max(epoch["accuracy"] for epoch in model.history_) < 0.7


def test_training_stops_when_validation_loss_rises(caplog):
    caplog.set_level(logging.INFO)
    texts, labels = make_corpus(2000, 2, signal=0.1, vocabulary=50_000)
    noisy = np.where(np.random.default_rng(0).random(2000) < 0.25, labels[::-1], labels)
    validation = make_corpus(2000, 2, signal=0.1, vocabulary=50_000, seed=1)
    model = sc.SoftmaxClassifier(epochs=30, rate=1).fit(texts, noisy, validation=validation)
    assert model.model_.training["epochs"] < len(model.history_) < 30
    kept = model.history_[model.model_.training["epochs"] - 1]
    assert model.evaluate(*validation)["log_loss"] == pytest.approx(kept["loss"], rel=1e-4)


def test_a_sample_is_seeded(corpus):
    rows = [
        sc.SoftmaxClassifier(sample=0.3, seed=s).fit(*corpus).model_.training["rows"]
        for s in (0, 0, 1)
    ]
    assert rows[0] == rows[1] != rows[2]
    assert 220 < rows[0] < 320


@pytest.mark.parametrize("class_weight", ["balanced", {1: 20}])
def test_class_weights_raise_the_rare_classs_recall(class_weight):
    matrix, y = make_classification(4000, weights=[0.96], class_sep=0.5, random_state=0)
    plain, weighted = (
        sc.SoftmaxClassifier(class_weight=w).fit(matrix, y) for w in (None, class_weight)
    )
    assert weighted.predict(matrix)[y == 1].mean() > plain.predict(matrix)[y == 1].mean() + 0.3


def test_scaling_makes_units_irrelevant_and_fills_missing_values():
    matrix, y = make_classification(600, 5, random_state=0)
    moved = matrix * [1e-4, 1, 1e6, 1, 1] + [0, 1e9, 0, 0, 0]
    one, other = (sc.SoftmaxClassifier(holdout=0).fit(rows, y) for rows in (matrix, moved))
    np.testing.assert_allclose(one.predict_proba(matrix), other.predict_proba(moved), atol=1e-3)
    np.testing.assert_allclose(
        one.predict_proba([[np.nan] * 5]), one.predict_proba([matrix.mean(0)]), atol=1e-6
    )


def test_sparse_columns_are_divided_by_the_size_of_their_values():
    matrix = sparse.random(300, 4, 0.4, "csr", random_state=0) * sparse.diags([1e-3, 1, 1e4, 5])
    model = sc.SoftmaxClassifier().fit(matrix, matrix[:, 0].toarray().ravel() > 0)
    sizes = np.sqrt(np.square(matrix.toarray()).sum(axis=0) / matrix.getnnz(axis=0))
    expected = matrix.toarray() / sizes @ np.diff(model.coef_, axis=0)[0]
    np.testing.assert_allclose(
        model.decision_function(matrix), expected + np.diff(model.intercept_), atol=1e-3
    )


def test_validation_files_on_the_command_line(cli, corpus_file, tmp_path):
    path = write_jsonl(tmp_path / "v.jsonl", *make_corpus(300, seed=1))
    cli("train", corpus_file, "--validation", path, "-o", "m", "--no-early-stopping")
    model = sc.load("m")
    assert model.history_[-1]["loss"] == pytest.approx(
        model.evaluate(sc.read(path))["log_loss"], rel=1e-3
    )


def test_multilabel_neighbours_vote_for_each_label():
    rows, lists = [[0.0], [1.0], [2.0], [9.0]], [["a", "b"], ["a"], [], ["c"]]
    model = sc.KNeighborsClassifier(k=3).fit(rows, lists)
    np.testing.assert_allclose(model.predict_proba([[0.5]]), [[2 / 3, 1 / 3, 0]])
    assert model.predict([[0.5]]).tolist() == [["a"]]


def test_multilabel():
    texts, labels = make_corpus(1500, 4, signal=0.6)
    texts = [f"{text} urgent" if n % 3 == 0 else text for n, text in enumerate(texts)]
    lists = [[label, "urgent"] if n % 3 == 0 else [label] for n, label in enumerate(labels)]
    model = sc.SoftmaxClassifier().fit([*texts, "nothing"], [*lists, []])
    assert model.classes_.tolist() == ["c0", "c1", "c2", "c3", "urgent"]
    assert (
        np.mean(
            [sorted(found) == own for found, own in zip(model.predict(texts), lists, strict=True)]
        )
        > 0.97
    )
    assert model.predict_proba(texts[:1]).sum() > 1.5


def test_partial_fit_learns_batch_by_batch():
    (texts, labels), test = make_corpus(3000), make_corpus(600, seed=1)
    model = sc.SoftmaxClassifier().partial_fit(texts[:5], labels[:5], classes=["c0", "c1"])
    for part in range(6):
        model.partial_fit(texts[part::6], labels[part::6])
    assert model.classes_.tolist() == ["c0", "c1", "c2"]
    assert model.score(*test) > 0.95


def test_training_continues_with_new_terms_and_classes(cli, corpus, model_file, tmp_path):
    texts, labels = corpus[0][::9] + ["brand new words"] * 30, corpus[1][::9] + ["added"] * 30
    cli(
        "train",
        write_jsonl(tmp_path / "new.jsonl", texts, labels),
        "--from",
        model_file,
        "-o",
        "next.model",
    )
    model, earlier = sc.load("next.model"), sc.load(model_file)
    assert model.predict(["brand new"]).tolist() == ["added"]
    assert model.score(*corpus) > 0.97
    assert model.model_.encoder.documents == 900 + 130
    assert (
        model.model_.encoder.keys[: earlier.coef_.shape[1]].tolist()
        == earlier.model_.encoder.keys.tolist()
    )


def test_a_model_shrinks_to_a_size(tmp_path):
    train, test = make_corpus(4000, **HARD), make_corpus(2000, seed=1, **HARD)
    whole = sc.SoftmaxClassifier().fit(*train, output="whole.model")
    small = sc.SoftmaxClassifier(max_model_size="40kB").fit(*train, output="small.model")
    assert 38_000 < (tmp_path / "small.model").stat().st_size <= 40_000
    assert (tmp_path / "whole.model").stat().st_size > 400_000
    assert small.score(*test) > whole.score(*test) - 0.01
    np.testing.assert_array_equal(
        sc.load("small.model").predict_proba(test[0]), small.predict_proba(test[0])
    )
