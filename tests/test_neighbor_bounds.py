"""Dense searches that prune with sketches, and votes among very many classes."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamclf.arrays import offsets_of
from streamclf.kernels.search.nearest import NOBODY
from streamclf.models.answers import Distribution, Question, answer_from
from streamclf.models.neighbors import dense
from streamclf.models.neighbors.search import Neighbors, search
from streamclf.models.neighbors.voting import Priors, vote


@pytest.fixture
def sizes(monkeypatch):
    """The sizes of sketch that a search chose, which it does anew for each chunk."""
    chosen, cheapest = [], dense._Planner._cheapest

    def noting(*arguments):
        chosen.append(cheapest(*arguments))
        return chosen[-1]

    monkeypatch.setattr(dense._Planner, "_cheapest", noting)
    monkeypatch.setattr(dense, "_WORK_PER_SAMPLE", 0)
    return chosen


def few_factors(rows, noise=0.01):
    random = np.random.default_rng(0)
    factors = random.normal(size=(rows, 6)) @ random.normal(size=(6, 130))
    return factors + noise * random.normal(size=factors.shape)


def check_search(index, queries, metric="euclidean", within=np.inf):
    numbers = np.array_split(np.arange(len(index)), 7)
    chunks = [(index[own], own) for own in numbers]
    found = search(queries, chunks, 5, metric, index.shape[1], within, rows=10**9)
    exact = cdist(queries, index, metric)
    exact[~(exact < within)] = np.inf
    rows = np.argsort(exact, axis=1, kind="stable")[:, :5]
    distances = np.take_along_axis(exact, rows, 1)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-7)
    np.testing.assert_array_equal(found.rows, np.where(np.isfinite(distances), rows, NOBODY))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("noise", [0, 0.01, 0.5])
def test_sketches_lose_no_neighbour(sizes, metric, kind, noise):
    rows = few_factors(2200, noise).astype(kind)
    rows[1500:2000] = rows[:500]  # ties, between chunks that are searched in different ways
    rows[700] = 0
    check_search(rows[:2000], rows[2000:], metric)
    assert sizes[0] == 0 and all(sizes[3:])


@pytest.mark.parametrize(("scale", "offset"), [(1e-22, 0), (1e-30, 0), (1e18, 0), (1e-3, 1e9)])
@pytest.mark.parametrize("size", [0, 16, 64])
def test_extreme_values(monkeypatch, size, scale, offset):
    monkeypatch.setattr(dense._Planner, "_cheapest", lambda *_: size)
    rows = few_factors(700) * scale + offset
    check_search(rows[:500], rows[500:])


@pytest.mark.parametrize("size", [0, 16, 64])
def test_gaps_that_float32_cannot_tell_apart(monkeypatch, size):
    monkeypatch.setattr(dense._Planner, "_cheapest", lambda *_: size)
    rows = np.tile(few_factors(10, 0), (70, 1))
    rows += np.random.default_rng(1).normal(0, 1e-4, rows.shape)
    check_search(rows[:500], rows[500:])


def test_a_greatest_distance_prunes_from_the_start(sizes):
    rows = few_factors(1200)
    check_search(rows[:1000], rows[1000:], within=9)
    assert all(sizes)


def test_rows_without_structure_are_multiplied_whole(sizes):
    rows = np.random.default_rng(0).normal(size=(2200, 130))
    check_search(rows[:2000], rows[2000:])
    assert sizes == [0] * 7


def ballots(classes, queries=40, k=6):
    """Neighbours, some of them missing, with up to three labels each."""
    random = np.random.default_rng(0)
    found = np.arange(k) < random.integers(0, k + 1, (queries, 1))
    distances = np.where(found, np.sort(random.integers(0, 4, (queries, k))), np.inf)
    lists = [random.choice(classes, random.integers(4) * own, False) for own in found.ravel()]
    labels = offsets_of(list(map(len, lists))), np.concatenate(lists).astype(np.uint32)
    return Neighbors(distances, np.where(found, 0, NOBODY)), lists, labels


@pytest.mark.parametrize("floor", [None, 0, 0.25])
@pytest.mark.parametrize("top", [1, 4, 20])
def test_votes_answer_as_a_matrix_of_all_classes_does(top, floor):
    neighbors, lists, labels = ballots(9)
    priors = Priors.of([1, 5, 2, 5, 0, 9, 2, 7, 1], 20)
    shares, nearness = np.zeros((2, 40, 9))
    for place, own in enumerate(lists):
        query, rank = divmod(place, 6)
        for label in own:
            shares[query, label] += 1 / neighbors.found[query].sum()
            nearness[query, label] = max(nearness[query, label], 6 - rank)
    shares[~neighbors.found[:, 0]] = priors.shares
    whole = Distribution(slice(0, 40), shares, shares + 1e-6 * nearness, neighbors.found[:, 0])
    pairs = np.arange(80) // 2, np.random.default_rng(1).integers(0, 9, 80)
    question = Question(top, floor, pairs, absence=True, matrix=True)
    ours, expected = (
        vote(neighbors, labels, priors, 6, False, question),
        answer_from([whole], question),
    )
    for own, other in zip(ours, expected, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-9)


def test_a_million_classes_take_no_room_for_each_row():
    neighbors, lists, (offsets, classes) = ballots(10**6)
    copies = 5000  # a matrix of all their classes would take 1.6 TB
    many = Neighbors(*(np.tile(array, (copies, 1)) for array in neighbors))
    labels = offsets_of(np.tile(np.diff(offsets), copies)), np.tile(classes, copies)
    answers = vote(many, labels, Priors.of([1] * 10**6, 10**6), 1, False, Question())
    assert answers.classes.tolist() == [min(own, default=0) for own in lists[::6]] * copies
