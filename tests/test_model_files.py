import hashlib
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import streamclf as sc
from streamclf.store.container import ArrayFile, ArrayWriter

SAVED = Path(__file__).parent / "saved"
EXPECTED = {
    name: case
    for path in sorted(SAVED.glob("expected*.json"))
    for name, case in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", EXPECTED)
def test_what_users_have_stored_still_opens_and_predicts(name):
    """These files are never made again: they stand for what users have stored."""
    case, path = EXPECTED[name], SAVED / name
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else sc.load(path)
    if isinstance(model, sc.Vectorizer):
        np.testing.assert_allclose(
            model.transform(case["inputs"]).toarray(), case["rows"], atol=1e-6
        )
    else:
        np.testing.assert_allclose(model.predict_proba(case["inputs"]), case["rows"], atol=1e-5)
        assert model.predict(case["inputs"]).tolist() == case["labels"]


@pytest.mark.parametrize("folder", ["features-1", "features-2"])
def test_a_stored_folder_of_features_still_trains(folder):
    model = sc.SoftmaxClassifier().fit(sc.read(SAVED / folder))
    assert model.predict(["parcel", "invoice"]).tolist() == ["delivery", "billing"]


def test_saving_again_gives_the_same_bytes(model_file, tmp_path):
    sc.load(model_file).save("copy.model")
    assert (tmp_path / "copy.model").read_bytes() == model_file.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged: it is cut short"),
        (
            lambda data: data[:12] + struct.pack("<I", 999) + data[16:],
            "newer streamclf.*format version 999",
        ),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "fails its checksum"),
        (lambda data: data[:-40] + b"?" + data[-39:], "fails its checksum"),
        (lambda data: b"\x80\x04a pickle", "not a streamclf model"),
    ],
)
def test_damage_is_named(model_file, tmp_path, change, message):
    (tmp_path / "bad.model").write_bytes(change(model_file.read_bytes()))
    with pytest.raises(sc.ModelError, match=message):
        sc.load("bad.model")


def rewritten(path, change):
    file = ArrayFile(str(path))
    change(file.meta, arrays := file.read())
    with open("changed.model", "wb") as out:
        writer = ArrayWriter(out, checked=True)
        writer.add("", arrays)
        writer.finish(file.meta)
    return "changed.model"


def test_weights_that_do_not_fit_never_reach_a_kernel(model_file):
    def cut_short(meta, arrays):
        arrays["classifier/parameters"] = arrays["classifier/parameters"][:10]

    with pytest.raises(sc.ModelError, match="inconsistent"):
        sc.load(rewritten(model_file, cut_short))


@pytest.mark.parametrize(
    "path",
    [
        "classifier.kind",
        "classifier.loss",
        "classifier.future",
        "classifier.calibration.future",
        "encoder.kind",
        "encoder.tokeniser",
        "encoder.future",
        "encoder.options.idf",
        "encoder.options.future",
        "options.future",
        "options.class_weight",
        "columns.future",
        "classes.future",
        "future",
    ],
)
def test_what_a_later_release_wrote_is_called_that(cli, model_file, path):
    def add(meta, arrays):
        *parents, name = path.split(".")
        for parent in parents:
            meta = meta[parent]
        meta[name] = "unheard of"

    with pytest.raises(sc.ModelError, match="written by a newer streamclf"):
        sc.load(rewritten(model_file, add))
    assert "newer streamclf" in cli("info", "changed.model", status=1).stderr


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".model")])
def test_an_old_model_saved_again_answers_alike(name):
    (old := sc.load(SAVED / name)).save("new.model")
    new, inputs = sc.load("new.model"), EXPECTED[name]["inputs"]
    if isinstance(old, sc.Vectorizer):
        assert (old.transform(inputs) != new.transform(inputs)).nnz == 0
    else:
        np.testing.assert_array_equal(old.predict_proba(inputs), new.predict_proba(inputs))


def test_an_old_pickle_goes_on_learning():
    model = pickle.loads((SAVED / "softmax-1.pickle").read_bytes())
    assert model.partial_fit(["quokka"] * 9, ["new"] * 9).predict(["quokka"]) == ["new"]


def test_a_model_holds_its_stop_words_and_the_list_that_old_ones_name_stays(corpus):
    sc.Vectorizer(stop_words="english").fit(corpus[0]).save("a.model")
    assert "about" in ArrayFile("a.model").meta["encoder"]["options"]["stop_words"]
    words = (Path(sc.__file__).parent / "features/english.txt").read_text().split()
    assert hashlib.sha256(" ".join(words).encode()).hexdigest()[:16] == "f2e8194269961a61"


def test_hashing_stores_only_filled_buckets(tmp_path):
    texts, labels = [f"word{n} common" for n in range(20)] * 2, list(range(20)) * 2
    sc.SoftmaxClassifier(hash_bits=22, term_weights="none").fit(texts, labels, output="a.model")
    assert (tmp_path / "a.model").stat().st_size < 10_000
