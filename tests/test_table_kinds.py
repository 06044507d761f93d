"""How the columns of a table are read, and which kinds they get."""

import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import write_csv
from hypothesis import given
from hypothesis import strategies as st

import streamclf as sc
from streamclf.arrays import Strings
from streamclf.features.tables.sample import quantile_edges
from streamclf.features.tables.views import View, cells_of, for_kernels
from streamclf.readers.tables.dates import read_dates

ROWS = 120
START = datetime(1970, 1, 1)
NOISE = np.random.default_rng(0).normal(size=ROWS).round(3).tolist()
MOMENTS = st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1))


def table(path, cells, name="x", **dialect):
    rows = [(cell, NOISE[at % ROWS], at % 2) for at, cell in enumerate(cells)]
    return write_csv(path, [(name, "noise", "label"), *rows], **dialect)


def fitted(data, **reading):
    return sc.SoftmaxClassifier(epochs=1).fit(sc.read(data, **{"features": "all"} | reading))


def kind_of(data, name="x", **reading):
    return fitted(data, **reading).model_.training["column_kinds"][name]


def cycle(*cells):
    return [cells[at % len(cells)] for at in range(ROWS)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (cycle("1.5", "", "NA", "-2e3", "?"), "number"),
        (cycle("$1,200.50", "$3.00", "-$7.25"), "number"),
        (cycle("5%", "12.5%"), "number"),
        (cycle("1.5", "n/a", "Unknown", "missing", "<NA>"), "number"),
        (cycle("12 kg", "3.5kg", "1 Kg", "NA"), "number in kg"),
        (cycle("1 year", "2 years", "10 years"), "number in years"),
        (cycle("85 m²", "120 m²"), "number in m²"),
        (cycle("<1 year", "2 years", "10+ years"), "category"),
        (cycle("500", "10k", "20k", "30k"), "category"),
        (cycle("4th", "5th", "6th"), "category"),
        ([f"{n % 15 + 1}{'ABCD'[n % 4]}" for n in range(ROWS)], "category"),
        ([f"{'EV'[n % 2]}{n % 50}" if n % 3 else str(n) for n in range(ROWS)], "category"),
        (cycle("2024-03", "2024-04"), "date or time"),
        (cycle("TRUE", "false", ""), "boolean"),
        (cycle("north", "south east", "NA"), "category"),
        (cycle("1", "2", "3", "4+"), "category"),
        (cycle("1.2.10", "1.3.11"), "category"),
        (cycle("2024-03-01", "2024-03-02 17:45:00.5", ""), "date or time"),
        (cycle("2024-03-01T10:00:00Z", "2024-03-02T10:00:00+02:00"), "date or time in UTC"),
        (cycle("Feb 04, 2024", "March 3rd, 2024", "5Mar2024"), "date or time"),
        (cycle("9:30", "17:45"), "time of day"),
        (cycle("03/04/2024", "13/04/2024"), "date or time, day first"),
        (cycle("03/04/24", "4/13/24 5:45 PM"), "date or time, month first"),
        ([f"my parcel {n} is late" for n in range(ROWS)], "free text"),
        ([f"电池很好用{chr(0x4E00 + n)}" for n in range(ROWS)], "free text"),
        (cycle("['a b', 'c']", "[]", "", '["c"]'), "list of categories"),
        (cycle("[1, 2]", "[3]", "[]"), "list of categories"),
        (cycle("[0.5, 1]", "[1e-3, 2]"), "vector of 2 numbers"),
        (range(1000, 1000 + ROWS), "left out, as a row number or id"),
        (np.random.default_rng(0).permutation(2 * ROWS)[:ROWS], "left out, as a row number or id"),
        ([f"c0ffee-{n:x}" for n in range(ROWS)], "left out, as a row number or id"),
        (np.random.default_rng(0).permutation(10**6)[:ROWS], "number"),
    ],
)
def test_kinds(tmp_path, cells, kind):
    assert kind_of(table(tmp_path / "d.csv", cells)) == kind


def test_lists_of_words_and_codes_are_no_vectors():
    rows = [{"tags": [colour, "38"], "label": colour} for colour in ["blue", "red"] * 20]
    model = sc.SoftmaxClassifier().fit(sc.read(rows, features="all"))
    assert model.predict(rows[:2]).tolist() == ["blue", "red"]


def test_typed_columns():
    days = pd.date_range("2024-01-01", periods=ROWS, freq="7h")
    frame = pd.DataFrame(
        {
            "zoned": days.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "day": days.date,
            "clock": days.time,
            "wait": pd.to_timedelta(NOISE, "h"),
            "code": pd.Categorical(cycle(1, 2, 3)),
            "gappy": pd.array(cycle(1, None), "Int64"),
            "flag": cycle(True, False, False),
            "tags": cycle(["a", "b"], [], None),
        }
    )
    model = sc.SoftmaxClassifier().fit(frame, cycle(0, 1))
    dates = ["date or time in Asia/Tokyo", "date or time", "time of day"]
    rest = ["duration", "category", "number", "boolean", "list of categories"]
    assert list(model.model_.training["column_kinds"].values()) == dates + rest
    assert model.score(frame, cycle(0, 1)) == 1


def test_what_the_user_names_is_obeyed(tmp_path, caplog):
    path = table(tmp_path / "d.csv", range(ROWS))
    assert fitted(path).predict({"noise": 1.0}).shape == (1,) and "Left out x" in caplog.text
    assert kind_of(path, features="x,noise") == "number"
    assert (
        kind_of(path, categories="X")
        == kind_of(path, features="noise", categories="x")
        == "category"
    )
    assert kind_of(path, text="x") == "free text"
    assert fitted(path, ignore="noise").model_.columns.features == ("x",)
    with pytest.raises(sc.DataError, match=r"no column 'noize'.*Did you mean 'noise'"):
        fitted(path, ignore="noize")


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        (["007", "7"], ["A7", "B8"], "category"),
        (["", ""], ["2024-03-01", "2024-03-02"], "date or time"),
        (["01/02/2024", "02/01/2024"], ["30/01/2024", "31/01/2024"], "date or time, day first"),
        (["[1, 2]", "[2, 3]"], ["['a']", "[]"], "list of categories"),
        (["NA", "NA"], ["EU", "AS"], "category"),
        (["2 days", "3 days"], ["1 day", "1 day"], "number in days"),
        (["2 kg", "3 kg"], ["some", "1 g"], "category"),
        (["2024-03-01 10:00+01:00"] * 2, ["2024-04-01 10:00Z"] * 2, "date or time in +01:00"),
    ],
)
def test_late_rows_have_their_say(tmp_path, block_bytes, early, late, kind):
    path = table(tmp_path / "d.csv", early * 200 + late * 60)
    whole = fitted(path)
    block_bytes(2000)
    divided = fitted(path)
    assert divided.model_.training["column_kinds"]["x"] == kind
    assert divided.model_.encoder.identity == whole.model_.encoder.identity


def test_an_iterator_cannot_be_read_again():
    frames = [pd.DataFrame({"x": cycle(*own), "label": cycle(0, 1)}) for own in ("12", "ab")]
    with pytest.raises(sc.DataError, match=r"column 'x'.*cannot be read again.*categories"):
        fitted(iter(frames))
    assert kind_of(iter(frames), categories="x") == "category"


@pytest.mark.parametrize("usual", ["1.5", "2024-03-01"])
@pytest.mark.parametrize("size", [300, 1 << 20])
def test_stray_cells_are_named(tmp_path, block_bytes, usual, size):
    cells = cycle(usual)
    cells[7], cells[100] = "oops", "2024-02-30"
    block_bytes(size)
    path = table(tmp_path / "d.csv", cells)
    with pytest.raises(sc.DataError, match=r"line 9: 'oops' in column 'x'.*line 102.*categories"):
        fitted(path)
    assert fitted(path, skip_bad_rows=True).model_.training["rows_skipped"] == 2


def test_day_and_month_are_never_guessed(tmp_path):
    unclear = table(tmp_path / "unclear.csv", cycle("01/02/2024", "03/04/2024"))
    with pytest.raises(sc.DataError, match="column 'x' shows whether the day or the month"):
        fitted(unclear)
    by_iso = fitted(table(tmp_path / "iso.csv", cycle("2024-02-01", "2024-04-03")))
    with pytest.raises(sc.DataError, match="column 'x' shows whether"):
        by_iso.predict(sc.read(unclear))
    by_day = fitted(table(tmp_path / "day.csv", cycle("01/02/2024", "23/04/2024")))
    one, same = (by_day.predict_proba({"x": x, "noise": 0}) for x in ("01/02/2024", "2024-02-01"))
    assert (one == same).all()
    with pytest.raises(sc.DataError, match="'04/23/2024' in column 'x' is not a date with the day"):
        by_day.predict({"x": "04/23/2024", "noise": 0})


@given(MOMENTS)
def test_dates_read_as_python_wrote_them(moment):
    moment = moment.replace(second=0, microsecond=0)
    forms = ["%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S", "%a, %d %b %Y %H:%M", "%B %d, %Y %I:%M %p"]
    texts = Strings.of(moment.strftime(form) for form in forms).to_arrow()
    assert read_dates(texts)[1].tolist() == [(moment - START).total_seconds()] * len(forms)


def test_fractions_and_zones_are_read():
    texts = ["1970-01-01T00:00:01.25Z", "Thu, 1 Jan 1970 00:00:02 +0530 (IST)", "1 Jan 70 0:01 EST"]
    _, seconds, offsets = read_dates(Strings.of(texts).to_arrow())
    assert seconds.tolist() == [1.25, 2, 60] and (offsets / 3600).tolist() == [0, 5.5, -5]


@given(MOMENTS)
def test_parts_of_dates_agree_with_python(moment):
    ways = "hour", "weekday", "month", "day of month", "date", "week"
    views = for_kernels([View(0, way) for way in ways])
    seconds = np.array([[(moment - START) // timedelta(seconds=1)]], float)
    cells = cells_of(seconds, np.zeros((1, 0), np.uint64), views).view(np.int64).ravel().tolist()
    days, weeks = (moment - START).days, (moment - datetime(1969, 12, 29)).days // 7
    assert cells == [moment.hour, moment.weekday(), moment.month, moment.day, days, weeks]


def test_bins_share_the_rows_that_a_common_value_leaves():
    values = np.append(np.zeros(90_000), np.random.default_rng(0).lognormal(5, 2, 10_000))
    edges = quantile_edges(*np.unique(values, return_counts=True), 11)
    zeros, *others = np.bincount(np.searchsorted(edges, values, "right"))
    assert zeros == 90_000 and len(others) == 10 and 850 < min(others) < max(others) < 1150
    assert all(float(f"{edge:.3g}") == edge for edge in edges)


def test_hive_keys_are_columns(tmp_path):
    data = pa.table(
        {"shop": cycle("a", "b"), "year": cycle(2023, 2023, 2024), "label": cycle(0, 1)}
    )
    pyarrow.parquet.write_to_dataset(data, tmp_path / "run=1", ["shop", "year"])
    model = fitted(tmp_path / "run=1")
    assert model.model_.training["column_kinds"] == {"shop": "category", "year": "number"}
    assert model.predict({"shop": "b", "year": 2024}).tolist() == ["1"]


def test_a_changed_or_missing_column_is_named(tmp_path):
    frame = pd.DataFrame({"word": cycle("a", "b"), "size": NOISE, "day": cycle("2024-03-01")})
    model = sc.SoftmaxClassifier().fit(frame, cycle(0, 1))
    for name in frame:
        with pytest.raises(sc.DataError, match=f"no column '{name}'"):
            model.predict(frame.drop(columns=name).to_dict("records")[0])
    for name, cells in (
        ("word", NOISE),
        ("size", frame["word"]),
        ("day", NOISE),
        ("word", cycle([1])),
    ):
        changed = frame.assign(**{name: cells})
        changed.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
        for data in changed, sc.read(tmp_path / "d.jsonl"):
            with pytest.raises(sc.DataError, match=f"column '{name}'"):
                model.predict(data)
    with pytest.raises(sc.DataError, match="trained on a table"):
        model.predict(["a text"])


def test_kinds_are_shown(tmp_path, cli):
    path = table(tmp_path / "d.csv", cycle("north", "south"))
    cli("train", path, "--features", "all", "-o", "m", "--summary", "summary.json")
    kinds = {"x": "category", "noise": "number"}
    assert json.loads(cli("info", "m", "--json").stdout)["training"]["column_kinds"] == kinds
    assert json.dumps(kinds) in json.dumps(json.loads((tmp_path / "summary.json").read_text()))
    assert "category x" in " ".join(cli("info", "m").stdout.split())
