"""The commands, from their arguments to their output."""

import json
import re
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from oracle import bars
from PIL import Image

from beliefnet import RBM, DBNClassifier, load
from beliefnet.cli.app import main


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    """Runs a command in a folder of data. Gives its output, or raises SystemExit with its error."""
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", bars(300))
    np.savez("splits.npz", train=bars(300), test=bars(40, seed=1))
    pd.DataFrame(bars(300)).add_prefix("cell").to_csv("rows.csv", index=False)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["beliefnet", *shlex.split(command)])
        with pytest.raises(SystemExit) as ending:
            main()
        if ending.value.code:
            raise ending.value
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(("kind", "hidden"), [("rbm", "6"), ("dbn", "6,4"), ("helmholtz", "6,4")])
def test_fit_score_sample_and_info(shell, kind, hidden):
    assert shell(f"fit splits.npz --array train --model {kind} --hidden {hidden} --epochs 5 --seed 0 -o model") == ""
    model, test = load("model"), bars(40, seed=1)
    result = json.loads(shell("score model splits.npz --array test --json -o scores.csv"))
    assert (result["log_likelihood"], result["kind"]) == (pytest.approx(model.score(test)), "exact")
    assert pd.read_csv("scores.csv")["log_likelihood"].tolist() == pytest.approx(model.score_samples(test))
    assert f"{model.score(bars(300)):.3f} nats" in shell("score model rows.csv")

    shown = np.loadtxt(shell("sample model -n 7 --seed 3").splitlines(), delimiter=",")
    shell("sample model -n 7 --seed 3 -o new.npy")
    assert shown.tolist() == np.load("new.npy").tolist() == model.sample(7, random_state=3).tolist()
    assert shell("sample model") != shell("sample model")
    assert json.loads(shell("info model --json"))["layers"] == [16, *map(int, hidden.split(","))]
    assert type(model).__name__ in shell("info model")


def test_columns_keep_their_names_and_settings_are_reachable(shell):
    shell("fit rows.csv --hidden 4 --epochs 1 --set optimizer=sgd --set learning_rate=.1 --set centered=False -o model")
    assert load("model").get_params().items() >= {"optimizer": "sgd", "learning_rate": 0.1, "centered": False}.items()
    assert shell("sample model -n 1").startswith("cell0,cell1,")
    pd.read_csv("rows.csv").iloc[:, ::-1].rename(columns=str.upper).to_csv("turned.csv", index=False)
    assert shell("score model turned.csv") == shell("score model rows.csv") == shell("score model rows.npy")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -o model", "No such file.*absent.csv"),
        ("fit splits.npz -o model", "train, test"),
        ("fit rows.npy --hidden 0 -o model", "--hidden"),
        ("fit rows.npy --hidden 5,5 -o model", "--model dbn"),
        ("fit rows.npy --epochs -1 -o model", "n_iter"),
        ("fit rows.npy --set colour=red -o model", "Invalid parameter 'colour'"),
        ("fit rows.npy -o absent/model", "folder .* does not exist"),
        ("fit rows.npy -o ./rows.npy", "also an input"),
        ("score rows.npy rows.npy", "not a beliefnet model"),
        ("info absent", "No such file"),
    ],
)
def test_errors_name_their_cause(shell, command, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        shell(command)


def test_the_demo_beats_independent_pixels_and_draws_a_picture(shell):
    table = [line for line in shell("demo").splitlines() if line.startswith(("Independent", "RBM", "DBN", "Helm"))]
    independent, *models = (float(line[28:].split()[0]) for line in table)
    assert len(models) == 3
    assert min(models) > independent + 5
    with Image.open("beliefnet-demo.png") as picture:
        assert picture.getextrema() == (0, 255)


def test_labels_stay_text_and_a_predictor_is_refused(shell):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-y"] * 20, "size": np.arange(60) - 50.5})
    RBM(4, n_iter=1).fit(table).save("model")
    assert re.fullmatch(r"'=name,size\n('[=@-][1+xy]+,-?[\d.e-]+\n){20}", shell("sample model -n 20"))
    with pytest.raises(SystemExit, match="holds text"):
        shell("sample model -o new.npy")
    DBNClassifier(n_iter=1, pretrain=False).fit(table, table["=name"]).save("model")
    with pytest.raises(SystemExit, match="holds a DBNClassifier"):
        shell("info model")
