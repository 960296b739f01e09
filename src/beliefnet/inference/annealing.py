"""The one annealing path of an RBM (Neal 2001): for log Z in both directions, samples, and rows with missing cells.

p_beta(v, h, z) is proportional to share[z] q_z(v, h) ** (1 - beta) exp(-beta E(v, h)), where the q_z are the components
of a `Mixture`, and z is one more, categorical, hidden unit. From independent units alone, the path would cross a phase
transition wherever the model has far-apart modes. Here a chain begins in a mode and stays there, and its weight is that
mode's mass over its share. States stay on the back end, and log-weights come back as NumPy arrays.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from beliefnet.backends.interface import Scan
from beliefnet.backends.primitives import Array, Noise, stretch
from beliefnet.backends.randomness import systematic_picks
from beliefnet.inference import blas
from beliefnet.inference.estimates import Estimate, importance_estimate
from beliefnet.inference.mixture import Mixture
from beliefnet.models.batch import Batch
from beliefnet.models.layer import Layer
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units.layout import Layout
from beliefnet.ranks import Ranks
from beliefnet.wording import plural

LONGEST_BLOCK, BLOCKS_TO_GO = 16, 8
PILOT_CHAINS, PILOT_TEMPERATURES, MOST_PILOTS = 128, 60, 3
NARROW_SCATTER, WIDE_SCATTER, LONG_RUN = 0.75, 8.0, 2_000
TRUST = 2.0  # in a run's masses, over one more than its scatter
ALONE = Ranks()


class Run(NamedTuple):
    """Chains that have come all the way from a mixture."""

    visible: Array  # on the back end; those of this rank alone
    log_weights: Array  # the mean of their exp is Z, or p(given) Z
    components: Array  # in which each began
    mixture: Mixture
    n_temperatures: int

    @property
    def log_partition(self) -> Estimate:
        """Too low on average, so that likelihoods come out too high."""
        value, variance = importance_estimate(self.log_weights)
        return Estimate(float(value), math.sqrt(variance))

    @property
    def bound(self) -> float:
        """Below log Z by the mean loss along the path, and far steadier than its estimate."""
        centres = self.log_weights - self.within_components(self.log_weights)
        return float(logsumexp(centres, b=1 / len(centres)))

    @property
    def masses(self) -> Array:
        """The model's share in each component."""
        return np.bincount(self.components, softmax(self.log_weights), len(self.mixture.shares))

    @property
    def scatter(self) -> float:
        """The variance of the log-weights among chains that began alike, which slower annealing lowers."""
        n_free = len(self.components) - len(np.unique(self.components))
        return float(np.sum(self.within_components(self.log_weights) ** 2) / max(n_free, 1))

    @property
    def next_mixture(self) -> Mixture:
        return self.mixture.following(self.masses, trust=TRUST / (1 + self.scatter))

    def within_components(self, values: Array) -> Array:
        """Each chain's, less the mean of those that began in the same component."""
        centred = values.copy()
        for component in np.unique(self.components):
            centred[self.components == component] -= values[self.components == component].mean(axis=0)
        return centred

    def checked(self, log_weights: Array, ends: Array) -> Estimate:
        """log Z, with the results of `Path.reverse` in place of its own in the components that those reach.

        A reverse chain alone would flatter a row in a light mode, since it cannot know of the heavy ones.
        """
        forward, counts = self.log_partition, ends.sum(axis=0)
        is_reached = counts >= 1 / 2
        by_component = log_weights @ ends / np.maximum(counts, 1 / 2)
        log_masses = np.log(self.mixture.shares) + by_component - forward.value
        log_masses[~is_reached] = np.log(self.masses[~is_reached] + np.finfo(float).tiny)
        masses, spread = softmax(log_masses), np.sum(ends * (log_weights[:, None] - by_component) ** 2 * is_reached)
        variance = spread / max(len(ends) - is_reached.sum(), 1) * np.sum(masses[is_reached] ** 2 / counts[is_reached])
        error = math.sqrt(variance + masses[~is_reached].sum() * forward.standard_error**2)
        return Estimate(forward.value + float(logsumexp(log_masses)), error)

    @property
    def effective_share(self) -> float:
        """Of the chains: how many of equal weight they are worth."""
        return float(1 / np.sum(softmax(self.log_weights) ** 2) / len(self.log_weights))


class Path:
    """With `given` rows, each has consecutive chains that keep its known cells. Their states are scaled already."""

    def __init__(self, rbm: BoltzmannPrior, mixture: Mixture, given: Batch | None = None) -> None:
        self.rbm, self.mixture, self.given, self.backend = rbm, mixture, given, rbm.up.backend
        self.label_units = Layout(0, (len(mixture.shares),)).units(self.backend)
        self.log_shares = self.backend.array(np.log(mixture.shares, dtype=np.float32))
        sides = list(zip((rbm.down, rbm.up), mixture[:2], strict=True))
        self.from_label = [Layer.from_arrays(layer.units, fields, 0 * fields[0]) for layer, fields in sides]
        self.to_label = [Layer.from_arrays(self.label_units, fields.T, 0 * fields[:, 0]) for _, fields in sides]
        self.offsets: list[Array] = []
        self._weigh_components()
        if given and given.known is not None:
            self.offsets = self._offsets(given.states, given.known)
            self._weigh_components()

    def start(self, n_chains: int, noise: Noise, rng: np.random.Generator | None = None) -> tuple[Array, Array, Array]:
        """Labels, visible and hidden states of that many chains for each given row. `rng` deals labels evenly."""
        labels = self.label_units.draw_particles(self.log_starts, noise, n_chains)
        if rng:
            picks = systematic_picks(self.backend.numpy(self.log_starts)[0].astype(float), rng, n_chains)
            labels = self.backend.array(np.eye(len(self.mixture.shares), dtype=np.uint8)[picks])
        visible, hidden = (
            layer.units.draw(self._base(side, labels), noise) for side, layer in enumerate(self.from_label)
        )
        return labels, self._clamped(visible), hidden

    def anneal(self, visible: Array, hidden: Array, betas: Array, noise: Noise) -> tuple[Array, Array, Array]:
        """Take chains from betas[0] through the others, a sweep at each. Returns their states and log-weights.

        Labels are dear, so they are drawn once in a block of temperatures: at each one only near the model, where the
        components melt into each other.
        """
        ladder = self.backend.array(betas.astype(np.float32))
        cool = self.backend.replayed(partial(self._cool, self.backend.scanned(self._sweep)))
        log_weights: Any = 0.0
        first, last = 0, len(betas) - 1
        while first < last:
            distance = last - first if betas[-1] > betas[0] else first
            size = min(2 ** int(math.log2(max(distance / BLOCKS_TO_GO, 1))), LONGEST_BLOCK, last - first)
            visible, hidden, gained = cool(noise, visible, hidden, ladder[first : first + size + 1])
            log_weights, first = log_weights + gained, first + size
        return visible, hidden, self.backend.numpy(log_weights)

    def forward(self, n_chains: int, n_temperatures: int, noise: Noise, rng: np.random.Generator | None = None) -> Run:
        labels, visible, hidden = self.start(n_chains, noise, rng)
        visible, _, log_weights = self.anneal(visible, hidden, np.linspace(0, 1, n_temperatures + 1), noise)
        log_weights += np.repeat(self.backend.numpy(self.label_units.log_normalizer(self.log_starts)), n_chains)
        components = self.backend.numpy(labels).argmax(axis=1)
        return Run(visible, log_weights + self._unrounding(visible), components, self.mixture, n_temperatures)

    def reverse(self, rows: Array, chains_per_row: int, n_temperatures: int, noise: Noise) -> tuple[Array, Array]:
        """For each row, a log-weight that errs high (Burda et al. 2015), and the components where its chains end.

        Rows are no samples of the model, so the chains of different rows are never pooled.
        """
        visible = stretch(self.backend.xp, rows, len(rows) * chains_per_row)
        hidden = self.rbm.up.draw(visible, noise, exact=False)
        visible, hidden, log_weights = self.anneal(visible, hidden, np.linspace(1, 0, n_temperatures + 1), noise)
        ends = self.memberships(visible, hidden)
        by_row = logsumexp(log_weights.reshape(len(rows), chains_per_row), axis=1, b=1 / chains_per_row)
        return self._unrounding(rows) - by_row, ends.reshape(len(rows), chains_per_row, -1).mean(axis=1)

    def memberships(self, visible: Array, hidden: Array) -> Array:
        """p(z | v, h) under the mixture, as a NumPy array."""
        return self.backend.numpy(self.label_units.mean(self.log_shares + self._log_components(visible, hidden)))

    def _cool(self, sweeps: Scan, noise: Noise, visible: Array, hidden: Array, betas: Array) -> Sequence[Array]:
        """The first step sums over the label and then draws it. The others keep it."""
        backend, down, labels = self.backend, self.rbm.down, self.label_units
        log_components, rises = self._log_components(visible, hidden), betas[1:] - betas[:-1]
        before, after = (self.log_shares + (1 - beta) * log_components for beta in (betas[0], betas[1]))
        label = labels.draw(after, noise)
        bases, normalizer = [self._base(side, label) for side in (0, 1)], backend.dot(label, self.log_normalizers)
        total = labels.log_normalizer(after) - labels.log_normalizer(before)
        total, bias_gap = total + rises[0] * backend.dot(label, log_components), down.bias - bases[0]
        return sweeps(noise, len(rises), (visible, hidden, total, *bases, bias_gap, normalizer), betas[1:], rises)[:3]

    def _sweep(self, noise: Noise, visible: Array, hidden: Array, total: Array, *given: Array) -> Sequence[Array]:
        """One temperature of a block, whose labels fix the first four of the `given`."""
        (*bases, bias_gap, normalizer, beta, rise), backend, down, up = given, self.backend, self.rbm.down, self.rbm.up
        field, gap = backend.blend(up.field(visible, exact=False), bases[1], beta[0], hidden)
        total = total + rise * (gap + backend.dot(visible, bias_gap) + normalizer)
        hidden = up.units.draw(field, noise)
        field, _ = backend.blend(down.field(hidden, exact=False), bases[0], beta[0])
        return self._clamped(down.units.draw(field, noise)), hidden, total, *given[:4]

    def _base(self, side: int, labels: Array) -> Array:
        """The field of the visible or the hidden units in each chain's component."""
        field = self.backend.values(self.from_label[side].field(labels))
        return field + stretch(self.backend.xp, self.offsets[side], len(field)) if self.offsets else field

    def _log_components(self, *states: Array) -> Array:
        """log q_z(v, h) for each chain and z, less the base measure, which the model shares."""
        backend, xp = self.backend, self.backend.xp
        total = backend.values(self.to_label[0].field(states[0])) + backend.values(self.to_label[1].field(states[1]))
        for offset, x in zip(self.offsets, states, strict=False):
            total += xp.asarray(backend.dot(x, stretch(xp, offset, len(x))), dtype=xp.float32)[:, None]
        return (total.reshape(len(self.log_normalizers), -1, total.shape[1]) - self.log_normalizers[:, None]).reshape(
            total.shape
        )

    def _weigh_components(self) -> None:
        """For each given row and z: the log-normaliser of q_z, and log share[z] q_z(known cells)."""
        xp, n_rows, n_components = self.backend.xp, len(self.given.states) if self.given else 1, len(self.log_shares)
        each = self.backend.array(np.tile(np.eye(n_components, dtype=np.uint8), (n_rows, 1)))
        visible, hidden = self._base(0, each), self._base(1, each)
        normalizers = self.rbm.down.units.log_normalizer(visible) + self.rbm.up.units.log_normalizer(hidden)
        fits = self.rbm.down.units.log_probability(visible, *self.given[:2]) if self.given else 0 * normalizers
        self.log_normalizers, fits = (xp.asarray(x, dtype=xp.float32).reshape(n_rows, -1) for x in (normalizers, fits))
        self.log_starts = self.log_shares + fits

    def _offsets(self, rows: Array, known: Array) -> list[Array]:
        """The more of a row is known, the further its components move toward the fields that its known cells give."""
        backend, rbm, posterior = self.backend, self.rbm, self.label_units.mean(self.log_starts)
        usual = [backend.values(layer.field(posterior)) for layer in self.from_label]
        hidden = backend.values(rbm.up.field(rbm.down.units.clamp(known, rows, rbm.down.units.mean(usual[0]))))
        visible = backend.values(rbm.down.field(rbm.up.units.mean(hidden)))
        trust = known.mean(axis=1, keepdims=True, dtype=backend.xp.float32)
        return [trust * (visible - usual[0]) * ~known, trust * (hidden - usual[1])]

    def _clamped(self, visible: Array) -> Array:
        given = self.given
        return (
            visible
            if given is None or given.known is None
            else self.rbm.down.units.clamp(given.known, given.states, visible)
        )

    def _unrounding(self, visible: Array) -> Array:
        """The log-weight of one last step, from the rounded weights that drove the chains to the real ones."""
        rounded = self.rbm.log_weight(visible, self.rbm.up.field(visible, exact=False))
        return self.backend.numpy(self.rbm.log_weight(visible) - rounded)


def ever_slower(
    rbm: BoltzmannPrior,
    mixture: Mixture,
    n_chains: int,
    temperatures: Iterable[int],
    noise: Noise,
    rng: np.random.Generator,
    given: Batch | None = None,
    ranks: Ranks = ALONE,
) -> Iterator[Run]:
    """A run with each number of temperatures. The masses that one finds set the shares of the next.

    A rugged model's slow chains do cross between its clusters, and components only hold them back. So where a long run
    is still uneven, a single component has a try, and takes over if it proves more mass.
    """

    def forward(start: Mixture, n_temperatures: int) -> Run:
        run = Path(rbm, start, given).forward(-(-n_chains // ranks.size), n_temperatures, noise, rng)
        return run._replace(log_weights=ranks.join(run.log_weights), components=ranks.join(run.components))

    for n_temperatures in temperatures:
        run = forward(mixture, n_temperatures)
        if mixture.as_one and n_temperatures >= LONG_RUN and run.scatter > NARROW_SCATTER:
            run = max(run, forward(mixture.as_one, n_temperatures), key=lambda each: each.bound)
        yield run
        mixture = mixture if given else run.next_mixture


@blas.on_one_thread()
def pilot(rbm: BoltzmannPrior, n_chains: int, noise: Noise, rng: np.random.Generator, rows: Array | None = None) -> Run:
    """A quick run from a new mixture on the RBM's modes, and on any clusters of the `rows`.

    If chains that began alike weigh very differently, some fell into a mode without a component. Then it gets one.
    """
    found = [] if rows is None else [rows]
    for _ in range(MOST_PILOTS):
        run = Path(rbm, Mixture.of_modes(rbm, noise, rng, found)).forward(n_chains, PILOT_TEMPERATURES, noise, rng)
        if run.scatter < WIDE_SCATTER:
            break
        heavy = run.visible[rbm.up.backend.array(systematic_picks(run.log_weights, rng, PILOT_CHAINS))]
        found.append(rbm.gibbs(heavy, PILOT_TEMPERATURES, noise))
    return run


def mixture_for(rbm: BoltzmannPrior, noise: Noise, rng: np.random.Generator, rows: Array | None = None) -> Mixture:
    """With the shares that a pilot finds."""
    return pilot(rbm, PILOT_CHAINS, noise, rng, rows).next_mixture


def warn_of_doubt(doubt: str, run: Run) -> None:
    message = f"Annealing has not settled after {plural(run.n_temperatures, 'temperature')}, so {doubt}."
    warnings.warn(f"{message} A model with more weight_decay is easier to anneal.", ConvergenceWarning, stacklevel=2)
