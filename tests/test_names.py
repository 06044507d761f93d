"""Runs of characters from whole texts in Latin letters, and the corpora that get them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import streamclf as sc

SPELLINGS = {
    "Zürich": "zurich",
    "Москва-Сити": "moskvasiti",
    "祁禄山": "qilushan",
    "qi lu shan!": "qilushan",
    "Αθήνα 2": "athina2",
    "…": "",
    "": "",
    "ab " * 600: "ab" * 600,
}


def test_texts_without_letters_have_nothing_in_common():
    names = sc.Vectorizer(romanize=True).fit(["ab", "", "!!"]).get_feature_names_out()
    assert set(names) == {"[ a]", "[ ab ]", "[ ab]", "[ab ]", "[ab]", "[b ]", "ab"}


def runs_of(letters):
    padded = f" {letters} "
    starts = range(min(len(padded), 1024))
    return Counter(
        f"[{padded[at : at + n]}]" for at in starts for n in (3, 4) if at + n <= len(padded)
    )


@pytest.mark.parametrize("together", [True, False])
def test_runs_are_cut_from_the_whole_text(together):
    options = {"term_frequency": "count", "idf": "none", "char_weight": 1, "char_ngrams": "3-4"}
    vectorizer = sc.Vectorizer(romanize=True, **options).fit(list(SPELLINGS))
    names = vectorizer.get_feature_names_out()
    assert {"zürich", "москва сити", "祁禄"} <= set(names)
    matrix = vectorizer.transform(list(SPELLINGS))
    for number, (text, letters) in enumerate(SPELLINGS.items()):
        row = matrix[number] if together else vectorizer.transform([text])
        found = {names[n]: x for n, x in zip(row.indices, row.data, strict=True) if "[" in names[n]}
        expected = runs_of(letters)
        assert found.keys() == expected.keys()
        assert len({round(found[run] / count, 5) for run, count in expected.items()}) <= 1


def test_it_brings_runs_of_characters_along_or_is_refused():
    assert "[ zuri]" in sc.Vectorizer(romanize=True).fit(["Zürich"]).get_feature_names_out()
    assert "[ züri]" in sc.Vectorizer(char_weight=1).fit(["Zürich"]).get_feature_names_out()
    with pytest.raises(sc.OptionError, match="romanize"):
        sc.Vectorizer(romanize=True, char_ngrams="none").fit(["Zürich"])
    with pytest.raises(sc.OptionError, match="romanize"):
        sc.SoftmaxClassifier(romanize=True).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("options", [{}, {"hash_bits": 22}, {"romanize": False}])
def test_names_are_known_in_another_script_by_default(options):
    latin, cyrillic = "abvgdeziklmnoprstuf", "абвгдезиклмнопрстуф"
    names = ["".join(row) for row in np.random.default_rng(0).choice(list(latin), (1100, 8))]
    model = sc.SoftmaxClassifier(epochs=2, **options)
    model.fit(names + [f"{name} city" for name in names], names * 2)
    asked = [name.translate(str.maketrans(latin, cyrillic)) for name in names]
    assert model.score(asked, names) == pytest.approx(0 if "romanize" in options else 1, abs=0.02)


def test_a_stored_model_keeps_its_spellings():
    model = sc.load(Path(__file__).parent / "saved/names.model")
    assert model.predict(["Москва", "北京", "Αθήνα"]).tolist() == ["ru", "cn", "gr"]
    assert model.predict_proba(["Москва"]).max() == pytest.approx(0.9694, abs=1e-4)
