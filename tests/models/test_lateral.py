"""Tiny networks with lateral links and correlated Gaussians, against the truth."""

import copy
from itertools import product

import numpy as np
import pytest
from lateral_oracle import CELLS, FINEST, N_NUMBERS, N_UNITS, LateralTruth, random_parameters
from numpy.testing import assert_allclose
from oracle import assert_mean, slope

from beliefnet.backends import backend_for, seeded_noise
from beliefnet.inference import exact, missing, sampling
from beliefnet.inference.likelihood import Likelihood
from beliefnet.models import Architecture, BoltzmannPrior, IndependentPrior, Network
from beliefnet.models.batch import Batch
from beliefnet.models.parameters import LateralParameters, Parameters
from beliefnet.models.units.layout import Layout
from beliefnet.training.wake_sleep import wake

KINDS = ["RBM", "DBN", "Helmholtz"]
LAYOUT = Layout(2, (3,), (FINEST,) * N_NUMBERS)
PATTERNS = np.array(list(product([True, False], repeat=len(CELLS)))).repeat(LAYOUT.cell_sizes, axis=1)
USUAL = np.array([0.5, 0.5, 1 / 3, 1 / 3, 1 / 3, 0, 0, 0], np.float32)


def tiny(kind, device):
    fields = random_parameters(kind)
    parameters = Parameters(
        **fields | {"lateral": ("lateral" in fields and LateralParameters(*fields["lateral"])) or None}
    )
    sizes, prior = tuple(map(len, fields["biases"][1:])), IndependentPrior if kind == "Helmholtz" else BoltzmannPrior
    architecture = Architecture(LAYOUT, sizes, prior, lateral=True)
    return Network.from_parameters(backend_for(device), architecture, parameters), LateralTruth(kind, fields)


def as_batch(network, rows):
    known = ~np.isnan(rows)
    return Batch(np.where(known, rows, USUAL).astype("f"), None if known.all() else known).each(network.backend.array)


def with_every_pattern(truth):
    return np.where(PATTERNS, truth.sample(len(PATTERNS), np.random.default_rng(0)), np.nan)


def products(rows):
    """The entries of v v' for v = (1, units)."""
    rows = np.hstack([np.ones((len(rows), 1)), rows])
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)


@pytest.fixture(params=["listed", "estimated"])
def is_listed(request, monkeypatch):
    if request.param == "estimated":
        monkeypatch.setattr(missing, "MOST_LISTED_UNITS", 0)
        monkeypatch.setattr(exact, "MOST_RBM_TERMS", 0)
    return request.param == "listed"


@pytest.mark.parametrize("kind", KINDS)
def test_complete_rows_score_exactly(kind, device):
    network, truth = tiny(kind, device)
    rows, likelihood = truth.sample(50, np.random.default_rng(0)), Likelihood(network, 0)
    scores = likelihood._scores_of_points(as_batch(network, rows), 2, with_bound=False)
    assert_allclose(scores[0] - likelihood.log_partition.value, truth.log_likelihood(rows), atol=1e-4)
    if network.generative:
        sampler = Likelihood(network, 0, likelihood.effort._replace(allow_exact=False))
        estimates, variances, *_ = sampler._scores_of_points(as_batch(network, rows), 500, with_bound=False)
        assert abs(np.sum(estimates - scores[0])) < 4.5 * np.sqrt(variances.sum()) < 5


@pytest.mark.parametrize("kind", KINDS)
def test_rows_score_their_known_cells(kind, is_listed, fast_device):
    network, truth = tiny(kind, fast_device)
    rows, likelihood = with_every_pattern(truth), Likelihood(network, 0)
    scores, variances = likelihood.conditional.score(as_batch(network, rows), 2000).T
    errors = scores - exact.log_partition(rbm) if (rbm := network.prior.rbm) else scores
    errors = errors - truth.log_likelihood(rows)
    assert np.all(np.abs(errors) < 6 * np.sqrt(variances) + 1e-4)
    assert abs(errors.sum()) < 4.5 * np.sqrt(variances.sum()) + 1e-3 < 5
    assert not is_listed or not variances[PATTERNS[:, :5].all(axis=1)].any()  # missing numbers have a closed form


@pytest.mark.parametrize("means", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_model(kind, means, device):
    network, truth = tiny(kind, device)
    rows = np.concat(list(sampling.sample(network, None, 8000, 0, None, means=means)))
    expected = truth.moments(np.full(N_UNITS, np.nan))
    assert_mean(*((rows, expected[0, 1:]) if means else (products(rows), expected.ravel())), slack=1e-6)


@pytest.mark.parametrize("cells", [[4], [2, 5], [1, 3, 4]], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_draws_follow_the_conditional(kind, cells, is_listed, fast_device):
    network, truth = tiny(kind, fast_device)
    is_known = np.isin(np.arange(len(CELLS)), cells).repeat(LAYOUT.cell_sizes)
    row, conditional = (
        np.where(is_known, truth.sample(1, np.random.default_rng(1)), np.nan),
        Likelihood(network, 0).conditional,
    )
    draws = [conditional.draws(as_batch(network, row.repeat(600, axis=0)), np.random.default_rng(0))]
    if kind == "RBM" and not is_listed:
        draws += sampling.sample(network, conditional.mixture, 600, 0, 100, given=as_batch(network, row))
    for drawn in draws:
        assert_mean(products(np.where(is_known, row, drawn)), truth.moments(row[0]).ravel(), slack=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_guess_is_the_conditional_mean(kind, is_listed, fast_device):
    network, truth = tiny(kind, fast_device)
    rows = with_every_pattern(truth)
    moments = np.array([truth.moments(row) for row in rows])
    means, variances = moments[:, 0, 1:], np.einsum("rii->ri", moments)[:, 1:] - moments[:, 0, 1:] ** 2
    errors = (Likelihood(network, 0).conditional.means(as_batch(network, rows)) - means)[~PATTERNS]
    n_draws = 1e6 if is_listed and kind == "RBM" else 10 if kind == "RBM" else 100  # as good as so many exact ones
    assert np.mean(errors**2 / variances[~PATTERNS]) < 1 / n_draws


@pytest.mark.parametrize("kind", KINDS)
def test_surprise_is_what_a_cell_adds_to_the_cost_of_its_row(kind, is_listed, device):
    network, truth = tiny(kind, device)
    conditional = Likelihood(network, 0).conditional
    for rows in (
        truth.sample(10, np.random.default_rng(0)),
        with_every_pattern(truth)[1 :: 3 if device == "cpu" else 20],
    ):
        without = [truth.log_likelihood(np.where(np.isin(range(N_UNITS), units), np.nan, rows)) for units in CELLS]
        errors = conditional.surprise(as_batch(network, rows)) - (np.array(without) - truth.log_likelihood(rows)).T
        errors = errors[~np.isnan(rows[:, LAYOUT.first_units])]
        is_exact = (is_listed + (kind == "RBM") + (not np.isnan(rows).any())) >= 2
        assert np.sqrt(np.mean(errors**2)) < (1e-3 if is_exact else 0.15)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_wake_phase_climbs_the_likelihood(has_gaps, device):
    network, truth = tiny("Helmholtz", device)
    rows = with_every_pattern(truth)[3::7] if has_gaps else truth.sample(9, np.random.default_rng(0))
    fields, steps = copy.deepcopy(random_parameters("Helmholtz")), []
    (links, biases, spread_weights, _) = fields["lateral"] = [x.astype(float) for x in fields["lateral"]]
    top, weights = fields["top_lateral"].astype(float), fields["weights"][0].astype(float)
    fields["top_lateral"], fields["weights"][0] = top, weights

    def multiplied(factors):
        states, errors, row_weights = (network.backend.numpy(x).astype(float) for x in factors)
        return states.repeat(len(errors) // len(states), axis=0).T * row_weights @ errors, row_weights @ errors

    for seed in range(30 if device == "cpu" else 12):
        (lowest, _, lateral), prior, _ = wake(network, as_batch(network, rows), 1000, seeded_noise(seed))
        among, bias = multiplied(lateral)
        steps.append(
            np.concat([multiplied(lowest)[0].T.ravel(), among[links != 0], bias, multiplied(prior)[0][top != 0]])
        )

    def true_slope(array):
        return slope(lambda: LateralTruth("Helmholtz", fields).log_likelihood(rows).mean(), array)

    parts = weights, spread_weights, links, biases, top
    expected = [true_slope(x)[x != 0] for x in parts]
    assert_mean(steps, np.concat(expected), slack=0.01)
