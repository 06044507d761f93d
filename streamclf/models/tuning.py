"""The options that tuning tries, likeliest gains first."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamclf.models.descent import Problem, choose_recipe
from streamclf.options import SoftmaxOptions

Changes = dict[str, Any]

# Each takes the options now in force, with their defaults filled in, and proposes changes.
_FEATURE_MOVES: list[Callable[[Mapping[str, Any]], Changes]] = [
    lambda now: {"punctuation": not now["punctuation"]},
    lambda now: {"ngram_weight": 1.0} if now["ngrams"] > 1 else {},
    lambda now: {"char_ngrams": "2-5"} if not now["char_ngrams"] else {},
    lambda now: {"ngrams": 3} if now["ngrams"] == 2 else {},
    lambda now: {"min_df": 1} if not now["hash_bits"] else {},
    lambda now: {"ngram_weight": 0.35} if now["ngrams"] > 1 else {},
    lambda now: {"ngrams": 0, "ngram_weight": None, "char_ngrams": "1-3", "char_weight": 0.5},
    lambda now: {"char_weight": round(now["char_weight"] * 2, 3)} if now["char_ngrams"] else {},
    lambda now: {"char_weight": round(now["char_weight"] / 2, 3)} if now["char_ngrams"] else {},
    lambda now: {"char_ngrams": "2-3"} if now["char_ngrams"] else {},
    lambda now: {"char_ngrams": "1-2"},
    lambda now: {"term_frequency": "binary"},
    lambda now: {"ngrams": 1, "ngram_weight": None} if now["ngrams"] > 1 else {},
]
# Epochs and rate are multiples of their defaults, so that they carry over from a sample.
_TRAINING_MOVES: list[Callable[[Mapping[str, Any]], Changes]] = [
    lambda now: {"rate": now["rate"] * 0.6},
    lambda now: {"rate": now["rate"] * 1.6},
    lambda now: {"epochs": now["epochs"] * 2} if now["epochs"] < 4 else {},
    lambda now: {"l2": now["l2"] * 5 or 0.02},  # over the number of rows
]
MULTIPLES = {"rate": 1.0, "epochs": 1.0, "l2": 0.0}


def moves(is_text: bool) -> Iterator[Callable[[Mapping[str, Any]], Changes]]:
    """One sweep. The rate comes early, since it is cheap to try and every other choice feels it."""
    features = _FEATURE_MOVES if is_text else []
    yield from [
        *features[:2],
        *_TRAINING_MOVES[:2],
        *features[2:5],
        *_TRAINING_MOVES[2:],
        *features[5:],
    ]


def text_changes(changes: Changes) -> Changes:
    return {name: value for name, value in changes.items() if name not in MULTIPLES}


def training_changes(options: SoftmaxOptions, changes: Changes, problem: Problem) -> Changes:
    """The options that some multiples of the defaults come to."""
    chosen: Changes = {}
    if "epochs" in changes:
        chosen["epochs"] = round(choose_recipe(options, problem).epochs * changes["epochs"])
    if "rate" in changes:
        rate = choose_recipe(options.replace(**chosen), problem).rate * changes["rate"]
        chosen["rate"] = float(f"{rate:.3g}")
    if "l2" in changes:
        chosen["l2"] = float(f"{changes['l2'] / problem.rows:.2g}")
    return chosen
