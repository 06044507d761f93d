"""Terms weighted by what they say about the class, and the defaults that follow the corpus."""

import numpy as np
import pytest
from helpers import make_corpus
from scipy.stats import entropy
from sklearn.preprocessing import normalize

import streamclf as sc
from streamclf.models.linear import layout

WORDS = {"ngrams": 1, "holdout": 0}


def expected_weights(texts, labels):
    present = (sc.Vectorizer(ngrams=1).fit_transform(texts) > 0).toarray()
    counts = np.stack([present[np.array(labels) == name].sum(0) for name in sorted({*labels})], 1)
    prior = np.unique(labels, return_counts=True)[1] / len(labels)
    return (entropy(counts + 4 * prior, np.tile(prior, (len(counts), 1)), axis=1) + 0.001) ** (
        1 / 3
    )


@pytest.mark.parametrize("workers", [1, 3])
def test_scores_follow_the_documented_formula(workers, block_bytes, tmp_path):
    block_bytes(4000)
    texts, labels = (part[:2400] for part in make_corpus(3000))
    texts = [f"{text} often{row % 2 * (row < 2000)}" for row, text in enumerate(texts)]
    sc.SoftmaxClassifier(workers=workers, **WORDS).fit(texts, labels, output="m")
    model, weights = sc.load("m"), expected_weights(texts, labels)
    np.testing.assert_allclose(model.model_.encoder.term_weights, weights, rtol=2e-3)
    rows = normalize(sc.Vectorizer(ngrams=1).fit_transform(texts).toarray() * weights)
    scores = rows @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(texts), scores, atol=0.02)


def test_terms_with_few_classes_are_exact_in_the_tail(monkeypatch):
    monkeypatch.setattr(layout, "_HEAD_BYTES", 1)
    texts, labels = make_corpus(3000, 150, vocabulary=30_000)
    model = sc.SoftmaxClassifier(epochs=1, memory="400MB", **WORDS).fit(texts, labels).model_
    assert model.classifier.layout.head < model.encoder.width / 2
    few = model.encoder.document_frequency <= layout.TAIL_CLASSES
    expected = expected_weights(texts, labels)
    np.testing.assert_allclose(model.encoder.term_weights[few], expected[few], rtol=3e-3)


def test_held_out_rows_do_not_vouch_for_themselves():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(0, 20_000, 30)) for _ in range(3000)]
    model = sc.SoftmaxClassifier(ngrams=1, holdout=0.3).fit(texts, random.integers(0, 2, 3000))
    assert max(epoch["accuracy"] for epoch in model.history_) < 0.56


def test_an_update_keeps_old_weights_and_weighs_new_terms(corpus):
    old = sc.SoftmaxClassifier(**WORDS).fit(*corpus)
    texts = [f"{text} only{label} everywhere" for text, label in zip(*corpus, strict=True)]
    new = sc.SoftmaxClassifier(holdout=0).fit(texts, corpus[1], start_from=old).model_.encoder
    known = old.model_.encoder.term_weights
    assert np.array_equal(new.term_weights[: len(known)], known)
    weights = dict(zip(new.name_columns(np.arange(new.width)), new.term_weights, strict=True))
    assert weights[f"only{corpus[1][0]}"] > 4 * weights["everywhere"]


def settled(texts, **options):
    model = sc.SoftmaxClassifier(epochs=1, **options).fit(texts, ["a", "b"] * (len(texts) // 2))
    own = model.model_.encoder.options
    return own.term_weights, own.punctuation, own.char_ngrams


def test_the_default_terms_follow_the_corpus_and_yield_to_the_user():
    short = ["is it here?", "it is here!"] * 5
    assert settled(short) == ("class", True, (2, 5))
    assert settled(["今天天气很好", "明天会下雨"] * 5) == ("class", True, ())
    assert settled(["word " * 60_000, "other " * 60_000] * 10) == ("class", True, ())
    assert settled(short, char_ngrams="none", punctuation=False) == ("class", False, ())
    assert settled(short, ngrams=1) == ("class", False, ())
    assert settled(short, term_weights="none") == ("none", False, ())
    assert "?" not in sc.Vectorizer().fit(short).get_feature_names_out()


def test_class_weights_are_refused_where_nothing_would_use_them(corpus):
    with pytest.raises(sc.OptionError, match="softmax only"):
        sc.KNeighborsClassifier(term_weights="class").fit(*corpus)
    with pytest.raises(sc.OptionError, match="softmax only"):
        sc.Vectorizer(term_weights="class").fit(corpus[0])
    with pytest.raises(sc.OptionError, match="term_weights"):
        sc.SoftmaxClassifier(term_weights="class").fit([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize(("rows", "is_kept"), [(2000, False), (800, True)])
def test_a_large_corpus_of_large_classes_drops_terms_of_two_documents(monkeypatch, rows, is_kept):
    monkeypatch.setattr("streamclf.features.dictionary._PAIRS_OF_DOCUMENTS_UP_TO", 1000)
    texts = ["twice thrice"] * 2 + ["thrice"] + [f"w{row % 2} usual" for row in range(rows)]
    model = sc.SoftmaxClassifier(ngrams=1).fit(texts, np.arange(len(texts)) % 2)
    encoder = model.model_.encoder
    terms = encoder.name_columns(np.arange(encoder.width))
    assert "thrice" in terms and ("twice" in terms) == is_kept
