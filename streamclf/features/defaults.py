"""The text options that follow the job and the corpus, unless the user sets them."""

from collections.abc import Sequence

import numpy as np

from streamclf.errors import OptionError
from streamclf.features.encoder import Arrays, EncoderSpec, Totals
from streamclf.features.tokens import Tokens
from streamclf.kernels.text.unicode import UNSPACED
from streamclf.options import TextOptions
from streamclf.options.text import PIECE_LENGTHS

# Term weights tell SGD what it would otherwise need many rows to find out. Beyond this many it has
# them, and counting the classes, which one process does, would only hold a cluster up.
_MOST_ROWS_WEIGHED = 20_000_000
# Runs of characters let a rare word borrow from its relatives, for five times the work. In more
# text than this, most words are common enough to be learned on their own.
_MOST_TOKENS_PIECED = 1_000_000
_PIECE_WEIGHT = 0.4  # a word has some twenty runs, which together count for about twice as much
_PIECED_TOKEN_BYTES = 1500  # of the budget
# However large a corpus of names is, each of very many classes has too few words to learn from. A
# name's spelling is then the evidence, in whatever script and with whatever accents and spaces.
_MOST_TOKENS_IN_A_NAME, _MOST_TOKENS_OF_A_CLASS, _FEWEST_NAMED_CLASSES = 8, 100, 1000
# Two letters say nothing about so many classes, and together the runs should outweigh the words.
_NAME_PIECE_LENGTHS, _NAME_PIECE_WEIGHT = (3, 5), 2.0


def _count_unspaced(tokens: Tokens) -> Arrays:
    return {"tokens": np.array([np.count_nonzero((tokens.kinds == UNSPACED)[tokens.word_ids])])}


def _add(parts: Sequence[Arrays]) -> Arrays:
    return {"tokens": np.sum([part["tokens"] for part in parts], axis=0)}


def _is_spaced(totals: Totals) -> bool:
    """Where words are not, as in Chinese, pairs of characters are terms already."""
    return 2 * totals.summary(_count_unspaced, _add)["tokens"][0] < totals.entries


def _are_names(totals: Totals, classes: int) -> bool:
    most = min(_MOST_TOKENS_IN_A_NAME * totals.rows, _MOST_TOKENS_OF_A_CLASS * classes)
    return classes > _FEWEST_NAMED_CLASSES and totals.entries <= most


def _weight(text: TextOptions, default: float) -> float:
    return text.char_weight if "char_weight" in text.given else default


def _for_names(text: TextOptions) -> TextOptions:
    return text.replace(
        char_ngrams=text.char_ngrams or _NAME_PIECE_LENGTHS,
        char_weight=_weight(text, _NAME_PIECE_WEIGHT),
        romanize=text.romanize is not False,
        min_df=None if text.hash_bits else text.min_df or 1,  # a class may have a single row
    )


def may_add_terms(text: TextOptions) -> bool:
    """Whoever asks for plain TF-IDF, or for single words, gets just those."""
    return text.term_weights != "none" and text.ngrams > 1


def settled(text: TextOptions) -> TextOptions:
    """With whatever was left open turned off."""
    return text.replace(
        char_ngrams=text.char_ngrams or (PIECE_LENGTHS if text.implies_pieces else ()),
        romanize=bool(text.romanize),
        punctuation=bool(text.punctuation),
        term_weights=text.term_weights or "none",
    )


def with_defaults(spec: EncoderSpec, totals: Totals) -> TextOptions:
    text = spec.text
    if spec.for_distances and text.term_weights == "class":
        raise OptionError("--term-weights class applies to softmax only.")
    if spec.for_distances or spec.expects_more:
        return settled(text)
    if text.term_weights is None and totals.rows <= _MOST_ROWS_WEIGHED:
        text = text.replace(term_weights="class")
    if text.punctuation is None and may_add_terms(text):
        text = text.replace(punctuation=True)
    may_add_pieces = text.char_ngrams is None and may_add_terms(text)
    is_asked = (text.char_ngrams or text.implies_pieces) and text.term_weights != "none"
    if (may_add_pieces or is_asked) and _are_names(totals, spec.classes):
        return settled(_for_names(text))
    is_small = totals.entries <= min(_MOST_TOKENS_PIECED, spec.memory // _PIECED_TOKEN_BYTES)
    if may_add_pieces and is_small and _is_spaced(totals):
        text = text.replace(char_ngrams=PIECE_LENGTHS, char_weight=_weight(text, _PIECE_WEIGHT))
    return settled(text)
