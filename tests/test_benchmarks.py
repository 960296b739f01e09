"""The baselines of the speed matrix do the jobs that beliefnet does, and no public method escapes it."""

import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import beliefnet

torch = pytest.importorskip("torch")
pytest.importorskip("constriction")
ONLY_COPY = {"save", "to_torch", "from_parameters", "from_network", "from_weights"}  # their baselines would


@pytest.fixture(scope="module")
def matrix():
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():  # its modules turn gradients off for good
        patch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
        with warnings.catch_warnings(action="ignore"):  # those of the peers
            modules = import_module("cells"), import_module("inputs"), import_module("feature_cells")
        yield modules
    torch.set_flush_denormal(False)


def test_every_public_method_has_a_cell(matrix):
    for kind, listed in matrix[0].METHODS.items():
        own = {
            name for name in dir(getattr(beliefnet, kind)) if callable(getattr(getattr(beliefnet, kind), name, None))
        }
        public = {name for name in own if not name.startswith(("_", "get_", "set_"))}
        assert public - ONLY_COPY - {"was_fitted_on"} == set(listed.split()) | {"as_rows"}  # it begins every other cell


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
    cells, inputs, _ = matrix
    table = inputs.bits(200, 9, 0.3, (20, 7)) if table == "bits" else inputs.reals(200, 3, (20, 7), np.float64)
    _, ours, others = getattr(cells.cells_for(kind, table), method)()
    (theirs,) = others.values()
    difference = np.asarray(ours()) - np.asarray(theirs())
    constant = difference.mean(axis=0) * (method not in ("transform", "reconstruct", "predict_proba"))  # of the units
    assert_allclose(difference - constant, 0, atol=tolerance)


@pytest.mark.parametrize(("method", "tolerance"), [("score_samples", 0.2), ("surprise", 0.1), ("impute", 0.6)])
def test_the_baseline_with_lateral_links_gives_our_answer(matrix, method, tolerance):
    """On rows with missing cells. Its map is not ours, so the numbers are only standardised."""
    _, inputs, features = matrix
    table = inputs.mixed(300)
    table.hidden = 6, 0
    cells = features.Linked("HelmholtzMachine", table)
    cells.fitted, cells.batch = cache(lambda: cells.new(10, 100).fit(table.X)), 12
    torch.manual_seed(0)
    _, ours, others = getattr(cells, method)()
    ours, theirs = (pd.DataFrame(run()).select_dtypes("number").to_numpy() for run in (ours, others["PyTorch"]))
    is_missing = table.X[:12].isna().to_numpy()
    difference = ours - theirs
    if method == "score_samples":  # less the constants of the units, one for each known number
        difference -= (known := np.c_[np.ones(12), is_missing[:, 20:].sum(axis=1)]) @ np.linalg.lstsq(
            known, difference
        )[0]
    if method == "surprise":
        difference = (difference - np.nanmean(difference, axis=0))[~is_missing]
    assert np.sqrt(np.mean(difference[is_missing[:, 20:]] ** 2 if method == "impute" else difference**2)) < tolerance


@pytest.mark.parametrize("method", ["read_a3m", "read_clustal", "weights", "contacts", "mutation_effects"])
def test_a_baseline_for_alignments_gives_our_answer(matrix, method, tmp_path, monkeypatch):
    _, inputs, features = matrix
    monkeypatch.chdir(tmp_path)
    _, ours, others = getattr(features.Alignments("sequences", inputs.proteins(200, 12)), method)()
    (theirs,) = others.values()
    if method.startswith("read"):
        assert ours().equals(theirs())
    else:
        assert_allclose(ours(), theirs(), atol=1e-4)
