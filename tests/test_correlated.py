import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import streamclf as sc

EXACT = {"holdout": 0, "epochs": 150, "calibrate": False}


def prices(rows=6000, columns=20, classes=2, noise=1.0, seed=0):
    """Columns that move together, and classes that follow their differences."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(rows, columns))
    effects = random.normal(size=(columns, classes)) * (np.arange(columns) < 4)[:, None]
    effects[:4] -= effects[:4].mean(axis=0)
    labels = (2 * own @ effects + random.gumbel(size=(rows, classes))).argmax(axis=1)
    return random.uniform(10, 500, (rows, 1)) + noise * own, labels


def best_accuracy(matrix, labels):
    solver = LogisticRegression(alpha=1e-9, solver="newton-cholesky")
    return solver.fit(matrix[:4000], labels[:4000]).score(matrix[4000:], labels[4000:])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("classes", "noise"), [(2, 1), (4, 0.02), (2, 10)])
def test_correlated_columns_converge(container, classes, noise):
    matrix, labels = prices(classes=classes, noise=noise)
    model = sc.SoftmaxClassifier().fit(container(matrix[:4000]), labels[:4000])
    accuracy = model.score(container(matrix[4000:]), labels[4000:])
    assert accuracy > best_accuracy(matrix, labels) - 0.015


def test_coefficients_are_for_standardised_columns_and_an_update_starts_from_them():
    matrix, labels = prices(classes=3)
    model = sc.SoftmaxClassifier().fit(matrix, labels)
    scores = StandardScaler().fit_transform(matrix) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(matrix), scores, atol=0.01)
    still = sc.SoftmaxClassifier(rate=1e-9, epochs=1)
    still.fit(matrix[:3000], labels[:3000], start_from=model)
    np.testing.assert_allclose(still.coef_, model.coef_, atol=0.01)


@pytest.mark.parametrize(("l1", "l2", "lanes"), [(0, 1e-6, 1), (4e-4, 0, 1), (4e-4, 1e-6, 2)])
def test_a_penalty_reaches_its_optimum(l1, l2, lanes):
    matrix, labels = prices(2000, 10, noise=3)
    model = sc.SoftmaxClassifier(l1=l1, l2=l2, lanes=lanes, **EXACT).fit(matrix, labels)
    rows, signs = StandardScaler().fit_transform(matrix), 2 * labels - 1
    # With two classes the weights are opposite, so their difference has half of the ridge.

    def objective(parts):
        """Of the positive and the negative parts of that difference, and the bias."""
        weights = parts[:10] - parts[10:20]
        margins = signs * (rows @ weights + parts[20])
        errors = -signs * special.expit(-margins) / len(rows)
        slope = errors @ rows + l2 / 2 * weights
        value = (
            np.logaddexp(0, -margins).mean() + l1 * parts[:20].sum() + l2 / 4 * weights @ weights
        )
        return value, np.r_[l1 + slope, l1 - slope, errors.sum()]

    limits = {"bounds": [(0, None)] * 20 + [(None, None)], "tol": 1e-15}
    best = optimize.minimize(objective, np.zeros(21), jac=True, **limits)
    [ours] = np.diff(model.coef_, axis=0)
    parts = np.r_[ours.clip(min=0), (-ours).clip(min=0), np.diff(model.intercept_)]
    assert objective(parts)[0] == pytest.approx(best.fun, rel=1e-3)
    assert np.array_equal(ours == 0, best.x[:10] == best.x[10:20])
    assert (ours == 0).any() == bool(l1)


def test_the_model_does_not_depend_on_blocks_or_threads(block_bytes):
    matrix, labels = prices()
    whole = sc.SoftmaxClassifier(workers=1, epochs=3).fit(matrix, labels)
    block_bytes(100_000)
    divided = sc.SoftmaxClassifier(workers=2, epochs=3).fit(matrix, labels)
    np.testing.assert_array_equal(whole.coef_, divided.coef_)


def test_few_sparse_rows_learn_as_dense_ones_do():
    labels = np.arange(900) % 2
    counts = np.random.default_rng(0).poisson(0.04 + 0.05 * labels[:, None], (900, 1500)) * 1.0
    for rows in (counts, sparse.csr_array(counts)):
        model = sc.SoftmaxClassifier().fit(rows[:300], labels[:300])
        assert model.score(rows[300:], labels[300:]) > 0.95


def test_a_sparse_column_far_from_zero():
    random = np.random.default_rng(0)
    years = random.normal(2010, 4, 2000)
    rows = sparse.hstack([years[:, None], sparse.random(2000, 50, 0.05, random_state=0)], "csr")
    assert sc.SoftmaxClassifier().fit(rows, years > 2011).score(rows, years > 2011) > 0.97
