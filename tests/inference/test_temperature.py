"""Cold and hot samples, against p(x)^(1/T) by enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from oracle import Truth, all_states, assert_frequencies, assert_mean, mixed_table, two_modes
from scipy.special import softmax

from beliefnet import DBN, RBM, BayesNet, HelmholtzMachine

N = 6000


@pytest.mark.parametrize("temperature", [0.3, 0.5, 2.5])
@pytest.mark.parametrize(("estimator", "sizes"), [(RBM, (4, 3)), (DBN, (4, 3, 2)), (HelmholtzMachine, (4, 3, 2))])
def test_tiny_models(estimator, sizes, temperature, fast_device):
    truth = Truth.random(sizes, boltzmann_top=estimator is not HelmholtzMachine)
    model, exact = truth.build(estimator, device=fast_device, random_state=0), truth.log_likelihood() / temperature
    assert_frequencies(model.sample(N, temperature=temperature), softmax(exact))
    assert_frequencies(model.sample(N, temperature=temperature, given={0: 1})[:, 1:], softmax(exact[8:]))


@pytest.mark.parametrize("temperature", [0.4, 2])
@pytest.mark.parametrize("kind", ["links", "drelu", "labels", "graph", "estimated"])
def test_other_kinds_of_model(kind, temperature, monkeypatch):
    """Their scores are exact, and are checked against enumeration elsewhere."""
    truth, rows = Truth.random((4, 2), boltzmann_top=False), all_states(4)
    if kind == "links":
        model = truth.build(HelmholtzMachine, lateral_weights=np.triu(np.full((4, 4), 1.5), 1) * [1, -1, 1, -1])
    elif kind == "drelu":
        model = RBM.from_parameters([truth.w[0] / 2], truth.b, hidden_units="drelu", hidden_shape=[[1, -1], [0.3, 0]])
    elif kind == "labels":
        model = RBM.from_parameters(truth.w, truth.b, categories=[4])
    elif kind == "graph":
        model = BayesNet.from_weights({"a": {}, "b": {"a": 2}, "c": {"a": -1, "b": 2}, "d": {"c": -2}})
    else:
        model = truth.build(HelmholtzMachine)
        monkeypatch.setattr("beliefnet.inference.missing.MOST_LISTED_UNITS", 0)
    table = {"labels": np.arange(4)[:, None], "graph": pd.DataFrame(rows, columns=list("abcd"))}.get(kind, rows)
    drawn = np.asarray(model.sample(N, temperature=temperature, random_state=0), int)
    drawn = all_states(2)[drawn[:, 0]] if kind == "labels" else drawn
    assert_frequencies(drawn, softmax(model.score_samples(table) / temperature))


def test_far_apart_modes_get_their_tempered_shares():
    """No move crosses between them, so resampling alone must shift the odds."""
    model, rows = RBM.from_parameters(*two_modes(12, 12, 0.7), random_state=0), all_states(12)
    exact = softmax(model.score_samples(rows) / 0.5) @ (rows.mean(axis=1) > 0.5)
    assert_mean([np.mean(model.sample(500, temperature=0.5).mean(axis=1) > 0.5) for _ in range(8)], exact)


@pytest.mark.parametrize("estimator", [RBM, HelmholtzMachine])
def test_numbers_and_labels_with_links_and_conditions(estimator):
    rng = np.random.default_rng(0)
    label, x = rng.integers(3, size=400), rng.normal(size=400)
    table = pd.DataFrame({"label": np.array(list("abc"))[label], "x": x + label / 2, "y": x + rng.normal(size=400)})
    visible = {"x": "gaussian", "y": "gaussian"}
    model = estimator(3, n_iter=40, lateral=True, visible=visible, random_state=0).fit(table)
    grid = pd.DataFrame(product("abc", *[np.arange(-6, 7, 0.25)] * 2), columns=table.columns)
    log_density = model.score_samples(grid) / 0.6
    for given, is_in in (
        ({}, np.ones(len(grid), bool)),
        ({"y": 1.0, "label": ["a", "c"]}, grid.eval("y == 1 and label != 'b'")),
    ):
        features = [
            np.column_stack([t.label == "a", t.x, t.x**2, t.x * t.y])
            for t in (model.sample(3000, temperature=0.6, given=given), grid[is_in])
        ]
        assert_mean(features[0], softmax(log_density[is_in]) @ features[1])


def test_every_back_end_tempers(tuned_device, monkeypatch):
    for name, value in {"FEWEST_CHAINS": 4, "AT_EACH_STEP": (1, 1), "AT_THE_END": (1, 1)}.items():
        monkeypatch.setattr(f"beliefnet.inference.temperature.{name}", value)
    table = mixed_table(40)[["sky", "rain"]]
    for model in RBM(2, n_iter=1, tempering=False), HelmholtzMachine(2, n_iter=1, pretrain=False, lateral=True):
        model.set_params(random_state=0).fit(table).set_params(device=tuned_device)
        drawn = model.sample(3, temperature=0.7, given={"sky": table.sky[0]}, means=True)
        assert (drawn.sky.tolist(), drawn.rain.notna().all()) == ([table.sky[0]] * 3, True)


def test_a_temperature_of_one_is_plain_sampling_and_a_bad_one_is_refused():
    model = Truth.random((4, 3), boltzmann_top=True).build(RBM)
    assert np.array_equal(model.sample(50, temperature=1, random_state=0), model.sample(50, random_state=0))
    for temperature in 0, -1, np.nan, "cold":
        with pytest.raises(ValueError, match=r"temperature must be a number from 0\.01 to 100"):
            model.sample(temperature=temperature)
