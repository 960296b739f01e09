"""The likelihood of any network: exact where it is small, estimated where it is not."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import noise_by_content, seeded_noise
from beliefnet.inference import annealing, exact, importance
from beliefnet.inference.estimates import Estimate, mean_of
from beliefnet.inference.evaluation import Evaluation
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior

PARTICLES, CHAINS = 500, 100
TEMPERATURES = 4_000, 16_000, 64_000  # tried in turn until a run is good enough
GOOD_STANDARD_ERROR, GOOD_AGREEMENT = 0.1, 0.3  # nats
CHAINS_PER_REVERSED_ROW = 2


class Table(Protocol):
    has_fractions: bool

    def __len__(self) -> int: ...

    def take(self, indices: Array) -> Array: ...

    def map(self, function: Callable[[Array], Array]) -> Array: ...


class Effort(NamedTuple):
    n_particles: int = PARTICLES
    n_chains: int = CHAINS
    temperatures: tuple[int, ...] = TEMPERATURES
    allow_exact: bool = True


class Likelihood:
    """Scores rows under a fixed network, and remembers its log Z."""

    def __init__(self, network: Network, seed: int, effort: Effort = Effort()) -> None:  # noqa: B008
        self.network, self.seed, self.effort = network, seed, effort
        self.n_particles, self.n_chains, self.temperatures, allow_exact = effort
        self.rbm = network.prior if isinstance(network.prior, BoltzmannPrior) else None
        self.anneals = self.rbm is not None and not (allow_exact and exact.rbm_is_small(self.rbm))
        self.samples = bool(network.generative) and not (allow_exact and exact.stack_is_small(network))
        self._forward_runs: dict[int, Estimate] = {}

    def _path(self, n_temperatures: int, *, reverse: bool) -> annealing.Path:
        assert self.rbm is not None
        return annealing.Path(self.rbm, seeded_noise(self.seed, n_temperatures, 1 + reverse))

    def _forward(self, n_temperatures: int) -> Estimate:
        if n_temperatures not in self._forward_runs:
            path = self._path(n_temperatures, reverse=False)
            self._forward_runs[n_temperatures] = annealing.log_partition(path, self.n_chains, n_temperatures)
        return self._forward_runs[n_temperatures]

    @cached
    def _enough_temperatures(self) -> int:
        """Chosen without looking at any row, so that a row's score does not depend on its company."""
        precise = (n for n in self.temperatures if self._forward(n).standard_error <= GOOD_STANDARD_ERROR)
        return next(precise, self.temperatures[-1])

    @cached
    def log_partition(self) -> Estimate:
        if self.anneals:
            return self._forward(self._enough_temperatures)
        return Estimate(exact.log_partition(self.rbm) if self.rbm else 0.0)

    @cached
    def _log_first_causes(self) -> Array:
        return exact.log_first_causes(self.network)

    def _log_weights(self, rows: Array) -> Array:
        """log p(row) + log Z."""
        if self.samples:
            return importance.score(self.network, rows, self.n_particles, self.seed).estimate
        if self.network.generative:
            return exact.marginalize(self.network.generative[0], self._log_first_causes, rows)
        return self.network.prior.log_weight(rows)

    def score(self, table: Table) -> Array:
        """log p(row) in nats."""
        return table.map(self._log_weights) - self.log_partition.value

    def evaluate(self, table: Table) -> Evaluation:
        log_weights, error, bound = self._score_rows(table)
        log_partition, reverse, n_temperatures = self.log_partition, None, None
        if self.anneals:
            log_partition, reverse, n_temperatures = self._anneal_both_ways(table)
        mean = mean_of(log_weights)
        methods = ["importance sampling"] * self.samples + ["AIS"] * self.anneals
        result = Evaluation(
            log_likelihood=mean.value - log_partition.value,
            kind="estimate" if methods else "bound" if table.has_fractions else "exact",
            method=" and ".join(methods) or "enumeration",
            standard_error=math.hypot(error, log_partition.standard_error),
            n_rows=len(table),
            row_standard_error=mean.standard_error,
            log_partition=log_partition.value if self.rbm else None,
        )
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
        return result

    def _score_rows(self, table: Table) -> tuple[Array, float, Estimate | None]:
        """Each row's log-weight, the Monte Carlo error of their mean, and the mean bound."""
        if not self.network.generative:
            return table.map(self._log_weights), 0.0, None
        sampled = table.map(lambda rows: np.stack(importance.score(self.network, rows, self.n_particles, self.seed), 1))
        scores = importance.Scores(*sampled.T)
        # Equal rows share their noise, so their errors add up and do not average out.
        keys = table.map(lambda rows: noise_by_content(rows, self.seed).keys)
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        error, bound_error = (
            math.sqrt(variance @ counts[which]) / len(table)
            for variance in (scores.estimate_variance, scores.bound_variance)
        )
        bound = Estimate(float(scores.bound.mean()), bound_error)
        return (scores.estimate, error, bound) if self.samples else (table.map(self._log_weights), 0.0, bound)

    def _anneal_both_ways(self, table: Table) -> tuple[Estimate, Estimate, int]:
        """log Z forward, its mean counterpart from reverse chains at some rows, and the temperatures that it took."""
        n_rows = min(len(table), max(1, self.n_chains // CHAINS_PER_REVERSED_ROW))
        chosen = table.take(np.random.default_rng(self.seed).choice(len(table), n_rows, replace=False))
        states = self.network.downward[0].units.observe(chosen, seeded_noise(self.seed, 3))
        starts = importance.posterior_top(self.network, states, self.n_particles, self.seed)
        starts = np.tile(starts, (max(1, self.n_chains // (CHAINS_PER_REVERSED_ROW * n_rows)), 1))
        for n in (n for n in self.temperatures if n >= self._enough_temperatures):
            by_row = annealing.reverse_log_partitions(self._path(n, reverse=True), starts, CHAINS_PER_REVERSED_ROW, n)
            if _agree(self._forward(n), mean_of(by_row)):
                break
        return self._forward(n), mean_of(by_row), n


def _agree(forward: Estimate, reverse: Estimate) -> bool:
    return abs(forward.value - reverse.value) <= GOOD_AGREEMENT
