"""A value gives the same answer however it is written: with a unit, in a zone, or as a period."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import streamclf as sc
from streamclf.features.tables.screening import Screen
from streamclf.kernels.tables import NO_CELL
from streamclf.readers.tables.periods import with_periods_as_dates

ROWS = 400
RANDOM = np.random.default_rng(0)
WEIGHTS = pd.Series(RANDOM.uniform(1, 2000, ROWS).round(1))
INSTANTS = pd.Series(pd.date_range("2024-01-01", periods=ROWS, freq="17h", tz="UTC"))


def fitted(data, **options):
    return sc.SoftmaxClassifier(epochs=2, **options).fit(sc.read(data, features="all"))


@pytest.mark.parametrize("other", [1, "north"])
@pytest.mark.parametrize("separator", ",;")
def test_units_and_words_for_missing_change_nothing(other, separator):
    clean = pd.DataFrame({"mass": WEIGHTS.where(WEIGHTS.index % 5 > 0), "other": other})
    clean["label"] = (WEIGHTS > 700).astype(str)
    written = WEIGHTS.map("{:,} kg".format)
    written = written.str.translate({44: ".", 46: ","}) if separator == ";" else written
    written[::10], written[5::10] = "unknown", "n/a"
    clean.assign(mass=written).to_csv("d.csv", sep=separator, index=False)
    fitted("d.csv").save("m")
    model, expected = sc.load("m"), fitted(clean).predict_proba(clean)
    for data in sc.read("d.csv"), clean:
        np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-6)
    row = {"mass": f"{WEIGHTS[1]}KG", "other": other}
    np.testing.assert_allclose(model.predict_proba(row), expected[1:2], atol=1e-6)
    for rows in [row | {"mass": "12 lb"}], [row, row | {"mass": "12 g"}]:
        with pytest.raises(sc.DataError, match=r"column 'mass'.* in kg"):
            model.predict(rows)


@pytest.mark.parametrize("zone", ["Europe/Oslo", "Etc/GMT+10", "Asia/Kolkata"])
@pytest.mark.parametrize("as_text", [False, True])
def test_an_instant_is_the_same_in_any_zone(zone, as_text):
    local = INSTANTS.dt.tz_convert(zone)
    frame = pd.DataFrame({"at": local.astype(str) if as_text else local})
    fitted(frame.assign(label=local.dt.hour < 6)).save("m")
    model = sc.load("m")
    expected, tokyo = model.predict_proba(frame), INSTANTS.dt.tz_convert("Asia/Tokyo")
    pacific = (INSTANTS - pd.Timedelta(hours=8)).dt.strftime("%d %b %Y %H:%M PST")
    forms = [INSTANTS, tokyo, tokyo.astype(str), INSTANTS.dt.strftime("%FT%T.000Z"), pacific]
    if not (as_text and zone == "Europe/Oslo"):  # whose offsets do not name it
        forms.append(local.dt.tz_localize(None))
    for form in forms:
        np.testing.assert_array_equal(model.predict_proba(form.to_frame("at")), expected)
        np.testing.assert_allclose(model.predict_proba({"at": form[7]}), expected[7:8], atol=1e-6)


def test_a_category_is_the_same_composed_or_not():
    cities = ["Zürich", "서울", "ながの", "Oslo"]
    model = fitted(pd.DataFrame({"city": cities * 9, "size": 1, "label": cities * 9}))
    records = [{"city": unicodedata.normalize("NFD", city), "size": 1} for city in cities]
    for data in records, pd.DataFrame(records):
        assert model.predict(data).tolist() == cities


@pytest.mark.parametrize("estimator", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_a_category_is_the_same_in_any_case(estimator, block_bytes):
    random = np.random.default_rng(1)
    cities = pd.Series(random.choice(["Zürich", "Βόλος", "Oslo"], ROWS))
    clean = pd.DataFrame({"city": cities, "tags": [["New"], ["Sale"]] * 200, "size": WEIGHTS})
    clean["label"] = cities.where(random.random(ROWS) < 0.7, "Oslo")
    is_typed = random.random(ROWS) < 0.4
    typed = clean.assign(
        city=cities.mask(is_typed, cities.map(str.upper).replace("OSLO", "Ｏｓｌｏ."))
    )
    typed["tags"] = typed.tags.mask(is_typed, typed.tags.map(lambda tags: [tags[0].lower()]))
    models = [estimator().fit(sc.read(data, features="all")) for data in (clean, typed)]
    models[0].save("m")
    expected = models[0].predict_proba(clean)
    np.testing.assert_array_equal(models[1].predict_proba(clean), expected)
    np.testing.assert_array_equal(sc.load("m").predict_proba(typed), expected)


def test_a_code_is_the_same_without_its_leading_zeros():
    codes = ["007", "070", "000", "700"]
    rows = pd.DataFrame({"shop": codes * 9, "size": 1, "label": list("abcd") * 9})
    model = sc.SoftmaxClassifier().fit(sc.read(rows, features="all", categories="shop"))
    records = [{"shop": int(code), "size": 1} for code in codes]
    for data in records, pd.DataFrame(records).astype(float):
        assert model.predict(data).tolist() == list("abcd")


def test_case_is_kept_where_it_means_something():
    genes = np.random.default_rng(2).choice(["AA", "Aa", "aa"], 60)
    rows = pd.DataFrame({"gene": genes, "city": ["Oslo", "Rome"] * 30, "label": genes})
    model = fitted(rows)
    assert model.predict(rows).tolist() == genes.tolist()
    typed = rows.assign(city=rows.city.str.lower())
    np.testing.assert_array_equal(model.predict_proba(typed), model.predict_proba(rows))
    model = fitted(rows.assign(label=rows.city), keep_case=True)
    assert (model.predict_proba(typed) != model.predict_proba(rows)).any()


def test_folds_in_time_follow_instants():
    zones = ["Asia/Tokyo", "America/Los_Angeles"]
    hours = pd.date_range("2024-01-01", periods=60, freq="h", tz="UTC")
    times = [f"{own.tz_convert(zones[n % 2]):%d %b %Y %H:%M %z}" for n, own in enumerate(hours)]
    frame = pd.DataFrame({"text": ["red", "blue"] * 30, "label": [0, 1] * 30, "at": times})
    sc.crossval(sc.read(frame, text="text"), time="at", folds=2, output="a.parquet")
    assert pq.read_table("a.parquet")["fold"].to_pylist() == [None] * 20 + [0] * 20 + [1] * 20


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of business days
@pytest.mark.parametrize("length", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "B", "D", "min"])
def test_periods_start_where_pandas_says(length):
    periods = pd.Series([*pd.period_range("1969-12-20", periods=30, freq=length), None])
    periods.to_frame("p").to_parquet("d.parquet")
    starts = with_periods_as_dates(pq.read_table("d.parquet"))["p"].to_pylist()
    assert starts == [*periods.dt.start_time[:-1], None]


def test_periods_are_the_same_in_any_file():
    months = INSTANTS.dt.tz_localize(None).dt.to_period("M")
    frame = pd.DataFrame({"month": months, "label": months.dt.month > 4})
    frame.to_parquet("d.parquet"), frame.to_feather("d.feather"), frame.to_csv("d.csv", index=False)
    model = fitted(frame)
    for path in "d.parquet", "d.feather", "d.csv":
        np.testing.assert_array_equal(
            model.predict_proba(sc.read(path)), model.predict_proba(frame)
        )


def test_the_screen_tells_a_missing_value_from_the_first_bin():
    labels = np.arange(ROWS) % 2
    cells, same = np.where(labels, NO_CELL, np.uint64(0)), np.zeros(ROWS, np.uint64)
    screen = Screen(np.empty((ROWS, 0)), labels)
    for pair in (cells, cells), (cells, same), (same, cells):
        assert screen.judge(*pair, 2)[0] > screen.loss() / 2
