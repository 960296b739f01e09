"""Tables on disk, as people save them."""

import gzip
import io
import json
import struct
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from beliefnet import read_table
from beliefnet.io.formats import open_sheet
from beliefnet.io.options import Options
from beliefnet.io.writing import write_table
from beliefnet.tables.identifiers import what_it_identifies

HEADER = "sky,rain,wind,sun\n"
BODY = "grey,0,1200,0.5\nblue,1,-3,1.25\ngrey,1,?,2.0\n?,0,7,0.75\nblue,1,15000,3.5\n"
TABLE = pd.DataFrame(
    {
        "sky": ["grey", "blue", "grey", None, "blue"],
        "rain": np.array([0, 1, 1, 0, 1], np.uint8),
        "wind": [1200, -3, np.nan, 7, 15000],
        "sun": [0.5, 1.25, 2, 0.75, 3.5],
    }
)


def european(text):
    return text.replace(",", ";").replace(".", ",")


FORMS = {
    "plain": str,
    "semicolons with decimal commas": european,
    "thousands points": lambda text: european(text).replace("1200", "1.200").replace("15000", "15.000"),
    "thousands spaces": lambda text: european(text).replace("1200", "1\u00a0200").replace("15000", "15 000"),
    "thousands commas": lambda text: text.replace("1200", '"1,200"').replace("15000", '"15,000"'),
    "other minus signs": lambda text: text.replace("-3", "\N{MINUS SIGN}3"),
    "an accountant's minus": lambda text: text.replace("-3", "(3)"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned with spaces": lambda text: " " + text.replace(",", "   "),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Readings 2026,,,\n\n" + text,
    "export details": lambda text: "Readings, by station\nExported on,2026-01-02\n" + text,
    "Excel's separator line": lambda text: "sep=;\n" + european(text),
    "totals": lambda text: text + "Total,3,16204,8.0\n",
    "NA": lambda text: text.replace("?", "NA"),
    "n/a": lambda text: text.replace("?", "n/a"),
    "empty cells": lambda text: text.replace("?", ""),
    "true and false": lambda text: text.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "a label in capitals": lambda text: text.replace("grey,1", "GREY,1"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        (tmp_path / "rows").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            table = read_table(tmp_path / "rows", **options)
        read.warnings = [str(warning.message) for warning in caught]
        return table

    return read


def written(table, name):
    file = io.BytesIO()
    write_table(file, table, name)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("header", ["", HEADER])
def test_ordinary_forms_of_a_file_read_alike(read, form, header):
    expected = TABLE if header else TABLE.set_axis(list(range(4)), axis=1)
    assert_frame_equal(read(FORMS[form](header + BODY)), expected)
    assert bool(read.warnings) == (
        form in ("empty rows", "title", "export details", "Excel's separator line", "totals")
    )


@pytest.mark.parametrize(
    "above", [HEADER + ",,km/h,h\n", HEADER + "-,-,km/h,-\n", "weather,weather,measured,measured\n" + HEADER]
)
def test_a_row_of_units_or_of_group_names_is_no_data(read, above):
    assert_frame_equal(read(above + BODY), TABLE)
    assert "left out" in read.warnings[0]


@pytest.mark.parametrize("last", ["Total Recall,1990,3", "Total,1990,3", "average,1990,3", "Note: a film,1990,3"])
def test_a_last_row_that_could_be_data_is_kept(read, last):
    films = "film,year,stars\nAlien,1979,5\nHeat,1995,4\nUp,2009,4\n"
    assert read(f"{films}{last}\n").iloc[-1].tolist() == [last.split(",")[0], 1990, 3]
    assert not read.warnings
    assert len(read(f"{films}{last}\n\nSource: our own\n")) == 4
    assert "Line 7, which begins 'Source: our own', is left out" in read.warnings[0]


def test_a_first_row_of_words_that_are_no_units_is_kept(read):
    table = read("name,pets,cars\nann,none,none\nbob,1,2\ncy,3,1\n")
    assert table.fillna(-1).to_numpy().tolist() == [["ann", -1, -1], ["bob", 1, 2], ["cy", 3, 1]]
    assert "'none'" in read.warnings[0]
    assert len(read("name,pet,car\nann,none,none\nbob,cat,van\ncy,cat,van\n")) == 3
    assert len(read("ann,none,none\nbob,1,2\ncy,3,1\n", header=False)) == 3
    assert len(read("Ann Lee,,\nBob Ray,1,2\nCy Do,3,1\n")) == 3


def test_an_empty_row_is_left_out_with_a_warning(read):
    assert len(read("a,b\n,\n1,2\n\n3,5\n")) == 2
    assert "left out: 1, from line 2" in read.warnings[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["20095"] * 300 + ["01234"],
        ["9007199254740993", "9007199254740992", ""],
        ["1.1", "1.10", "1.2"],
        ["038.9", "401.9"],
        ["008.45", *(f"{n}.0" for n in range(250, 290))],
    ],
)
def test_codes_stay_text(read, cells):
    contents = "code,n\n" + "".join(f"{cell},1\n" for cell in cells)
    assert read(contents)["code"].fillna("").tolist() == cells
    assert read(contents, numbers="code")["code"].dtype.kind in "if"


def test_na_is_a_label_among_country_codes(read):
    contents = "country,sex,gene\nNA,NA,NA\nUS,F,AG\nDE,M,AA\nUS,F,AG\n"
    assert read(contents).iloc[0].fillna("").tolist() == ["NA", "", ""]
    assert read(contents, labels=["sex"]).iloc[0].fillna("").tolist() == ["NA", "NA", ""]
    assert read(contents, missing=["NA"]).iloc[0].isna().all()


@pytest.mark.parametrize(
    ("labels", "is_label"),
    [("EMEA APAC LATAM", True), ("EMEA Other", True), ("EUR ASIA", True), ("YES NO", False), ("red blue", False)],
)
def test_na_is_a_label_where_it_could_be_a_region(read, labels, is_label):
    table = read("a,n\n" + "".join(f"{label},1\n" for label in ["NA", *labels.split()]))
    assert table["a"].notna().all() == is_label


def test_measurements_that_are_padded_with_zeros_are_numbers(read):
    assert read("a,n\n" + "".join(f"{n:03}.5,1\n" for n in range(90, 120)))["a"][0] == 90.5


def test_a_grand_total_below_subtotals_is_left_out(read):
    table = read("region,qty\nN,3\nN,4\nN Total,7\nE,5\nE,6\nE Total,11\nGrand Total,18\n")
    assert "Grand Total" not in set(table["region"])
    assert "Line 8, which begins 'Grand Total', is left out" in read.warnings[0]


def test_signs_that_no_spreadsheet_can_run_get_no_apostrophe():
    assert written(pd.DataFrame({"a": ["++", "+/-", "--", "=", "+-x"]}), "t.csv") == b"a\n++\n+/-\n--\n=\n'+-x\n"


def test_long_whole_numbers_in_parquet_stay_apart(read):
    file, numbers = io.BytesIO(), [2**53, 2**53 + 1, None]
    pyarrow.parquet.write_table(pyarrow.table({"n": numbers}), file)
    assert read(file.getvalue())["n"].tolist() == [*numbers[:2], pd.NA]


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("t.xlsx", "x" * 40_000, r"Cell A2 \(row 2, column 'note'\) holds 40,000 characters"),
        ("t.xlsx", np.inf, "Cell A2 .* infinite"),
        ("t.json", np.inf, "'note' holds an infinite"),
        ("t.npy", 2**53 + 1, "'note' holds whole numbers that a .npy file would round"),
        ("t.parquet", 2**70, "'note' does not fit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_writer_that_cannot_hold_a_value_writes_nothing(name, cell, message):
    with pytest.raises(ValueError, match=message):
        write_table(file := io.BytesIO(), pd.DataFrame({"note": [cell], "x": [0.5]}), name)
    assert not file.getvalue()


def test_json_has_all_digits():
    row = {"p": 7.131789094371715e-13, "n": 2**60 + 1, "gap": None}
    assert json.loads(written(pd.DataFrame([row]), "t.json")) == [row]


@pytest.mark.parametrize(
    ("contents", "names", "n_rows"),
    [
        ("a,b\ny,n\nn,n\ny,y\n", ["a", "b"], 3),
        ("y,n\nn,n\ny,y\n", [0, 1], 3),
        ("a,b\n0,\n1,1\n", ["a", "b"], 2),
        ("a,b,c,d\n1,,,\n1,2,3,4\n", list("abcd"), 2),
        ("wet grass\n1\n0\n", ["wet grass"], 2),
        ("0,1,2\n0,1,1\n1,0,0\n", ["0", "1", "2"], 2),
        (",0,1,2\n0,0,1,1\n1,1,0,0\n", ["", "0", "1", "2"], 2),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 5\n', ["", "a", "b"], 2),
        ("# a b\n1 2\n3 5\n", ["a", "b"], 2),
        ("id,400,410,420\n" + "".join(f"s{n},0.{n},0.1,0.3\n" for n in range(6)), ["id", "400", "410", "420"], 6),
        ("country,2019,2020\nx,5,7\ny,8,3\n", ["country", "2019", "2020"], 2),
        ("0,1\n0.5,0.25\n0.1,3.5\n", ["0", "1"], 2),
        (",0\n0,1\n1,1\n", ["", "0"], 2),
        ("gene,0h,24h,6h\nx,1,2,3\ny,5,4,6\n", ["gene", "0h", "24h", "6h"], 2),
        ("true,pred\n1,0\n0,0\n", ["true", "pred"], 2),
        ("kids,cars\n3+,2+\n" + "1,0\n3+,2+\n" * 5, ["kids", "cars"], 11),
        ("id,g1,g2\ns0,0|0,1|0\ns1,0|1,1|0\n", ["id", "g1", "g2"], 2),
        ("p0,,,\np1,0.1,red,1\np2,0.2,red,3\n", [0, 1, 2, 3], 3),
        ('x\n0.3\n""\n0.6\n', ["x"], 3),
        ("Person,,Habits\nsex,town,smokes\n" + "m,a,y\nf,b,n\n" * 2, ["sex", "town", "smokes"], 4),
        ("Survey,2024,\n\nsex,town,smokes\n" + "m,a,y\nf,b,n\n" * 2, ["sex", "town", "smokes"], 4),
        (",height,weight\nname,cm,kg\nx,1,2\ny,4,3\n", ["", "height", "weight"], 2),
        ("| a | b |\n|---|---|\n| x | 1 |\n| y | 2 |\n", ["a", "b"], 2),
        ("a,note\nred,good\nblue,average\n", ["a", "note"], 2),
        ("a,b\nx,1\ny,3\nTotal (all),4\nMean,2\n\nSource: our own\n", ["a", "b"], 2),
        ("a,1,2,3\nb,4,5,6\na,7,8,9\n", [0, 1, 2, 3], 3),
        ('a,b\n"two\nlines",1\nx,\n', ["a", "b"], 2),
    ],
)
def test_the_header_is_told_from_data(read, contents, names, n_rows):
    table = read(contents)
    assert (list(table.columns), len(table)) == (names, n_rows)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows below the header"),
        ("a,b\n0,1\n\n1,x\n1,1\n", "line 4, column 'b' holds 'x', among numbers"),
        ("a,b\n" + "0,1\n" * 5000 + "1,1O\n", "line 5002, column 'b' holds '1O'"),
        ("a,b\n" + "".join(f"0,{n}\n0,none\n0,none\n" for n in range(30)), "line 3, column 'b' holds 'none'"),
        ('a,b\n"x\ny",1\nz,#DIV/0!\nz,2\n', "line 4, column 'b'"),
        ("0,x,1\n0,1,1\n1,0,1\n", "line 1, column 1 holds 'x'"),
        ("a;b\n1,234;1\n5;2\n", "line 2, column 'a' holds '1,234', which may be a fraction or thousands"),
        ("a;b\n1,5;1\n2.5;2\n3,5;3\n", "line 3, column 'a' holds '2.5', but others"),
        ("height\n1,5\n2,5\n", "line 1 is a title above two columns, or the header of one"),
        ("smoker,sex\n" + "smoker,M\nno,F\n" * 2, "line 1 may be a header"),
        (
            "w,n\n" + "".join(f"{n} {('kg', 'lb', 'g')[n % 3]},0\n" for n in range(30)),
            "line 3, column 'w' holds '1 lb'",
        ),
        ("1,2,3\n3,1,4\n1,3,2\n", "line 1 counts upward"),
        ("0,1,1\n1,0\n1,1,1\n", "line 2 has 2 cells"),
        ("0,1\n" * 300 + "1,0,1\n", "line 301 has 3 cells"),
        ("0,1\n" * 300 + "1,0,1,1,1\n", "line 301 has 5 cells"),
        ("0,1\n" * 300 + "1,0,?\n", "line 301 has 3 cells"),
        ("a,b,c,d\n0,1,1\n", "line 1 names 4 columns, but line 2 has 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 .* quotation mark"),
        ("a,a\n0,1\n", "same name"),
        ("a,b\né,1\n".encode("latin-1"), "line 2 is not UTF-8"),
        (gzip.compress(BODY.encode(), mtime=0)[:-9], "truncated"),
        (">a\nACGT\n>b\nACG\n", "line 3: 'b' has 3 sites"),
        (b"\0\0\x08\x02" + struct.pack(">II", 2**31, 2**31), "promises"),
        ("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\n1\t5\t.\tA\tG\n", "it is a VCF file.*plink2"),
        (b"PAR1 and no more", "not a Parquet file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_file_is_refused_with_its_line(read, contents, message):
    with pytest.raises(ValueError, match=message) as error:
        read(contents)
    assert "VCF" in message or " --" not in str(error.value)


def test_a_word_far_down_a_large_file_is_found(read):
    """pandas settles a column's type anew for each part of a file."""
    with pytest.raises(ValueError, match="line 300001, column 1 holds 'x'"):
        read("0,1\n" * 300_000 + "1,x\n")


def test_a_table_that_is_read_can_be_changed(read):
    table = read(HEADER + BODY)
    table.iloc[0, 1:] = 1
    assert table.iloc[0].tolist() == ["grey", 1, 1, 1]


def test_options_settle_the_doubts(read):
    assert read("a;b\n1,234;1\n5;2\n", decimal=",")["a"].tolist() == [1.234, 5]
    assert read("a;b\n1,234;1\n5;2\n", decimal=".")["a"].tolist() == [1234, 5]
    assert read("height\n1,5\n2,5\n", separator=";")["height"].tolist() == [1.5, 2.5]
    assert read("1,2,3\n3,1,4\n1,3,2\n", header=False).shape == (3, 3)
    assert read("a,b\n0,1\n1,-999\n1,none\n", missing=["-999", "none"])["b"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("cells", "note", "last"),
    [
        (["1", "2", "3+"] * 10, "is read as labels, since it often holds '3+'", "3+"),
        (["$500", "$750"] * 5, "is read as numbers, without the '$'", 750),
        ([f"{n} m²" for n in range(30)], "is read as numbers, without the 'm2'", 29),
        ([f"{n} kg" for n in range(30)], "is read as numbers, without the 'kg'", 29),
    ],
)
def test_what_is_not_obvious_is_noted(tmp_path, cells, note, last):
    (tmp_path / "rows").write_text("size,n\n" + "".join(f"{cell},0\n" for cell in cells))
    sheet = open_sheet(tmp_path / "rows", Options())
    assert sheet.columns({0: "auto"})[0][-1] == last
    assert sheet.notes == [f"Column 'size' {note}" + (" beside numbers." if "labels" in note else ".")]


def test_one_decimal_comma_leaves_other_columns_alone(read):
    for contents in 'a,b\n1,1.125\n"2,5",2.375\n', workbook(data=[["a", "b"], [1, 1.125], ["2,5", 2.375]]):
        assert read(contents).to_dict("list") == {"a": [1, 2.5], "b": [1.125, 2.375]}


def test_a_workbook_of_text_may_have_thousands_points(read):
    assert read(workbook(data=[["a", "b"], ["1,5", "1.125"], ["2,5", "7"]]))["b"].tolist() == [1125, 7]


def test_parquet_keeps_its_own_types(read):
    table = pd.DataFrame(
        {"region": ["NA", "EU"], "zip": ["01234", "20095"], "id": pd.array([2**60 + 1, None], "Int64")}
    )
    assert read(table.to_parquet()).iloc[0, :2].tolist() == ["NA", "01234"]


def test_alleles_keep_their_case(read):
    assert set(read("gene,n\n" + "AA,1\nAa,1\naa,2\n" * 3)["gene"]) == {"AA", "Aa", "aa"}


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.xlsx", "t.parquet"])
def test_a_table_that_is_written_reads_back(read, name):
    assert_frame_equal(read(written(TABLE, name)), TABLE)


@pytest.mark.parametrize("name", ["t.csv", "t.gz", "t.npy", "t.npy.gz", "t.npz"])
def test_numbers_that_are_written_read_back_exactly(read, name):
    numbers = np.random.default_rng(0).normal(size=(30, 4))
    assert_array_equal(read(written(numbers, name)), numbers)


@pytest.mark.parametrize("columns", [slice(None), ["gaps"]])
def test_text_is_written_as_pandas_writes_it(columns):
    table = pd.DataFrame(
        {
            "single": np.array([0.1, 1e-9, np.nan], np.float32),
            "double": [1 / 3, -np.inf, 1e22],
            "bytes": np.array([0, 255, 0], np.uint8),
            "gaps": pd.array([2**60 + 1, None, -1], "Int64"),
            "a,b": ['say "no"', None, "two\nlines"],
        }
    )[columns]
    assert written(table, "t.csv").decode() == table.to_csv(index=False, lineterminator="\n")


def test_a_workbook_with_a_title_an_offset_and_a_sheet_of_notes(read):
    rows = [
        ["Readings"],
        [],
        *([None, *row] for row in (TABLE.columns, *TABLE.fillna({"sky": "?"}).to_numpy(object, na_value=""))),
    ]
    assert_frame_equal(read(workbook(notes=[["by hand"]], data=rows)), TABLE)
    assert_frame_equal(read(workbook(old=rows[:-1], new=rows), part="new"), TABLE)
    with pytest.raises(ValueError, match=r"sheets old, new.*argument part"):
        read(workbook(old=rows[:-1], new=rows))
    with pytest.raises(ValueError, match="line 9, column 'wind' holds 'gale'"):
        read(workbook(data=[*rows, [None, "grey", 1, "gale", 2]]))


def test_numpy_files(tmp_path, read):
    images = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    np.savez(tmp_path / "splits.npz", images=images, objects=np.array([{}]))
    np.save(tmp_path / "images.npy", images)
    assert_array_equal(read_table(tmp_path / "splits.npz", part="images"), images.reshape(2, 9))
    assert isinstance(read_table(tmp_path / "images.npy"), np.memmap)
    for part, message in (None, "images, objects.*argument part"), ("objects", "file of numbers"):
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / "splits.npz", part=part)
    for name in "splits.npz", "images.npy":
        with pytest.raises(ValueError, match="truncated"):
            read((tmp_path / name).read_bytes()[:-5])


IDX = b"\0\0\x08\x03" + struct.pack(">III", 2, 2, 3) + bytes(range(12))
FASTA = ">one, from the north\nAC-\nGT\n\n>two\nacg.?\n"


def test_idx_and_fasta(read):
    assert_array_equal(read(gzip.compress(IDX)), np.arange(12).reshape(2, 6))
    table = read(FASTA)
    assert table.astype(object).fillna("?").to_numpy().tolist() == [
        ["one, from the north", *"AC-GT"],
        ["two", *"ACG-?"],
    ]
    assert_frame_equal(read(written(table, "t.fasta")), table)


def test_text_stays_text_in_a_spreadsheet_and_reads_back(read):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-y", "a;=b"], "size": [-1.5, 2, 3, 4]})
    assert written(table[:3], "t.csv") == b"'=name,size\n'=1+1,-1.5\n'@x,2.0\n'-y,3.0\n"
    assert b'"a;=b"' in written(table, "t.csv")
    for name in "t.csv", "t.xlsx":  # a formula would read back as its value
        assert_frame_equal(read(written(table, name)), table)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("sample", [f"s{n}" for n in range(30)], True),
        ("when", ["2026-01-02", "3 Jan 2026"] * 15, True),
        ("patient_id", list(range(500, 530)), True),
        (0, list(range(30)), True),
        ("price_index", list(range(500, 530)), False),
        ("shift", ["9:00", "14:00"] * 15, False),
        ("acid", list(range(500, 530)), False),
        ("store_id", [1, 2, 3] * 10, False),
        ("colour", ["red", "green"] * 15, False),
        ("NO", list(range(500, 700)), False),
        ("no", list(range(500, 700)) * 2, False),
        ("No.", list(range(500, 530)), True),
        ("patientID", list(range(30)) * 40, True),
        ("patient", [f"p{n}" for n in range(30)] * 6, True),
        ("subject", ["maths", "art", "music"] * 10, False),
        ("device_id", list(range(130)) * 6, True),
        ("sensor_id", [f"S{n}" for n in range(12)] * 10, False),
        ("store_id", [f"K{n}" for n in range(40)] * 10, False),
        ("nhs_number", list(range(4857773456, 4857773516)) * 6, True),
        ("USUBJID", [f"ST-01-{n:03}" for n in range(60)] * 6, True),
        ("serial", [f"SN{n:05}" for n in range(60)] * 6, True),
        ("store_id", list(range(50)) * 100, False),
        ("zip", [f"0{n}" for n in range(1000, 1050)] * 8, False),
        ("patient_name", [f"p{n}" for n in range(80)] * 5, True),
        ("city_name", [f"c{n}" for n in range(80)] * 5, False),
        ("species_name", ["a", "b", "c"] * 10, False),
        ("has_user_id", [0, 1] * 10, False),
        ("contact", [f"p{n}@example.org" for n in range(10)] + [None] * 390, True),
    ],
)
def test_identifiers(name, cells, expected):
    assert bool(what_it_identifies(name, np.array(cells, object if isinstance(cells[0], str) else None))) == expected


def test_too_many_columns_are_refused_before_they_are_split(read):
    with pytest.raises(ValueError, match="2,000,001 columns; the limit"):
        read(("0," * 2_000_000 + "1\n") * 3)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "scratch"


PIECES = st.sampled_from(
    [*",,,;;\t|  \n\n\n\r\"'.-+e?#>(", "0", "1", "23", "1,234", "a", "é", "Total", "true", "inf", "\0"]
)


@pytest.mark.filterwarnings("ignore:.*left out")
@settings(max_examples=400)
@given(text=st.lists(PIECES, max_size=30).map("".join), header=st.sampled_from([None, True, False]))
def test_any_text_gives_a_table_or_a_plain_error(scratch, text, header):
    scratch.write_text(text, encoding="utf-8", newline="")
    with suppress(ValueError):
        assert min(read_table(scratch, header=header).shape) > 0


@pytest.mark.filterwarnings("ignore:.*left out")
@settings(max_examples=200)
@given(good=st.sampled_from([IDX, FASTA.encode(), (HEADER + BODY).encode()]), data=st.data())
def test_any_damage_gives_a_table_or_a_plain_error(scratch, good, data):
    start = data.draw(st.integers(0, len(good)))
    scratch.write_bytes(
        good[:start] + data.draw(st.binary(max_size=4)) + good[data.draw(st.integers(start, len(good))) :]
    )
    with suppress(ValueError):
        assert min(read_table(scratch).shape) > 0


@given(
    numbers=st.lists(st.floats(allow_infinity=False) | st.integers(-9999, 9999), min_size=2, max_size=8),
    label=st.text('ab ,;"=é', min_size=1).map("x{}x".format),
    name=st.sampled_from(["t.csv", "t.tsv"]),
)
def test_whatever_is_written_reads_back(scratch, numbers, label, name):
    table = pd.DataFrame({"label": label, "number": np.array(numbers, float), "more": 0.5})
    scratch.write_bytes(written(table, name))
    assert_frame_equal(read_table(scratch), table, check_dtype=False, check_exact=True)
