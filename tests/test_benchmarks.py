"""The baselines of the speed matrix do the jobs that beliefnet does, and no public method escapes it."""

import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import beliefnet

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def matrix():
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():  # its modules turn gradients off for good
        patch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
        with warnings.catch_warnings(action="ignore"):  # those of the peers
            modules = import_module("cells"), import_module("inputs")
        yield modules
    torch.set_flush_denormal(False)


def test_every_public_method_has_a_cell(matrix):
    for kind, listed in matrix[0].METHODS.items():
        own = {
            name for name in dir(getattr(beliefnet, kind)) if callable(getattr(getattr(beliefnet, kind), name, None))
        }
        public = {name for name in own if not name.startswith(("_", "get_", "set_"))}
        assert public == set(listed.split()) - {"load"} | {"as_rows"}  # with which every other cell begins


@pytest.mark.parametrize("table", ["reals", "bits"])
@pytest.mark.parametrize(
    ("kind", "method", "tolerance"),
    [
        ("RBM", "transform", 1e-4),
        ("RBM", "score_samples", 1e-3),
        ("RBM", "surprise", 1e-3),
        ("DBN", "reconstruct", 1e-3),
        ("HelmholtzMachine", "score_samples", 0.5),
        ("JointDBNClassifier", "predict_proba", 1e-4),
    ],
)
def test_a_baseline_gives_our_answer(matrix, table, kind, method, tolerance):
    cells, inputs = matrix
    table = inputs.bits(200, 9, 0.3, (20, 7)) if table == "bits" else inputs.reals(200, 3, (20, 7), np.float64)
    _, ours, others = getattr(cells.cells_for(kind, table), method)()
    (theirs,) = others.values()
    difference = np.asarray(ours()) - np.asarray(theirs())
    constant = difference.mean(axis=0) * (method not in ("transform", "reconstruct", "predict_proba"))  # of the units
    assert_allclose(difference - constant, 0, atol=tolerance)
