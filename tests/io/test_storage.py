"""Model files: whole, faithful, and refused with a reason when they are not."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, mixed_table

from beliefnet import DBN, RBM, DBNClassifier, HelmholtzMachine, ModelFileError, load
from beliefnet.io import storage
from beliefnet.models import HIDDEN_UNITS

STORED = Path(__file__).parents[1] / "models"


def test_a_loaded_model_gives_the_same_answers(make, digits, tmp_path):
    frame = pd.DataFrame(digits[:300]).add_prefix("é")
    model = make(batch_size=np.int64(50)).fit(frame)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    assert_array_equal(loaded.score_samples(frame[:9]), model.score_samples(frame[:9]))
    assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert loaded.sample(5, random_state=0, n_steps=20).equals(model.sample(5, random_state=0, n_steps=20))
    assert not np.array_equal(loaded.partial_fit(frame).weights_[0], model.weights_[0])


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_files_of_every_format_still_open(estimator, version):
    model = load(STORED / f"format-{version}-{estimator.__name__}.safetensors")
    truth = Truth.random((4, 3) if estimator is RBM else (4, 3, 2), boltzmann_top=estimator is not HelmholtzMachine)
    assert type(model) is estimator
    assert_allclose(model.score_samples(truth.rows), truth.log_likelihood(), atol=1e-5)
    assert_allclose(Truth.of(model).log_q(), truth.log_q(), atol=1e-5)


@pytest.mark.parametrize("name", ["DBNClassifier", "DBNRegressor", "GenerativeClassifier", "JointDBNClassifier"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_predictors_of_every_format_still_open(name, version):
    """Each learned to tell a grey sky from the other columns of such a table."""
    table, model = mixed_table(100, gaps=0.05, seed=1), load(STORED / f"format-{version}-{name}.safetensors")
    assert type(model).__name__ == name
    assert model.score(table.drop(columns="sky"), mixed_table(100, seed=1).sky == "grey") > 0.9


def test_an_rbm_with_gaussian_hidden_units_still_opens():
    """It scored -9.53 ± 0.02 when it was stored, and -11.5 before training."""
    model = load(STORED / "format-3-RBM-gaussian.safetensors")
    assert type(model.network_.prior.up.units) is HIDDEN_UNITS[model.hidden_units] is HIDDEN_UNITS["gaussian"]
    assert model.score(mixed_table(100, seed=1)) == pytest.approx(-9.53, abs=0.1)


def test_a_model_of_mapped_numbers_dates_and_missing_cells_still_opens():
    model, table = load(STORED / "format-3-RBM-quantile.safetensors"), mixed_table(100, seed=1)
    table = table.assign(day=np.datetime64("2024-01-01") + table.walkers.to_numpy("m8[D]"), rooms=np.arange(100) % 4)
    assert model.score(table) == pytest.approx(-17.55, abs=0.02)
    assert 0.05 < model.sample(1000, random_state=0).rain.isna().mean() < 0.15


@pytest.mark.parametrize("name", ["relu", "drelu"])
def test_an_rbm_of_an_alignment_with_rectified_units_still_opens(name):
    model = load(STORED / f"format-3-RBM-{name}.safetensors")
    rows = pd.DataFrame(map(list, ["AC-G", "TTGA"]), columns=model.columns_)
    assert (model.hidden_units, model.categories_["site3"]) == (name, list("-ACGT"))
    assert_allclose(model.free_energy(rows), {"relu": [-1.123, -1.723], "drelu": [-0.191, -0.597]}[name], atol=1e-3)


def test_new_files_have_format_3(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert b'"beliefnet_format":"3"' in (tmp_path / "model").read_bytes()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(fitted, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        fitted.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_saving_over_a_private_file_keeps_it_private(fitted, tmp_path):
    (tmp_path / "model").touch(0o600)
    fitted.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


GOOD = (STORED / "format-1-DBN.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "truncated"),
        (GOOD[:-1], "truncated"),
        (GOOD[:100], "truncated"),
        (GOOD[:-1] + bytes([GOOD[-1] ^ 1]), "checksum"),
        (pickle.dumps(RBM()), "not a beliefnet model"),
        (safetensors.numpy.save({"weight": np.zeros(3)}), "safetensors file, but not a beliefnet model"),
        (GOOD.replace(b'"beliefnet_format":"1"', b'"beliefnet_format":"7"'), "version 7.*Upgrade"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(contents, message, tmp_path):
    (tmp_path / "model").write_bytes(contents)
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model")


def test_a_file_that_lacks_an_array_is_refused(tmp_path):
    tree = storage.read(STORED / "format-1-DBN.safetensors")
    del tree["state"]["biases"][2]
    storage.write(tmp_path / "model", tree)
    with pytest.raises(ModelFileError, match="biases"):
        load(tmp_path / "model")


@given(place=st.integers(0, len(GOOD) - 1), change=st.integers(1, 255))
def test_any_changed_byte_is_refused_or_harmless(tmp_path_factory, place, change):
    path = tmp_path_factory.getbasetemp() / "changed"
    path.write_bytes(GOOD[:place] + bytes([GOOD[place] ^ change]) + GOOD[place + 1 :])
    try:
        model = load(path)
    except ModelFileError:
        return
    assert_array_equal(Truth.of(model).bound(), Truth.of(load(STORED / "format-1-DBN.safetensors")).bound())


@pytest.mark.parametrize("version", [2, 3])
def test_a_bayes_net_of_every_format_still_opens(version):
    assert load(STORED / f"format-{version}-BayesNet.safetensors").weights_["wet"] == {"rain": 4, "sprinkler": 3.5}


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        if key not in ("history", "settings"):
            yield tree, key
            yield from places_in(value)


ODD_VALUES = [
    None,
    -1,
    0,
    2**62,
    0.5,
    "x",
    [],
    {},
    [[]],
    np.empty(0),
    np.zeros((1, 1)),
    np.array([2**40]),
    np.array([-1]),
]


@settings(max_examples=400)
@given(name=st.sampled_from(sorted(path.name for path in STORED.glob("format-[23]-*"))), data=st.data())
@pytest.mark.filterwarnings("ignore")
def test_any_header_with_a_right_checksum_is_refused_or_safe_to_use(tmp_path_factory, name, data):
    """Kernels check no bounds, so a size that slipped through would end the process."""
    tree, path = storage.read(STORED / name), tmp_path_factory.getbasetemp() / "forged"
    owner, key = data.draw(st.sampled_from(list(places_in(tree))))
    cuts = (
        [owner[key][1:], owner[key][..., 1:], owner[key].T, owner[key] * 1e9]
        if hasattr(owner[key], "T") and owner[key].dtype.kind in "biuf"
        else []
    )
    owner[key] = data.draw(st.sampled_from(ODD_VALUES + 3 * cuts))
    storage.write(path, tree)
    try:
        model = load(path)
    except ModelFileError:
        return
    with suppress(ValueError, TypeError, LookupError):
        if hasattr(model, "predict"):
            assert len(model.predict(mixed_table(5).drop(columns="sky"))) == 5
        else:
            assert len(model.score_samples(model.sample(5))) == 5


def test_a_small_file_cannot_stand_for_a_large_tree():
    arrays = {"a": np.zeros(3)}
    storage._revive(arrays, {"$array": "a"})
    with pytest.raises(KeyError):
        storage._revive(arrays, {"$array": "a"})
    assert storage._revive({}, {"$labels": ["U", ["x" * 10_000, *[""] * 10_000]]}).nbytes < 100_000


def test_big_endian_labels_are_saved(tmp_path):
    rows, labels = np.eye(4)[np.arange(40) % 4], (np.arange(40) % 4).astype(">i4")
    DBNClassifier((4,), n_iter=1, pretrain=False).fit(rows, labels).save(tmp_path / "model")
    assert load(tmp_path / "model").classes_.tolist() == [0, 1, 2, 3]


def test_a_save_removes_what_a_killed_one_left_but_not_a_live_draft(tmp_path):
    code = "import os, sys, beliefnet.io.storage as s\nwith s.replacing(sys.argv[1]): os._exit(9)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with storage.replacing(tmp_path / "model") as slow:
        slow.write(b"slow")
        storage.write(tmp_path / "model", {})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"slow"]
