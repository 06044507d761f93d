import unicodedata

import mmh3
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from streamclf.arrays import Strings
from streamclf.features.terms import count_terms
from streamclf.features.tokens import tokenise
from streamclf.options import TextOptions

UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]&&\p{L}]"
EMOJI = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]"
LETTER = rf"[[\p{{L}}\p{{N}}_]--{UNSPACED}--{EMOJI}]"
TOKEN = regex.compile(rf"(?V1){EMOJI}|{UNSPACED}\p{{M}}*|{LETTER}(?:{LETTER}|\p{{M}})*")
ALPHABET = (
    "abcXYZ019_ .,'\n\t\0éÉñßẞǆǅ½²ﬁＳ\u00a0\u0301\u0323\u0308\u0327ΣςΐЙйё한국\u1100\u1161\u11a8"
    "किताबक़्ে\u09be电池很かがカ\u3099ーﾊﾟสวัสดีน้ำ👍🏽❤\u200d\ufe0f\u00adệﷺ㌀"
)


def oracle(text):
    text = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", text)
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).casefold()
    return TOKEN.findall(unicodedata.normalize("NFC", text))


def tokens_of(*texts, **options):
    tokens = tokenise(Strings.of(texts), TextOptions(**options))
    spelled = tokens.spelling.to_arrow().to_pylist()
    words = [spelled[word][1:] for word in tokens.word_ids]
    return [words[a:b] for a, b in zip(tokens.offsets, tokens.offsets[1:], strict=False)]


@given(st.lists(st.text(ALPHABET, max_size=30) | st.text("ab Z.", max_size=700), max_size=6))
def test_tokens_equal_those_of_a_plain_python_tokeniser(texts):
    texts += ["the last bytes of a batch take another path " * 2]
    assert tokens_of(*texts) == [oracle(text) for text in texts]


# Capitals, letters that change their length as they fold, and letters of three and four bytes.
LETTERS = st.text("жЖéÉΣⱥȺẠạ한𐐀 a" * 3 + "ß’\u0301电", min_size=40, max_size=200)


@given(st.lists(LETTERS, max_size=4))
def test_long_runs_of_other_letters_equal_those_of_a_plain_python_tokeniser(texts):
    texts += ["Жé" * 70 + "\u0301 the last bytes of a batch take another path " * 2]
    assert tokens_of(*texts) == [oracle(text) for text in texts]


PLAIN = st.text(st.characters(max_codepoint=127), max_size=150)


@given(st.lists(PLAIN | st.text("e=<\u0301\u0338é电 ’", max_size=3), max_size=8), st.booleans())
def test_marks_are_found_as_a_plain_python_tokeniser_finds_them(parts, keep_case):
    text = "x" + "".join(parts).replace("电", "电.")  # a space after it would be a mark
    folded = unicodedata.normalize("NFC", text if keep_case else text.lower())
    expected = regex.findall(TOKEN.pattern + r"|[\p{P}\p{S}]", folded)
    found = tokens_of(text, "after it " * 9, text, keep_case=keep_case, punctuation=True)
    assert found[0] == found[2] == expected


@pytest.mark.parametrize("pattern", ["w{} ", "{}" + "x" * 200 + " ", "ﷺ{}"])
def test_text_with_more_words_or_letters_than_usual_finds_room(pattern):
    texts = ["".join(map(pattern.format, range(row, 60_000, 30))) for row in range(30)]
    tokens = tokenise(Strings.of(texts), TextOptions())
    words = [word[1:] for word in tokens.spelling.to_arrow().to_pylist()]
    assert [words[word] for word in tokens.word_ids] == " ".join(
        map(" ".join, map(oracle, texts))
    ).split()
    assert len(set(words)) == len(words)


def test_a_long_text_is_folded_the_same_in_every_stretch():
    text = ("plain words " * 30 + "Café’s e\u0301 电池 ") * 20
    assert tokens_of(text) == [oracle(text)]


@given(st.text(max_size=60), st.booleans(), st.booleans())
def test_any_text_gives_valid_tokens(text, keep_case, punctuation):
    [tokens] = tokens_of(text, keep_case=keep_case, punctuation=punctuation)
    assert all(token and " " not in token for token in tokens)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("किताब सस्ती है", ["किताब", "सस्ती", "है"]),
        ("vitamin C 👍👎", ["vitamin", "c", "👍", "👎"]),
        ("iPhone电池2个", ["iphone", "电", "池", "2", "个"]),
        ("İstanbul don´t", ["istanbul", "don", "t"]),
        ("a" + "\u0301" * 100, ["á" + "\u0301" * 99]),
    ],
)
def test_examples(text, expected):
    assert tokens_of(text) == [expected]


@pytest.mark.parametrize(
    "pair",
    [
        ("résumé", "re\u0301sume\u0301"),
        ("ＳＡＬＥ", "sale"),
        ("STRASSE", "straße"),
        ("a\u00a0b", "a b"),
    ],
)
def test_spellings_of_one_word_agree(pair):
    one, other = tokens_of(*pair)
    assert one == other


def test_case_and_punctuation_can_be_kept():
    assert tokens_of("Élan, US!", keep_case=True) == [["Élan", "US"]]
    assert tokens_of("Buy $5!《书》", punctuation=True) == [
        ["buy", "$", "5", "!", "《", "书", "》"]
    ]


def test_fingerprints_never_change():
    """Saved models hold these values. A change here needs a new tokeniser version."""
    text = Strings.of(["Straße 电池"])
    pinned = {
        "words": TextOptions(),
        "pieces": TextOptions(ngrams=0, char_ngrams=7),
        "buckets": TextOptions(hash_bits=20),
    }
    counted = {name: count_terms(tokenise(text, each), each) for name, each in pinned.items()}
    keys = {
        name: [f"{key:016x}" for key in each.document_frequency().keys]
        for name, each in counted.items()
    }
    assert keys == {
        "words": [
            "3dcf846ab30bb26a",
            "495df5dc38ba8983",
            "a482e89d05cf6dd5",
            "ac022702e5e0fb42",
            "ea35d19186d22930",
        ],
        "pieces": ["9b166dc70d2fedf0", "a482e89d05cf6dd5", "aae207d55b130d0a", "dafaebfef549b0ee"],
        "buckets": [
            "2047400000000000",
            "21eea00000000000",
            "62f2300000000000",
            "a482e00000000000",
            "ac02200000000000",
        ],
    }
    assert tokenise(Strings.of(["pneumonoultramicroscopic"]), TextOptions()).prints == [
        0xABD133001BE96243
    ]


def test_with_punctuation_a_space_among_unspaced_characters_is_a_mark():
    assert tokens_of("a 书  书", punctuation=True) == [["a", "书", "␣", "书"]]


def test_remembered_hashes_are_those_of_mmh3():
    words = [f"w{number}" for number in range(100_000)]  # enough to contend for the cache's slots
    for own in words, words[::-1]:
        tokens = tokenise(Strings.of([" ".join(own)]), TextOptions(hash_bits=20))
        assert tokens.murmurs.tolist() == [mmh3.hash(word) for word in own]
