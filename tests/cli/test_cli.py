"""The commands, from their arguments to their output."""

import gzip
import io
import json
import re
import shlex
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import bars
from PIL import Image

from beliefnet import RBM, BayesNet, load, read_table
from beliefnet.cli.app import main
from beliefnet.io import storage


def weather(n_rows=200):
    rng = np.random.default_rng(0)
    sky = rng.choice(["blue", "grey"], n_rows)
    table = {"Sample ID": [f"{n:04}" for n in range(n_rows)], "sky": sky, "rain": np.where(sky == "grey", "y", "n")}
    wind = rng.normal(10, 3, n_rows).round(1)
    return pd.DataFrame(table | {"wind speed": wind, "waves": (2 * wind + rng.normal(0, 0.3, n_rows)).round(2)})


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    """Runs a command in a folder of data. Gives its output, or raises SystemExit with its error."""
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", bars(300))
    np.savez("splits.npz", train=bars(300), test=bars(40, seed=1))
    pd.DataFrame(bars(300)).add_prefix("cell").to_csv("rows.csv", index=False)
    weather().to_csv("weather.csv", index=False)

    def run(command, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setattr(sys, "argv", ["beliefnet", *shlex.split(command)])
        with pytest.raises(SystemExit) as ending:
            main()
        if ending.value.code:
            raise ending.value
        output, run.messages = capfd.readouterr()
        return output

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
        ("fit rows.npy --hidden 100000000 -o model", "GB of memory"),
        ("fit rows.npy --set batch_size=1000000000000 -o model", "Lower batch_size"),
        ("fit rows.npy --model joint -o model", "needs a --target"),
        ("fit weather.csv --target snow -o model", "no column 'snow'. Give one of 'Sample ID'"),
        ("fit weather.csv --drop 1,2,3,4 -o model", "no column left"),
        ("fit weather.csv --target sky --model regressor -o model", "needs numbers"),
        ("fit weather.csv --weights sky -o model", "line 2, column 'sky' holds"),
        ("fit weather.csv --separator ab -o model", "--separator"),
        ("fit weather.csv --resume -o model", "needs the --checkpoint"),
        ("fit weather.csv --checkpoint rows.npy -o model", "exists. Add --resume"),
        ("fit weather.csv --checkpoint weather.csv --resume -o model", "also an input"),
        ("fit weather.csv --checkpoint model -o model", "also an input"),
        ("fit rows.npy --set masks=rows.csv -o rows.csv", "also an input"),
        ("score saved rows.npy --target rows.csv -o rows.csv", "also an input"),
        ("fit weather.csv --target sky --set pretrain__n_iter=3 -o model", "Invalid parameter"),
        ("fit . -o model", "Is a directory"),
        ("predict saved rows.npy", "holds a RBM, which cannot predict"),
        ("compress saved rows.npy -o out", "--model helmholtz"),
        ("score saved weather.csv", "has 5 columns, but the model has 16"),
        ("impute saved rows.npy -o out.xls", "read but not written"),
        ("transform saved rows.npy --layer 2", "layer must be"),
        ("sample saved -n 1000000000000000", "GB of memory"),
        ("sample saved --given 3", "COLUMN=VALUE"),
        ("sample saved --given 3=x", "cannot be given 'x'"),
        ("report saved --shape 3,3 -o page.html", "does not fit"),
    ],
)
def test_errors_name_their_cause(shell, command, message):
    RBM(3, n_iter=0).fit(bars(10)).save("saved")
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        shell(command)


def test_the_demo_beats_independent_pixels_and_draws_a_picture(shell):
    table = [line for line in shell("demo").splitlines() if line.startswith(("Independent", "RBM", "DBN", "Helm"))]
    independent, *models = (float(line[28:].split()[0]) for line in table)
    assert len(models) == 3
    assert min(models) > independent + 5
    with Image.open("beliefnet-demo.png") as picture:
        assert picture.getextrema() == (0, 255)


def test_labels_stay_text(shell):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-y"] * 20, "size": np.arange(60) - 50.5})
    RBM(4, n_iter=1).fit(table).save("model")
    assert re.fullmatch(r"'=name,size\n('[=@-][1+xy]+,-?[\d.e-]+\n){20}", shell("sample model -n 20 --seed 0"))
    assert shell("sample model -n 1 --given '=name==1+1'").splitlines()[1].startswith("'=1+1,")
    with pytest.raises(SystemExit, match="holds text"):
        shell("sample model -o new.npy")


def table_of(text):
    return pd.read_csv(io.StringIO(text), dtype={"Sample ID": str})


@pytest.mark.parametrize(
    "kind",
    [
        "",
        "--model helmholtz",
        "--model joint --hidden 32,32 --set fine_tune_iter=300 --set fine_tune_rate=.01",
        "--model generative --hidden 4",
    ],
)
def test_a_label_is_predicted_from_columns_in_any_order_and_spelling(shell, kind):
    shell(f"fit weather.csv --target RAIN --drop waves --epochs 100 --seed 0 {kind} -o model")
    assert "not modelled (see --keep): 'Sample ID'" in shell.messages
    assert json.loads(shell("score model weather.csv --json"))["accuracy"] > 0.95
    other = weather()[["wind speed", "sky", "Sample ID"]].rename(columns={"wind speed": "Wind_Speed"})
    result = table_of(
        shell(
            "predict model - --probabilities", gzip.compress(other.to_csv(sep=";", decimal=",", index=False).encode())
        )
    )
    assert list(result) == ["Sample ID", "rain", "P(rain=n)", "P(rain=y)"]
    assert_array_equal(result["Sample ID"], weather()["Sample ID"])
    assert_allclose(result.iloc[:, 2:], load("model").predict_proba(weather()[["sky", "wind speed"]]))
    assert json.loads(shell("info model --json"))["targets"] == ["rain"]


def test_a_file_without_a_header_and_labels_that_are_spelled_otherwise(shell):
    weather().to_csv("plain.txt", header=False, index=False, sep=" ")
    shell("fit plain.txt --target 2 --drop 0 --epochs 100 --seed 0 -o model")
    assert len(json.loads(shell("predict model - --json", b"x grey y 10 20\n"))) == 1
    assert shell("predict model -", b"grey 10 20\nblue 10 20\n") == "prediction\ny\nn\n"
    dotted = weather().assign(rain=weather().rain + ".").to_csv(header=False, index=False).encode()
    assert shell("score model -", dotted) == shell("score model plain.txt")
    with pytest.raises(SystemExit, match=r"target has \['y!', 'n!'\] in 200 of 200 rows, .* \['n', 'y'\]"):
        shell("score model -", dotted.replace(b"y.", b"y!").replace(b"n.", b"n!"))
    with pytest.raises(SystemExit, match=r"Column 0 has .*'b'"):
        shell("predict model -", b"b 10 20\n" * 20)


def test_a_quantity_is_predicted_with_intervals_and_rows_without_one_pretrain(shell):
    weather().assign(waves=weather().waves.mask(np.arange(200) < 20)).to_csv("gaps.csv", index=False)
    shell("fit gaps.csv --target waves --groups 'sample id' --epochs 200 --seed 0 -o model")
    assert "20 rows have no target, and will serve pre-training alone" in shell.messages
    assert json.loads(shell("score model gaps.csv --json")) == pytest.approx(
        {"r2": 1, "rmse": 0.4, "n_rows": 180}, abs=0.3
    )
    shell("predict model weather.csv --interval 0.9 -o out.xlsx")
    result = read_table("out.xlsx")
    assert weather().waves.between(result["waves lower"], result["waves upper"]).mean() > 0.75


def test_a_target_may_be_another_array_or_file(shell):
    labels = bars(300)[:, 0] * 7
    np.savez("both.npz", rows=bars(300), labels=labels)
    np.save("labels.npy", labels)
    shell("fit both.npz --array rows --target labels --epochs 60 --seed 0 -o model")
    assert json.loads(shell("score model rows.npy --target labels.npy --json"))["accuracy"] > 0.9
    assert set(shell("predict model rows.npy").split()) == {"prediction", "0", "7"}


def test_the_generative_commands_keep_identifiers_and_known_cells(shell):
    gappy = weather().assign(rain=weather().rain.mask(np.arange(200) % 10 == 0))
    gappy.to_csv("gaps.csv", index=False, na_rep="?")
    shell("fit gaps.csv --validation weather.csv --hidden 8 --epochs 300 --seed 0 -o model")
    assert "Missing cells: 20, such as 20 in column 'rain'" in shell.messages
    assert "quantile units for the columns 'wind speed', 'waves'" in shell.messages
    assert load("model").history_[-1]["validation"] is not None
    are_right = np.equal(shell("impute model gaps.csv").splitlines(), Path("weather.csv").read_text().splitlines())[1:]
    assert are_right[gappy.rain.notna()].all()
    assert are_right[gappy.rain.isna()].mean() > 0.7
    assert table_of(shell("impute model gaps.csv --draws 3"))["draw"].tolist() == [1] * 200 + [2] * 200 + [3] * 200
    surprises, inputs = table_of(shell("surprise model gaps.csv")), gappy.iloc[:, 1:]
    assert_allclose(surprises.set_index("Sample ID"), load("model").surprise(inputs))
    assert_allclose(
        table_of(shell("transform model gaps.csv")).set_index("Sample ID"), load("model").transform(inputs), 1e-6
    )
    drawn = table_of(shell("sample model -n 30 --given SKY=grey --given 3=12.5"))
    assert (set(drawn["sky"]), set(drawn["wind speed"])) == ({"grey"}, {12.5})


def test_a_later_file_is_read_in_the_light_of_the_training_file(shell):
    rows = "".join(f"{('NA', 'EU')[n % 2]};{n + 1}.200;{n},5 kg;{n % 3 * 5}\n" for n in range(30))
    Path("a.csv").write_text("region;pay;weight;grade\n" + rows)
    shell("fit a.csv --labels region --drop grade --epochs 1 -o model")
    assert shell("impute model -", b"NA;1.200;\n").startswith("NA;1.200;")
    assert shell("impute model -", b"region;pay;weight\neu;7;3\n").endswith("\neu;7;3\n")
    assert shell("surprise model -", b"NA;1.200;\n") == shell("surprise model -", b"NA;1200;\n")
    assert shell("surprise model -", b"eu;7;3\n") == shell("surprise model -", b"EU;7;3\n")
    with pytest.raises(SystemExit, match="'weight' is in 'lb', but was in 'kg'"):
        shell("impute model -", b"region;pay;weight\nEU;7;3 lb\n")
    shell("fit a.csv --target grade --labels grade --validation a.csv --epochs 1 -o model")
    assert load("model").classes_.tolist() == ["0", "10", "5"]


def test_numbers_become_labels_only_when_asked(shell):
    Path("rooms.csv").write_text("rooms,lift\n" + "".join(f"{n % 12},{n % 2}\n" for n in range(99)) + "many,1\n")
    with pytest.raises(SystemExit, match=r"line 101, column 'rooms' holds 'many'.*--labels"):
        shell("fit rooms.csv -o model")
    for cure, kind in ("--labels rooms", "categorical"), ("--missing many", "quantile"):
        assert json.loads(shell(f"fit rooms.csv {cure} --epochs 1 --json -o model"))["kinds"][0] == kind


def test_sequences_are_drawn_and_compressed(shell):
    Path("genes.fa").write_text("".join(f">gene {n}\n{('AC-GT', 'TCAGA', 'GGAGT')[n % 3]}\n" for n in range(60)))
    shell("fit genes.fa --model helmholtz --hidden 4 --epochs 20 -o model")
    shell("sample model -n 50 -o new.fasta")
    assert re.fullmatch(r"(>sample\d+\n[-ACGT]{5}\n){50}", drawn := Path("new.fasta").read_text())
    assert (
        len(re.findall(r"\n[AGT][CG][A-]G[AT]\n", drawn)) >= 40
    )  # a letter unseen at its site is rare, not impossible
    with pytest.raises(SystemExit, match="'name' is none of the model's, and would be lost"):
        shell("compress model genes.fa -o packed")
    text = shell("sample model -n 50")
    shell("compress model - -o packed", text.encode())
    assert shell("decompress model packed") == text


def write_rows(name, header, rows):
    Path(name).write_text("".join(f"{line}\n" for line in (header, *rows)))


def test_codes_and_truths_come_back_from_predict_and_compress(shell):
    rows = [f"0{1234 + n % 20},{('1.1', '1.10')[n % 2]},{n % 2 == 0},{2**53 + n % 2}" for n in range(100)]
    write_rows("codes.csv", "zip,version,ok,serial", rows)
    shell("fit codes.csv --model helmholtz --hidden 4 --epochs 1 -o model")
    shell("compress model codes.csv -o packed")
    assert shell("decompress model packed") == Path("codes.csv").read_text()
    shell("fit codes.csv --target zip,ok --epochs 1 -o model")
    assert re.fullmatch(r"zip,ok\n(012\d\d,(True|False)\n){100}", shell("predict model codes.csv"))


def test_a_filled_cell_is_spelled_like_its_column(shell):
    rows = [f"{n % 2 == 0};{n},25 kg;{7 * n % 90};${n}" for n in range(60)]
    write_rows("a.csv", "ok;weight;age;price", [*rows, "?;;NA;"])
    shell("fit a.csv --epochs 1 -o model")
    *same, last = shell("impute model a.csv").splitlines()[1:]
    assert same == rows
    assert re.fullmatch(r"(True|False);\d+,\d+ kg;\d+;\$\d+", last)
    quoted = b'ok,weight,age,price\nTrue,"2,5 kg",7,$1\nTrue,,7,$1\n'
    assert re.search(r'\nTrue,"\d+,\d+ kg",7,\$1\n$', shell("impute model -", quoted))


@pytest.mark.parametrize("rows", ["blue,3\n,\ngrey,4\n", ",\nblue,3\n\n,\n"])
def test_a_row_without_any_value_is_predicted(shell, rows):
    shell("fit weather.csv --target rain --drop 0,waves --epochs 1 -o model")
    for header in "sky,wind speed\n", "":
        assert len(json.loads(shell("predict model - --json", (header + rows).encode()))) == 3


def test_an_empty_column_stays_empty_and_a_word_for_missing_is_remembered(shell):
    write_rows("a.csv", "site,void,NO", [f"{('0/0', '0/1', './.')[n % 3]},,{500 + 3 * n}" for n in range(150)])
    shell("fit a.csv --missing ./. --epochs 1 -o model")
    assert "stay empty and are not modelled: 'void'" in shell.messages
    assert load("model").columns_ == ["site", "NO"]
    assert re.fullmatch(r"site,void,NO\n(0/[01],,\d+\n){150}", shell("impute model a.csv"))


def test_a_model_whose_notes_lack_the_newer_roles_works(shell):
    model = RBM(2, n_iter=1).fit(weather()[["sky", "waves"]])
    model.notes_["roles"] = {"names": list(weather()), "width": 5, "inputs": [1, 4], "targets": [], "units": {}}
    model.save("model")
    assert shell("impute model weather.csv") == Path("weather.csv").read_text()


def visits(n_patients, first=0):
    rng = np.random.default_rng(first)
    own = rng.normal(size=(n_patients, 9)).repeat(6, axis=0) + rng.normal(0, 0.01, (6 * n_patients, 9))
    table = pd.DataFrame(own[:, :8]).add_prefix("x").assign(y=own[:, 0] + own[:, 8])
    return table.assign(patient_id=first + np.arange(n_patients).repeat(6), visit_id=np.arange(6 * n_patients) // 2)


def test_a_repeating_identifier_gives_the_groups(shell):
    visits(120).to_csv("old.csv", index=False)
    (new := visits(300, first=1000)).to_csv("new.csv", index=False)
    shell("fit old.csv --target y --seed 0 -o model")
    assert "Rows with the same 'patient_id' belong together" in shell.messages
    result = table_of(shell("predict model new.csv --interval 0.9"))
    # The 24 patients that are held out give the coverage a standard error of 0.06.
    assert new.y.between(result["y lower"], result["y upper"]).mean() > 0.75


@pytest.mark.parametrize(
    ("options", "is_grouped"),
    [
        ("", True),
        ("--drop patient_id", True),
        ("--groups visit_id", False),
        ("--validation old.csv", False),
        ("--target high --model generative", True),
        ("--target high --model joint", False),
    ],
)
def test_groups_are_the_default_only_where_they_serve(shell, options, is_grouped):
    visits(30).eval("high = y > 0").to_csv("old.csv", index=False)
    assert "patient_id" not in json.loads(shell(f"fit old.csv {options} --epochs 1 --json -o model"))["columns"]
    assert ("the same 'patient_id'" in shell.messages) == is_grouped


@pytest.mark.parametrize(
    ("name", "spelling"), [("patient_id", "{}"), ("order_id", "{}"), ("ref", "ST-01-{:03}"), ("ref", "4857773{:03}")]
)
def test_the_groups_are_those_whose_rows_are_alike(shell, name, spelling):
    table, rng = visits(60).drop(columns="visit_id"), np.random.default_rng(0)
    table[name] = table.pop("patient_id").map(spelling.format)
    table = table.assign(employee_id=rng.integers(1, 7, 360), batch=rng.choice([f"B{n}" for n in range(30)], 360))
    table.to_csv("a.csv", index=False)
    columns = json.loads(shell("fit a.csv --epochs 1 --json -o model"))["columns"]
    assert f"the same {name!r} belong" in shell.messages
    assert columns[-2:] == ["y", "batch"]


def test_things_with_few_values_stay_features(shell):
    rng, stores = np.random.default_rng(0), np.arange(400) % 40
    table = pd.DataFrame(rng.normal(size=(400, 3))).add_prefix("x").assign(store_id=[f"K{n}" for n in stores])
    table.assign(y=rng.normal(size=40)[stores]).to_csv("a.csv", index=False)
    for options in "", "--target y":
        assert "store_id" in json.loads(shell(f"fit a.csv {options} --epochs 1 --json -o model"))["columns"]
    products = pd.DataFrame({"product_id": [f"K{n % 120}" for n in range(1200)]})
    assert RBM(2, n_iter=0).fit(products).visible_ == ["categorical"]


def test_names_and_addresses_reach_neither_the_model_nor_its_samples(shell):
    emails = [f"secret{n}@example.org" if n < 10 else None for n in range(400)]
    weather(400).assign(patient_name=[f"Secret {n % 80}" for n in range(400)], contact=emails).to_csv("a.csv")
    shell("fit a.csv --epochs 1 -o model")
    assert b"secret" not in Path("model").read_bytes().lower() + shell("sample model -n 200").lower().encode()


def test_a_warning_is_one_line_and_comes_once(shell, monkeypatch):
    def warn(*_):
        for _ in range(2):
            warnings.warn("Mind\nthis.", stacklevel=1)
            warnings.warn("Mind this.", stacklevel=1)

    RBM(3, n_iter=0).fit(bars(10)).save("saved")
    monkeypatch.setattr("beliefnet.cli.facts.show", warn)
    shell("info saved")
    assert shell.messages == "warning: Mind this.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="A limit on the size of files stands in for a full disk.")
@pytest.mark.parametrize("n_rows", [1, 5000])
def test_a_full_disk_is_one_line_that_names_the_workbook(shell, n_rows):
    RBM(3, n_iter=0).fit(bars(10)).save("saved")
    shell("sample saved")  # so that no kernel is left to cache
    code = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); from beliefnet.cli.app import *; main()"
    before, command = set(Path().iterdir()), f"sample saved -n {n_rows} -o new.xlsx".split()
    done = subprocess.run([sys.executable, "-Bc", code, *command], capture_output=True, text=True)
    assert re.fullmatch(r"error: .*Cannot write new.xlsx: .*\n", done.stderr)
    assert (done.returncode, set(Path().iterdir())) == (1, before)


def test_a_bayes_net_serves_the_commands(shell):
    BayesNet.from_weights({"wet": {"rain": 3.0}}).save("net")
    rows = shell("sample net -n 9 --given wet=1")
    assert json.loads(shell("score net - --json", rows.encode()))["n_rows"] == 9
    assert json.loads(shell("info net --json"))["weights"]["wet"] == {"rain": 3}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_and_no_traceback(shell, number):
    command = "fit rows.npy --hidden 8 --epochs 6000 --set tempering=false --seed 0 -q -o model"
    with subprocess.Popen(
        [sys.executable, "-m", "beliefnet", *command.split(), "--checkpoint", "half"], stderr=subprocess.PIPE
    ) as fit:
        while not Path("half").exists() and fit.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)
        fit.send_signal(number)
        assert (fit.stderr.read().decode().strip(), fit.wait()) == (f"Stopped by {number.name}.", 128 + number)
    assert not Path("model").exists()
    assert not list(Path().glob(".*"))
    if number == signal.SIGINT:
        shell(f"{command} --checkpoint half --resume")
        assert load("model").n_iter_ == 6000


def test_help_has_an_example_and_imports_no_library():
    code = "import sys; from beliefnet.cli.app import *; app(['fit', '--help'], standalone_mode=0); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Example:" in output
    assert not {"numpy", "pandas", "sklearn"} & set(output.split())


def test_a_checkpoint_of_release_0_3_resumes_with_the_options_that_its_error_names(shell):
    """That release wrote it for this table and command, and was stopped in its fifth round."""
    zips, regions = ("01234", "90210", "10001"), ("NA", "EMEA", "APAC")
    rows = [f"P{n // 15},{n // 2 + 500},{zips[n % 3]},{regions[n % 7 % 3]},,{n * 37 % 101}" for n in range(240)]
    write_rows("a.csv", "patient_id,order_id,zip,region,void,level", rows)
    Path("half").write_bytes((Path(__file__).parents[1] / "models/checkpoint-0.3.0-command.safetensors").read_bytes())
    earlier = storage.read("half")["entries"][0]["place"]["history"]
    command = "fit a.csv --hidden 2 --epochs 60 --seed 0 --checkpoint half --resume -o model"
    with pytest.raises(SystemExit, match=r"another table of data.*--keep.*--numbers.*--missing NA.*--no-groups"):
        shell(command)
    shell(f"{command} --keep patient_id,void --numbers zip --missing NA --no-groups")
    assert 0 < len(earlier) < 60
    assert load("model").history_[: len(earlier)] == earlier


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [("rows.csv", "RBM"), ("weather.csv", "HelmholtzMachine"), ("weather.csv --set gibbs_steps=2", "RBM")],
)
def test_fit_picks_the_model_that_suits_the_table_and_says_so(shell, arguments, kind):
    shell(f"fit {arguments} --epochs 1 -o model")
    assert type(load("model")).__name__ == kind
    assert f"--model {kind.removesuffix('Machine').lower()}" in shell.messages


def test_flag_names_the_odd_row_and_its_cell(shell):
    shell("fit weather.csv --model outliers --set contamination=0.01 --seed 0 -o model")
    table = weather()
    table.loc[7, "waves"] += 8
    table.to_csv("new.csv", index=False)
    shell("flag model new.csv -o flags.csv")
    flags = pd.read_csv("flags.csv", dtype={"Sample ID": str})
    assert flags.is_outlier.sum() <= 4
    assert flags.loc[flags.oddness.idxmax()].tolist()[:2] == ["0007", 1]
    assert flags.oddest_column[7] in ("waves", "wind speed")
    assert "OutlierDetector" in shell("info model")
    assert "log-likelihood" in shell("score model new.csv")
    shell("fit rows.csv --epochs 1 -o plain")
    with pytest.raises(SystemExit, match=r"cannot flag\. Fit a model with --model outliers"):
        shell("flag plain rows.csv")


def test_one_of_a_thing_is_singular(shell):
    pd.DataFrame({"on": [0, 1, 1, 0] * 5}).to_csv("column.csv", index=False)
    Path("row.csv").write_text("on\n1\n")
    Path("lone.csv").write_text("x,kind\n" + "0,a\n1,b\n" * 10 + "1,\n")
    shell("fit column.csv --model helmholtz --hidden 2 --epochs 1 -o model")
    assert ("20 rows of 1 column from" in shell.messages, "for the column 'on'" in shell.messages) == (True, True)
    shell("compress model row.csv -o row.bits")
    assert "1 row in" in shell.messages
    shell("fit lone.csv --target kind --hidden 2 --epochs 1 -o model")
    assert "1 row has no target" in shell.messages
