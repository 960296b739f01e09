"""Where annealing begins: a mixture of independent units, with a component on each of an RBM's modes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.utils.extmath import randomized_svd

from beliefnet.backends.primitives import Array, Noise
from beliefnet.inference.components import principal_components
from beliefnet.models.priors import BoltzmannPrior

MOST_COMPONENTS, N_DIRECTIONS = 32, 16
ROWS_FOR_A_SPLIT = 15  # whose scatter a split must remove
SCOUTS, SCOUT_SWEEPS = 256, 30
PUSH = 4.0  # the typical field with which a scout sets out
ROWS_BEHIND_MEANS = 20  # smooths them, so that no unit starts out certain
MOST_TRUST = 0.75  # the other chains stay spread over all the components, lest one only seemed light


class Mixture(NamedTuple):
    """NumPy's arrays, with a row for each component."""

    visible_fields: Array
    hidden_fields: Array
    shares: Array
    first_shares: Array  # before any chain had been weighed
    as_one: "Mixture | None" = None  # a single component over all the modes

    @classmethod
    def of_modes(cls, rbm: BoltzmannPrior, noise: Noise, rng: np.random.Generator, found: Sequence[Array]) -> Self:
        """By short chains from wherever a mode may lie: the reservoir, and far-flung scouts. Rows `found` count too."""
        backend, starts = rbm.up.backend, [rbm.up.units.draw(rbm.up.backend.array(_pushes(rbm, rng)), noise)]
        starts += [] if rbm.reservoir is None else [_some(rbm.reservoir)]
        # The rows count as they are, since a chain would leave a mode that is far too light.
        rows = (np.hstack([backend.numpy(x), backend.numpy(rbm.up.mean(x))]) for x in map(_some, found))
        means = np.vstack([_settled(rbm, backend.xp.concat(starts), noise), *rows], dtype=np.float32)
        mixture, as_one = (cls._of_clusters(rbm, means, x) for x in (_clusters(means), np.zeros(len(means), int)))
        return mixture._replace(as_one=as_one) if len(mixture.shares) > 1 else mixture

    @classmethod
    def _of_clusters(cls, rbm: BoltzmannPrior, means: Array, labels: Array) -> Self:
        centres = np.array([means[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        visible, hidden = (
            np.array([layer.units.field_for(centre, ROWS_BEHIND_MEANS) for centre in side])
            for layer, side in zip((rbm.down, rbm.up), np.hsplit(centres, [rbm.down.n_units]), strict=True)
        )
        shares = (np.bincount(labels) / len(labels) + 1 / len(centres)) / 2
        return cls(visible, hidden, shares, shares)

    def following(self, masses: Array, trust: float) -> Self:
        """With shares nearer the model's masses, so that all chains come to weigh about the same."""
        trust = min(trust, MOST_TRUST)
        return self._replace(shares=trust * masses + (1 - trust) * self.first_shares)


def _settled(rbm: BoltzmannPrior, hidden: Array, noise: Noise) -> Array:
    """The visible and hidden means of chains from there, side by side, over their last few sweeps."""
    backend, total = rbm.up.backend, np.zeros((len(hidden), sum(rbm.up.shape)), np.float32)
    for sweep in range(SCOUT_SWEEPS):
        down = rbm.down.field(hidden, exact=False)
        up = rbm.up.field(rbm.down.units.draw(down, noise), exact=False)
        hidden = rbm.up.units.draw(up, noise)
        if sweep >= SCOUT_SWEEPS - 3:
            total += np.hstack([backend.numpy(rbm.down.units.mean(down)), backend.numpy(rbm.up.units.mean(up))])
    return total / 3


def _clusters(means: Array) -> Array:
    """A label for each row. Clusters that were too fine would fit the noise of so few."""
    tree = ward(principal_components(means, N_DIRECTIONS)[0])
    splits = tree[1 - MOST_COMPONENTS :, 2] ** 2 / 2
    scatter = means.var(axis=0).sum() - splits.sum() / len(means)  # of a row about the centre of its finest cluster
    return fcluster(tree, 1 + np.sum(splits > ROWS_FOR_A_SPLIT * scatter), "maxclust") - 1


def _some(states: Array) -> Array:
    return states[:: -(-len(states) // SCOUTS)]


def _pushes(rbm: BoltzmannPrior, rng: np.random.Generator) -> Array:
    """Hidden fields: all on, all off, either end of each leading singular vector of W, blends of those, and chance."""
    matrix, n_each = rbm.up.matrix(), SCOUTS // 4
    leading = randomized_svd(matrix, min(N_DIRECTIONS // 2, *matrix.shape), n_iter=2, random_state=0)[2]
    blends = rng.normal(size=(n_each, len(leading))) @ leading
    directions = np.vstack([np.ones(len(matrix.T)), leading, blends, rng.normal(size=(n_each, len(matrix.T)))])[
        : SCOUTS // 2
    ]
    directions *= PUSH / np.sqrt(np.mean(directions**2, axis=1, keepdims=True))
    return np.vstack([directions, -directions], dtype=np.float32)
