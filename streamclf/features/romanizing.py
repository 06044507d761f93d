"""Spells whole texts in Latin letters, so that a name looks alike in any script and spacing."""

from functools import cache
from importlib.resources import files

import numpy as np

from streamclf.arrays import Array, Strings, offsets_of
from streamclf.features.tokens import Tokens
from streamclf.kernels.rows import take_strings
from streamclf.kernels.simd import WINDOW
from streamclf.kernels.text.unicode import SPACE


@cache
def _latin_letters() -> Strings:
    """Of each code point. The table ships in the package, so a model reads alike everywhere."""
    with (files(__package__) / "anyascii-0.3.3.npz").open("rb") as file, np.load(file) as saved:
        return Strings(offsets_of(saved["lengths"]), saved["letters"])


def _joined(parts: Strings, chosen: Array, offsets: Array) -> Strings:
    """String i is made of the parts `chosen[offsets[i] : offsets[i + 1]]`."""
    taken = take_strings(parts, chosen)
    return Strings(taken.offsets[offsets], taken.data)


def romanized(tokens: Tokens) -> Strings:
    """Each row as one word, laid out as `Tokens.spelling` is."""
    text = tokens.spelling_data[: tokens.spelling_offsets[-1] + 1].tobytes().decode()
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32).copy()
    words = _joined(_latin_letters(), points, np.flatnonzero(points == SPACE))
    offsets, letters = _joined(words, tokens.word_ids, tokens.offsets)
    spaces = np.append(offsets[:-1], np.full(WINDOW, offsets[-1]))
    return Strings(offsets + np.arange(len(offsets)), np.insert(letters, spaces, SPACE))
