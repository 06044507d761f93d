"""Writes the tokeniser's table of Unicode traits. Needs Python 3.13, NumPy and regex.

Saved models depend on the table, so a new table is a new tokeniser version beside the old one.
The layout is described by `UnicodeTable` in streamclf/kernels/text/unicode.py.
"""

import sys
import unicodedata

import numpy as np
import regex

SEPARATOR, LETTER, MARK, UNSPACED, EMOJI, IGNORED, PUNCTUATION = range(7)
UNSPACED_SCRIPTS = "Han Hiragana Katakana Yi Thai Lao Khmer Myanmar Tai_Le New_Tai_Lue Tai_Tham"
KINDS = [
    (SEPARATOR, "\u200b"),  # the zero-width space ends words in Thai and Khmer
    (IGNORED, r"\p{Default_Ignorable_Code_Point}"),
    (EMOJI, r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]"),
]
PATTERNS = [(kind, regex.compile(pattern)) for kind, pattern in KINDS]
IS_UNSPACED = regex.compile("|".join(rf"\p{{{name}}}" for name in UNSPACED_SCRIPTS.split()) + "|ー")
CHARACTERS = [chr(point) for point in range(0x110000)]


def kind_of(character):
    for kind, pattern in PATTERNS:
        if pattern.match(character):
            return kind
    category = unicodedata.category(character)
    if category[0] == "M":
        return MARK
    if category[0] == "L" and IS_UNSPACED.match(character):
        return UNSPACED
    if category[0] in "PS" and character != "_":
        return PUNCTUATION
    # Unassigned code points count as letters, so that scripts added later still give words.
    return LETTER if category[0] in "LN" or category == "Cn" or character == "_" else SEPARATOR


def replacement(character, keep_case):
    if "\uac00" <= character <= "\ud7a3":  # Hangul syllables would only be composed again
        return character
    if character == "İ" and not keep_case:  # plain folding would leave a dot on the i
        return "i"
    for _ in range(2):
        character = unicodedata.normalize("NFKD", character if keep_case else character.casefold())
    return character


def composition_pairs():
    pairs = {}
    for character in CHARACTERS:
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            pairs[int(parts[0], 16) << 21 | int(parts[1], 16)] = ord(character)
    return dict(sorted(pairs.items()))


def main(path):
    assert unicodedata.unidata_version == "15.1.0"
    pairs = composition_pairs()
    seconds = {pair & 0x1FFFFF for pair in pairs} | {*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)}
    common = [
        kind_of(character) | (point in seconds) << 3 | unicodedata.combining(character) << 4
        for point, character in enumerate(CHARACTERS)
    ]
    arrays = {"pairs": np.int64(list(pairs)), "composites": np.uint32(list(pairs.values()))}
    for name, keep_case in [("folded", False), ("cased", True)]:
        traits, simple, replacements = np.uint32(common), np.zeros(len(common), np.int32), []
        for point, character in enumerate(CHARACTERS):
            if (replaced := replacement(character, keep_case)) != character:
                traits[point] |= len(replaced) << 12 | len(replacements) << 17
                replacements += map(ord, replaced)
            result = ord(composed := unicodedata.normalize("NFC", replaced)[0])
            whole = composed == unicodedata.normalize("NFC", replaced)
            if whole and common[ord(replaced[0])] < 8 and common[result] not in (MARK, IGNORED):
                simple[point] = (result - point) << 4 | (common[result] & 7) << 1 | 1
        for part, values in [("traits", traits), ("simple", simple)]:
            starts = np.flatnonzero(np.diff(values, prepend=-2))
            arrays[f"{name}_{part}"] = values[starts]
            arrays[f"{name}_{part}_repeats"] = np.diff(starts, append=len(values)).astype(np.int32)
        arrays[f"{name}_replacements"] = np.uint32(replacements)
    np.savez_compressed(path, **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
