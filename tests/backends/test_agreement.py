"""Every public method of every estimator, on every kind of table, gives the same result on every back end.

All back ends draw the same random numbers, so even estimates from a few particles agree, and samples are equal.
"""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from conftest import TRITON
from numpy.testing import assert_allclose, assert_array_equal
from public_methods import (
    CALLS,
    ESTIMATORS,
    OTHERS,
    TABLES,
    WIDE,
    make_little_effort,
    make_model,
    make_table,
    public_methods,
    trained,
    two_valued,
)

import beliefnet
from beliefnet import (
    DBN,
    RBM,
    BayesNet,
    HelmholtzMachine,
)
from beliefnet.backends.cpu import tiles
from beliefnet.backends.cpu.backend import CpuBackend


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    make_little_effort(monkeypatch)


def assert_same(ours, theirs, where):
    if dataclasses.is_dataclass(ours):
        ours, theirs = vars(ours), vars(theirs)
    assert type(ours) is type(theirs), where
    if isinstance(ours, dict | pd.DataFrame):
        assert list(ours) == list(theirs), where
        for name in ours:
            assert_same(ours[name], theirs[name], f"{where}: {name}")
    elif isinstance(ours, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, where)
    elif np.asarray(ours).dtype.kind == "f":
        assert_allclose(ours, theirs, rtol=1e-4, atol=2e-4, err_msg=where, strict=True)
    elif isinstance(ours, pd.Series):  # NumPy tells missing labels apart
        pd.testing.assert_series_equal(ours, theirs, obj=where)
    else:
        assert_array_equal(ours, theirs, err_msg=where, strict=True)


def save_with_strong_weights(model, path, monkeypatch):
    """They lie on a grid that no back end rounds, since one draw that rounding has flipped would part two chains."""
    matrix, rng = CpuBackend.matrix, np.random.default_rng(0)
    with monkeypatch.context() as patch:
        patch.setattr(
            CpuBackend, "matrix", lambda *x: np.sign(w := matrix(*x)) * rng.integers(32, size=w.shape).astype("f") / 64
        )
        model.save(path)
    monkeypatch.setattr(tiles, "FINEST_STEP", 2.0**-10)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_back_end_runs_every_public_method(estimator, size, table, monkeypatch, tmp_path):
    check_agreement(estimator, size, table, monkeypatch, tmp_path)


@pytest.mark.parametrize(
    ("estimator", "size", "table"),
    [
        (RBM, "large", "mixed"),
        (DBN, "small", "numbers"),
        (HelmholtzMachine, "small", "mixed"),
        (HelmholtzMachine, "small", "bits"),
    ],
)
def test_they_also_agree_under_lateral_links(estimator, size, table, monkeypatch, tmp_path):
    visible = {"x": "gaussian", "y": "gaussian"} if table == "mixed" else "auto"  # intervals slow the interpreter
    check_agreement(estimator, size, table, monkeypatch, tmp_path, lateral=True, visible=visible)


def check_agreement(estimator, size, table, monkeypatch, tmp_path, **settings):
    X = make_table(table, 4 if size == "small" else WIDE)
    X = X.apply(two_valued) if estimator is BayesNet else X
    model, methods = make_model(estimator, size, X).set_params(**settings), sorted(public_methods(estimator) - OTHERS)
    assert set(methods) <= set(CALLS), "a public method has no entry in CALLS"

    devices = ["reference", "cpu", *([TRITON] if isinstance(TRITON, str) else [])]
    is_spared = (size, table) != ("small", "mixed")  # interpreted fits are slow, and this one has every kind of unit
    fits = {device: trained(model, X, device) for device in devices if not (device == "interpreter" and is_spared)}
    for device, (own, parameters) in fits.items():
        own.save(tmp_path / device)
        assert_same(parameters, fits["reference"][1], device)
    save_with_strong_weights(fits["cpu"][0], tmp_path / "model", monkeypatch)
    results = {}
    for device in devices:
        model = beliefnet.load(tmp_path / "model", device=device)
        results[device] = {name: CALLS[name](model, X[:6]) for name in methods}
        assert_same(results[device], results["reference"], device)
