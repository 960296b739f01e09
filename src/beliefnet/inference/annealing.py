"""Annealed importance sampling for an RBM: forward (Neal 2001), in reverse (Burda et al. 2015), and for samples.

The path runs from independent units at their rates in training, with fields a and g, to the model:
p_beta(v, h) is proportional to base(v) base(h) exp((1 - beta) (a.v + g.h) + beta (b.v + c.h + v W h)).
Were the hidden units to start as fair coins, they would drag the chains into modes far from any data.
States stay on the back end, and log-weights come back as NumPy arrays.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from beliefnet.backends.primitives import Array, Noise, stretch
from beliefnet.backends.randomness import systematic_picks
from beliefnet.models.batch import Batch
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Units

ROWS_BEHIND_BASE_RATES = 500  # smooths them, so that no unit starts out certain
SCOUTS, SCOUT_SWEEPS, ROWS_BEHIND_SCOUTS = 256, 50, 20
CHECKS_FOR_RESAMPLING = 50
MOST_TEMPERATURES_IN_A_REPLAY = 40


def base_fields(rbm: BoltzmannPrior, noise: Noise) -> list[Array]:
    """The fields of the visible and of the hidden units where the path begins."""
    if rbm.base_rates is not None:
        return rbm.independent_fields(rbm.base_rates, ROWS_BEHIND_BASE_RATES)
    # No data was seen. Short chains from coin flips show roughly where the modes lie.
    scouts = rbm.gibbs(rbm.draw(SCOUTS, noise), SCOUT_SWEEPS, noise)
    rates = rbm.up.backend.xp.concat([scouts, rbm.up.mean(scouts)], axis=1).mean(axis=0)
    return rbm.independent_fields(rates, ROWS_BEHIND_SCOUTS)


def clamped(units: Units, states: Array, given: Batch | None, noise: Noise) -> Any:
    """With the known cells of one `given` row."""
    if given is None or given.known is None:
        return states
    observed = units.observe(stretch(units.backend.xp, given.states, len(states)), noise)
    return units.backend.where(given.known, observed, states)


class Path:
    """With one `given` row, its known cells are held fixed."""

    def __init__(self, rbm: BoltzmannPrior, noise: Noise, given: Batch | None = None) -> None:
        self.rbm, self.noise, self.given = rbm, noise, given
        self.backend, self.units, (self.base, hidden_base) = rbm.up.backend, rbm.down.units, base_fields(rbm, noise)
        normalizers = self.units.log_normalizer(self.base[None, :]), rbm.up.units.log_normalizer(hidden_base[None, :])
        self.base_log_partition = float(normalizers[0][0] + normalizers[1][0])
        self.known = given.known if given else None
        self._cool = self.backend.replayed(partial(_cool, rbm, (self.base, hidden_base)))

    def start(self, n_chains: int) -> Array:
        visible = self.units.draw_particles(self.base[None, :], self.noise, n_chains)
        return clamped(self.units, visible, self.given, self.noise)

    def anneal(self, visible: Array, betas: Array) -> tuple[Array, Array]:
        """Take chains from betas[0] through the others, a sweep at each. Returns them and their log-weights."""
        ladder = self.backend.array(betas.astype(np.float32))
        log_weights: Any = 0.0
        stride = min(max(self.backend.cells_at_once // math.prod(visible.shape), 1), MOST_TEMPERATURES_IN_A_REPLAY)
        for first in range(0, len(betas) - 1, stride):
            visible, gained = self._cool(self.noise, visible, ladder[first : first + stride + 1], self.known)
            log_weights = log_weights + gained
        return visible, self.backend.numpy(log_weights)

    def unrounding(self, visible: Array) -> Array:
        """The log-weight of one last step, from the rounded weights that drove the chains to the real ones."""
        rounded = self.rbm.log_weight(visible, self.rbm.up.field(visible, exact=False))
        return self.backend.numpy(self.rbm.log_weight(visible) - rounded)


def _cool(
    rbm: BoltzmannPrior, bases: tuple[Array, Array], noise: Noise, visible: Array, betas: Array, known: Array | None
) -> list[Array]:
    """The weights are added up at the end, which leaves nothing but the sweeps waiting on each other."""
    backend, xp, (base, hidden_base) = rbm.up.backend, rbm.up.backend.xp, bases
    rise, up = rbm.down.bias - base, rbm.up.shifted(-hidden_base)
    visited, growths = [], []
    for step, bias in enumerate(base + betas[1:, None] * rise):
        hidden, growth = up.units.draw_scaled(
            up.field(visible, exact=False), hidden_base, noise, betas[step + 1], betas[step]
        )
        visited.append(visible)
        growths.append(growth)
        new = rbm.down.units.draw(replace(rbm.down, bias=bias).field(hidden, exact=False, scale=betas[step + 1]), noise)
        visible = new if known is None else backend.where(known, visible, new)
    linear = backend.dot(xp.concat(visited), rise).reshape(len(visited), -1) * (betas[1:] - betas[:-1])[:, None]
    return [visible, xp.concat([linear, *growths]).sum(axis=0)]


def forward_log_weights(path: Path, n_chains: int, n_temperatures: int) -> Array:
    """Their `log_mean_exp` estimates log Z: too low on average, so that likelihoods come out too high."""
    visible, log_weights = path.anneal(path.start(n_chains), np.linspace(0, 1, n_temperatures + 1))
    return path.base_log_partition + log_weights + path.unrounding(visible)


def reverse_log_partitions(path: Path, rows: Array, chains_per_row: int, n_temperatures: int) -> Array:
    """For each row, what to take from its `log_weight` for a conservative likelihood of that row.

    Chains of different rows are never pooled: rows are not samples of the model.
    """
    start = stretch(path.backend.xp, rows, len(rows) * chains_per_row)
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
            visible, log_weights = (
                visible[path.backend.array(systematic_picks(log_weights, rng, n_chains))],
                np.zeros(n_chains),
            )
    visible = visible[
        path.backend.array(rng.permutation(systematic_picks(log_weights + path.unrounding(visible), rng, n_chains)))
    ]
    return path.rbm.gibbs(visible, n_settling, path.noise, path.known)
