"""Labels in one form, met by a model or by other rows in another."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write_jsonl
from pyarrow import feather
from sklearn.model_selection import cross_val_score
from test_labels import NAMED, SETS, TEXTS, TOPICS, VECTORS, predicted_sets

import streamclf as sc

UNSORTED = pd.DataFrame(VECTORS, columns=["z", "a", "m"])
FIRSTS = np.array([own[0] for own in SETS])


def rows_with(labels):
    return [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]


def as_csv(path, labels):
    pd.DataFrame(rows_with(labels)).to_csv(path, index=False)
    return sc.read(path)


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, pl.from_pandas])
def test_probabilities_come_in_the_order_of_the_label_columns(kind, table):
    labels = UNSORTED.assign(never=0)
    model = kind().fit(TEXTS, table(labels))
    assert model.classes_.tolist() == ["z", "a", "m", "never"]
    assert np.array_equal(model.predict_proba(TEXTS) > 0.5, labels)


def test_scikit_learn_scores_label_columns():
    assert cross_val_score(sc.SoftmaxClassifier(), TEXTS, UNSORTED, scoring="roc_auc").min() == 1


def test_later_vectors_are_matched_to_the_columns_by_place():
    model = sc.SoftmaxClassifier().fit(TEXTS, UNSORTED).partial_fit(TEXTS, UNSORTED.to_numpy())
    assert model.classes_.tolist() == ["z", "a", "m"]
    assert model.evaluate(TEXTS, VECTORS)["micro_f1"] == 1


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (UNSORTED, np.array(VECTORS)[:, 1:], "vectors of 2, and the model has 3 labels"),
        (NAMED, np.array(VECTORS), "knows its labels by name"),
        (NAMED, FIRSTS % 2, "only 0 and 1"),
        (FIRSTS > 0, FIRSTS % 2, "both as true and false"),
        (FIRSTS, ["other"] * len(TEXTS), "of type int64"),
    ],
)
def test_an_update_in_another_form_makes_up_no_classes(first, later, message):
    model = sc.SoftmaxClassifier().fit(TEXTS, first)
    with pytest.raises(sc.DataError, match=message):
        model.partial_fit(TEXTS, later)


def test_an_update_from_a_file_keeps_the_type_of_the_labels(tmp_path):
    model = sc.SoftmaxClassifier().fit(TEXTS, FIRSTS)
    model.partial_fit(as_csv(tmp_path / "new.csv", FIRSTS + 1))
    assert model.classes_.tolist() == [0, 1, 2, 3]


def test_vectors_beside_names_are_refused(tmp_path):
    write_jsonl(tmp_path / "names.jsonl", TEXTS, NAMED)
    write_jsonl(tmp_path / "vectors.jsonl", TEXTS, VECTORS)
    with pytest.raises(sc.DataError, match="written in different ways"):
        sc.SoftmaxClassifier().fit(sc.read(tmp_path))
    with pytest.raises(sc.DataError, match="validation data has 0/1 vectors"):
        sc.SoftmaxClassifier().fit(TEXTS, NAMED, validation=(TEXTS, VECTORS))


@pytest.mark.parametrize("printed", [set, tuple, lambda own: [np.str_(name) for name in own]])
def test_printed_collections_may_be_empty(tmp_path, printed):
    corpus = as_csv(tmp_path / "a.csv", [printed(own) for own in [[], *NAMED[1:]]])
    assert sc.SoftmaxClassifier().fit(corpus).classes_.tolist() == TOPICS


@pytest.mark.parametrize("number", [np.int64, lambda flag: 2 * flag - 1])
def test_vectors_of_numpy_numbers_and_of_signs(tmp_path, number):
    corpus = as_csv(tmp_path / "a.csv", [[*map(number, own)] for own in VECTORS])
    assert predicted_sets(sc.SoftmaxClassifier().fit(corpus)) == [[*map(str, s)] for s in SETS]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0.9, 0.05, 0.05], "lists of scores"), (np.arange(2000) % 2, "cut short")],
)
def test_lists_that_hold_no_labels_are_refused(tmp_path, labels, message):
    with pytest.raises(sc.DataError, match=message):
        sc.SoftmaxClassifier().fit(as_csv(tmp_path / "a.csv", [labels] * len(TEXTS)))


def test_intervals_in_y_stay_single_labels(tmp_path):
    labels = [f"[{10 * first}, {10 * first + 10}]" for first in FIRSTS]
    model = sc.SoftmaxClassifier().fit(TEXTS, labels)
    assert model.predict(TEXTS).tolist() == labels
    assert model.score(as_csv(tmp_path / "a.csv", labels)) == 1


@pytest.mark.parametrize("null", ["NaN", "\\N"])
def test_a_printed_null_is_no_class(tmp_path, null):
    corpus = as_csv(tmp_path / "a.csv", [first or null for first in FIRSTS])
    assert sc.SoftmaxClassifier().fit(corpus).classes_.tolist() == ["1", "2"]


def test_masked_values_are_missing():
    assert sc.SoftmaxClassifier().fit(TEXTS, np.ma.masked_equal(FIRSTS, 0)).classes_.min() == 1
    model = sc.SoftmaxClassifier().fit(np.eye(3)[FIRSTS], FIRSTS)
    assert model.predict(np.ma.masked_equal([[100, 1, 0]], 100)).tolist() == [1]


def test_vectorize_stops_at_joined_labels_while_they_can_be_split(tmp_path):
    corpus = as_csv(tmp_path / "a.csv", ["|".join(own) for own in NAMED])
    with pytest.raises(sc.DataError, match="label_separator"):
        sc.Vectorizer().write(corpus, tmp_path / "vectors")


def test_a_class_takes_one_weight():
    with pytest.raises(sc.OptionError, match="twice"):
        sc.SoftmaxClassifier(class_weight={"1": 2, 1.0: 3}).fit(TEXTS, FIRSTS)


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_minus_one_in_a_hugging_face_file_is_no_class(tmp_path, write):
    notes = {"huggingface": '{"info": {"features": {"label": {"_type": "ClassLabel"}}}}'}
    for name, metadata, classes in [("a", notes, ["0", "1"]), ("b", None, ["-1", "0", "1"])]:
        write(pa.table({"text": TEXTS, "label": FIRSTS - 1}, metadata=metadata), tmp_path / name)
        assert sc.SoftmaxClassifier().fit(sc.read(tmp_path / name)).classes_.tolist() == classes


@pytest.mark.parametrize("labels", [UNSORTED, np.array(VECTORS), 2 * np.array(VECTORS) - 1])
def test_the_classes_of_a_first_update_name_the_columns(labels):
    model = sc.SoftmaxClassifier(epochs=10).partial_fit(TEXTS, labels, classes=["z", "a", "m"])
    assert model.classes_.tolist() == ["z", "a", "m"]
    assert model.score(TEXTS, np.array(VECTORS)) == 1


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_label_columns_keep_their_order_through_vectorize(tmp_path, kind):
    labels = UNSORTED.assign(never=0)
    sc.Vectorizer().write(sc.read(labels.assign(text=TEXTS), label=[*labels]), tmp_path / "rows")
    model = kind().fit(sc.read(tmp_path / "rows"))
    assert model.classes_.tolist() == ["z", "a", "m", "never"]
    assert model.score(TEXTS, labels.to_numpy()) == 1
