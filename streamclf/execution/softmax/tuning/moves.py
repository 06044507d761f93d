"""The options that tuning tries, likeliest gains first."""

from collections.abc import Callable, Mapping
from typing import Any

from streamclf.models.linear.descent import Problem, choose_recipe
from streamclf.options import SoftmaxOptions

Changes = dict[str, Any]
Options = Mapping[str, Any]  # those now in force, with their defaults filled in
Move = Callable[[Options], Changes]

# Epochs and rate are multiples of their defaults, so that they carry over from a sample. Ridge is
# over the number of rows.
MULTIPLES = {"rate": 1.0, "epochs": 1.0, "l2": 0.0}


def _set(changes: Changes, only_if: Callable[[Options], Any] = lambda now: True) -> Move:
    return lambda now: changes if only_if(now) else {}


def _times(name: str, factor: float, only_if: Callable[[Options], Any] = lambda now: True) -> Move:
    return lambda now: {name: round(now[name] * factor, 3)} if only_if(now) else {}


def _has_runs(now: Options) -> bool:
    return now["ngrams"] > 1


def _has_characters(now: Options) -> bool:
    return bool(now["char_ngrams"])


# The rate comes early, since it is cheap to try and every other choice feels it.
_MOVES: dict[str, Move] = {
    "punctuation": lambda now: {"punctuation": not now["punctuation"]},
    "no term weights": _set({"term_weights": "none"}, lambda now: now["term_weights"] == "class"),
    "heavier runs": _set({"ngram_weight": 1.0}, _has_runs),
    "lower rate": _times("rate", 0.6),
    "higher rate": _times("rate", 1.6),
    "characters": _set({"char_ngrams": "2-5"}, lambda now: not _has_characters(now)),
    "no characters": _set({"char_ngrams": "none", "char_weight": None}, _has_characters),
    "triples": _set({"ngrams": 3}, lambda now: now["ngrams"] == 2),
    "terms seen once": _set({"min_df": 1}, lambda now: not now["hash_bits"]),
    "more epochs": _times("epochs", 2, lambda now: now["epochs"] < 4),
    "more ridge": lambda now: {"l2": now["l2"] * 5 or 0.02},
    "lighter runs": _set({"ngram_weight": 0.35}, _has_runs),
    "only characters": _set(
        {"ngrams": 0, "ngram_weight": None, "char_ngrams": "1-3", "char_weight": 0.5}
    ),
    "heavier characters": _times("char_weight", 2, _has_characters),
    "lighter characters": _times("char_weight", 0.5, _has_characters),
    "short characters": _set({"char_ngrams": "2-3"}, _has_characters),
    "shortest characters": _set({"char_ngrams": "1-2"}),
    "binary counts": _set({"term_frequency": "binary"}),
    "single words": _set({"ngrams": 1, "ngram_weight": None}, _has_runs),
}
_TRAINING_MOVES = ("lower rate", "higher rate", "more epochs", "more ridge")


def sweep(is_text: bool) -> list[Move]:
    return [move for name, move in _MOVES.items() if is_text or name in _TRAINING_MOVES]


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
