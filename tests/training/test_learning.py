"""Whole fits learn what they should."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, bar_directions, bars, independent_log_likelihood, numbers_of, two_modes

from beliefnet import DBN, RBM, HelmholtzMachine, load
from beliefnet.backends.randomness import seeded_noise
from beliefnet.training.tempering import Ladder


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
    one = RBM(4, n_iter=200, gibbs_steps=5, random_state=0).fit(rows)
    two = DBN((4, 8), n_iter=200, gibbs_steps=5, fine_tune_iter=0, random_state=0).fit(rows)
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


def clusters(n_rows, flip):
    """60 bits near one of three far-apart centres, in shares of 70, 20 and 10%; and the centres."""
    rng = np.random.default_rng(0)
    centres = rng.random((3, 60)) < 0.5
    return centres[rng.choice(3, n_rows, p=[0.7, 0.2, 0.1])] ^ (rng.random((n_rows, 60)) < flip), centres


@pytest.mark.parametrize("model", [RBM(100, n_iter=100), DBN((50, 100), n_iter=100)], ids=repr)
def test_far_apart_clusters_get_their_shares_and_their_likelihood(model, tmp_path):
    rows, centres = clusters(3000, flip=0.05)
    model.set_params(random_state=0).fit(rows).save(tmp_path / "model")
    nearest = (load(tmp_path / "model").sample(2000, n_steps=400)[:, None] != centres).sum(axis=2).argmin(axis=1)
    assert_allclose(np.bincount(nearest) / 2000, [0.7, 0.2, 0.1], atol=0.05)
    assert model.score(rows[:200]) > -15  # the source has -12.7, and independent bits about -27


def test_a_short_fit_on_clusters_does_not_run_away():
    """Its 150 updates are too few to show stuck chains."""
    rng = np.random.default_rng(0)
    rows = (rng.random((3, 100)) < 0.5)[rng.choice(3, 3000, p=[0.7, 0.2, 0.1])] ^ (rng.random((3000, 100)) < 0.1)
    usual, unwatched = (RBM(100, n_iter=5, tempering=own, random_state=0).fit(rows) for own in ("auto", False))
    near, far = (np.abs(x.sample(500, n_steps=200).mean(axis=0) - rows.mean(axis=0)).mean() for x in (usual, unwatched))
    assert near < 0.04 < far
    assert usual.evaluate(rows[:300], n_temperatures=500).log_likelihood > -40  # the source has -33, and coins -48


def test_tempered_chains_have_the_exact_frequencies_where_plain_ones_are_stuck(fast_device):
    weights, biases = two_modes(40, 12, tilt=1.0)
    model, noise = RBM.from_parameters(weights, biases, device=fast_device), seeded_noise(0)
    rbm, backend = model.network_.prior, model.network_.backend
    hidden = backend.array(np.zeros((500, 12), np.uint8))
    assert backend.numpy(rbm.gibbs(rbm.down.draw(hidden, noise), 300, noise)).mean() < 0.1
    ladder = Ladder(rbm, hidden)
    for _ in range(300):
        visible = backend.numpy(ladder.exchange(rbm, hidden, noise))
    share = np.mean(model.sample(20_000, random_state=0).mean(axis=1) > 0.5)
    assert np.mean(visible.mean(axis=1) > 0.5) == pytest.approx(share, abs=4.5 * np.sqrt(share * (1 - share) / 500))
