"""The report's figures are those of the other commands."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import GPUS
from oracle import bars
from test_cli import shell, weather  # noqa: F401

import beliefnet
from beliefnet import RBM

# ruff: noqa: F811


def split_weather():
    table = weather(400)
    table.loc[205, "waves"] = None
    table[:200].to_csv("old.csv", index=False)
    table[200:].iloc[:, ::-1].to_csv("new.csv", index=False)


@pytest.mark.parametrize(
    ("options", "check"),
    [("", "likelihood"), ("--target rain --set pretrain=false", "score"), ("--target waves --model rbm", "score")],
)
def test_figures_are_those_of_score(shell, options, check):
    split_weather()
    shell(f"fit old.csv {options} --hidden 4 --epochs 20 --seed 0 -o model")
    found, scored = (json.loads(shell(f"{x} model new.csv --json")) for x in ("report --training old.csv", "score"))
    assert scored.items() <= found[check]["figures"].items()
    assert found["overfitting"]["figures"]["training"] == pytest.approx(
        next(iter(json.loads(shell("score model old.csv --json")).values()))
    )
    pd.read_csv("old.csv", dtype=str).sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    assert json.loads(shell("report model shuffled.csv --json"))[check]["rows"] == "all 200 training rows"


def test_the_oddest_rows_are_those_of_flag(shell):
    split_weather()
    shell("fit old.csv --model outliers --hidden 4 --epochs 20 --seed 0 -o model")
    flags = pd.read_csv(io.StringIO(shell("flag model new.csv")), dtype={"Sample ID": str})
    found, oddest = json.loads(shell("report model new.csv --json"))["outliers"], flags.nlargest(3, "oddness")
    assert found["figures"]["n_outliers"] == flags["is_outlier"].sum()
    assert [(x["row"], x["oddness"], x["cells"][0]["column"]) for x in found["table"][:3]] == [
        (f"{place + 1} ({row['Sample ID']})", pytest.approx(row["oddness"]), row["oddest_column"])
        for place, row in oddest.iterrows()
    ]


def test_the_page_and_json_come_together_from_arrays_of_one_file(shell):
    np.savez("splits.npz", train=bars(300)[:, :6], test=bars(40, seed=1)[:, :6])
    shell("fit splits.npz --array train --hidden 2 --epochs 0 --seed 0 -o model")
    found = json.loads(shell("report model splits.npz --array test --training-array train --json -o page.html"))
    assert found["overfitting"]["rows"] == "all 40 rows; all 300 training rows"
    assert found["likelihood"]["text"] in Path("page.html").read_text(encoding="utf-8")
    faults = [name.replace("_", " ") for name, finding in found.items() if finding["verdict"] == "fault"]
    assert "pairs" in faults
    assert f"Fault: {', '.join(faults)}." in shell.messages


def test_sequences_are_weighed_as_they_were_in_the_fit(shell):
    letters = np.random.default_rng(0).choice([*"ACGT"], (60, 20))
    sequences = [*map("".join, letters), *["A" * 20] * 140]
    Path("family.fasta").write_text("".join(f">s{n}\n{text}\n" for n, text in enumerate(sequences)))
    shell("fit family.fasta --hidden 2 --epochs 5 --seed 0 -o model")
    found = json.loads(shell("report model family.fasta --json"))["columns"]
    assert (found["verdict"], "drawn by weight" in found["rows"]) == ("not checked", True)


def test_another_device_gives_the_same_report(shell, monkeypatch):
    """Without a GPU, the reference stands in for it."""
    RBM(3, n_iter=20, random_state=0).fit(bars(300)).save("model")
    on_cpu, asked, load = json.loads(shell("report model splits.npz --array test --json")), [], beliefnet.load
    if not GPUS:
        with pytest.raises(SystemExit, match=r"(?i)^error: .*cuda"):
            shell("report model splits.npz --array test --device cuda -o page.html")
        assert not Path("page.html").exists()
    monkeypatch.setattr(
        beliefnet,
        "load",
        lambda x, device: asked.append(device) or load(x, device=[*GPUS, "reference"][0]),
        raising=False,
    )
    found = json.loads(shell("report model splits.npz --array test --device cuda --json -o page.html"))
    assert (asked, Path("page.html").read_text(encoding="utf-8").count("<img")) == (["cuda"], 6)
    assert found["likelihood"]["figures"] == pytest.approx(on_cpu["likelihood"]["figures"], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rows.npy", "Give -o a file for the page, or --json"),
        ("rows.npy --json -o -", "cannot both"),
        ("--training rows.csv -o rows.csv", "is also an input"),
        ("--training-array train --json", "Name the file"),
        ("rows.npy --target 3 --json", "predicts nothing"),
    ],
)
def test_errors_name_their_cause(shell, options, message):
    RBM(3, n_iter=0).fit(bars(10)).save("model")
    with pytest.raises(SystemExit, match=message):
        shell(f"report model {options}")
