"""Tables on disk, as people save them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from beliefnet.tables.files import match_columns, read_table, write_table

VALUES = [[0, 1, 0.5], [1, 0, 1], [1, 1, 0]]
BODY = "0,1,0.5\n1,0,1\n1,1,0\n"
FORMS = {
    "plain": str,
    "semicolons with decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned with spaces": lambda text: " " + text.replace(",", "   "),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Readings 2026,,\n\n" + text,
    "true and false": lambda text: text.replace("1", "TRUE").replace("0\n", "false\n"),
}


def read(tmp_path, contents, name="rows.csv", **options):
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return read_table(tmp_path / name, **options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("header", ["", "rain,wind,sun\n"])
def test_ordinary_forms_of_a_file_read_alike(tmp_path, form, header):
    table = read(tmp_path, FORMS[form](header + BODY))
    assert_array_equal(table, VALUES)
    assert list(getattr(table, "columns", [])) == (["rain", "wind", "sun"] if header else [])


@pytest.mark.parametrize("index", [False, True])
def test_what_pandas_writes_by_default(tmp_path, index):
    assert_array_equal(read(tmp_path, pd.DataFrame(VALUES).to_csv(index=index)), VALUES)


def test_one_column_and_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(b"wet grass\n1\n0\n"), "rows.csv.gz").to_dict("list") == {"wet grass": [1, 0]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no row holds numbers"),
        ("a,b\ny,n\n", "no row holds numbers"),
        ("a,b\n0,1\n\n1,x\n", "line 4, column 'b' holds 'x'"),
        ("0,x,1\n0,1,1\n", "line 1, column 2 holds 'x'"),
        ("a,b\n0,1\n,1\n", "line 3, column 'a' is empty"),
        ("a,b\n0,\n1,1\n", "line 2"),
        ("a,b\n0,1\nNA,NA\n", "line 3, column 'a' holds 'NA'"),
        ("0,1,1\n1,0\n", "line 2, column 3 is empty"),
        ("0,1\n1,0,1\n", "line 2 has more cells"),
        ("0,1\n" * 300 + "1,0,1,1,1\n", "line 301"),
        ("a,b,c,d\n0,1,1\n", "line 1 names 4 columns, but line 2 fills 3"),
        ("a,A\n0,1\n", "same name"),
        ("a,b,c\ny,n,y\n0,1,1\n", "lines 1 and 2"),
        ("é,b\n0,1\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(tmp_path, contents, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, contents)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".gz", ".npy", ".npz"])
def test_what_is_written_reads_back(tmp_path, suffix):
    file = io.BytesIO()
    write_table(file, np.array(VALUES), suffix)
    assert_array_equal(read(tmp_path, file.getvalue(), f"rows{suffix}"), VALUES)


def test_numpy_files_that_cannot_serve(tmp_path):
    np.savez(tmp_path / "splits.npz", train=VALUES, images=np.zeros((2, 3, 3)), objects=np.array([{}]))
    assert_array_equal(read_table(tmp_path / "splits.npz", "train"), VALUES)
    for array, message in (None, "train, images.*--array"), ("images", "Reshape"), ("objects", "file of numbers"):
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / "splits.npz", array)
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path, (tmp_path / "splits.npz").read_bytes()[:-30], "cut.npz")


def test_names_stay_text_in_a_spreadsheet_and_still_match(tmp_path):
    names, file = ["=1+1", "@x", "Rain"], io.BytesIO()
    write_table(file, pd.DataFrame(VALUES, columns=names).iloc[:, ::-1])
    assert file.getvalue().startswith(b"Rain,'@x,'=1+1")
    table = read(tmp_path, file.getvalue().upper())
    assert_array_equal(match_columns(table, names), VALUES)
    with pytest.raises(ValueError, match=r"lacks 1 .* 'wind'"):
        match_columns(table, ["rain", "wind"])
