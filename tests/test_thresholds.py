import json

import numpy as np
import pytest
from helpers import make_corpus, write_jsonl
from scipy import stats
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer
from test_cluster import local_cluster

import streamclf as sc


def corpus(classes, seed, multilabel=False, rows=1200):
    texts, labels = make_corpus(rows, classes, signal=0.08, seed=seed)
    if multilabel:
        partners = [n * 7 % rows for n in range(rows)]
        texts = [f"{text} {texts[other]}" for text, other in zip(texts, partners, strict=True)]
        labels = [sorted({own, labels[n]}) for own, n in zip(labels, partners, strict=True)]
    return texts, labels


def truth_matrix(labels):
    return MultiLabelBinarizer().fit_transform([[x] if isinstance(x, str) else x for x in labels])


@pytest.fixture(scope="module", params=["binary", "several", "multilabel", "knn"])
def case(request):
    shape = {"classes": 2 if request.param == "binary" else 4}
    shape["multilabel"] = request.param == "multilabel"
    model = sc.KNeighborsClassifier(k=10) if request.param == "knn" else sc.SoftmaxClassifier()
    return model.fit(*corpus(seed=0, **shape)), *corpus(seed=1, **shape)


@pytest.mark.parametrize("goal", [{"precision": 0.85}, {"recall": 0.9}])
def test_a_labels_threshold_is_the_best_on_scikit_learns_curve(case, goal, block_bytes):
    model, texts, labels = case
    truth, scores = truth_matrix(labels)[:, 0], model.predict_proba(texts)[:, 0].astype(np.float32)
    plain = model.evaluate(texts, labels)
    block_bytes(9000)
    result = model.evaluate(texts, labels, positive="c0", **goal)
    choice = result["threshold"]
    kept = scores >= choice["threshold"]
    assert [choice[name] for name in ("precision", "recall", "coverage", "rows_kept")] == [
        truth[kept].mean(),
        kept[truth == 1].mean(),
        kept.mean(),
        kept.sum(),
    ]
    precisions, recalls, _ = metrics.precision_recall_curve(truth, scores.astype(float))
    if "precision" in goal:
        assert choice["precision"] >= 0.85
        assert choice["recall"] == pytest.approx(recalls[precisions >= 0.85].max(), abs=0.004)
    else:
        assert 0 <= choice["recall"] - recalls[recalls >= 0.9].min() < 0.004
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=2e-4)
    assert result["log_loss"] == pytest.approx(plain["log_loss"], rel=1e-5)
    wilson = stats.binomtest(truth[kept].sum(), kept.sum()).proportion_ci(method="wilson")
    assert choice["intervals"]["precision"] == pytest.approx(wilson, abs=1e-6)


def test_the_threshold_for_all_answers_means_the_same_in_predict(case, cli, tmp_path):
    model, texts, labels = case
    model.save("m")
    write_jsonl(tmp_path / "test.jsonl", texts, labels)
    asked = "evaluate", "m", "test.jsonl", "--precision", 0.9
    choice = json.loads(cli(*asked, "--json").stdout)["threshold"]
    assert f"Threshold {choice['threshold']:g} reaches precision 0.9." in cli(*asked).stdout

    def predicted(threshold):
        cli("predict", "m", "test.jsonl", "--threshold", threshold, "-o", "out.jsonl")
        rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
        given = [row.get("labels", [row["label"]] if row["label"] else []) for row in rows]
        right = [one in true for own, true in zip(given, labels, strict=True) for one in own]
        return np.mean(right), np.mean([bool(own) for own in given])

    assert predicted(choice["threshold"]) == (choice["precision"], choice["coverage"])
    assert predicted(choice["threshold"] - 0.1)[0] < 0.9 <= choice["precision"]


def test_a_labels_threshold_means_the_same_in_filter(case, cli, tmp_path):
    model, texts, labels = case
    model.save("m")
    write_jsonl(tmp_path / "test.jsonl", texts, labels)
    asked = "evaluate", "m", "test.jsonl", "--positive", "c1", "--recall", 0.95, "--json"
    choice = json.loads(cli(*asked).stdout)["threshold"]
    keeping = "--keep", "c1", "--threshold", choice["threshold"]
    cli("filter", "m", "test.jsonl", "-o", "kept.jsonl", *keeping)
    rows = map(json.loads, (tmp_path / "kept.jsonl").read_text().splitlines())
    right = ["c1" in row["label"] for row in rows]
    assert (len(right), np.mean(right)) == (choice["rows_kept"], choice["precision"])


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


def test_a_cluster_gives_the_same_threshold(case, cluster, block_bytes, tmp_path):
    model, texts, labels = case
    data = sc.read(write_jsonl(tmp_path / "test.jsonl", texts, labels))
    here = model.evaluate(data, positive="c1", precision=0.8)
    block_bytes(20_000)
    model.save("m")
    there = sc.load(tmp_path / "m", scheduler=cluster.scheduler_address).evaluate(
        data, positive="c1", precision=0.8
    )
    assert there["threshold"] == here["threshold"]


def test_each_k_gets_its_own_threshold(cli, tmp_path):
    train, test = corpus(3, 0, rows=300), corpus(3, 1, rows=300)
    sc.KNeighborsClassifier().fit(*train).save("m")
    write_jsonl(tmp_path / "test.jsonl", *test)
    asked = "evaluate", "m", "test.jsonl", "-k", "3,9", "--positive", "c0", "--recall", 0.8
    assert "k = 9: Threshold" in cli(*asked).stdout
    for each in json.loads(cli(*asked, "--json").stdout)["by_k"]:
        alone = sc.KNeighborsClassifier(k=each["k"]).fit(*train)
        assert each["threshold"] == alone.evaluate(*test, positive="c0", recall=0.8)["threshold"]


def test_goals_that_no_threshold_reaches(cli, tmp_path):
    sc.SoftmaxClassifier().fit(["x", "y"], [0, 1]).save("m")
    result = sc.load("m").evaluate(["y", "y", "y", "x"], [1, 1, 0, 0], positive=1, precision=0.9)
    assert (result["threshold"]["reached"], result["threshold"]["threshold"]) == (False, None)
    assert result["threshold"]["closest"]["precision"] == 2 / 3
    write_jsonl(tmp_path / "none.jsonl", ["x", "y"], [0, 0])
    said = cli(
        "evaluate", "m", "none.jsonl", "--positive", 1, "--recall", 0.5, "--report", "r.html"
    )
    assert "No threshold reaches recall 0.5 for '1'" in said.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recall": 0.9}, "needs `positive`"),
        ({"positive": "ham", "recall": 0.9, "precision": 0.9}, "exclude each other"),
        ({"positive": "spma"}, "no class. The classes are 'spam', 'ham'"),
        ({"precision": 90}, "at most 1"),
    ],
)
def test_bad_goals_are_refused(options, message):
    model = sc.SoftmaxClassifier().fit(["x", "y"], ["ham", "spam"])
    with pytest.raises(sc.OptionError, match=message):
        model.evaluate(["x"], ["ham"], **options)


def test_intervals_are_as_wide_as_a_bootstraps(case):
    model, texts, labels = case
    result = model.evaluate(texts, labels, positive="c1")
    truth, scores = truth_matrix(labels), model.predict_proba(texts)
    is_multilabel, best = "micro_f1" in result, scores.argmax(axis=1)
    guess = scores >= 0.5 if is_multilabel else np.eye(len(scores.T))[best]
    likelihoods = np.where(truth, scores, 1 - scores if is_multilabel else 1).clip(1e-15)

    def measure(rows):
        true, both = truth[rows].sum(0), (truth * guess)[rows].sum(0)
        either = true + guess[rows].sum(0)
        return {
            "accuracy": truth[rows, best[rows]].mean(),
            "macro_f1": (2 * both / either).mean(),
            "weighted_f1": np.average(2 * both / either, weights=true),
            "micro_f1": 2 * both.sum() / either.sum(),
            "recall_at_1": truth[rows, best[rows]].sum() / true.sum(),
            "log_loss": -np.log(likelihoods[rows]).sum(1).mean(),
            "roc_auc": stats.rankdata(scores[rows, 1])[truth[rows, 1] == 1].mean() - true[1] / 2,
        } | {"negatives": len(rows) - true[1]}

    draws = [measure(rows) for rows in np.random.default_rng(0).integers(0, 1200, (300, 1200))]
    for draw in draws:
        draw["roc_auc"] /= draw["negatives"]
    for name in draws[0].keys() & result.keys():
        low, high = result["intervals"][name]
        assert low < result[name] < high
        assert high - low == pytest.approx(3.92 * np.std([d[name] for d in draws]), rel=0.2), name
