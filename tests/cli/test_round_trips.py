"""A command that returns a table gives back every row and every present cell, whatever the format."""

import csv
import datetime as dt
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook
from test_cli import shell  # noqa: F401

N_ROWS = 60
NOTES = ["two\nlines", "a\r\nb", 'say "no"', "a;b", "a,b", "tab\there", " padded ", "NA", "?", "é 日本", "007", "-5 kg"]
TEXT = {
    "zip": ["01234", "20095", "00501"],
    "serial": ["9007199254740993", "9007199254740992", "123456789012345678901"],
    "version": ["1.1", "1.10", "1.2"],
    "ok": ["True", "False", "TRUE"],
    "country": ["NA", "US", "DE"],
    "colour": ["red", "Red", "green", " green"],
    "weight": [f"{n - 9}.50 kg" for n in range(40)],
    "size": ["1e3", "+5", "2.50", ".5", "7.", "-0.0", "0.30000000000000004", *(f"{n}.25" for n in range(30))],
    "grade": ["-", "+", "++", "+/-"],
    "region": ["NA", "EMEA", "APAC"],
    "diagnosis": ["038.9", "008.45", "250.00"],
    "film": ["Total Recall", "Alien", "Mean Girls"],
}
TYPED = {
    "count": [3, 17, 250, -4, *range(20, 40)],
    "share": [0.1 + 0.2, 7.131789094371715e-13, 1.125, 2.5e20, -3.0],
    "flag": [True, False],
    "day": [dt.date(2024, 2, 29), dt.date(1999, 12, 31)],
    "moment": [dt.datetime(2024, 2, 29, 13, 30, 5), dt.datetime(2001, 1, 1, 0, 0, 1)],
    "formula": ["=1+1", "@home", "<r>x</r>"],
}
ARROW = {
    "long": ([2**60 + 1, 2**60, 5], pa.int64()),
    "small": ([1, 2, 3], pa.int8()),
    "single": ([0.5, 0.25, 1.75], pa.float32()),
    "price": ([Decimal(n) / 4 for n in range(40)], pa.decimal128(7, 2)),
    "kind": (["a", "b", "c"], pa.dictionary(pa.int32(), pa.string())),
}


def awkward_table(suffix, rng):
    """Columns of cells in a random order, with None for a missing one."""
    pools = TEXT | {"note": NOTES} | (TYPED if suffix in ("xlsx", "parquet") else {})
    pools |= {name: cells for name, (cells, _) in ARROW.items() if suffix == "parquet"}
    table = {
        name: [None if rng.random() < 0.15 else pools[name][rng.integers(len(pools[name]))] for _ in range(N_ROWS)]
        for name in rng.permutation(list(pools)).tolist()
    }
    table |= {"void": [None] * N_ROWS, "class": [("01234", "1234")[n % 2] for n in range(N_ROWS)]}
    empty_row = rng.integers(N_ROWS - 1)
    for cells in table.values():
        cells[empty_row] = None
    return table


def save(table, path):
    rows = [list(table), *zip(*table.values(), strict=True)]
    if path.suffix == ".parquet":
        types = {name: kind for name, (_, kind) in ARROW.items()}
        pq.write_table(pa.table({name: pa.array(cells, types.get(name)) for name, cells in table.items()}), path)
    elif path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)


def cells_of(path):
    """Read by other code than the package's."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    else:
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))
    return {name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_every_row_and_every_present_cell_comes_back(shell, suffix, seed):  # noqa: F811
    source, result = Path(f"in.{suffix}"), Path(f"out.{suffix}")
    save(awkward_table(suffix, np.random.default_rng(seed)), source)
    before = cells_of(source)

    shell(f"fit {source} --drop note --hidden 4 --epochs 1 --seed 0 -q -o model")
    shell(f"impute model {source} -o {result}")
    after = cells_of(result)
    assert list(after) == list(before)
    for name, cells in before.items():
        if name in ("note", "void"):
            assert repr(after[name]) == repr(cells), name
            continue
        kept = [new if old is not None else None for old, new in zip(cells, after[name], strict=True)]
        assert repr(kept) == repr(cells), name
        assert set(map(type, after[name])) == set(map(type, cells)) - {type(None)}, name
    if suffix == "parquet":
        assert pq.read_schema(result).types == pq.read_schema(source).types

    carried = [name for name in before if name not in ("class", "colour", "size")]
    shell(f"fit {source} --target class --drop {','.join(carried)} --hidden 4 --epochs 1 --seed 0 -q -o model")
    shell(f"predict model {source} -o {result}")
    after = cells_of(result)
    assert set(after.pop("class")) <= {"01234", "1234"}
    assert repr(after) == repr({name: before[name] for name in carried})


@pytest.mark.parametrize("command", ["impute", "impute --draws 2"])
def test_parquet_from_pandas_keeps_its_dtypes(shell, command):  # noqa: F811
    table = pd.DataFrame(
        {
            "n": pd.array([2**60 + 1, None, 4] * 10, "Int64"),
            "age": pd.array([30, 41, None] * 10, "Int16"),
            "ok": pd.array([True, None, False] * 10, "boolean"),
            "size": pd.Categorical(["low", "high", None] * 10, ["low", "high"], ordered=True),
            "when": pd.date_range("2024-01-01", periods=30, tz="Europe/Paris"),
        }
    )
    table.to_parquet("in.parquet")
    shell("fit in.parquet --epochs 1 -o model")
    shell(f"{command} model in.parquet -o out.parquet")
    result = pd.read_parquet("out.parquet")[list(table)][:30]
    assert result.notna().all(axis=None)
    pd.testing.assert_frame_equal(result.where(table.notna()), table)


def test_text_becomes_numbers_in_a_workbook_only_where_nothing_is_lost(shell):  # noqa: F811
    Path("in.csv").write_text("zip,ok,size,weight\n" + "01234,True,2.50,3 kg\n20095,False,,4 kg\n" * 9)
    shell("fit in.csv --epochs 1 -o model")
    shell("impute model in.csv -o out.xlsx")
    assert repr([cells[0] for cells in cells_of(Path("out.xlsx")).values()]) == "['01234', True, 2.5, '3 kg']"


def test_a_filled_amount_has_the_decimal_places_of_its_column(shell):  # noqa: F811
    Path("in.csv").write_text("n;amount\n" + "".join(f"{n};1.{500 + n},{n}0 €\n" for n in range(10)) + "3;\n", "utf-8")
    shell("fit in.csv --epochs 1 -o model")
    assert re.search(r"\n3;15\d\d,\d\d €\n$", shell("impute model in.csv"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_blank_header_cell_stays_blank(shell, suffix):  # noqa: F811
    save({"a": [1.5, None, 3.5] * 4, "": ["x", "y"] * 6, "column 2": [5, 7, 9] * 4}, path := Path(f"in.{suffix}"))
    shell(f"fit {path} --epochs 1 -o model")
    shell(f"impute model {path} -o out.{suffix}")
    assert list(cells_of(Path(f"out.{suffix}"))) == ["a", "", "column 2"]
