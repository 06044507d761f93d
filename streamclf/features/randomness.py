"""Seeded random choices that depend on a row or key alone, and so not on how work is divided."""

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels import hashing


def scramble(values: Array, seed: int) -> Array:
    """Distinct integers as distinct, evenly spread uint64 keys."""
    mixed = np.empty(len(values), np.uint64)
    hashing.mix_all(values.astype(np.uint64), np.uint64(seed), mixed)
    return mixed


def is_among(prints: Array, share: float, seed: int) -> Array:
    """A seeded share of fingerprints. A smaller share is part of a larger one."""
    if share >= 1:
        return np.ones(len(prints), bool)
    return scramble(prints, seed) < np.uint64(share * 2**64)
