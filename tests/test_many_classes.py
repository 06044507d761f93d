"""More classes than a row scores: candidates, shortlists, and the limit on labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special

import streamclf as sc
from streamclf.arrays import SparseRows, offsets_of
from streamclf.execution.passes import corpus_stats, first_pass
from streamclf.kernels.descent.losses import Targets
from streamclf.models.answers import Question
from streamclf.models.linear.calibration import Calibration
from streamclf.models.linear.candidate_team import team_for
from streamclf.models.linear.descent import Recipe
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.losses import loss_for
from streamclf.models.linear.softmax import Softmax

CLASSES = 6000


def random_model(multilabel, classes=300, features=80, density=0.15):
    """And its weights as a plain matrix, which is zero where the layout has none."""
    generator = np.random.default_rng(0)
    matrix = sparse.random(features, classes, density, "csr", np.float32, generator)
    layout = Layout(classes, 0, matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint16))
    ones = np.ones(features + 1, np.float32)
    model = Softmax(layout, layout.zeros(), ones, loss_for(multilabel, shortlists=True))
    model.parameters[: matrix.nnz] = matrix.data
    model.bias[:] = generator.normal(-6, 1, classes)
    return model, matrix.toarray().astype(float)


def random_rows(count, features=80):
    matrix = sparse.random(count, features, 0.05, "csr", np.float32, np.random.default_rng(1))
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)
    return rows, matrix.toarray()


def descend(model, rows, labels, recipe, threads):
    count = len(labels)
    offsets, weights = offsets_of([1] * count), np.full(count, 0.5, np.float32)
    examples = Examples(rows, Targets(offsets, labels.astype(np.uint32), weights), None, None)
    with team_for(model, recipe, threads) as team:
        team.descend(team.lesson(examples), (recipe.rate, recipe.rate), lambda rows: None)


def test_an_uncalibrated_shortlist_gives_the_exact_softmax():
    (model, weights), (rows, matrix) = random_model(False), random_rows(200)
    exact = special.softmax(matrix @ weights + model.bias, axis=1)
    pairs = np.arange(200).repeat(3), np.random.default_rng(2).integers(0, 300, 600)
    for top in (1, 50, 300):
        answers = model.examine(rows).answer(Question(top, pairs=pairs))
        assert (answers.classes == np.argsort(-exact)[:, :top].ravel()).mean() > 0.999
        assert answers.probabilities == pytest.approx(-np.sort(-exact)[:, :top].ravel(), rel=1e-3)
        assert answers.of_pairs == pytest.approx(exact[pairs], rel=1e-3)
    assert not answers.informed.all()


@pytest.mark.parametrize("multilabel", [False, True])
def test_short_answers_agree_with_the_whole_matrix(multilabel):
    (model, _), (rows, _) = random_model(multilabel), random_rows(200)
    evidence = replace(
        model, calibration=Calibration(1.2, 0.1, discount=0.5, noise=0 if multilabel else 0.2)
    ).examine(rows)
    matrix = evidence.answer(Question(matrix=True)).matrix
    assert multilabel or matrix.sum(axis=1) == pytest.approx(1, rel=1e-4)
    pairs, floor = (np.arange(200), np.arange(200)), np.quantile(matrix, 0.8)
    answers = evidence.answer(Question(1, floor, pairs, absence=True))
    assert np.abs(np.diff(answers.offsets) - (matrix >= floor).sum(axis=1).clip(1)).max() <= 1
    assert answers.of_pairs == pytest.approx(matrix[pairs], rel=1e-4)
    matrix[pairs] = 0
    assert answers.log_absence == pytest.approx(np.log1p(-matrix).sum(axis=1), rel=0.01)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("negligible", [0, 0.02])  # a few errors are looked up, and many are not
def test_a_step_follows_the_gradient(multilabel, negligible):
    shape = (200, 80, 0.5) if negligible else (60, 80, 0.3)
    (model, weights), (rows, matrix) = random_model(multilabel, *shape), random_rows(40)
    labels, scores = np.arange(40), matrix @ weights + model.bias
    errors = special.expit(scores) if multilabel else special.softmax(scores, axis=1)
    errors[labels, labels] -= 1
    errors[np.abs(errors) < negligible] = 0
    model.accumulators[:] = 1e10  # so that the stride is 1
    descend(model, rows, labels, Recipe(1, 1e5, 40, 1e10, 1, negligible, 0, 0), threads=2)
    expected = np.where(weights, weights - 0.5 * matrix.T @ errors, 0)
    assert model.coefficients().T.toarray() == pytest.approx(expected, abs=1e-4)


def test_accumulators_gather_the_squared_gradients():
    (model, weights), (rows, matrix) = random_model(True, 60, 80, 0.3), random_rows(40)
    errors = special.expit(matrix @ weights + model.bias) - np.eye(40, 60)
    errors[(matrix @ weights == 0) & (errors > 0)] = 0  # of classes that are no candidates
    descend(model, rows, np.arange(40), Recipe(1, 1, 40, 1, 1, 0, 0, 0), threads=1)
    expected = 1 + np.square(matrix).T @ np.square(0.5 * errors).sum(axis=1)
    assert model.accumulators[:-1] == pytest.approx(expected, rel=1e-4)


def test_any_number_of_threads_gives_the_same_bits():
    (rows, _), results = random_rows(500), set()
    for threads in (1, 2, 5):
        model, _ = random_model(False)
        descend(model, rows, np.arange(500) % 300, Recipe(1, 9, 16, 1, 1, 0.01, 0, 0, 3), threads)
        results.add(model.parameters.tobytes())
    assert len(results) == 1


def products(seed, classes, each, multilabel=False):
    """A row has two of its class's three words, or else one of another's; and a common word."""
    generator = np.random.default_rng(seed)
    labels = np.repeat(classes, each)
    spoken = np.where(generator.random(len(labels)) < 0.8, labels, generator.permutation(labels))
    words = generator.integers(0, 3, len(labels))
    texts = [
        f"w{own}x{word} w{own}x{(word + 1) % 3} c{generator.integers(999)}"
        for own, word in zip(spoken, words, strict=True)
    ]
    return texts, [[f"p{n}", f"g{n // 50}"] if multilabel else f"p{n}" for n in labels]


def write(path, texts, labels):
    rows = ({"text": text, "label": label} for text, label in zip(texts, labels, strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("products")
    data = sc.read(write(folder / "train.jsonl", *products(0, range(CLASSES), 8)))
    sc.SoftmaxClassifier(char_ngrams="none").fit(data).save(folder / "model")
    return data, folder / "model"


def test_it_switches_on(trained, tmp_path):
    model = sc.load(trained[1])
    assert model._model.classifier.loss.kind == "shortlist-softmax"
    test = write(tmp_path / "test.jsonl", *products(1, range(CLASSES), 1))
    result = model.evaluate(sc.read(test), report=tmp_path / "report.html")
    assert result["accuracy"] > 0.74 and result["calibration_error"] < 0.04
    assert (tmp_path / "report.html").read_text().count("<tr") < 1400
    assert "w7x" in model.top_terms(1)["p7"][0][0]
    assert model.predict_proba(["w7x0 w7x1", ""]).sum(axis=1) == pytest.approx(1, rel=1e-3)


def test_worker_processes_give_the_same_model(trained):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        model = sc.SoftmaxClassifier(
            char_ngrams="none", scheduler=client.scheduler.address, memory="4GB"
        )
        found = model.fit(trained[0])._model.classifier.parameters
    assert np.array_equal(found, sc.load(trained[1])._model.classifier.parameters)


def test_an_update_adds_classes_and_keeps_the_old(trained):
    model = sc.SoftmaxClassifier()
    model.fit(*products(2, range(CLASSES, CLASSES + 200), 8), start_from=trained[1])
    for classes in (range(200), range(CLASSES, CLASSES + 200)):
        assert model.score(*products(3, classes, 2)) > 0.65


def test_a_word_of_all_classes_has_no_weights_and_nor_has_one_of_held_out_rows():
    rows = np.arange(6 * CLASSES)
    matrix = sparse.hstack([np.ones((len(rows), 5)), sparse.identity(len(rows))], format="csr")
    model = sc.SoftmaxClassifier(epochs=1).fit(matrix, rows % CLASSES)
    lengths = np.diff(model._model.classifier.layout.tail_offsets)
    assert not lengths[:5].any()
    assert (lengths[5:] == 0).sum() == model._model.training["rows_held_out"] > 0


def test_partial_fit_updates_a_model_with_shortlists(trained):
    model = sc.load(trained[1]).partial_fit(["novel thing", "novel item", "w1x0"], [*"nn", "p1"])
    assert model.predict(["novel", "w7x0 w7x1"]).tolist() == ["n", "p7"]


def test_an_update_may_go_only_a_little_past_the_switch(trained, caplog):
    few = sc.SoftmaxClassifier(char_ngrams="none").fit(*products(0, range(20), 4))
    with pytest.raises(sc.OptionError, match=r"to 5,500 classes.* has 6,000.*Train afresh"):
        sc.SoftmaxClassifier().fit(trained[0], start_from=few)
    rows = products(0, range(5400), 2)
    sc.SoftmaxClassifier(epochs=1).fit(*rows, start_from=few)
    assert "Train afresh" in caplog.text
    wide = sc.SoftmaxClassifier(char_ngrams="none").fit(*products(0, range(20), 1000))
    with pytest.raises(sc.JobError, match="Train afresh"):
        sc.SoftmaxClassifier(memory="400MB").fit(*rows, start_from=wide)


@pytest.mark.parametrize("classes", [1500, CLASSES])  # the first is trained again on all rows
def test_a_shrunk_model_is_judged_and_calibrated_as_it_is_saved(classes, cli, caplog):
    (texts, labels), size = products(0, range(classes), 8), 50 * classes
    model = sc.SoftmaxClassifier(char_ngrams="none", max_model_size=size)
    model.fit(texts, labels, output="model")
    assert Path("model").stat().st_size <= size
    result = model.evaluate(*products(1, range(classes), 1))
    assert 0.3 < result["accuracy"] < model.history_[-1]["accuracy"] - 0.1
    assert result["calibration_error"] < (0.05 if classes == CLASSES else 0.12)
    whole = sc.SoftmaxClassifier(char_ngrams="none").fit(texts, labels)
    assert model._model.classifier.calibration != whole._model.classifier.calibration
    judged = model._model.training["shrunk"]["accuracy"]
    assert judged == pytest.approx(result["accuracy"], abs=0.07)
    assert f"to {judged:.2%}" in caplog.text
    assert f"accuracy {judged:.2%} (" in (shown := cli("info", "model").output)
    assert ("with shortlists" in shown) == (classes == CLASSES)


def test_ids_are_noticed_in_lists_and_in_a_dry_run(tmp_path, caplog):
    path = write(tmp_path / "ids.jsonl", ["a b"] * 50, [[f"id{n}"] for n in range(50)])
    with pytest.raises(sc.DataError, match="unique ids"):
        sc.SoftmaxClassifier().fit(sc.read(path))
    sc.KNeighborsClassifier().estimate(sc.read(path))
    assert not caplog.text
    sc.SoftmaxClassifier().estimate(sc.read(path))
    assert "would be refused" in caplog.text


def test_a_stored_model_keeps_its_answers():
    model = sc.load(Path(__file__).parent / "saved/shortlists.model")
    found = model.predict_proba(["w7x0 w7x1"])[0]
    assert model.classes_[found.argmax()] == "p7" and found.max() == pytest.approx(0.6607, abs=1e-4)


def test_class_weights_reach_the_bias(trained):
    model = sc.SoftmaxClassifier(char_ngrams="none", epochs=1, class_weight={"p7": 9})
    bias = dict(zip(model.fit(trained[0]).classes_, model.intercept_, strict=True))
    assert bias["p7"] - bias["p8"] == pytest.approx(np.log(3), abs=1e-4)


@pytest.mark.parametrize("multilabel", [False, True])
def test_row_weights_reach_the_bias_and_stay_there(multilabel):
    def lead(model):
        bias = dict(zip(model.classes_, model.intercept_, strict=True))
        return bias["p7"] - bias["p8"]

    texts, labels = products(0, range(CLASSES), 4, multilabel)
    weights = np.where(np.arange(len(texts)) // 4 == 7, 0.009, 0.001)
    model = sc.SoftmaxClassifier(char_ngrams="none", epochs=1, class_weight={"p7": 4})
    model.fit(texts, labels, weights, output="model")
    assert lead(model) == pytest.approx(np.log(6), abs=1e-4)
    more = products(1, [8, 9], 4, multilabel)
    model = sc.SoftmaxClassifier(epochs=1).fit(*more, [0.003] * 8, start_from="model")
    assert lead(model) == pytest.approx(np.log(1.5), abs=1e-4)


def test_held_out_rows_meet_their_namesakes():
    """Every text stands for two classes, and a new row finds only the other's in training."""
    texts = [f"w{n // 2} v{n // 2}x{copy}" for n in range(CLASSES) for copy in range(6)]
    labels = np.repeat(np.arange(CLASSES), 6)
    model = sc.SoftmaxClassifier(char_ngrams="none", epochs=1).fit(texts, labels)
    assert model.history_[0]["accuracy"] < 0.4  # held out together, they would reach 0.5


def test_lists_of_labels():
    model = sc.SoftmaxClassifier(char_ngrams="none").fit(*products(0, range(CLASSES), 8, True))
    assert model._model.classifier.loss.kind == "shortlist-sigmoids"
    result = model.evaluate(*products(1, range(CLASSES), 1, True))
    assert result["precision_at_1"] > 0.7


def test_what_needs_every_score_is_refused(trained):
    with pytest.raises(sc.OptionError, match="does not apply to this model"):
        sc.SoftmaxClassifier(online=True).fit(["w1x0"], ["p1"], start_from=trained[1])
    with pytest.raises(sc.OptionError, match=r"up to 65,535 classes.* or with fit"):
        sc.SoftmaxClassifier().partial_fit(["a", "b"], [0, 1], classes=range(70_000))
    with pytest.raises(sc.OptionError, match="bias"):
        sc.SoftmaxClassifier(char_ngrams="none", bias=False).fit(trained[0])


@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_more_classes_than_16_bits_hold(kind):
    labels = [f"p{n}" for n in range(70_000)]
    model = kind(char_ngrams="none").fit([f"w{label}" for label in labels] * 2, labels * 2)
    assert model.predict(["wp9999", "wp3"]).tolist() == ["p9999", "p3"]


def test_ids_are_refused_before_all_are_read(tmp_path, monkeypatch):
    for file in range(40):
        write(tmp_path / f"{file}.jsonl", ["a" * 999] * 600, [f"{file}-{n}" for n in range(600)])
    monkeypatch.setattr(corpus_stats, "MAX_CLASSES", 3000)
    monkeypatch.setattr(first_pass, "_MANY_LABELS", 100)
    read, examine = [], first_pass.Scanner.examine
    monkeypatch.setattr(
        first_pass.Scanner,
        "examine",
        lambda own, batch, name: read.append(len(batch)) or examine(own, batch, name),
    )
    with pytest.raises(sc.DataError, match="probably holds ids"):
        sc.SoftmaxClassifier(workers=1, memory="400MB").fit(sc.read(tmp_path / "*.jsonl"))
    assert sum(read) < 12_000
