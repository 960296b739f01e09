"""The likelihood of any network: exact where it is small, estimated where it is not."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import noise_by_content, seeded_noise
from beliefnet.caching import cached
from beliefnet.inference import annealing, exact, importance
from beliefnet.inference.estimates import Estimate, effective_size, mean_of
from beliefnet.inference.evaluation import Evaluation
from beliefnet.inference.importance import PARTICLES
from beliefnet.inference.missing import Conditional
from beliefnet.inference.mixture import Mixture
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.ranks import Ranks, current_ranks

CHAINS = 200
TEMPERATURES = 125, 500, 2_000, 8_000, 32_000  # tried in turn until a run is good, and agrees with the one before
GOOD_STANDARD_ERROR, GOOD_AGREEMENT = 0.1, 0.3  # nats
REVERSED_SHARE, CHAINS_PER_REVERSED_ROW = 0.5, 2  # the first is of the forward chains


class Table(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: Array) -> Batch: ...

    def map_points(
        self, model: Network, function: Callable[[Batch, Array], Any], n_points: int, seed: int, ranks: Ranks
    ) -> Array: ...

    def add_log_density(self, values: Array) -> Array: ...


class Effort(NamedTuple):
    n_particles: int = PARTICLES
    n_chains: int = CHAINS
    temperatures: tuple[int, ...] = TEMPERATURES
    allow_exact: bool = True


QUICK = Effort(50, 100, (150,), allow_exact=False)  # good to a few tenths of a nat, for choices and curves


class _Scored(NamedTuple):
    log_weights: Array
    mean: Estimate  # of those, with its spread among them
    error: float  # its Monte Carlo error
    bound: Estimate | None
    has_fractions: bool
    n_effective: float  # particles for a row
    has_points: bool = False  # whether any row came as several


class Likelihood:
    """Scores rows under a fixed network, and remembers its log Z. Ranks share out the rows and the chains."""

    def __init__(self, network: Network, seed: int, effort: Effort = Effort()) -> None:  # noqa: B008
        self.network, self.seed, self.effort = network, seed, effort
        self.n_particles, self.n_chains, self.temperatures, allow_exact = effort
        self.rbm = network.prior.rbm
        self.anneals = self.rbm is not None and not (allow_exact and exact.rbm_is_small(self.rbm))
        self.samples = bool(network.generative) and not (allow_exact and exact.stack_is_small(network))

    def with_effort(self, effort: Effort) -> "Likelihood":
        """The search for the modes depends on no effort, and so is shared."""
        if effort == self.effort:
            return self
        other = Likelihood(self.network, self.seed, effort)
        if other.anneals:
            other.mixture = self.mixture
        return other

    @cached
    def mixture(self) -> Mixture:
        """The same on every rank."""
        assert self.rbm is not None
        return annealing.mixture_for(self.rbm, seeded_noise(self.seed), np.random.default_rng(self.seed))

    def _runs(self, mixture: Mixture, fewest_temperatures: int = 0) -> Iterator[annealing.Run]:
        assert self.rbm is not None
        ranks, temperatures = current_ranks(), [n for n in self.temperatures if n >= fewest_temperatures]
        seed = self.seed, fewest_temperatures, 1 + ranks.rank
        noise, rng = seeded_noise(*seed), np.random.default_rng(seed)
        return annealing.ever_slower(self.rbm, mixture, self.n_chains, temperatures, noise, rng, ranks=ranks)

    @cached
    def _forward(self) -> annealing.Run:
        """Chosen without looking at any row, so that a row's score does not depend on its company."""
        before = Estimate(math.inf)
        for run in self._runs(self.mixture):
            now = run.log_partition
            if now.standard_error <= GOOD_STANDARD_ERROR and _agree(before, now):
                return run
            doubt, before = max(now.standard_error, abs(now.value - before.value)), now
        if len(self.temperatures) > 1 and doubt > GOOD_AGREEMENT:
            annealing.warn_of_doubt(f"likelihoods may be off by {doubt:.1f} nats or more", run)
        return run

    @cached
    def log_partition(self) -> Estimate:
        if self.anneals:
            return self._forward.log_partition
        return Estimate(exact.log_partition(self.rbm) if self.rbm else 0.0)

    @cached
    def _log_first_causes(self) -> Array:
        return exact.log_first_causes(self.network)

    @cached
    def conditional(self) -> Conditional:
        return Conditional(
            self.network, self.seed, self._log_partition_value, self._mixture_value, self.effort.allow_exact
        )

    def _log_partition_value(self) -> float:
        return self.log_partition.value

    def _mixture_value(self) -> Mixture:
        return self.mixture

    def _map(self, table: Table, function: Callable[[Batch, Array], Any]) -> Array:
        n_points = importance.count_points(self.n_particles)
        return table.add_log_density(table.map_points(self.network, function, n_points, self.seed, current_ranks()))

    def _scores(self, batch: Batch, log_ratios: Array, *, with_bound: bool) -> Sequence[Any]:
        """The `importance.Scores` of the rows, with NaN where there is no bound. A row may come as several points."""
        n_points = log_ratios.shape[1]
        scores = self._scores_of_points(batch, max(self.n_particles // n_points, 2), with_bound)
        return scores if n_points == 1 else importance.over_points(importance.Scores(*scores), log_ratios.sum(axis=2))

    def _scores_of_points(self, batch: Batch, n_particles: int, with_bound: bool) -> list[Any]:
        network, no_bound = self.network, (np.nan, np.nan)
        if batch.known is not None:
            return [*self.conditional.score(batch, n_particles).T, *no_bound]
        states = network.units.scaled(batch.states)
        if not network.generative:
            return [network.backend.numpy(network.prior.log_weight(states)), 0, *no_bound]
        sampled = (
            list(importance.score(network, states, n_particles, self.seed).T) if self.samples or with_bound else []
        )
        if self.samples:
            return sampled
        return [exact.marginalize(network.generative[0], self._log_first_causes, states), 0, *(sampled[2:] or no_bound)]

    def log_weights(self, table: Table) -> Array:
        """log p(row) + log Z."""
        return self._map(table, lambda batch, log_ratios: self._scores(batch, log_ratios, with_bound=False)[0])

    def score(self, table: Table) -> Array:
        """log p(row) in nats."""
        log_partition, scores = self.log_partition.value, self.log_weights(table)  # first: all ranks anneal at once
        scores -= log_partition
        return scores

    def evaluate(self, table: Table, weights: Array | None = None) -> Evaluation:
        return self.evaluate_by_row(table, weights)[0]

    def evaluate_by_row(self, table: Table, weights: Array | None = None) -> tuple[Evaluation, Array]:
        """With the `score` of each row."""
        log_partition, reverse, n_temperatures = self.log_partition, None, None
        scores, mean, error, bound, has_fractions, n_effective, has_points = self._score_rows(table, weights)
        if self.anneals:
            log_partition, reverse, n_temperatures = self._anneal_both_ways(table)
        samples = self.samples or (error > 0 and bool(self.network.generative))
        fills = error > 0 and not (samples or has_points)
        methods = ["importance sampling"] * (samples or has_points) + ["AIS"] * (self.anneals or fills)
        result = Evaluation(
            log_likelihood=mean.value - log_partition.value,
            kind="estimate" if methods else "bound" if has_fractions else "exact",
            method=" and ".join(methods) or "enumeration",
            standard_error=math.hypot(error, log_partition.standard_error),
            n_rows=len(table),
            row_standard_error=mean.standard_error,
            log_partition=log_partition.value if self.rbm else None,
        )
        if samples:
            result = replace(result, n_particles=self.n_particles, effective_sample_size=n_effective)
        if bound:
            result = replace(
                result,
                bound=bound.value - log_partition.value,
                bound_standard_error=math.hypot(bound.standard_error, log_partition.standard_error),
                n_particles=self.n_particles,
            )
        if reverse:
            result = replace(
                result,
                ais=result.log_likelihood,
                reverse_ais=mean.value - reverse.value,
                reverse_ais_standard_error=math.hypot(error, reverse.standard_error),
                directions_agree=_agree(log_partition, reverse),
                n_temperatures=n_temperatures,
            )
        scores -= self.log_partition.value
        return result, scores

    def _score_rows(self, table: Table, weights: Array | None) -> _Scored:
        """Only of rows whose scores are drawn does it keep more than the score."""
        network, ranks, drawn, fractions = self.network, current_ranks(), [np.empty((0, 5))], []
        n_points = [1]

        def keys_of(batch: Batch, log_ratios: Array) -> Array:
            states = network.backend.numpy(batch.states)[:: log_ratios.shape[1]]
            return noise_by_content(states, self.seed).keys >> np.uint64(11)  # what a float64 holds

        def estimates(batch: Batch, log_ratios: Array) -> Array:
            scores, rows = self._scores(batch, log_ratios, with_bound=True), batch.each(network.backend.numpy)
            n_points.append(log_ratios.shape[1])
            fractions.append(_has_fractions(rows, network.architecture.visible.n_bits))
            if network.generative or batch.known is not None or n_points[-1] > 1:
                drawn.append(np.column_stack(np.broadcast_arrays(*scores, keys_of(batch, log_ratios))))
            return scores[0]

        mean = mean_of(log_weights := self._map(table, estimates), weights)
        *columns, keys = ranks.join(np.concat(drawn)).T
        has_fractions = any(ranks.gather(any(fractions)))
        if not len(keys):
            return _Scored(log_weights, mean, 0.0, None, has_fractions, math.nan)
        # Equal rows share their noise, so their errors add up and do not average out.
        distinct, firsts, totals = np.unique(keys, return_index=True, return_counts=True)
        if weights is not None:
            every_key = table.map_points(network, keys_of, importance.count_points(self.n_particles), self.seed, ranks)
            is_drawn = np.isin(every_key, distinct)
            totals = np.bincount(np.searchsorted(distinct, every_key[is_drawn]), weights[is_drawn] / weights.mean())
        scores, shares = importance.Scores(*(column[firsts] for column in columns)), totals / len(table)
        error, bound_error = (math.sqrt(x @ shares**2) for x in (scores.estimate_variance, scores.bound_variance))
        bound = Estimate(mean.value + float((scores.bound - scores.estimate) @ shares), bound_error)
        has_points = max(ranks.gather(max(n_points))) > 1
        n_effective = float(effective_size(scores.estimate_variance, self.n_particles) @ shares / (shares.sum() or 1))
        any_bound = None if math.isnan(bound.value) else bound
        return _Scored(log_weights, mean, error, any_bound, has_fractions, n_effective, has_points)

    def _reverse_starts(self, table: Table) -> Array:
        """This rank's share of the prior's states for some of the rows."""
        backend, ranks, rng = self.network.backend, current_ranks(), np.random.default_rng(self.seed)
        n_rows = math.ceil(REVERSED_SHARE * self.n_chains / (CHAINS_PER_REVERSED_ROW * ranks.size))
        picks = np.resize(
            rng.choice(len(table), min(len(table), n_rows * ranks.size), replace=False), n_rows * ranks.size
        )
        chosen = table.take(picks[ranks.rank :: ranks.size]).each(backend.array)
        if chosen.known is not None:
            draws = backend.array(self.conditional.draws(chosen, rng))
            chosen = Batch(backend.where(chosen.known, chosen.states, draws))
        states = self.network.units.observe(chosen.states, seeded_noise(self.seed, 3))
        return importance.posterior_top(self.network, states, self.n_particles, self.seed)

    def _anneal_both_ways(self, table: Table) -> tuple[Estimate, Estimate, int]:
        """log Z forward, its mean counterpart from reverse chains at some rows, and the temperatures that it took."""
        assert self.rbm is not None
        rbm, starts, ranks = self.rbm, self._reverse_starts(table), current_ranks()

        def runs() -> Iterator[annealing.Run]:
            yield self._forward
            if self._forward.n_temperatures < self.temperatures[-1]:  # the rows may lie in a mode that no scout found
                noise, rng = seeded_noise(self.seed, 4), np.random.default_rng(self.seed)
                rows = rbm.up.backend.array(ranks.join(rbm.up.backend.numpy(starts)))
                yield from self._runs(annealing.mixture_for(rbm, noise, rng, rows), self._forward.n_temperatures + 1)

        for run in runs():
            noise = seeded_noise(self.seed, run.n_temperatures, 2 + ranks.size + ranks.rank)
            by_row = annealing.Path(rbm, run.mixture).reverse(
                starts, CHAINS_PER_REVERSED_ROW, run.n_temperatures, noise
            )
            reverse = run.checked(*map(ranks.join, by_row))
            if _agree(run.log_partition, reverse) and run.log_partition.standard_error <= GOOD_STANDARD_ERROR:
                break
        return run.log_partition, reverse, run.n_temperatures


def _has_fractions(rows: Batch, n_bits: int) -> bool:
    if rows.states.dtype == np.uint8:
        return False
    between = (rows.states[:, :n_bits] > 0) & (rows.states[:, :n_bits] < 1)
    return bool(np.any(between if rows.known is None else between & rows.known[:, :n_bits]))


def _agree(forward: Estimate, reverse: Estimate) -> bool:
    return abs(forward.value - reverse.value) <= GOOD_AGREEMENT
