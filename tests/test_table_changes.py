"""Tables that differ from what a model or an option expects."""

import re
import signal

import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pytest
from helpers import start, wait_until

import streamclf as sc

ROWS = 300
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "amount": RANDOM.uniform(2, 99, ROWS).round(2),
        "paid": RANDOM.random(ROWS) < 0.5,
        "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 8000, ROWS), "h"),
        "body": [" ".join(f"w{n}" for n in own) for own in RANDOM.integers(0, 40, (ROWS, 8))],
        "tags": [["red", "sale"][: row % 3] for row in range(ROWS)],
        "vector": RANDOM.normal(size=(ROWS, 3)).tolist(),
    }
)
LABELS = pd.Series(np.arange(ROWS) % 2, name="fraud")
RECORD = FRAME.iloc[1].to_dict()
NUMERIC = ["amount", "paid", "vector"]


def fitted(frame, labels=LABELS, **options):
    return sc.SoftmaxClassifier(epochs=1, **options).fit(frame, labels)


def kinds(model):
    return model.model_.training["column_kinds"]


@pytest.fixture(scope="module")
def mixed():
    return fitted(FRAME)


@pytest.fixture(scope="module")
def numeric():
    return fitted(FRAME[NUMERIC])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("opened", FRAME["opened"].dt.time),
        ("paid", FRAME["amount"]),
        ("amount", FRAME["paid"]),
        ("amount", pd.to_timedelta(FRAME["amount"], "h")),
        ("body", FRAME["amount"]),
        ("tags", FRAME["amount"]),
        ("tags", ["red,sale"] * ROWS),
        ("vector", FRAME["amount"]),
    ],
)
def test_a_change_of_kind_is_refused(mixed, numeric, tmp_path, name, cells):
    frame = FRAME.assign(**{name: cells}, label=LABELS)
    frame.to_csv(path := tmp_path / "d.csv", index=False)
    for model in [mixed, numeric] if name in NUMERIC else [mixed]:
        for data in frame, sc.read(path), frame.iloc[1].to_dict():
            with pytest.raises(sc.DataError, match=f"column '{name}'"):
                model.predict(data)
        with pytest.raises(sc.DataError, match=f"column '{name}'"):
            sc.SoftmaxClassifier().fit(sc.read(path), start_from=model)


def test_a_change_of_kind_is_refused_in_a_plain_record():
    for names in ["amount", "paid", "opened"], ["amount", "paid"]:
        model = fitted(FRAME[names])
        for name, value in ("amount", True), ("amount", np.timedelta64(1, "s")), ("paid", 2):
            with pytest.raises(sc.DataError, match=f"column '{name}'"):
                model.predict(RECORD | {"paid": 1} | {name: value})


def test_a_chance_likeness_is_no_change(mixed):
    likenesses = {"body": "42", "amount": 1, "paid": 1, "opened": "1970-01-01", "tags": "red"}
    assert len(mixed.predict([RECORD | likenesses, RECORD | likenesses | {"body": "7"}])) == 2
    frame = pd.DataFrame({"flag": ["true", "0", "2"] * 100, "clock": FRAME["opened"].dt.time})
    model = fitted(frame.assign(wait=pd.to_timedelta(FRAME["amount"], "h")))
    record = {"flag": True, "clock": "17:45", "wait": pd.Timedelta(hours=1)}
    assert model.predict_proba(record) == pytest.approx(
        model.predict_proba(record | {"wait": 3600})
    )
    with pytest.raises(sc.DataError, match="column 'clock' holds a date"):
        model.predict(record | {"clock": "2024-03-31"})


def test_the_label_is_no_feature(caplog):
    frame = FRAME[["amount", "paid"]].assign(fraud=LABELS)
    lazy, other = dask.dataframe.from_pandas(frame, npartitions=2), polars.from_pandas(frame)
    for data, source in (frame, frame), (lazy, lazy), (other, other), (other.lazy(), other):
        caplog.clear()
        assert list(kinds(fitted(data, source["fraud"]))) == ["amount", "paid"]
        assert caplog.text.count("Left out fraud") == 1
    assert "fraud" in kinds(fitted(frame, frame["paid"].rename("fraud")))


@pytest.mark.parametrize("estimator", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
@pytest.mark.parametrize("options", [{}, {"scale": False}])
def test_a_date_is_always_scaled(estimator, options, tmp_path):
    frame = FRAME[["opened"]].assign(sign=6.0 * LABELS - 3)
    estimator(**options).fit(frame[:200], LABELS[:200], output=tmp_path / "m")
    assert sc.load(tmp_path / "m").score(frame[200:], LABELS[200:]) > 0.95


def test_numbers_beside_a_date_stay_unscaled():
    frame = pd.DataFrame({"day": ["2024-01-01", "2024-01-03"], "size": [0, 100.0]})
    model = sc.KNeighborsClassifier(k=2, scale=False).fit(frame, [0, 1])
    assert model.kneighbors(frame)[0][0, 1] == pytest.approx(np.hypot(2, 100))


def test_other_ways_to_write_a_record(mixed):
    expected = mixed.predict_proba(RECORD | {"opened": "2024-03-31"})
    for day in np.datetime64("2024-03-31"), pd.Period("2024-03-31"):
        assert mixed.predict_proba(RECORD | {"opened": day}) == pytest.approx(expected)
    expected = mixed.predict_proba(RECORD)
    for data in FRAME.iloc[1], RECORD | {"tags": [None, "red"]}:
        np.testing.assert_array_equal(mixed.predict_proba(data), expected)


def test_periods_and_intervals(tmp_path):
    bands = pd.cut(FRAME["amount"].where(FRAME.index > 0), [0, 50, 100])
    frame = pd.DataFrame({"month": FRAME["opened"].dt.to_period("M"), "band": bands})
    model = fitted(frame, FRAME["amount"] > 50)
    assert kinds(model) == {"month": "date or time", "band": "category"}
    for data in frame.to_dict("records"), frame.assign(month=frame["month"].dt.start_time):
        np.testing.assert_allclose(model.predict_proba(data), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("reading", "options", "message"),
    [
        ({"features": "all", "text": "body", "ignore": "body"}, {}, "both name 'body'"),
        ({"features": "vector"}, {"bins": 8}, "bins.* applies to numbers"),
        ({"features": "vector"}, {"pairs": 2}, "pairs.* needs two columns"),
        ({"features": "amount,tags"}, {"pairs": 2}, "pairs.* needs two columns"),
        ({"features": "all", "categories": "tags"}, {}, "'tags', which holds lists"),
    ],
)
def test_an_idle_option_is_refused(reading, options, message):
    with pytest.raises(sc.OptionError, match=message):
        fitted(sc.read(FRAME.assign(label=LABELS), **reading), None, **options)


@pytest.mark.parametrize("names", [["amount", "vector"], ["opened", "vector"]])
def test_a_vector_may_be_missing(names, tmp_path, block_bytes):
    is_missing = FRAME.index < 100
    frame = FRAME[names].assign(vector=FRAME["vector"].where(~is_missing, None), label=is_missing)
    frame.to_csv(tmp_path / "d.csv", index=False)
    block_bytes(1000)
    for data in frame, tmp_path / "d.csv":
        model = sc.SoftmaxClassifier().fit(sc.read(data, features="all"))
        assert model.evaluate(sc.read(data))["accuracy"] > 0.95
        assert str(model.predict(RECORD | {"vector": None})[0]).lower() == "true"
    with pytest.raises(sc.DataError, match="column 'vector' should be a list of 3"):
        model.predict([RECORD, RECORD | {"vector": [1.0]}])


@pytest.mark.parametrize(
    ("value", "ending"),
    [
        ("abc", "not a number."),
        ("2024-03-31 17:45", "not a number."),
        ("1,200.50", "no commas."),
        ("12 kg", "without units."),
    ],
)
def test_advice_fits_the_value(mixed, numeric, value, ending):
    for model in mixed, numeric:
        with pytest.raises(sc.DataError, match=f"column 'amount'.*{re.escape(ending)}$"):
            model.predict(RECORD | {"amount": value})


def test_a_column_in_use_is_not_suggested(tmp_path):
    frame = FRAME[["amount"]].assign(amount2=1.5)
    frame[["amount"]].to_csv(tmp_path / "d.csv", index=False)
    frame[["amount"]].to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    model = fitted(frame)
    for data in frame[["amount"]], sc.read(tmp_path / "d.csv"), sc.read(tmp_path / "d.jsonl"):
        with pytest.raises(sc.DataError, match=r"no column 'amount2'; found 'amount'\. Name"):
            model.predict(data)


@pytest.mark.parametrize("size", [1000, 1 << 20])
@pytest.mark.parametrize(
    ("name", "usual", "odd", "shown"),
    [
        ("amount", "{}", ["refused"], "numbers, but 60 of its cells are like 'refused'"),
        ("amount", "{}", ["-", "tbd", "n.d."], "like '-' or 'n.d.' or 'tbd'"),
        ("amount", "{}", [f"({n}.50)" for n in range(60)], r"like '\(0.50\)'"),
        ("amount", "{}", [f"1,{n}00.50" for n in range(10)], "like '1,000.50'"),
        ("amount", "{}", ["１２．５"], "like '１２．５'"),
        ("amount", "{} kg", [f"{n} g" for n in range(60)], "' or '0 g'"),
        ("opened", "{}", ["never", "soon"], "dates, but 60 of its cells are like 'never' or"),
    ],
)
def test_untidy_cells_do_not_make_a_category(block_bytes, size, name, usual, odd, shown):
    block_bytes(size)
    frame = pd.DataFrame({name: FRAME[name].map(usual.format), "paid": "no", "label": LABELS})
    frame.loc[:59, name] = odd * (60 // len(odd))
    with pytest.raises(sc.DataError, match=f"'{name}' holds.*{shown}"):
        fitted(frame, None)
    assert kinds(fitted(sc.read(frame, categories=name), None))[name] == "category"


def test_columns_beside_text_are_reported_once(caplog):
    frame = FRAME[["amount"]].assign(text=FRAME["body"], fraud=LABELS)
    fitted(frame).partial_fit(frame, LABELS).predict(frame)
    assert caplog.text.count("is used, and not amount. To use every column") == 1


def test_a_refusal_names_the_memory_that_is_enough(tmp_path, caplog):
    (path := tmp_path / "d.svm").write_text("0 1:1 600000:1\n1 2:1\n" * 10)
    small = sc.SoftmaxClassifier(memory="400MB", epochs=1)
    with pytest.raises(sc.DataError, match=r"needs \W?memory\W+\d+MB") as refusal:
        small.fit(sc.read(path))
    [needed] = re.findall(r"\d+ ?MB", str(refusal.value))
    assert small.estimate(sc.read(path))["memory_bytes"] > 400e6
    assert "would be refused" in caplog.text and needed in caplog.text
    sc.SoftmaxClassifier(memory=needed, epochs=1).fit(sc.read(path))


def test_an_update_says_how_many_terms_it_keeps(monkeypatch, caplog):
    frame = pd.DataFrame({"code": [f"c{row % 50}" for row in range(ROWS)], "kind": "a"})
    model = fitted(frame, pairs=0)
    monkeypatch.setattr("streamclf.budget.Budget.max_features", lambda *_: 10)
    width = sc.SoftmaxClassifier().fit(frame, LABELS, start_from=model).coef_.shape[1]
    assert f"keeps the {width} terms that it has" in caplog.text


def test_pairs_that_help_by_chance_are_not_taken():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice([*"abc"], (400, 30))).add_prefix("c")
    groups = fitted(frame, random.random(400) < 0.5).model_.encoder.plan.groups
    assert sum(len(group) == 2 for group in groups) <= 2


def test_a_killed_job_reaches_the_same_model(cli, tmp_path):
    frame = pd.concat([FRAME.assign(label=FRAME["paid"] ^ (FRAME["amount"] > 50))] * 60)
    frame.to_csv(tmp_path / "d.csv", index=False)
    arguments = "train", "d.csv", "--features", "all", "--epochs", 4, "--resume", "-o"
    cli(*arguments, "unbroken.model")
    process = start(*arguments, "a.model")
    wait_until(lambda: list(tmp_path.glob("streamclf-job-*/done/counts*")), process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert "Resuming" in cli(*arguments, "a.model").stderr
    assert (tmp_path / "a.model").read_bytes() == (tmp_path / "unbroken.model").read_bytes()
