import csv

import numpy as np
import pytest
from helpers import batches, read_rows, write_csv
from hypothesis import given
from hypothesis import strategies as st

import streamclf as sc

ROWS = [("café, noir", "a"), ('say "hi"\r\nx,y', "007"), ("a;b|c\td", "NA"), ("last", "1.0")]


@pytest.fixture
def file(tmp_path):
    def write(text, name="rows.csv"):
        (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@given(st.lists(st.text('ab ,"\r\né', max_size=90), min_size=1, max_size=12), st.integers(1, 200))
def test_the_same_rows_at_every_block_size(tmp_path, texts, block_bytes):
    rows = [(text, "x") for text in texts]
    assert read_rows(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), block_bytes) == rows


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_as_spreadsheets_save_them(tmp_path, separator, encoding, quoting):
    rows = [["Export, March"], [], (" TEXT", "Label "), ROWS[0], [], ROWS[1], ["  "], *ROWS[2:]]
    path = write_csv(
        tmp_path / "a.csv", rows[:6] + rows[7:], encoding, delimiter=separator, quoting=quoting
    )
    assert read_rows(path, 16, encoding=encoding.removesuffix("-sig")) == ROWS


def test_blank_rows_and_old_line_ends(file):
    assert read_rows(file("text,label\ra,x\r,\r  \rb,y")) == [("a", "x"), ("", None), ("b", "y")]


@pytest.mark.parametrize("block_bytes", [3, 11, 1000])
def test_a_quote_within_a_field_is_text(file, block_bytes):
    path = file('text,label\n5" nail,a\n"x,b\ny,c",d\n6" nail,e\n')
    assert read_rows(path, block_bytes) == [('5" nail', "a"), ("x,b\ny,c", "d"), ('6" nail', "e")]


@pytest.mark.parametrize("rest", ["c,z\n", '"c",z\n'])
def test_an_unclosed_quote_loses_no_row(file, rest):
    path = file('text,label\n"a\na",x\n"b,y\n' + rest)
    with pytest.raises(sc.DataError, match="line 4: a quote is not closed"):
        read_rows(path)
    assert read_rows(path, skip_bad_rows=True) == [("a\na", "x"), None, ("c", "z")]


def test_ragged_rows_keep_their_place(file):
    path = file("text,label\na,x\nb,y,z\nc\nd,x\n")
    with pytest.raises(sc.DataError, match="line 3: 3 fields instead of 2"):
        read_rows(path)
    assert read_rows(path, skip_bad_rows=True) == [("a", "x"), None, None, ("d", "x")]


def test_a_repeated_header_is_no_class(file):
    with pytest.raises(sc.DataError, match="line 3: the header is repeated"):
        read_rows(file("text,label\na,x\ntext,label\nb,y\n"))


def test_tsv_with_quotes_as_plain_text(file):
    path = file('x\t"so it\ny\tgoes\nx\t"Well" he said\n', "corpus")
    expected = [('"so it', "x"), ("goes", "y"), ('"Well" he said', "x")]
    assert read_rows(path, header=False, label=1, text=2) == expected


def test_ambiguous_tsv_is_never_merged_silently(file):
    path = file('label\ttext\nx\t"so it\ny\tgoes"\n', "a.tsv")
    with pytest.raises(sc.DataError, match="quote='double"):
        read_rows(path)
    assert read_rows(path, quote="none") == [('"so it', "x"), ('goes"', "y")]
    assert read_rows(path, quote="double") == [("so it\ny\tgoes", "x")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,label\na,x\ncaf\xe9,y\n", "line 3: byte 0xe9 .*`encoding`"),
        ("text,label\na,x\n".encode("utf-16"), "encoding=.utf-16"),
        ("text,label\na,x\n".encode("utf-16-le"), "encoding=.utf-16"),
        (b"text,lable\na,x\n", "Did you mean 'lable'"),
        (b"a,x\nb,y\n", "header=False"),
        (b"text,label,label\na,x,y\n", "2 columns are named"),
    ],
)
def test_messages_name_the_cause(file, content, message):
    with pytest.raises(sc.DataError, match=f"rows.csv.*{message}"):
        read_rows(file(content), skip_bad_rows=True)


def test_a_byte_that_the_encoding_lacks_is_placed(file):
    with pytest.raises(sc.DataError, match="line 3: byte 0x81"):
        read_rows(file(b"text,label\na,x\n\x81,y\n"), encoding="cp1252")


@pytest.mark.parametrize(
    "text", ["a,b,label,\n1.5,1e+05,x,\n NA ,,y,\n", "a;b;label\n1,5;+100000;x\nnan;?;y\n"]
)
def test_numbers_and_missing_values(file, text):
    [batch] = batches(file(text), features="all")
    np.testing.assert_array_equal(batch.inputs, [[1.5, 1e5], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("value", "cause"), [("inf", "infinite"), ("1e300", "infinite"), ("12 kg", "not a number")]
)
def test_bad_numbers_are_placed(file, value, cause):
    with pytest.raises(sc.DataError, match=f"line 3: .*{cause}"):
        batches(file(f"a,label\n1,x\n{value},y\n"), features="a")


@pytest.mark.parametrize(
    "start", ['"text"\t"label"\n', 'text\tlabel\n"x\ny"\tb\n'], ids=["header", "field"]
)
def test_tsv_that_plainly_quotes_may_have_fields_that_look_like_rows(file, start):
    path = file(start + '"one\ttwo\nthree"\ta\n', "rows.tsv")
    assert read_rows(path)[-1] == ("one\ttwo\nthree", "a")


def test_tsv_with_the_line_ends_of_an_old_mac_and_a_quoted_line_break(file):
    path = file('text\tlabel\r"one\ntwo"\ta\rthree\tb\r', "rows.tsv")
    assert read_rows(path) == [("one\ntwo", "a"), ("three", "b")]


def test_a_space_after_each_separator_is_no_part_of_the_values(file):
    assert read_rows(file("label, text\na, one\nb, two\n")) == [("one", "a"), ("two", "b")]


@pytest.mark.parametrize("block_bytes", [2, 1000])
def test_rows_of_nulls_keep_their_place(file, block_bytes, caplog):
    def texts(content):
        return [text for text, _ in read_rows(file(content), block_bytes, labelled=False)]

    assert texts("\ntext\na\n\nb\n\n") == ["a", "", "b", ""]
    assert "empty row has a result in its place (2 in all)" in caplog.text
    assert texts("id,text\r\n1,a\r\n,\r\n\r\n3,b\r\n\r\n") == ["a", "", "b"]
    assert texts("text\r\r\na\r\r\nb\r\r\n") == ["a", "b"]


def test_an_empty_row_needs_no_weight(file):
    [batch] = batches(file("text,label,w\na,x,2\n,,\n"), weight="w")
    assert batch.weights.tolist() == [2, 0]


@given(st.lists(st.text('ab ,"\n', max_size=20), min_size=1, max_size=8), st.integers(1, 99))
def test_quotes_after_backslashes(tmp_path, texts, block_bytes):
    rows = [(f'{text} "q" \\ {text}', "x") for text in texts]
    escaped = [text.replace("\\", "\\\\").replace('"', '\\"') for text, _ in rows]
    (path := tmp_path / "a.csv").write_text("text,label\n" + "".join(f'"{t}",x\n' for t in escaped))
    assert read_rows(path, block_bytes, quote="backslash") == rows


@pytest.mark.parametrize("block_bytes", [5, 1 << 20])
def test_each_record_shows_how_its_quotes_are_written(file, block_bytes):
    lines = [r'"say \"a\", b",x', r'"C:\",x', r'"a \""b\""",x', r'"5\", ok",x', r'"end \"",x']
    rows = read_rows(file("\n".join(["text,label", *lines])), block_bytes)
    assert [text for text, _ in rows] == ['say "a", b', "C:\\", r"a \"b\"", '5", ok', 'end "']


def numbers(path, block_bytes=1 << 20, features="all", **options):
    found = batches(path, block_bytes, labelled=False, features=features, **options)
    return np.concatenate([batch.inputs for batch in found]).tolist()


@pytest.mark.parametrize("block_bytes", [3, 1000])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.200;7\n3;0,5\n", [[1200, 7], [3, 0.5]]),
        ("a;b\n1.200;7\n3;0.5\n", [[1.2, 7], [3, 0.5]]),
        ("a;b\n1,200;7\n", [[1.2, 7]]),
        ("a;b\n1.200;0,5\n0.25;1.234.567\n", [[1.2, 0.5], [0.25, 1234567]]),
        ("a\tb\n1 200,5\t-1.000,25\n", [[1200.5, -1000.25]]),
        ('a,b\n"1,200",1\'000.5\n"12,34,567",2\n', [[1200, 1000.5], [1234567, 2]]),
        ("a,b\n1.200,7\n", [[1.2, 7]]),
        ('a\n"[1, 2.5]"\n"[ 3.\n -4e1]"\n"{5,6}"\n', [[1, 2.5], [3, -40], [5, 6]]),
        ("a\n[1 2]\n[3 4]\n", [[1, 2], [3, 4]]),
        ("a;b\n[1.200, 2];0,5\n", [[1.2, 2, 0.5]]),
        ("# a b\n  1.5   2 \n-3\t4\n", [[1.5, 2], [-3, 4]]),
    ],
)
def test_numbers_as_people_write_them(file, text, expected, block_bytes):
    assert numbers(file(text), block_bytes) == expected


@pytest.mark.parametrize(
    ("text", "comma", "point"),
    [
        ("a;b\n1.200;7\n", 1200, 1.2),
        ('a,b\n"1,200",7\n', 1.2, 1200),
        ("a\tb\n1.200\t7\n" + "1\t7\n" * 70_000 + "1\t1.234,5\n", 1200, 1.2),
    ],
    ids=["semicolons", "commas", "late"],
)
def test_a_doubtful_decimal_mark_stops_the_job(file, text, comma, point):
    with pytest.raises(sc.DataError, match="decimal mark or a thousands separator"):
        numbers(file(text), skip_bad_rows=True)
    assert numbers(file(text), decimal="comma")[0][0] == comma
    assert numbers(file(text), decimal="point", skip_bad_rows=True)[0][0] == point


def test_a_database_null_is_a_missing_number(file):
    np.testing.assert_array_equal(numbers(file("a\tb\n\\N\t1\n")), [[np.nan, 1]])


@pytest.mark.parametrize("skip", [False, True])
def test_a_column_of_words_is_no_bad_row(file, skip):
    with pytest.raises(sc.DataError, match=r"column 'b' holds text such as 'red'.*train a new"):
        numbers(file("a,b\n" + "1,red\n2,\n" * 30), skip_bad_rows=skip)
