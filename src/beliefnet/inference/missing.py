"""Rows with missing cells: their likelihood, those cells' means and draws, and each cell's surprise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from beliefnet.backends.primitives import Array, Noise, shares_of
from beliefnet.backends.randomness import noise_by_content, seeded_noise
from beliefnet.caching import cached
from beliefnet.inference import exact, particles, sampling
from beliefnet.inference.cells import Alternatives
from beliefnet.inference.estimates import importance_estimate
from beliefnet.inference.importance import PARTICLES, group_size
from beliefnet.inference.mixture import Mixture
from beliefnet.inference.particles import Causes, WeightedParticles
from beliefnet.inference.surprise import Surprises, log_mean_inverse
from beliefnet.models.batch import Batch
from beliefnet.models.lateral import Completion
from beliefnet.models.network import Network, blanked

Purpose = Literal["score", "means", "scatter", "draws", "surprise"]
Method = Callable[[Batch, Noise], WeightedParticles]

MOST_LISTED_UNITS = 10
MOST_COMPLETIONS = 64
CHAINS, SWEEPS, PARTICLES_FOR_A_CHAIN = 16, 64, 8
SCATTERED = 128  # draws that show the spread about a mean
CHAIN_COPIES = 4  # of a row, that one plain chain keeps at a time
POOL, POOL_SWEEPS = 1024, 400
VIEWS = 4  # for surprise: each hides another share of the cells
FIRST_PARTICLES, ENOUGH_EFFECTIVE = 128, 32  # for a mean, whose error is then under a fifth of the cell's spread
FEWEST_EFFECTIVE = 10  # particles behind a mean
FLATTENINGS = 1 / 2, 1 / 4, 1 / 8, 1 / 16  # powers of the weights, until there are so many


class Conditional:
    """Each method takes a batch on the back end, and gives a NumPy array with a row for each of its rows."""

    def __init__(
        self,
        network: Network,
        seed: int,
        log_partition: Callable[[], float],
        mixture: Callable[[], Mixture],
        allow_exact: bool = True,
    ) -> None:
        self.network, self.seed, self._log_partition, self.mixture = network, seed, log_partition, mixture
        self.backend = network.backend
        is_small = exact.stack_is_small(network) if network.generative else network.prior.up.units.are_bits
        self.allow_exact, self.lists = allow_exact, allow_exact and is_small and network.sizes[1] <= MOST_LISTED_UNITS

    @property
    def xp(self) -> Any:
        return self.backend.xp

    def score(self, batch: Batch, n_particles: int) -> Array:
        """log p(known cells) + log Z, and its variance."""

        def summarize(rows: Batch, found: WeightedParticles, noise: Noise, is_exact: bool) -> Array:
            value, variance = importance_estimate(found.log_weights, self.xp)
            return self.xp.stack([value, 0 * variance if is_exact else variance], axis=1)

        return self._infer(batch, "score", summarize, n_particles=n_particles)

    def log_weights(self, batch: Batch, n_particles: int) -> Array:
        """The first of those, for rows that may be complete."""
        if self.network.lone_rbm and batch.known is None:
            return self.backend.numpy(self.network.prior.log_weight(self.network.units.scaled(batch.states)))
        return self.score(batch, n_particles)[:, 0]

    def means(self, batch: Batch) -> Array:
        """Of the visible units in the missing cells."""
        return self._infer_means(batch, "means", lambda rows, found, _, exact: self._average(rows, found, exact)[0])

    def scatter(self, batch: Batch, n_last: int) -> tuple[Array, Array]:
        """The `means`, and draws of the last Gaussian units less their means, of shape (n_rows, n_draws, n_last).

        The mean of a function over these is exact for its linear part.
        """

        def summarize(rows: Batch, found: WeightedParticles, noise: Noise, is_exact: bool) -> Array:
            (means, shares), (n_rows, n_particles) = self._average(rows, found, is_exact), found.log_weights.shape
            edges, places = self.backend.numpy(shares).cumsum(axis=1, dtype=float), np.arange(n_rows)[:, None]
            wanted = (places + (np.arange(SCATTERED) + 0.5) / SCATTERED).ravel()
            picks = self.backend.array(np.searchsorted((places + edges / edges[:, -1:]).ravel(), wanted))
            if (linked := self.network.linked) and found.completion and rows.known is not None:
                states = linked.redraw(found.field[picks], found.completion.states[picks], rows.known, noise)
            else:
                states = self.network.units.draw(found.field[picks], noise)
            draws = self._values(rows.at(picks // n_particles), states)[:, -n_last:].reshape(n_rows, -1, n_last)
            return self.xp.concat([means, (draws - draws.mean(axis=1, keepdims=True)).reshape(n_rows, -1)], axis=1)

        means, draws = np.hsplit(self._infer_means(batch, "scatter", summarize), [batch.states.shape[1]])
        return means, draws.reshape(len(means), -1, n_last)

    def draws(self, batch: Batch, rng: np.random.Generator, *, means: bool = False) -> Array:
        """One for each row, of the visible units in the missing cells, or of their `means` given the hidden states."""

        def summarize(rows: Batch, found: WeightedParticles, noise: Noise, is_exact: bool) -> Array:
            n_rows, n_particles = found.log_weights.shape
            perturbed = found.log_weights + self.backend.array(rng.gumbel(size=(n_rows, n_particles)))
            picks = self.backend.array(np.arange(n_rows) * n_particles) + perturbed.argmax(axis=1)
            field, completion = (
                found.field[picks],
                found.completion and Completion(*(x[picks] for x in found.completion)),
            )
            if means:
                return self._values(rows, self._means(rows, found._replace(field=field, completion=completion)))
            return self._values(rows, completion.states if completion else self.network.units.draw(field, noise))

        return self._infer(batch, "draws", summarize, rng.integers(2**64, size=len(batch.states), dtype=np.uint64))

    def surprise(self, batch: Batch, n_particles: int = PARTICLES, *, left_out: Array | None = None) -> Array:
        """-log p(cell | the row's other known cells), for each cell of the layer.

        `left_out` has the ends of a range for each Gaussian, of shape (n_rows, n_gaussians, 2), and its result then
        gains log p(outside that range | rest).
        """
        units, sums_hidden = self.network.units, self.network.lone_rbm and not self.lists
        if left_out is not None:
            left_out = self.backend.array(left_out) - batch.states[:, -left_out.shape[1] :, None]
        if sums_hidden and batch.known is None:
            return -self.backend.numpy(self._alternatives.log_probabilities(units.scaled(batch.states), None, left_out))

        def summarize(
            rows: Batch, found: WeightedParticles, noise: Noise, is_exact: bool, ends: Array | None = None
        ) -> Array:
            if not sums_hidden:
                return Surprises(self.network, rows, found, ends if ends is None else self.backend.numpy(ends)).by_cell(
                    noise
                )
            assert rows.known is not None
            filled = units.clamp(rows.known, units.scaled(rows.states), units.draw(found.field, noise))
            by_cell = self._alternatives.log_probabilities(filled, rows.known, ends)
            return log_mean_inverse(self.network, found.log_weights, by_cell)

        extras = () if left_out is None else (left_out,)
        return self._infer(batch, "surprise", summarize, n_particles=n_particles, extras=extras)

    def _infer_means(self, batch: Batch, purpose: Purpose, summarize: Any) -> Array:
        """A mean needs fewer particles than a likelihood, so only a row whose first few weigh unevenly gets all."""
        if self.network.lone_rbm:
            return self._infer(batch, purpose, summarize)

        def with_doubt(rows: Batch, found: WeightedParticles, noise: Noise, is_exact: bool) -> Array:
            is_uneven = _are_too_few(shares_of(found.log_weights, self.xp), ENOUGH_EFFECTIVE) & (not is_exact)
            return self.xp.concat([summarize(rows, found, noise, is_exact), is_uneven], axis=1)

        results = self._infer(batch, purpose, with_doubt, n_particles=FIRST_PARTICLES)
        if len(doubted := np.flatnonzero(results[:, -1])):
            results[doubted, :-1] = self._infer(batch.at(self.backend.array(doubted)), purpose, summarize)
        return results[:, :-1]

    def _average(self, rows: Batch, found: WeightedParticles, is_exact: bool) -> tuple[Array, Array]:
        """The units' means, and the particles' shares in them."""
        shares = shares_of(found.log_weights, self.xp)
        for power in () if is_exact or found.are_means else FLATTENINGS:
            too_few = _are_too_few(shares, FEWEST_EFFECTIVE)
            shares = self.xp.where(too_few, shares_of(found.log_weights * power, self.xp), shares)
        means = self._means(rows, found)
        shares = self.xp.asarray(shares, dtype=means.dtype)
        return self._values(rows, self.xp.einsum("rk,rku->ru", shares, means.reshape(*shares.shape, -1))), shares

    def _means(self, rows: Batch, found: WeightedParticles) -> Array:
        """Given each particle."""
        if (linked := self.network.linked) and found.completion and rows.known is not None:
            return linked.means_of(found.field, found.completion, rows.known)
        return found.field if found.are_means else self.network.units.mean(found.field)

    def _values(self, rows: Batch, states: Array) -> Array:
        units = self.network.units
        if units.whitening is not None and rows.known is not None:
            states = units.clamp(rows.known, units.scaled(rows.states), states)
        return self.xp.asarray(units.unscaled(states), dtype=self.xp.float32)

    def _infer(
        self,
        batch: Batch,
        purpose: Purpose,
        summarize: Any,
        keys: Array | None = None,
        n_particles: int = PARTICLES,
        *,
        extras: Sequence[Array] = (),
    ) -> Array:
        """A row's method and noise depend on that row alone. `summarize` also gets the rows' `extras`."""
        if keys is None:
            keys = noise_by_content(self.backend.numpy(batch.states), self.seed).keys
        plans, which = np.unique(self._plans(batch, purpose), return_inverse=True)
        places, results = [], []
        for number, plan in enumerate(plans.tolist()):
            method, count, is_exact = self._method(plan, purpose, n_particles)
            count = max(count, SCATTERED) if purpose == "scatter" else count
            rows, size = np.flatnonzero(which == number), group_size(self.network, count)
            for first in range(0, len(rows), size):
                places.append(rows[first : first + size])
                group, noise = batch.at(some := self.backend.array(places[-1])), Noise(keys[places[-1]])
                result = summarize(group, method(group, noise), noise, is_exact, *(x[some] for x in extras))
                results.append(self.backend.numpy(result))
        return np.concat(results)[np.argsort(np.concat(places))]

    def _plans(self, batch: Batch, purpose: Purpose) -> Array:
        """For each row of a large RBM: minus its completions to list, or its temperatures, or 0 for a plain chain.

        Under lateral links, it is 1 for a row whose discrete cells must be drawn, which rules out a list.
        """
        if self.network.linked and self.lists and batch.known is not None:
            known = self.backend.numpy(batch.known)[:, : self.network.architecture.visible.n_discrete_units]
            return (~known | (purpose == "surprise")).any(axis=1).astype(int)
        if self.lists or self.network.generative or batch.known is None:
            return np.zeros(len(batch.states), int)
        choices, log2_ways = particles.count_completions(self.network, self.backend.numpy(batch.known))
        n_missing, share = np.count_nonzero(choices > 1, axis=1), np.mean(choices > 1, axis=1)
        plans = 2 ** np.ceil(np.log2(8 + n_missing * share / 2 + 60 * share**2))
        if purpose in ("means", "scatter"):
            plans[share <= 1 / 2] = 0
        is_few = (log2_ways <= np.log2(MOST_COMPLETIONS)) & self.allow_exact
        return np.where(is_few, -(2 ** np.ceil(np.where(is_few, log2_ways, 0))), plans).astype(int)

    def _method(self, plan: int, purpose: Purpose, n_particles: int) -> tuple[Method, int, bool]:
        """With its particles for each row, and whether it is exact."""
        network = self.network
        if self.lists and plan == 0:
            return partial(particles.listed, network, log_causes=self._log_causes), len(self._log_causes), True
        if (rbm := network.lone_rbm) is None:
            return partial(self._proposed, purpose, n_particles), n_particles, False
        if plan < 0:
            return lambda batch, _: particles.completions(network, batch, -plan), -plan, True
        if plan == 0:
            return partial(particles.chained, rbm, n_sweeps=SWEEPS, averages=purpose == "means"), CHAIN_COPIES, False
        n_chains = min(max(n_particles // PARTICLES_FOR_A_CHAIN, 2), CHAINS)
        return (
            partial(particles.annealed, rbm, mixture=self.mixture(), n_chains=n_chains, n_steps=plan),
            n_chains,
            False,
        )

    def _proposed(self, purpose: Purpose, n_particles: int, batch: Batch, noise: Noise) -> WeightedParticles:
        network = self.network
        views = [network.filled(batch)]
        views += [] if batch.known is None else [blanked(network.units, network.units.scaled(batch.states), batch)]
        if purpose == "surprise":  # q must also explain the row without the cell that is odd
            sizes = network.architecture.visible.cell_sizes
            turns = np.repeat(np.arange(len(sizes)) % VIEWS, sizes)
            n_views, n_rows = min(VIEWS, len(sizes)), len(batch.states)
            shown = self.backend.array(np.repeat(turns != np.arange(n_views)[:, None], n_rows, axis=0))
            usual = self.xp.where(shown, self.xp.tile(network.units.unscaled(views[0]), (n_views, 1)), self._usual)
            views += list(network.filled(Batch(usual, shown)).reshape(n_views, n_rows, -1))
        n_each = -(-n_particles // (1 + len(views)))
        return particles.proposed(network, batch, noise, views, self._causes, n_each, exact=purpose == "score")

    @cached
    def _alternatives(self) -> Alternatives:
        return Alternatives(self.network)

    @cached
    def _log_causes(self) -> Array:
        return exact.log_first_causes(self.network)

    @cached
    def _causes(self) -> Causes:
        pool = sampling.sample_prior(self.network.prior, self.mixture, POOL, POOL_SWEEPS, self.seed)
        return Causes(self.xp.concat(list(pool)), self._log_partition())

    @cached
    def _usual(self) -> Array:
        """The means of the visible units in dreams."""
        dreams = self.network.descend(self._causes.pool, seeded_noise(self.seed))[0]
        return self.network.units.unscaled(dreams).mean(axis=0, dtype=self.xp.float32)


def _are_too_few(shares: Array, n_effective: int) -> Array:
    """Whether each row's particles are worth fewer than so many of equal weight, as a column."""
    return (shares**2).sum(axis=1, keepdims=True) * n_effective > 1
