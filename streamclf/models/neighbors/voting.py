"""From neighbours to probabilities."""

from collections.abc import Iterator

import numpy as np

from streamclf.arrays import Array, owners_of
from streamclf.kernels.rows import take_segments
from streamclf.models.answers import Distribution, stretches
from streamclf.models.neighbors.search import Neighbors


def _vote_weights(distances: Array, by_distance: bool) -> Array:
    """[queries, k], adding up to 1. Neighbours at distance 0 share a distance vote among them."""
    weights = np.isfinite(distances).astype(float)
    if by_distance:
        exact = distances < 1e-12
        weights = np.where(exact[:, :1], exact, 1 / np.maximum(distances, 1e-12))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def vote(
    neighbors: Neighbors, labels: tuple[Array, Array], priors: Array, k: int, by_distance: bool
) -> Iterator[Distribution]:
    """Vote shares among the first `k` neighbours; the `priors` for a query that has none.

    `labels` is (offsets, classes), with one list for each place of `neighbors`, row after row.
    """
    places = np.arange(neighbors.rows.size).reshape(neighbors.rows.shape)[:, :k]
    k, classes = places.shape[1], len(priors)
    for stretch in stretches(len(places), max(classes, k)):
        offsets, voted = take_segments(labels[0], places[stretch].ravel(), labels[1])
        voters, count = owners_of(offsets), stretch.stop - stretch.start
        cells = voters // k * classes + voted
        weights = _vote_weights(neighbors.distances[stretch, :k], by_distance).ravel()
        shares = np.bincount(cells, weights[voters], count * classes).reshape(count, classes)
        informed = neighbors.found[stretch, 0]
        shares = np.where(informed[:, None], shares, priors).clip(max=1)
        # A tie goes to the class with the nearest voter.
        nearness = np.zeros(count * classes)
        np.maximum.at(nearness, cells, k - voters % k)
        preference = shares.round(9) + nearness.reshape(shares.shape) * (1e-10 / k)
        yield Distribution(stretch, shares, preference, informed)
