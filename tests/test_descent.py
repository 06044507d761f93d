"""The mathematics of softmax regression."""

import numpy as np
import pytest
from helpers import make_corpus
from scipy import sparse
from scipy.special import expit, log_softmax, softmax
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import streamclf as sc
from streamclf.arrays import SparseRows
from streamclf.kernels.descent.lanes import Moved
from streamclf.kernels.descent.losses import Targets
from streamclf.models.linear.calibration import UNCALIBRATED, HeldOut, assess
from streamclf.models.linear.descent import Recipe
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import Layout, to_pairs
from streamclf.models.linear.losses import LOSSES
from streamclf.models.linear.merging import Penalty, Shard, merge
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import Team

SOFTMAX, SIGMOIDS = LOSSES["softmax"], LOSSES["sigmoids"]
EXACT = {"holdout": 0, "epochs": 300}


def padded(scores):
    return np.pad(np.float32(scores), [(0, 0), (0, -np.shape(scores)[1] % 16)])


def descend(model, rows, targets, recipe, threads):
    with Team(model, recipe, threads) as team:
        lesson = team.lesson(Examples(rows, targets, None, None), np.arange(len(targets.weights)))
        team.descend(lesson, (recipe.rate, recipe.rate), lambda rows: None)


def test_extreme_scores_give_exact_probabilities():
    probabilities = SOFTMAX.probabilities(padded([[-2000, -2001, -2002]]), 3, UNCALIBRATED)
    np.testing.assert_allclose(probabilities, [[0.665, 0.245, 0.090]], atol=5e-4)


@pytest.mark.parametrize("classes", [2, 16, 37])
def test_probabilities_equal_scipys(classes):
    scores = np.random.default_rng(0).normal(0, 6, (50, classes)).astype(np.float32)
    for loss, expected in [(SOFTMAX, softmax(scores, axis=1)), (SIGMOIDS, expit(scores))]:
        found = loss.probabilities(padded(scores), classes, UNCALIBRATED)
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-15)


@pytest.mark.parametrize("form", ["dense", "sparse", "tail"])
@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("classes", [3, 19])
def test_a_step_follows_the_finite_difference_gradient(form, independent, classes):
    random = np.random.default_rng(0)
    matrix = (random.normal(size=(6, 5)) * (random.random((6, 5)) < 0.7)).astype(np.float32)
    labels, row_weights = random.integers(0, classes, 6), random.uniform(0.5, 2, 6)
    layout = Layout.dense(5, classes)
    if form == "tail":
        layout = Layout.from_pairs(5, classes, 2, to_pairs(np.array([2, 4, 4]), [1, 0, 2]))
    start = random.normal(0, 0.3, layout.size) * (
        np.arange(layout.size) < layout.weight_count + classes
    )

    def loss(parameters):
        weights = np.zeros((5, classes))
        weights[: layout.head] = layout.matrix(parameters)
        tail = parameters[layout.head * classes : layout.weight_count]
        weights[layout.pairs() >> 32, layout.tail_classes] = tail
        scores = matrix @ weights + parameters[layout.weight_count :][:classes]
        total = np.logaddexp(0, scores).sum(1) if independent else np.logaddexp.reduce(scores, 1)
        return row_weights @ (total - scores[np.arange(6), labels])

    # With a huge accumulator, AdaGrad's step is the gradient times rate / sqrt(accumulator).
    model = Softmax(
        layout,
        np.float32(start),
        np.full(6, 1e10, np.float32),
        SIGMOIDS if independent else SOFTMAX,
    )
    rows = matrix if form == "dense" else SparseRows.from_scipy(sparse.csr_matrix(matrix))
    targets = Targets(np.arange(7), labels.astype(np.uint32), row_weights.astype(np.float32))
    recipe = Recipe(1, 1e5, 6, 1e10, np.mean(row_weights**2), 0.0, 0.0, 0.0)
    descend(model, rows, targets, recipe, threads=2)
    expected = [(loss(start + h) - loss(start - h)) / 2e-6 for h in np.eye(layout.size) * 1e-6]
    np.testing.assert_allclose(start - model.parameters, expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 16, 37])
@pytest.mark.parametrize("head", [500, 100])
def test_any_number_of_threads_gives_the_same_bits(classes, head):
    random = np.random.default_rng(0)
    rows = SparseRows.from_scipy(sparse.random(700, 500, 0.08, "csr", np.float32, 0))
    labels = random.integers(0, classes, 700, np.uint32)
    targets = Targets(np.arange(701), labels, np.ones(700, np.float32))
    tail = np.arange(head, 500)
    layout = Layout.from_pairs(500, classes, head, to_pairs(tail, tail % classes))
    results = set()
    for threads in (1, 2, 3, 7):
        model = Softmax(layout, np.zeros(layout.size, np.float32), np.ones(501, "f4"), SOFTMAX)
        descend(model, rows, targets, Recipe(1, 1.0, 24, 1, 0.1, 1e-3, 0, 0, 2.0), threads)
        assert model.parameters[: layout.weight_count].all()
        results.add(model.parameters.tobytes() + model.accumulators.tobytes())
    assert len(results) == 1


def test_a_margin_is_taken_off_the_true_score():
    layout, rows = Layout.dense(1, 2), SparseRows.from_scipy(sparse.csr_matrix([[1.0]]))
    model = Softmax(layout, np.zeros(layout.size, np.float32), np.full(2, 1e10, "f4"), SOFTMAX)
    targets = Targets(np.arange(2), np.zeros(1, np.uint32), np.ones(1, np.float32))
    descend(model, rows, targets, Recipe(1, 1e5, 1, 1e10, 0, 0, 0, 0, margin=3), threads=1)
    np.testing.assert_allclose(model.parameters[:2], [expit(3), -expit(3)], rtol=1e-4)


def test_a_huge_value_that_is_classified_right_moves_nothing():
    layout, rows = Layout.dense(1, 2), SparseRows.from_scipy(sparse.csr_matrix([[1e6]]))
    model = Softmax(layout, np.zeros(layout.size, np.float32), np.ones(2, "f4"), SOFTMAX)
    model.parameters[:2] = 1, -1
    targets = Targets(np.arange(2), np.zeros(1, np.uint32), np.ones(1, np.float32))
    descend(model, rows, targets, Recipe(1, 1, 1, 1, 0, 1e-3, 0, 0), threads=1)
    assert model.parameters[:2].tolist() == [1, -1]


def test_the_default_model_does_not_depend_on_the_workers():
    texts, labels = make_corpus(120_000)
    one, many = (sc.SoftmaxClassifier(workers=n, epochs=1).fit(texts, labels) for n in (1, 8))
    assert np.array_equal(one.coef_, many.coef_)


def test_a_merge_adds_up_small_changes_and_averages_finished_ones():
    growth = np.float32([1e-6, 1e4])  # of a rare feature's accumulator, and of a common one's
    lane = Moved(np.uint32([0, 2]), np.ones(2, np.float32), growth)
    merged, accumulators = np.zeros(3, np.float32), np.ones(3, np.float32)
    merge(Shard(np.arange(4), merged, accumulators, False), [lane] * 8, 1.0, Penalty())
    np.testing.assert_allclose(merged, [8, 0, 1], rtol=0.01)
    np.testing.assert_allclose(accumulators[::2], 1 + 8 * growth, rtol=1e-5)


def objective(model, matrix, labels, l1, l2, weights=None):
    log_probabilities = log_softmax(matrix @ model.coef_.T + model.intercept_, axis=1)
    losses = -log_probabilities[np.arange(len(labels)), np.searchsorted(model.classes_, labels)]
    penalty = l1 * np.abs(model.coef_).sum() + l2 / 2 * np.square(model.coef_).sum()
    return np.average(losses, weights=weights) + penalty


def exact_solver(rows, l1, l2, **options):
    return LogisticRegression(
        alpha=rows * (l1 + l2),
        l1_ratio=l1 / (l1 + l2),
        solver="saga",
        tol=1e-7,
        max_iter=5000,
        random_state=0,
        **options,
    )


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize(("l1", "l2"), [(0, 1e-2), (3e-3, 0), (2e-3, 2e-3)])
def test_text_reaches_scikit_learns_optimum(l1, l2, lanes):
    texts, labels = make_corpus(300, signal=0.15)
    ours = sc.SoftmaxClassifier(
        ngrams=1, term_weights="none", l1=l1, l2=l2, lanes=lanes, **EXACT
    ).fit(texts, labels)
    matrix = sc.Vectorizer(ngrams=1).fit_transform(texts).astype(float)
    theirs = exact_solver(300, l1, l2).fit(matrix, labels)
    best = objective(theirs, matrix, labels, l1, l2)
    assert objective(ours, matrix, labels, l1, l2) == pytest.approx(best, rel=1e-3)
    assert np.mean((ours.coef_ == 0) == (theirs.coef_ == 0)) > 0.99
    assert (ours.coef_ == 0).mean() > 0.5 if l1 else (ours.coef_ != 0).all()


@pytest.mark.parametrize("bias", [True, False])
def test_dense_rows_reach_scikit_learns_optimum(bias):
    matrix, labels = make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)
    ours = sc.SoftmaxClassifier(l2=1e-2, scale=False, bias=bias, **EXACT).fit(matrix, labels)
    theirs = exact_solver(400, 0, 1e-2, fit_intercept=bias).fit(matrix, labels)
    best = objective(theirs, matrix, labels, 0, 1e-2)
    assert objective(ours, matrix, labels, 0, 1e-2) == pytest.approx(best, rel=1e-3)
    assert ours.intercept_.any() == bias


def test_weight_three_equals_three_copies():
    matrix, labels = make_classification(200, 6, n_informative=4, n_classes=3, random_state=1)
    weights = np.where(np.arange(200) % 4, 1, 3) + 2 * (labels == 0)
    options = {"l2": 1e-2, "scale": False, **EXACT}
    weighted = sc.SoftmaxClassifier(**options).fit(matrix, labels, weights)
    copied = sc.SoftmaxClassifier(**options).fit(matrix.repeat(weights, 0), labels.repeat(weights))
    found, expected = (objective(m, matrix, labels, 0, 1e-2, weights) for m in (weighted, copied))
    assert found == pytest.approx(expected, rel=1e-3)


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    scores = random.normal(0, 1.5, (8000, 5))
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    targets = Targets(np.arange(8001), labels.astype(np.uint32), np.ones(8000, np.float32))
    calibration = assess(SOFTMAX, HeldOut.of(padded(3 * scores), 5, targets)).calibration
    found = SOFTMAX.probabilities(padded(3 * scores), 5, calibration)
    assert np.abs(found - softmax(scores, axis=1)).mean() < 0.01


def test_calibration_of_sigmoids_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 2, (8000, 5))
    truth = 1 / (1 + np.exp(-logits))
    present = random.random(truth.shape) < truth
    classes = present.nonzero()[1].astype(np.uint32)
    targets = Targets(np.append(0, present.sum(axis=1).cumsum()), classes, np.ones(8000, "f4"))
    distorted = padded(2 * logits - 1)
    calibration = assess(SIGMOIDS, HeldOut.of(distorted, 5, targets)).calibration
    found = SIGMOIDS.probabilities(distorted, 5, calibration)
    assert np.abs(found - truth).mean() < 0.015
