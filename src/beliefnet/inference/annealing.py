"""Annealed importance sampling for an RBM: forward (Neal 2001), in reverse (Burda et al. 2015), and for samples.

The path runs from independent units at the data's base rates, with field a, to the model:
p_beta(v, h) is proportional to exp((1 - beta) a.v + beta (b.v + c.h + v W h)).
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax

from beliefnet.backends.primitives import Array, Noise
from beliefnet.inference.estimates import Estimate, log_mean_exp
from beliefnet.models.priors import BoltzmannPrior

ROWS_BEHIND_BASE_RATES = 500  # smooths them, so that no unit starts out certain
SCOUTS, SCOUT_SWEEPS, ROWS_BEHIND_SCOUTS = 256, 50, 20
CHECKS_FOR_RESAMPLING = 50


class Path:
    def __init__(self, rbm: BoltzmannPrior, noise: Noise) -> None:
        self.rbm, self.noise, self.units = rbm, noise, rbm.down.units
        if rbm.base_rates is not None:
            self.base = self.units.field_for(rbm.base_rates, ROWS_BEHIND_BASE_RATES)
        else:  # No data was seen. Short chains from coin flips show roughly where the modes lie.
            coins = self.units.draw(np.zeros((1, rbm.down.n_units), np.float32), noise, repeats=SCOUTS)
            self.base = self.units.field_for(rbm.gibbs(coins, SCOUT_SWEEPS, noise).mean(axis=0), ROWS_BEHIND_SCOUTS)
        self.base_log_partition = float(self.units.log_normalizer(self.base[None, :])[0]) + rbm.up.n_units * math.log(2)

    def start(self, n_chains: int) -> Array:
        return self.units.draw(self.base[None, :], self.noise, repeats=n_chains)

    def anneal(self, visible: Array, betas: Array) -> tuple[Array, Array]:
        """Take chains from betas[0] through the others, a sweep at each. Returns them and their log-weights."""
        up, down, noise = self.rbm.up, self.rbm.down, self.noise
        gap, log_weights = down.bias - self.base, np.zeros(len(visible))
        for previous, beta in pairwise(betas.tolist()):
            field = up.field(visible, exact=False)
            log_weights += (beta - previous) * up.backend.dot(visible, gap)
            log_weights += up.units.log_normalizer(field, beta) - up.units.log_normalizer(field, previous)
            hidden = up.units.draw(field, noise, scale=beta)
            tempered = replace(down, bias=self.base + beta * gap)
            visible = down.units.draw(tempered.field(hidden, exact=False, scale=beta), noise)
        return visible, log_weights

    def unrounding(self, visible: Array) -> Array:
        """The log-weight of one last step, from the rounded weights that drove the chains to the real ones."""
        return self.rbm.log_weight(visible) - self.rbm.log_weight(visible, self.rbm.up.field(visible, exact=False))


def log_partition(path: Path, n_chains: int, n_temperatures: int) -> Estimate:
    """log Z, too low on average, so that likelihoods come out too high."""
    visible, log_weights = path.anneal(path.start(n_chains), np.linspace(0, 1, n_temperatures + 1))
    value, variance = log_mean_exp(log_weights + path.unrounding(visible))
    return Estimate(path.base_log_partition + float(value), math.sqrt(variance))


def reverse_log_partitions(path: Path, rows: Array, chains_per_row: int, n_temperatures: int) -> Array:
    """For each row, what to take from its `log_weight` for a conservative likelihood of that row.

    Chains of different rows are never pooled: rows are not samples of the model.
    """
    start = np.repeat(rows, chains_per_row, axis=0)
    _, log_weights = path.anneal(start, np.append(1, np.linspace(1, 0, n_temperatures + 1)))
    by_row = log_weights.reshape(len(rows), chains_per_row)
    return np.asarray(path.base_log_partition + path.unrounding(rows) - logsumexp(by_row, axis=1, b=1 / chains_per_row))


def sample(path: Path, n_chains: int, n_sweeps: int, rng: np.random.Generator) -> Array:
    """Visible states by population annealing.

    Gibbs chains cannot cross between far-apart modes, so each mode gets its share by resampling
    on the annealing weights. The last quarter of the sweeps lets copies of a chain drift apart.
    """
    n_settling = n_sweeps // 4
    betas = np.linspace(0, 1, n_sweeps - n_settling + 1)
    visible, log_weights = path.start(n_chains), np.zeros(n_chains)
    stride = math.ceil(len(betas) / CHECKS_FOR_RESAMPLING)
    for first in range(0, len(betas) - 1, stride):
        visible, gained = path.anneal(visible, betas[first : first + stride + 1])
        log_weights += gained
        if 1 / np.sum(softmax(log_weights) ** 2) < n_chains / 2:
            visible, log_weights = _resample(visible, log_weights, rng), np.zeros(n_chains)
    visible = _resample(visible, log_weights + path.unrounding(visible), rng)
    return rng.permutation(path.rbm.gibbs(visible, n_settling, path.noise))


def _resample(states: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """Systematic resampling: evenly spaced picks, which lose the fewest chains."""
    picks = (np.arange(len(states)) + rng.random()) / len(states)
    return states[np.searchsorted(np.cumsum(softmax(log_weights))[:-1], picks)]
