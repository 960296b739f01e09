"""Whole fits learn what they should."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, bar_directions, bars, independent_log_likelihood, numbers_of

from beliefnet import DBN, RBM, HelmholtzMachine


@pytest.mark.parametrize(("sizes", "valid_share"), [((8, 1), 0.5), ((16, 4), 0.75)])
def test_classic_wake_sleep_learns_the_bars(sizes, valid_share):
    train, test = bars(2000), bars(1000, seed=1)
    model = HelmholtzMachine(sizes, n_particles=1, n_iter=500, random_state=0).fit(train)
    horizontal, vertical = bar_directions(model.sample(1000))
    result = model.evaluate(test)
    assert np.mean(horizontal | vertical) > valid_share  # by chance, 30 in 65,536
    assert min(np.mean(horizontal & ~vertical), np.mean(vertical & ~horizontal)) > valid_share / 4
    assert result.kind == "exact"
    assert result.log_likelihood > independent_log_likelihood(train, test) + 6  # -11.1; the source has -3.3


def test_a_second_rbm_raises_the_exact_bound():
    rows = bars(2000)[:, :8]
    settings = {"n_iter": 200, "gibbs_steps": 5, "tempering": False, "random_state": 0}  # which would move the biases
    one, two = RBM(4, **settings).fit(rows), DBN((4, 8), fine_tune_iter=0, **settings).fit(rows)
    assert_array_equal(two.weights_[0], one.weights_[0])
    assert_array_equal(two.recognition_weights_[0], one.weights_[0])
    assert_array_equal(two.recognition_biases_[0], one.biases_[1])
    before, after = (Truth.of(model).bound()[numbers_of(rows)].mean() for model in (one, two))
    assert after > before + 0.01


@pytest.mark.parametrize("n_particles", [1, 5])
def test_up_down_unties_the_weights_and_raises_the_likelihood(digits, n_particles):
    settings = {"n_iter": 30, "n_particles": n_particles, "random_state": 0}
    greedy, tuned = (DBN((12, 8), fine_tune_iter=n, **settings).fit(digits) for n in (0, 100))
    assert np.abs(tuned.weights_[0] - tuned.recognition_weights_[0]).max() > 0.05
    assert tuned.score(digits) > greedy.score(digits) + 0.1


def test_a_dbn_with_one_hidden_layer_is_an_rbm(digits):
    rbm, dbn = RBM(10, n_iter=5, random_state=0).fit(digits), DBN((10,), n_iter=5, random_state=0).fit(digits)
    assert_array_equal(rbm.score_samples(digits), dbn.score_samples(digits))


VARIANTS = [
    RBM(16),
    RBM(16, persistent=False, gibbs_steps=3, n_iter=200),
    RBM(16, optimizer="sgd", learning_rate=0.1, batch_size=10, n_iter=20, centered=False),
    RBM(16, optimizer="sgd", momentum=0.9, n_iter=200),
    DBN((16, 8, 8), n_iter=50),
    HelmholtzMachine((16, 4), n_iter=50, pretrain=False),
    HelmholtzMachine((16, 4), n_iter=50, pretrain=True),
    HelmholtzMachine((16, 8, 4), n_iter=50, n_particles=1),
]


@pytest.mark.parametrize("model", VARIANTS, ids=repr)
def test_each_variant_is_far_above_independent_pixels(model, digits):
    train, test = digits[:1400], digits[1400:]
    assert model.set_params(random_state=0).fit(train).score(test) > independent_log_likelihood(train, test) + 3


def test_scores_follow_the_weights_through_partial_fit(make, digits):
    model = make(n_iter=1).fit(digits[:200])
    before = model.score(digits[:50])
    after = model.partial_fit(np.tile(digits, (5, 1))).score(digits[:50])
    recognition = [getattr(model, f"recognition_{name}_", None) for name in ("weights", "biases")]
    assert after > before + 0.5
    assert_allclose(
        after,
        model.from_parameters(model.weights_, model.biases_, *recognition, random_state=0).score(digits[:50]),
        atol=0.1,
    )
