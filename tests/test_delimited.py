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
    with pytest.raises(sc.DataError, match="--quote"):
        read_rows(path)
    assert read_rows(path, quote="none") == [('"so it', "x"), ('goes"', "y")]
    assert read_rows(path, quote="double") == [("so it\ny\tgoes", "x")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,label\na,x\ncaf\xe9,y\n", "line 3: byte 0xe9 .*--encoding"),
        ("text,label\na,x\n".encode("utf-16"), "--encoding"),
        ("text,label\na,x\n".encode("utf-16-le"), "--encoding"),
        (b"text,lable\na,x\n", "Did you mean 'lable'"),
        (b"a,x\nb,y\n", "--no-header"),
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
