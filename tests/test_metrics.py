from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import make_corpus
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import streamclf as sc


@pytest.mark.parametrize("classes", [2, 5])
def test_figures_equal_scikit_learns(classes, block_bytes):
    model = sc.SoftmaxClassifier().fit(*make_corpus(800, classes, signal=0.08))
    texts, labels = make_corpus(1500, classes, signal=0.08, seed=1)
    texts, labels = texts[200:], labels[200:]
    predicted, probabilities = model.predict(texts), model.predict_proba(texts)
    block_bytes(5000)
    result = model.evaluate(texts, labels)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        "weighted_f1": metrics.f1_score(labels, predicted, average="weighted"),
        "log_loss": metrics.log_loss(labels, probabilities),
    }
    if classes == 2:
        truth = np.array(labels) == result["positive_label"]
        scores = probabilities[:, model.classes_.tolist().index(result["positive_label"])]
        expected["roc_auc"] = metrics.roc_auc_score(truth, scores)
        expected["average_precision"] = metrics.average_precision_score(truth, scores)
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=2e-4)
    confusion = metrics.confusion_matrix(labels, predicted)
    assert result["confusions"][0]["rows"] == (confusion - np.diag(np.diag(confusion))).max()
    assert [each["recall"] for each in result["classes"]] == pytest.approx(
        np.diag(confusion) / confusion.sum(1)
    )
    bins, right = np.minimum(probabilities.max(1) * 15, 14).astype(int), predicted == labels
    gaps = np.bincount(bins, probabilities.max(1) - right)
    assert result["calibration_error"] == pytest.approx(np.abs(gaps).sum() / len(labels), abs=1e-4)


def test_always_predicting_the_majority():
    model = sc.SoftmaxClassifier().fit(["x", "y"], ["a", "b"])
    result = model.evaluate(["x"] * 100, ["a"] * 95 + ["b"] * 5)
    assert (result["accuracy"], round(result["macro_f1"], 3)) == (0.95, 0.487)


def test_unknown_and_missing_labels_are_reported(caplog):
    model = sc.SoftmaxClassifier().fit(["x", "y"], ["a", "b"])
    result = model.evaluate(["x", "x", "y"], ["a", "new", None])
    assert (result["rows"], result["accuracy"], result["rows_without_label"]) == (2, 0.5, 1)
    assert result["unknown_labels"] == {"new": 1}
    assert "never trained on" in caplog.text


def test_multilabel_figures_equal_scikit_learns():
    texts, labels = make_corpus(1200, 6, signal=0.15)
    lists = [sorted({label, labels[n * 7 % 1200]}) for n, label in enumerate(labels)]
    model = sc.SoftmaxClassifier().fit(texts[::2], lists[::2])
    result = model.evaluate(texts[1::2], lists[1::2])
    probabilities = model.predict_proba(texts[1::2])
    truth = MultiLabelBinarizer().fit_transform(lists[1::2])
    for average in ("micro", "macro"):
        expected = metrics.f1_score(truth, probabilities >= 0.5, average=average)
        assert result[f"{average}_f1"] == pytest.approx(expected)
    hits = np.take_along_axis(truth, np.argsort(-probabilities, axis=1)[:, :3], 1).sum()
    assert (result["precision_at_3"], result["recall_at_3"]) == pytest.approx(
        (hits / 1800, hits / truth.sum())
    )


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_keeps_documents_and_labels_as_text(tmp_path):
    texts, labels = make_corpus(2000, 40)
    labels = [label.replace("c0", "<img src=x>") for label in labels]
    model = sc.SoftmaxClassifier(epochs=3).fit(texts, labels)
    mistake = f"{texts[0]} <script>alert(1)</script>"
    model.evaluate([*texts, mistake], [*labels, "c1"], report="report.html")
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "link"} & set(page.tags)
    assert {mistake, "<img src=x>", "Confusion matrix", "Learning curve", "2,000"} <= set(
        page.texts
    )
    assert page.tags.count("svg") == 4
