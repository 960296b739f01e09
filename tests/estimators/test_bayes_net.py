"""Bayesian networks against a plain enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import assert_frequencies
from scipy.special import expit
from sklearn.base import clone

from beliefnet import BayesNet, load

WEIGHTS = {"wet": {"rain": 4.0, "sprinkler": 3.5}, "sprinkler": {"rain": -2.0}, "slip": {"wet": 2.0}}
BIASES = {"rain": -1.0, "sprinkler": -0.3, "wet": -2.5, "slip": -1.5}
STATES = pd.DataFrame(product((0, 1), repeat=4), columns=list(BIASES))


def joint():
    total = np.ones(len(STATES))
    for name, bias in BIASES.items():
        on = expit(bias + sum(weight * STATES[parent] for parent, weight in WEIGHTS.get(name, {}).items()))
        total *= np.where(STATES[name], on, 1 - on)
    return total


def agree(values):
    return np.all([STATES[name] == value for name, value in values.items()] or [[True] * 16], axis=0)


def truth(event, given):
    return joint()[agree(event) & agree(given)].sum() / joint()[agree(given)].sum()


@pytest.fixture
def net(device):
    return BayesNet.from_weights(WEIGHTS, BIASES, device=device, random_state=0)


EVIDENCE = [{}, {"wet": 1}, {"wet": 1, "sprinkler": 1}, {"slip": 1, "sprinkler": 0}, {"rain": 0}]


@pytest.mark.parametrize("given", EVIDENCE, ids=str)
def test_queries_match_enumeration(net, given):
    for event in {"rain": 1}, {"rain": 0, "slip": 1}:
        assert net.query(event, given) == pytest.approx((truth(event, given), 0), abs=1e-6)
    value, error = net.query("rain", given, allow_exact=False, n_particles=20_000)
    assert 0 < error < 0.01
    assert abs(value - truth({"rain": 1}, given)) < 4.5 * error


def test_the_sprinkler_explains_the_wet_grass_away(net):
    prior, wet, explained = (net.query("rain", given).value for given in EVIDENCE[:3])
    assert explained < prior < wet - 0.15


def test_the_standard_error_is_the_spread_of_the_answers():
    net = BayesNet.from_weights(WEIGHTS, BIASES)
    answers = [net.query("rain", {"slip": 1}, allow_exact=False, n_particles=500, random_state=n) for n in range(200)]
    values, errors = np.array(answers).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


def test_a_long_chain_is_sampled_and_agrees_with_its_transition_matrix():
    net = BayesNet.from_weights(
        {f"s{n + 1}": {f"s{n}": 8.0} for n in range(29)}, {f"s{n}": -4.0 * (n > 0) for n in range(30)}
    )
    stays = (1 + (2 * expit(4) - 1) ** 29) / 2
    value, error = net.query("s0", {"s29": 1}, random_state=0)
    assert abs(value - stays) < 4.5 * error
    assert net.query("s0", {"s5": 1}).standard_error == 0  # the later units do not bear on it
    assert net.sample(5000, given={"s29": 1}, random_state=0)["s0"].mean() == pytest.approx(stays, abs=0.035)
    row = np.array([[1, *[np.nan] * 28, 1]])
    assert net.score(row) == pytest.approx(np.log(stays / 2), abs=0.06)


@pytest.mark.parametrize("given", EVIDENCE, ids=str)
def test_samples_have_the_exact_frequencies(net, given):
    drawn = net.sample(40_000, given=given)
    assert all((drawn[name] == value).all() for name, value in given.items())
    assert_frequencies(drawn.to_numpy(), joint() * agree(given) / joint()[agree(given)].sum())


def test_scores_sum_the_gaps_out(net):
    assert_allclose(net.score_samples(STATES.iloc[:, ::-1].assign(other=3)), np.log(joint()), atol=1e-5)
    expected = [np.log(truth(known, {})) for known in EVIDENCE]
    assert_allclose(net.score_samples(pd.DataFrame(EVIDENCE, columns=list(BIASES))), expected, atol=1e-5)


@pytest.mark.parametrize("share_missing", [0, 0.25])
def test_weights_are_recovered_from_its_own_samples(share_missing, tmp_path):
    source = BayesNet.from_weights(WEIGHTS, BIASES)
    rows = source.sample(20_000, random_state=0).replace({0: "no", 1: "yes"})
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < share_missing)
    clone(source).set_params(n_iter=4, n_particles=50, random_state=0).fit(rows).save(tmp_path / "net")
    net = load(tmp_path / "net")
    assert net.biases_ == pytest.approx(BIASES, abs=0.2)
    assert net.weights_ == {name: pytest.approx(WEIGHTS.get(name, {}), abs=0.3) for name in BIASES}
    assert net.query("rain", {"wet": "yes"}).value == pytest.approx(truth({"rain": 1}, {"wet": 1}), abs=0.02)
    assert set(net.sample(50, given={"wet": "yes"})["wet"]) == {"yes"}


def test_the_gpu_kernels_take_the_same_steps(triton_device):
    rows = STATES.mask(np.eye(16, 4) > 0)
    settings = {"n_iter": 2, "n_particles": 4, "random_state": 0}
    parents = {name: list(own) for name, own in WEIGHTS.items()}
    ours, theirs = (BayesNet(parents, device=name, **settings).fit(rows) for name in (triton_device, "reference"))
    assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), atol=0.02)
    assert ours.query("rain", {"wet": 1}) == pytest.approx(theirs.query("rain", {"wet": 1}), abs=0.01)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: BayesNet({"a": ["b"], "b": ["c"], "c": ["a"]}).fit(np.eye(3)), "cycle: . → . → . → ."),
        (lambda net: BayesNet({"a": "b"}).fit(np.eye(2)), "must list the parents"),
        (lambda net: BayesNet({"a": ["b"]}).fit(np.arange(20).reshape(10, 2)), "more than two values"),
        (lambda net: BayesNet.from_weights({"a": {"b": np.nan}}), "NaN"),
        (lambda net: net.query("snow"), "no column 'snow'"),
        (lambda net: net.query("rain", {"wet": 2}), "either 0 or 1"),
        (lambda net: net.score(STATES.drop(columns="wet")), "no column 'wet'"),
        (lambda net: net.score(STATES / 2), "either on or off"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(BayesNet.from_weights(WEIGHTS, BIASES))
