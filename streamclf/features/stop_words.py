"""Removes the words and phrases that the user has no use for."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from streamclf.arrays import Array, Strings, owners_of
from streamclf.errors import OptionError
from streamclf.features.tokens import Tokens, tokenise
from streamclf.kernels.hashing import GOLDEN
from streamclf.options import TextOptions


def english(keep_case: bool) -> list[str]:
    """Models of format 1 name this list and do not hold it, so its file must never change."""
    text = (files(__package__) / "english.txt").read_text("utf-8")
    return (f"{text} {text.title()} {text.upper()}" if keep_case else text).split()


def with_stop_words_read(options: TextOptions) -> TextOptions:
    """A model holds the words themselves, so that it depends on no file."""
    source = options.stop_words
    if not isinstance(source, str):
        return options
    if source.lower() == "english":
        return options.replace(stop_words=english(options.keep_case))
    try:
        lines = Path(source).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        message = f"--stop-words takes english, or a UTF-8 file of words: {error}"
        raise OptionError(message) from None
    return options.replace(stop_words=[line for line in lines if line.strip()[:1] not in ("", "#")])


def _run_prints(prints: Array, starts: Array, length: int) -> Array:
    total = prints[starts]
    for step in range(1, length):
        total = total * GOLDEN + prints[starts + step]
    return total


@cache
def _entries(options: TextOptions) -> dict[int, tuple[Array, Array]]:
    """By their number of tokens: the fingerprints of the entries' first tokens, and of them all."""
    tokens = tokenise(Strings.of(options.stop_words or ()), options)
    prints, lengths = tokens.prints[tokens.word_ids], np.diff(tokens.offsets)
    starts = {n: tokens.offsets[:-1][lengths == n] for n in set(lengths.tolist()) - {0}}
    return {n: (prints[own], _run_prints(prints, own, n)) for n, own in starts.items()}


def stopped_tokens(tokens: Tokens, options: TextOptions) -> Array:
    """bool [tokens]. An entry of several tokens, such as 可能, counts only as a whole."""
    stopped = np.zeros(len(tokens.word_ids), bool)
    for length, (firsts, wholes) in _entries(options).items():
        may_start = np.isin(tokens.prints, firsts)[tokens.word_ids]
        if length == 1:
            stopped |= may_start
            continue
        starts = np.flatnonzero(may_start)
        starts = starts[starts + length <= tokens.offsets[1:][owners_of(tokens.offsets)[starts]]]
        found = np.isin(_run_prints(tokens.prints[tokens.word_ids], starts, length), wholes)
        stopped[starts[found, None] + np.arange(length)] = True
    return stopped
