"""What a label means, however it was written."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import json_lines, write_csv, write_jsonl
from scipy import sparse
from test_model_files import SAVED

import streamclf as sc

TOPICS = ["billing", "login", "shipping"]
SETS = [[0], [1], [2], [0, 1], [0, 2], [1, 2]] * 15
TEXTS = [" ".join(f"word{topic}" for topic in own) for own in SETS]
NAMED = [[TOPICS[topic] for topic in own] for own in SETS]
VECTORS = [[int(topic in own) for topic in range(3)] for own in SETS]


def predicted_sets(model):
    return [sorted(own) for own in model.predict(TEXTS)]


@pytest.mark.parametrize(
    ("one", "others"),
    [
        ("1", ["+1", "1.0", "1.00", "1.000000000000000000e+00", " 1 ", "1,0"]),
        ("0", ["-0", "0.0"]),
        ("100000", ["1e+05"]),
        ("true", ["True", "TRUE"]),
    ],
)
@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_one_value_is_one_class_in_training_and_evaluation(tmp_path, kind, one, others):
    spellings = [one, one, *others] * 4
    rows = [("text", "label"), *(("yes", each) for each in spellings), *[("no", "other")] * 20]
    model = kind().fit(data := sc.read(write_csv(tmp_path / "a.csv", rows)))
    assert sorted(model.classes_) == sorted([one, "other"])
    figures = model.evaluate(data)
    assert (figures["accuracy"], len(figures["classes"])) == (1, 2)


def test_an_update_and_class_weights_know_a_class_in_another_spelling():
    pq.write_table(pa.table({"text": ["yes", "no"] * 9, "label": [True, False] * 9}), "a.parquet")
    pd.DataFrame({"text": ["yes", "no"], "label": [True, False]}).to_csv("b.csv", index=False)
    first = sc.SoftmaxClassifier().fit(sc.read("a.parquet"))
    weighted = sc.SoftmaxClassifier(class_weight={np.True_: 2})
    assert weighted.fit(sc.read("b.csv"), start_from=first).classes_.tolist() == ["false", "true"]
    floats = sc.SoftmaxClassifier(class_weight={1.0: 99}).fit(["x"] * 9, [0.0] * 6 + [1.0] * 3)
    assert floats.predict(["x"]).tolist() == [1.0]


def test_a_stored_model_keeps_two_spellings_as_its_two_classes(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", ["parcel", "invoice", "battery"], [1, 1.0, True])
    assert sc.load(SAVED / "spellings-1.model").score(sc.read(path)) == 1


def test_labels_from_memory_come_back_as_they_were_given():
    labels = [" spam", "ham ", "cafe\u0301"] * 3
    assert sc.SoftmaxClassifier().fit([*"abc"] * 3, labels).predict([*"abc"]).tolist() == labels[:3]


def test_a_weighted_score_compares_labels_by_value(tmp_path):
    model = sc.SoftmaxClassifier().fit(sc.read(write_jsonl(tmp_path / "a.jsonl", "ab", [0, 1])))
    assert model.score(["a", "b", "b"], [0, 1, 0], [1, 2, 5]) == 3 / 8


@pytest.mark.parametrize(
    "printed",
    [str, json.dumps, lambda own: str(np.array(own)), lambda own: str(tuple(own))],
    ids=["python", "json", "numpy", "tuple"],
)
def test_a_printed_list_is_a_list(tmp_path, printed):
    path = write_csv(
        tmp_path / "a.csv", [("text", "label"), *zip(TEXTS, map(printed, NAMED), strict=True)]
    )
    assert predicted_sets(sc.SoftmaxClassifier().fit(sc.read(path))) == NAMED


@pytest.mark.parametrize("cell", [list, str, lambda own: [bool(flag) for flag in own]])
def test_vectors_of_zeros_and_ones_in_a_file(tmp_path, block_bytes, cell):
    block_bytes(500)
    data = sc.read(write_jsonl(tmp_path / "a.jsonl", TEXTS, map(cell, VECTORS)))
    model = sc.SoftmaxClassifier().fit(data)
    assert predicted_sets(model) == [list(map(str, own)) for own in SETS]
    assert model.evaluate(data)["micro_f1"] == 1


@pytest.mark.parametrize("container", [list, np.array, sparse.csr_matrix])
def test_an_indicator_matrix_in_memory(container):
    assert predicted_sets(sc.SoftmaxClassifier().fit(TEXTS, container(VECTORS))) == SETS


def test_a_column_for_each_label(cli, tmp_path):
    frame = pd.DataFrame(VECTORS, columns=TOPICS)
    assert predicted_sets(sc.SoftmaxClassifier().fit(TEXTS, frame)) == NAMED
    frame.assign(text=TEXTS).to_csv("a.csv", index=False)
    cli("train", "a.csv", *(f"--label={topic}" for topic in TOPICS), "-o", "m")
    assert predicted_sets(sc.load("m")) == NAMED
    assert json.loads(cli("evaluate", "m", "a.csv", "--json").stdout)["micro_f1"] == 1
    with open("a.csv", "a") as file:
        file.write("1,0,2,word0\n")
    assert "line 92: '2' in label column" in cli("evaluate", "m", "a.csv", status=1).stderr


def test_two_labels_called_zero_and_one_are_no_vector(block_bytes):
    block_bytes(200)
    model = sc.SoftmaxClassifier().fit(
        np.repeat(["a b", "a", "b"], 9), [[0, 1]] * 9 + [[0]] * 9 + [[1]] * 9
    )
    assert model.evaluate(["a b"], [[0, 1]])["micro_f1"] == 1
    assert [sorted(own) for own in model.predict(["a", "b", "a b"])] == [[0], [1], [0, 1]]


@pytest.mark.parametrize("joiner", ["#", "|", ", ", " "])
def test_joined_labels_stop_the_job_until_it_is_told(cli, tmp_path, joiner):
    write_csv(
        tmp_path / "a.csv", [("text", "label"), *zip(TEXTS, map(joiner.join, NAMED), strict=True)]
    )
    assert f"--label-separator {joiner[0]!r}" in cli("train", "a.csv", "-o", "m", status=1).stderr
    cli("train", "a.csv", "-o", "m", "--label-separator", joiner[0])
    assert predicted_sets(sc.load("m")) == NAMED
    assert json.loads(cli("evaluate", "m", "a.csv", "--json").stdout)["micro_f1"] == 1
    cli("train", "a.csv", "-o", "m", "--label-separator", "none")
    assert len(sc.load("m").classes_) == 6


@pytest.mark.parametrize(
    "names",
    [
        ["good", "bad", "very good", "very bad", "not bad"],
        ["C", "C#", "C++", "F#"],
        ["sports", "sports/golf", "news", "news/local"],
        ["[deleted]", "(0, 10)", "(10, 20]"],
    ],
)
def test_names_that_only_look_joined_stay_as_written(tmp_path, names):
    path = write_jsonl(tmp_path / "a.jsonl", [f"w{n}" for n in range(len(names))], names)
    assert sc.SoftmaxClassifier().fit(sc.read(path)).classes_.tolist() == sorted(names)


def test_intervals_are_not_half_taken_for_lists(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", "ab", ["[0,10]", "(10,20]"])
    with pytest.raises(sc.DataError, match="label_separator='none'"):
        sc.SoftmaxClassifier().fit(sc.read(path))
    assert len(sc.SoftmaxClassifier().fit(sc.read(path, label_separator="none")).classes_) == 2


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_libsvm_rows_without_labels_are_negatives_wherever_they_stand(
    cli, tmp_path, block_bytes, size
):
    block_bytes(size)
    (tmp_path / "a.svm").write_text(" 3:1 4:1\n" * 40 + "0 1:1 4:1\n0,1 1:1 2:1\n" * 40)
    cli("train", "a.svm", "-o", "m")
    assert sc.load("m").model_.training["rows"] == 120
    assert json_lines(cli("predict", "m", "a.svm").stdout)[0]["labels"] == []
    assert json.loads(cli("evaluate", "m", "a.svm", "--json").stdout)["rows"] == 120
