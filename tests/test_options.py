"""An option works or is refused, in the words of the interface that was used."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import json_lines, write_csv

import streamclf as sc
from streamclf import options
from streamclf.options import keywords
from streamclf.wording import in_keywords


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        (keywords.ForRead, [options.ColumnOptions, options.FileOptions]),
        (keywords.ForSoftmax, sc.SoftmaxClassifier.groups),
        (keywords.ForNeighbors, sc.KNeighborsClassifier.groups),
        (keywords.ForVectorizer, sc.Vectorizer.groups),
        (keywords.ForTune, [*sc.SoftmaxClassifier.groups, options.TuneOptions]),
    ],
)
def test_type_checkers_see_just_the_declared_options(typed, groups):
    assert set(typed.__annotations__) == {each.name for own in groups for each in own.declared()}


def test_a_misspelt_keyword_is_a_type_error(tmp_path):
    (tmp_path / "use.py").write_text(
        "import streamclf as sc\n"
        "model = sc.SoftmaxClassifier(epochs=3, memory='1GB').fit(sc.read('a.csv', text='body'))\n"
        "reveal_type(model.predict(['a']))\n"
        "reveal_type(sc.KNeighborsClassifier.load('m', workers=2))\n"
        "sc.SoftmaxClassifier(epoch=3)\n"
        "sc.read('a.csv', lable='x')\n"
        "sc.KNeighborsClassifier(k='many')\n"
    )
    root = Path(sc.__file__).parent.parent
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    assert "ndarray" in lines[0]
    assert "KNeighborsClassifier" in lines[1]
    assert [line.split(":")[1] for line in lines if ": error:" in line] == ["5", "6", "7"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("pass --format csv, or --no-header.", "pass format='csv', or header=False."),
        ("--ngrams 0 needs --char-ngrams", "ngrams=0 needs `char_ngrams`"),
        ("needs --memory 1.2 GB", "needs `memory` 1.2 GB"),
        ("pass --label-separator '#' or -k 3", "pass label_separator='#' or k=3"),
        ("a--b.csv has '--text x' in a file's row", "a--b.csv has '--text x' in a file's row"),
    ],
)
def test_flags_as_keywords(written, expected):
    assert in_keywords(written) == expected


def test_each_interface_gets_messages_in_its_own_words(cli, corpus, tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text(
        '{"text": "a", "label": "=x"}\n{"text": "b", "label": "y"}\n{'
    )
    assert "pass --skip-bad-rows" in cli("train", "a.jsonl", "-o", "m", status=1).stderr
    with pytest.raises(sc.DataError, match="pass skip_bad_rows=True"):
        sc.SoftmaxClassifier().fit(sc.read("a.jsonl"))
    model = sc.SoftmaxClassifier().fit(sc.read("a.jsonl", skip_bad_rows=True), output="m")
    with caplog.at_level(logging.WARNING):
        model.predictions(["a"], "p.csv")
    assert "see `verbatim`" in caplog.text
    assert (
        "see --verbatim" in cli("predict", "m", "a.jsonl", "-o", "p.csv", "--skip-bad-rows").stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict MODEL DATA --id number --id label", "--id is given 2 times"),
        ("train DATA -o m -o n", "--output is given 2 times"),
        ("train DATA -o m --hash-bits 9 --max-df 1", "--max-df prunes"),
        ("train DATA -o m --validation DATA --holdout 0.1", "exclude each other"),
        ("tune DATA -o m --validation DATA --holdout 0.2", "exclude each other"),
        ("train DATA -o m --ngrams 1 --ngram-weight 0.6", "needs --ngrams 2"),
        ("train DATA -o m --features number --ngrams 2", "--ngrams applies to text"),
        ("train DATA -o m --id number", "--features all"),
        ("train DATA -o m --index-shift 0", "LIBSVM"),
        ("predict MODEL DATA --verbatim", "applies to CSV"),
        ("vectorize DATA -o f --json", "needs --dry-run"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(
    cli, corpus_file, model_file, arguments, message
):
    words = [{"DATA": corpus_file, "MODEL": model_file}.get(w, w) for w in arguments.split()]
    assert message in cli(*words, status=2).stderr


def test_a_default_value_cannot_pass_for_the_earlier_models(cli, corpus, corpus_file):
    earlier = sc.SoftmaxClassifier(ngrams=1, epochs=1).fit(*corpus, output="m")
    with pytest.raises(sc.OptionError, match="`ngrams` was settled"):
        sc.SoftmaxClassifier(ngrams=2).fit(*corpus, start_from=earlier)
    arguments = "train", corpus_file, "--from", "m", "-o", "n", "--epochs", 1, "--ngrams"
    assert "--ngrams was settled" in cli(*arguments, 2, status=2).stderr
    cli(*arguments, 1)
    assert sc.load("n").get_params()["ngrams"] == 1


def test_a_copy_of_all_the_parameters_asks_for_nothing():
    copy = sc.SoftmaxClassifier(**sc.SoftmaxClassifier().get_params())
    assert copy.fit([[0.0], [1.0]], [0, 1]).predict([[1.0]]) == [1]


def test_a_top_level_k_reaches_every_command(cli, corpus_file, tmp_path):
    (tmp_path / "job.toml").write_text("k = 1\n")
    cli("train", corpus_file, "--classifier", "knn", "-o", "m")
    own = "m", corpus_file, "--config", "job.toml"
    assert json.loads(cli("evaluate", *own, "--json").stdout)["k"] == 1
    assert len(json_lines(cli("neighbors", *own).stdout)[0]["neighbors"]) == 1


def test_a_variable_with_spaces_is_one_value(cli, tmp_path, monkeypatch):
    write_csv(tmp_path / "a.csv", [("Review Text", "My Label"), ("a", "x"), ("b", "y")])
    monkeypatch.setenv("STREAMCLF_TEXT", "Review Text")
    monkeypatch.setenv("STREAMCLF_LABEL", "My Label")
    cli("train", "a.csv", "-o", "m")
    assert sc.load("m").predict(["b"]) == ["y"]


def test_ids_and_saved_row_numbers_are_no_features(cli, tmp_path):
    rows = [(n, n + 100, n % 2, n % 3, n % 2) for n in range(20)]
    write_csv(tmp_path / "a.csv", [("Unnamed: 0", "key", "x", "y", "label"), *rows])
    for columns in (["--features", "all", "--id", "key"], ["--features", "x", "--features", "y"]):
        cli("train", "a.csv", *columns, "-o", "m")
        assert json.loads(cli("info", "m", "--json").stdout)["columns"]["features"] == ["x", "y"]


def test_the_sample_of_a_fit_is_not_remembered(cli, corpus, corpus_file):
    cli("vectorize", corpus_file, "--sample", 0.1, "-o", "tenth")
    fitted = sc.Vectorizer(sample=0.1).fit(corpus[0])
    for vectorizer in sc.load("tenth"), fitted:
        assert vectorizer.write(sc.read(corpus_file), "all").written_["rows"] == 900
    assert sc.load("tenth", sample=0.1).write(sc.read(corpus_file), "all").written_["rows"] < 200
    sc.SoftmaxClassifier(sample=0.1).fit(*corpus, output="m")
    assert sc.load("m").partial_fit(*corpus).model_.training["rows"] == 900


def test_top_limits_the_neighbours_that_explain(corpus):
    model = sc.KNeighborsClassifier().fit(*corpus)
    assert len(model.explain(corpus[0][:1], top=2)["neighbors"][0]) == 2


@pytest.mark.parametrize("objective", ["log_loss", "macro_f1", "roc_auc", "average_precision"])
def test_tuning_numbers_reports_the_objective_that_was_asked_for(objective):
    labels = np.arange(2000) % 10 == 0
    matrix = np.random.default_rng(0).normal(labels[:, None], 1, (2000, 2))
    validation = matrix[1000:], labels[1000:]
    model = sc.tune(
        matrix[:1000], labels[:1000], validation=validation, objective=objective, time_limit=1
    )
    plain = sc.SoftmaxClassifier().fit(matrix[:1000], labels[:1000], validation=validation)
    assert model.trials_[0]["value"] == pytest.approx(
        plain.evaluate(*validation)[objective], rel=1e-4
    )
    assert model.tuned_.keys() <= {"rate", "epochs", "l2"}


def test_a_models_own_columns_go_by_name_in_any_order(cli, tmp_path):
    rows = [(n % 2, n % 3, n % 5, n % 5, f"p{n % 2}", f"q{n % 3}", n % 2) for n in range(60)]
    write_csv(tmp_path / "a.csv", [("a", "b", "c", "new", "s", "t", "label"), *rows])
    for own, other in [
        (["--text", "s", "--text", "t"], ["--text", "t", "--text", "s"]),
        (["--features", "a,b,c"], ["--features", "C,b,a"]),
    ]:
        cli("train", "a.csv", *own, "-o", "m")
        expected = cli("predict", "m", "a.csv").stdout
        assert cli("predict", "m", "a.csv", *other).stdout == expected
    cli("train", "a.csv", "--from", "m", "--features", "c,b,a", "-o", "n")
    assert sc.load("n").model_.columns.features == ("a", "b", "c")
    assert cli("predict", "m", "a.csv", "--features", "a,b,new").stdout == expected
    assert "model's order" in cli("predict", "m", "a.csv", "--features", "b,a,new", status=2).stderr


def test_a_variable_is_named_after_its_flag(cli, corpus_file, model_file, monkeypatch):
    monkeypatch.setenv("STREAMCLF_FROM", str(model_file))
    monkeypatch.setenv("STREAMCLF_TOP_K", "2")  # of another command
    monkeypatch.setenv("STREAMCLF_SCHEDULER_PORT", "8786")  # as Kubernetes sets it
    errors = cli("train", corpus_file, "-o", "m", "--ngrams", 1, status=2).stderr
    assert "settled by the earlier model" in errors


@pytest.mark.parametrize(
    ("name", "advice"),
    [("NO_BIAS", "STREAMCLF_BIAS=0"), ("EPOCH", "STREAMCLF_EPOCHS?")],
)
def test_an_unknown_variable_is_refused(cli, corpus_file, monkeypatch, name, advice):
    monkeypatch.setenv(f"STREAMCLF_{name}", "1")
    errors = cli("train", corpus_file, "-o", "m", status=2).stderr
    assert f"STREAMCLF_{name} names no option" in errors
    assert advice in errors


def test_a_config_file_may_not_spell_an_option_twice(cli, corpus_file, tmp_path):
    (tmp_path / "a.toml").write_text("[train]\nmax-df = 0.5\nmax_df = 0.9\n")
    errors = cli("train", corpus_file, "-o", "m", "--config", "a.toml", status=2).stderr
    assert "'max-df' and 'max_df' are the same option" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train a.svm -o m --label-separator |", "--label-separator does not apply to a.svm"),
        ("predict MODEL a.csv --cluster-timeout 3", "--cluster-timeout needs --scheduler"),
        ("predict MODEL a.csv --decimal comma", "--decimal applies to --features"),
        ("train a.csv -o m --decimal point", "--decimal applies to --features"),
    ],
)
def test_an_option_that_this_job_has_no_use_for(cli, model_file, tmp_path, arguments, message):
    (tmp_path / "a.svm").write_text("0 1:1\n1 2:1\n")
    (tmp_path / "a.csv").write_text("text,label\na,x\nb,y\n")
    words = [model_file if word == "MODEL" else word for word in arguments.split()]
    assert message in cli(*words, status=2).stderr
