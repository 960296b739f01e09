"""Dates, ranges and missing cells in samples, through the commands."""

import datetime as dt
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from test_cli import shell  # noqa: F401

from beliefnet import RBM

X = np.random.default_rng(0).normal(size=200)
MOMENTS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(np.rint((400 + 100 * X) * 1440), "min"))
FORMATS = (
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%m/%d/%y",
    "%d/%m/%Y %H:%M",
    "%b %d, %Y",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M+02:00",
)


def read(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def test_dates_and_durations_come_back_as_they_were_written(shell):  # noqa: F811
    waits = pd.to_timedelta(np.rint(np.exp(8 + X / 2)), "s")
    table = pd.DataFrame({spelling: MOMENTS.dt.strftime(spelling) for spelling in FORMATS})
    table = table.assign(
        date=MOMENTS.dt.strftime("%Y%m%d"), long=(waits * 50).astype(str), clock=waits.astype(str).str[-8:]
    )
    table = table.set_axis([*"abcdefg", "date", "long", "clock"], axis=1).mask(np.eye(200, 10, k=-1, dtype=bool))
    table.to_csv("in.csv", index=False)
    shell("fit in.csv --epochs 1 --seed 0 -o model")
    drawn, filled = read(shell("sample model -n 200 --no-gaps --seed 0")), read(shell("impute model in.csv"))
    assert filled.mask(table.isna()).equals(table.astype(filled.dtypes))
    for result in drawn, filled:
        assert result.notna().all(axis=None)
        for name, spelling in zip("abcdefg", FORMATS, strict=True):
            assert [dt.datetime.strptime(cell, spelling).strftime(spelling) for cell in result[name]] == list(
                result[name]
            )
        assert pd.to_datetime(result.date, format="%Y%m%d").dt.year.between(2021, 2026).all()
        assert result.long.str.fullmatch(r"\d+ days \d\d:\d\d:\d\d").all()
        assert result.clock.str.fullmatch(r"\d\d:\d\d:\d\d").all()
    assert np.mean(~drawn.a.isin(table.a)) > 0.2  # they are no labels
    spring = read(shell("sample model --given b=01.03.2024..2024-05-31"))
    assert pd.to_datetime(spring.b, dayfirst=True).between("2024-03-01", "2024-05-31").all()
    table.assign(b=table.b.mask(table.index == 20, "31.02.2024")).to_csv("bad.csv", index=False)
    with pytest.raises(SystemExit, match=r"line 22, column 'b' holds '31\.02\.2024'. Write it like '31\.01\.2024'"):
        shell("score model bad.csv")


def test_a_model_from_python_reads_and_writes_its_dates(shell):  # noqa: F811
    table = pd.DataFrame({"day": MOMENTS.dt.floor("D"), "moment": MOMENTS, "wait": MOMENTS - MOMENTS.min()})
    table = table.assign(zoned=MOMENTS.dt.tz_localize("Asia/Tokyo")).mask(np.eye(200, 4, dtype=bool))
    RBM(2, n_iter=1, random_state=0).fit(table).save("model")
    table.to_csv("in.csv", index=False)
    given, filled = read(Path("in.csv").read_text()), read(shell("impute model in.csv"))
    assert filled.mask(given.isna()).equals(given)
    for name in "day", "moment", "zoned":
        assert filled[name].str.len().nunique() == 1
        assert filled[name].str[:4].astype(int).between(2022, 2025).all()


def test_dates_keep_their_types_in_parquet_and_a_predictor_leaves_them_out(shell):  # noqa: F811
    table = pd.DataFrame(
        {"day": MOMENTS.dt.date, "local": MOMENTS.dt.normalize().dt.tz_localize("Europe/Paris"), "x": X, "y": X > 0}
    )
    table.assign(**{name: table[name].mask(table.index < 5) for name in ("day", "local")}).to_parquet("in.parquet")
    shell("fit in.parquet --epochs 1 --validation in.parquet -o model")
    shell("sample model -o drawn.parquet --no-gaps")
    shell("impute model in.parquet -o filled.parquet")
    for name in "drawn.parquet", "filled.parquet":
        assert pq.read_schema(name).types[:2] == pq.read_schema("in.parquet").types[:2]
        assert (pd.read_parquet(name).local.dt.hour == 0).all()
    shell("sample model -o drawn.xlsx")
    shell("score model drawn.xlsx")
    shell("fit in.parquet --target y --epochs 1 -o model")
    assert list(read(shell("predict model in.parquet"))) == ["day", "local", "y"]


def test_sample_takes_ranges_and_lists_and_keeps_the_gaps(shell):  # noqa: F811
    tenure = np.resize(["own", "rent", "share", "a,b"], 200)
    rows = [
        f"{kind!r},{x:.2f},{'true' if kind == 'own' else ''}".replace("'", '"')
        for kind, x in zip(tenure.tolist(), X, strict=True)
    ]
    Path("in.csv").write_text("\n".join(["tenure,x,mortgage", *rows]))
    shell("fit in.csv --epochs 5 --seed 0 -o model")
    drawn = read(shell("sample model -n 200 --seed 0 --given x=-0.5..1 --given tenure=own,rent --given tenure=a,b"))
    assert drawn.x.astype(float).between(-0.5, 1).all()
    assert set(drawn.tenure) == {"own", "rent", "a,b"}
    assert drawn.mortgage.fillna("").tolist() == np.where(drawn.tenure == "own", "true", "").tolist()
    complete = read(shell("sample model -n 50 --no-gaps --given x=1.5.."))
    assert complete.notna().all(axis=None)
    assert complete.x.astype(float).min() >= 1.5
    with pytest.raises(SystemExit, match="one range for column 'x'"):
        shell("sample model --given x=0..1 --given x=3")
