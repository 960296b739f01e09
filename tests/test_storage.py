"""Model files: whole, faithful, and refused with a reason when they are not."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, mixed_table

from beliefnet import DBN, RBM, HelmholtzMachine, ModelFileError, load, storage

STORED = Path(__file__).parent / "models"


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


@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_files_of_format_1_still_open(estimator):
    model = load(STORED / f"format-1-{estimator.__name__}.safetensors")
    truth = Truth.random((4, 3) if estimator is RBM else (4, 3, 2), boltzmann_top=estimator is not HelmholtzMachine)
    assert type(model) is estimator
    assert_allclose(model.score_samples(truth.rows), truth.log_likelihood(), atol=1e-5)
    assert_allclose(Truth.of(model).log_q(), truth.log_q(), atol=1e-5)


@pytest.mark.parametrize("name", ["DBNClassifier", "DBNRegressor", "GenerativeClassifier", "JointDBNClassifier"])
def test_predictors_of_format_1_still_open(name):
    """Each learned to tell a grey sky from the other columns of such a table."""
    table, model = mixed_table(100, gaps=0.05, seed=1), load(STORED / f"format-1-{name}.safetensors")
    assert type(model).__name__ == name
    assert model.score(table.drop(columns="sky"), mixed_table(100, seed=1).sky == "grey") > 0.9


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
