"""The options that turn text into terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from streamclf.errors import OptionError
from streamclf.options import values as v
from streamclf.options.group import Group, option
from streamclf.options.values import Path

PIECE_LENGTHS = 2, 5  # of runs of characters, unless the user names others


def _lengths_or_none(value: Any) -> tuple[int, ...]:
    return () if str(value).lower() in ("none", "()", "[]") else v.lengths(value)


@dataclass(frozen=True)
class TextOptions(Group):
    """Text features"""

    ngrams: int = option(2, v.whole(0, 7), "N", "Runs of up to N words; 0 for no words.")
    char_ngrams: tuple[int, ...] | None = option(
        None,
        _lengths_or_none,
        "MIN-MAX|none",
        "Also runs of characters within words. Default: for softmax on a small corpus.",
    )
    ngram_weight: float = option(0.6, v.real(0, 1e3, above=True), "X", "Weight of a run of words.")
    char_weight: float = option(
        0.25, v.real(0, 1e3, above=True), "X", "Weight of a run of letters."
    )
    romanize: bool | None = option(
        None,
        v.switch,
        "",
        "Cut --char-ngrams from the whole text in Latin letters. Default: for names.",
    )
    keep_case: bool = option(False, v.switch, "", "Tell upper from lower case.")
    punctuation: bool | None = option(
        None, v.switch, "", "Keep punctuation marks as tokens. Default: for softmax."
    )
    stop_words: str | tuple[str, ...] | None = option(
        None, v.word_list, "english|FILE", "Words to leave out."
    )
    min_df: int | None = option(None, v.whole(1), "N", "Keep terms in at least N documents.")
    max_df: float = option(1.0, v.real(0, 1, above=True), "SHARE", "Drop terms in more documents.")
    max_features: int | None = option(None, v.whole(1), "N", "Keep the N commonest terms.")
    hash_bits: int | None = option(None, v.whole(1, 30), "B", "Hash terms into 2^B columns.")
    term_frequency: str = option(
        "sublinear", v.one_of("sublinear", "count", "binary"), "NAME", "sublinear, count or binary."
    )
    idf: str = option(
        "documents",
        v.one_of("documents", "dictionary", "none"),
        "NAME",
        "D in ln(D/df)+1: documents, dictionary or none.",
    )
    term_weights: str | None = option(
        None,
        v.one_of("class", "none"),
        "class|none",
        "Weigh terms by what they say about the class. Default: for softmax.",
    )

    @property
    def implies_pieces(self) -> bool:
        """Whoever says how to treat runs of characters wants them."""
        is_weighed = any(each.name == "char_weight" for each in self.chosen())
        return self.char_ngrams is None and bool(self.romanize or is_weighed)

    def check(self) -> None:
        if not (self.char_ngrams or self.implies_pieces):
            if not self.ngrams:
                raise OptionError("--ngrams 0 leaves no features; add --char-ngrams.")
            self.refuse("needs --char-ngrams", "char_weight")
            if self.romanize:
                self.refuse("needs --char-ngrams", "romanize")
        if self.ngrams < 2:
            self.refuse("needs --ngrams 2 or more", "ngram_weight")
        if self.hash_bits:
            reason = "prunes the dictionary, and --hash-bits does without one"
            self.refuse(reason, "min_df", "max_df", "max_features")
            if self.idf == "dictionary":
                raise OptionError("--idf dictionary needs a dictionary; --hash-bits has none.")


class TextKeywords(TypedDict, total=False):
    ngrams: int
    char_ngrams: str | int | tuple[int, int] | None
    ngram_weight: float | None
    char_weight: float | None
    romanize: bool | None
    keep_case: bool
    punctuation: bool | None
    stop_words: Path | Iterable[str] | None
    min_df: int | None
    max_df: float
    max_features: int | None
    hash_bits: int | None
    term_frequency: Literal["sublinear", "count", "binary"]
    idf: Literal["documents", "dictionary", "none"]
    term_weights: Literal["class", "none"] | None
