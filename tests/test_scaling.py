import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

import streamclf as sc

CONTAINERS = pytest.mark.parametrize("container", [np.array, sparse.csr_array])


def linear_problem(rows=6000, columns=12, seed=0):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, columns))
    return matrix, matrix @ np.linspace(-2, 2, columns) + random.logistic(size=rows) > 0


def accuracy(matrix, labels, **options):
    half = len(labels) // 2
    model = sc.SoftmaxClassifier(**options).fit(matrix[:half], labels[:half])
    return model.score(matrix[half:], labels[half:])


def scaling_of(matrix, **options):
    labels = np.arange(matrix.shape[0]) % 2
    return sc.SoftmaxClassifier(epochs=1, **options).fit(matrix, labels).model_.encoder.scaling


def test_ordinary_columns_and_long_tails_are_only_standardised():
    random = np.random.default_rng(0)
    matrix = np.c_[random.normal(5, 3, (3000, 2)), random.lognormal(0, 1.5, (3000, 2))]
    expected = StandardScaler().fit_transform(matrix)
    np.testing.assert_allclose(scaling_of(matrix).apply(matrix), expected, atol=1e-5)


@CONTAINERS
@pytest.mark.parametrize("constant", [0.1, 1.7e9, 1700000000123456789.0])
def test_a_constant_column_does_no_harm(container, constant):
    matrix, labels = linear_problem(2000)
    widened = container(np.c_[matrix, np.full(2000, constant)])
    assert accuracy(widened, labels) == pytest.approx(accuracy(matrix, labels), abs=0.01)


def test_rounding_is_not_variation_but_seconds_among_billions_are():
    steps = np.arange(500) % 3
    matrix = np.c_[np.float32(7.3) + steps * np.spacing(np.float32(7.3)), 1.7e9 + steps]
    assert scaling_of(matrix).factor == pytest.approx([0, 1 / steps.std()])


@CONTAINERS
@pytest.mark.parametrize(("code", "share"), [(-999, 0.001), (9999, 0.02), (1e30, 0.01)])
def test_a_code_for_unknown_counts_as_missing(container, code, share):
    matrix, labels = linear_problem()
    unknown = np.random.default_rng(1).random(matrix.shape) < share
    expected = accuracy(np.where(unknown, np.nan, matrix), labels)
    coded = container(np.where(unknown, code, matrix))
    assert accuracy(coded, labels) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_stray_values_are_clipped_and_the_limits_are_saved(kind):
    matrix, labels = linear_problem(3000, 2)
    wild = matrix.copy()
    wild[[3, 50, 700], [0, 1, 1]] = 1e38, 3e7, -5e5
    kind(scale=True).fit(wild, labels).save("m")
    clean = kind(scale=True).fit(matrix, labels)
    assert np.mean(sc.load("m").predict(matrix) == clean.predict(matrix)) > 0.98
    assert np.array_equal(*(sc.load("m").predict_proba([[0, far]]) for far in (1e3, 1e9)))


@CONTAINERS
def test_rare_columns_are_not_blown_up(container):
    random = np.random.default_rng(0)
    used = random.random((2000, 300)) < 0.3 / np.arange(1, 301)
    used[0] = True
    assert scaling_of(container(used * 1.0)).factor == pytest.approx(1)
    assert scaling_of(container(used * 250.0)).factor == pytest.approx(1 / 250)
    terms = normalize(used * random.uniform(1, 9, 300))
    assert scaling_of(container(terms)).factor == pytest.approx(1)


@CONTAINERS
def test_scaling_is_the_same_however_the_rows_are_divided(container, block_bytes):
    matrix = linear_problem(20_000, 4)[0] * [1, 1e-3, 50, 1] + [0, 7, 1e4, 0]
    matrix[::97, 3] = np.arange(1e6, 1e6 + 207)
    whole = scaling_of(container(matrix)).pack()
    block_bytes(30_000)
    divided = scaling_of(container(matrix[::-1])).pack()
    assert "limits" in whole
    for name, array in whole.items():
        np.testing.assert_array_equal(array, divided[name])


@CONTAINERS
def test_scaling_follows_rows_that_come_one_at_a_time(container):
    matrix, labels = linear_problem(1200, 2)
    matrix = matrix * [1e-3, 1e4] + [0, 2e4 if container is np.array else 0]  # sparse: not centred
    matrix[70, 0] = -999
    model = sc.SoftmaxClassifier()
    for row in range(150):
        model.partial_fit(container(matrix[row : row + 1]), labels[row : row + 1], [False, True])
        if row == 75:
            model.save("m")
            model = sc.load("m")
    assert model.score(container(matrix[150:]), labels[150:]) > 0.76


def test_an_update_keeps_the_scaling_but_learns_a_column_that_was_constant():
    matrix, labels = linear_problem(2000, 2)
    before = sc.SoftmaxClassifier().fit(matrix * [1, 0], labels)
    after = sc.SoftmaxClassifier().fit(matrix * [2, 1e-4], labels, start_from=before)
    factors = [each.model_.encoder.scaling.factor for each in (before, after)]
    assert factors[1] == pytest.approx([factors[0][0], 1e4], rel=0.05)
