"""Probabilities on new data, and the rows that are held out to get them."""

import numpy as np
import pytest
from helpers import make_corpus
from sklearn.metrics import log_loss, roc_auc_score

import streamclf as sc
from streamclf.execution.softmax import holdout


@pytest.fixture
def as_if_large(monkeypatch):
    """So that the model is not trained again on the held-out rows."""
    monkeypatch.setattr(holdout, "SMALL_CORPUS", 0)


def both(train_data, **options):
    return (sc.SoftmaxClassifier(calibrate=c, **options).fit(*train_data) for c in (True, False))


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_loses_nothing_to_calibration(as_if_large, seed):
    labels = (np.arange(100_000) % 1500 == 0).astype(int)
    matrix = np.random.default_rng(0).normal(1.5 * labels[:, None], 1, (100_000, 4))
    models = both((matrix[:50_000], labels[:50_000]), seed=seed)
    calibrated, plain = (model.predict_proba(matrix[50_000:])[:, 1] for model in models)
    assert log_loss(labels[50_000:], calibrated) < 1.1 * log_loss(labels[50_000:], plain)
    assert roc_auc_score(labels[50_000:], calibrated) > roc_auc_score(labels[50_000:], plain) - 1e-3


@pytest.mark.parametrize("copies", [4, 100])
@pytest.mark.parametrize("large", [False, True])
def test_every_template_is_learned_and_believed(request, large, copies):
    if large:
        request.getfixturevalue("as_if_large")
    count, classes = 12_000 // copies, 60 if copies > 10 else 12_000 // copies
    texts, labels = [f"form{n} id{n} filed" for n in range(count)], np.arange(count) % classes
    model = sc.SoftmaxClassifier(epochs=5).fit(texts * copies, np.tile(labels, copies))
    assert model.score(texts, labels) == 1
    assert model.predict_proba(texts).max(axis=1).mean() > (0.9 if copies > 10 else 0.5)


def test_templates_stay_certain_beside_noise():
    random = np.random.default_rng(0)
    templates, noise = [f"form{n} filed" for n in range(100)], [f"once{n}" for n in range(3000)]
    labels = [*np.tile(np.arange(100) % 5, 30), *random.integers(0, 5, 3000)]
    model = sc.SoftmaxClassifier().fit(templates * 30 + noise, labels)
    assert model.predict_proba(templates).max(axis=1).mean() > 0.9
    assert model.predict_proba(["never seen"]).max() < 0.4


def test_words_seen_once_do_not_make_a_small_corpus_overconfident():
    def with_rare_words(rows, seed):
        texts, labels = make_corpus(rows, 3, words=6, signal=0.2, seed=seed)
        rare = [" ".join(f"s{seed}r{row}n{n}" for n in range(12)) for row in range(rows)]
        return [f"{a} {b}" for a, b in zip(texts, rare, strict=True)], labels

    model = sc.SoftmaxClassifier(holdout=0.3, char_ngrams="none").fit(*with_rare_words(3000, 0))
    texts, labels = with_rare_words(3000, 1)
    claimed = model.predict_proba(texts).max(axis=1).mean()
    assert claimed == pytest.approx(model.score(texts, labels), abs=0.03)


def test_a_small_update_keeps_the_calibration():
    hard = {"signal": 0.1, "vocabulary": 3000}
    calibrated, plain = both(make_corpus(6000, 20, **hard), term_weights="none")
    new, test = make_corpus(100, 20, seed=1, **hard), make_corpus(3000, 20, seed=2, **hard)
    updated = sc.SoftmaxClassifier(epochs=1).fit(*new, start_from=calibrated)
    errors = [m.evaluate(*test)["calibration_error"] for m in (updated, plain)]
    assert errors[0] < errors[1] / 2


def test_calibration_does_not_flatter_rows_of_unknown_classes():
    (texts, labels), test = (make_corpus(9000, 60, signal=0.5, seed=seed) for seed in (0, 1))
    calibrated, plain = both((texts[:7500], labels[:7500]), epochs=3, term_weights="none")
    # Each has a word of a known class, as a query about something related would.
    unknown = [f"{text} w{400 + row % 1000}" for row, text in enumerate(test[0][7500:])]
    sure = [(m.predict_proba(unknown).max(axis=1) > 0.8).mean() for m in (calibrated, plain)]
    known = test[0][:7500], test[1][:7500]
    assert calibrated.evaluate(*known)["log_loss"] < plain.evaluate(*known)["log_loss"]
    assert sure[0] < sure[1] + 0.2


def test_multilabel_probabilities_are_calibrated_end_to_end():
    def tagged(seed):
        texts, labels = make_corpus(4000, 30, signal=0.15, seed=seed)
        return texts, [[label, f"group{int(label[1:]) % 3}"] for label in labels]

    calibrated, plain = (m.evaluate(*tagged(1)) for m in both(tagged(0), term_weights="none"))
    assert calibrated["log_loss"] < plain["log_loss"]
    assert calibrated["calibration_error"] < 0.04


def test_a_handful_of_lucky_validation_rows_changes_little():
    labels = np.arange(2000) % 2
    matrix = np.random.default_rng(0).normal(0.5 * labels[:, None], 1, (2000, 2))
    plain = sc.SoftmaxClassifier(calibrate=False, holdout=0).fit(matrix, labels)
    lucky = np.flatnonzero(plain.predict(matrix) == labels)[:12]
    model = sc.SoftmaxClassifier().fit(matrix, labels, validation=(matrix[lucky], labels[lucky]))
    losses = [log_loss(labels, own.predict_proba(matrix)) for own in (model, plain)]
    assert losses[0] < 1.02 * losses[1]


def test_an_update_on_old_rows_does_not_become_overconfident():
    random = np.random.default_rng(0)
    labels = random.integers(300, size=6000)
    matrix = random.normal(size=(300, 24))[labels] + random.normal(size=(6000, 24))
    earlier = sc.SoftmaxClassifier().fit(matrix[:3000], labels[:3000])
    model = sc.SoftmaxClassifier().fit(matrix[:600], labels[:600], start_from=earlier)
    assert model.evaluate(matrix[3000:], labels[3000:])["calibration_error"] < 0.06
