"""From neighbours to probabilities. Only classes with a vote take room, however many there are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, offsets_of, owners_of
from streamclf.kernels.rows import take_segments
from streamclf.models.answers import SMALLEST_PROBABILITY, Answers, Question, stretches
from streamclf.models.neighbors.search import Neighbors


def _log_absence(shares: Array) -> Array:
    return np.log((1 - shares).clip(SMALLEST_PROBABILITY))


class Priors(NamedTuple):
    """The answer for a query without neighbours."""

    shares: Array  # of the training rows, by class
    ranking: Array  # classes, commonest first
    log_absence: float  # of all classes

    @classmethod
    def of(cls, rows: Sequence[int], total: int) -> Priors:
        shares = np.array(rows) / total
        return cls(shares, np.argsort(-shares, kind="stable"), _log_absence(shares).sum())


class _Shares(NamedTuple):
    """Of some queries' classes, in order of query and class."""

    cells: Array  # query * classes + class
    shares: Array
    first_ballots: Array  # a query's ballots are in order of distance


def _vote_weights(distances: Array, by_distance: bool) -> Array:
    """[queries, k], adding up to 1. Neighbours at distance 0 share a distance vote among them."""
    weights = np.isfinite(distances).astype(float)
    if by_distance:
        exact = distances < 1e-12
        weights = np.where(exact[:, :1], exact, 1 / np.maximum(distances, 1e-12))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _count(
    weights: Array, labels: Sequence[Array], informed: Array, priors: Priors, listed: int
) -> _Shares:
    """Every query gets at least `listed` classes: with no votes, or else with their priors."""
    (offsets, voted), classes = labels, len(priors.shares)
    voters, commonest = owners_of(offsets), priors.ranking[:listed]
    queries, known = np.arange(len(informed))[:, None], informed[:, None]
    spare = queries * classes + np.where(known, np.arange(listed), commonest)
    cells = np.append(voters // weights.shape[1] * classes + voted, spare)
    ballots = np.append(weights.ravel()[voters], np.where(known, 0, priors.shares[commonest]))
    cells, firsts, places = np.unique(cells, return_index=True, return_inverse=True)
    turns = np.append(voters, np.full(spare.size, weights.size))
    return _Shares(cells, np.bincount(places, ballots, len(cells)).clip(max=1), turns[firsts])


def _likeliest(own: _Shares, queries: int, classes: int, question: Question) -> list[Array]:
    """The lengths of the queries' lists, and their classes and probabilities."""
    owners = own.cells // classes
    # A tie goes to the class with the nearest voter, and then to the first class.
    order = np.lexsort((own.first_ballots, -own.shares.round(9), owners))
    starts = offsets_of(np.bincount(owners, minlength=queries))
    lengths = np.full(queries, min(question.top, classes))
    if question.floor is not None:
        likely = _reach(own.shares, question.floor)
        lengths = np.maximum(lengths, np.bincount(owners[likely], minlength=queries))
    listed = order[np.arange(len(order)) - starts[owners] < lengths[owners]]
    return [lengths, own.cells[listed] % classes, own.shares[listed]]


def _reach(shares: Array, floor: float) -> Array:
    return shares.astype(np.float32) >= np.float32(floor)


def _of_pairs(
    own: _Shares, informed: Array, priors: Priors, pairs: tuple[Array, Array], absence: bool
) -> list[Array]:
    (queries, asked), classes = pairs, len(priors.shares)
    cells = queries * classes + asked
    places = np.searchsorted(own.cells, cells).clip(max=len(own.cells) - 1)
    voted = np.where(own.cells[places] == cells, own.shares[places], 0)
    shares = np.where(informed[queries], voted, priors.shares[asked])
    if not absence:
        return [shares, np.empty(0)]
    of_all = np.bincount(own.cells // classes, _log_absence(own.shares), len(informed))
    distinct = np.unique(cells, return_index=True)[1]
    of_asked = np.bincount(queries[distinct], _log_absence(shares[distinct]), len(informed))
    return [shares, np.where(informed, of_all, priors.log_absence) - of_asked]


def _matrix(own: _Shares, informed: Array, priors: Priors) -> Array:
    matrix = np.zeros((len(informed), len(priors.shares)))
    matrix.ravel()[own.cells] = own.shares
    matrix[~informed] = priors.shares
    return matrix


def vote(
    neighbors: Neighbors,
    labels: tuple[Array, Array],
    priors: Priors,
    k: int,
    by_distance: bool,
    question: Question,
) -> Answers:
    """From the vote shares among the first `k` neighbours.

    `labels` is (offsets, classes), with one list for each place of `neighbors`, row after row.
    """
    places = np.arange(neighbors.rows.size).reshape(neighbors.rows.shape)[:, :k]
    classes, parts = len(priors.shares), []
    likely = 0 if question.floor is None else _reach(priors.shares, question.floor).sum()
    listed = min(max(question.top, likely), classes)
    rows, asked = question.pairs or np.empty((2, 0), np.int64)
    for stretch in stretches(len(places), places.shape[1] + listed):
        informed = neighbors.found[stretch, 0]
        weights = _vote_weights(neighbors.distances[stretch, :k], by_distance)
        voted = take_segments(labels[0], places[stretch].ravel(), labels[1])
        own = _count(weights, voted, informed, priors, listed)
        within = slice(*np.searchsorted(rows, [stretch.start, stretch.stop]))
        pairs = rows[within] - stretch.start, asked[within]
        parts.append(
            [
                *_likeliest(own, len(informed), classes, question),
                informed,
                *_of_pairs(own, informed, priors, pairs, question.absence),
                _matrix(own, informed, priors) if question.matrix else np.empty(0),
            ]
        )
    lengths, *rest = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Answers(offsets_of(lengths), *rest)
