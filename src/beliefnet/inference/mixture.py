"""Where annealing begins: a mixture of independent units, with a component on each of an RBM's modes."""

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
ROWS_BEHIND_MEANS = 200  # smooths them, so that no unit starts out certain
MOST_TRUST = 0.75  # the other chains stay spread over all the components, lest one only seemed light


class Mixture(NamedTuple):
    """NumPy's arrays, with a row for each component."""

    visible_fields: Array
    hidden_fields: Array
    shares: Array
    first_shares: Array  # before any chain had been weighed

    @classmethod
    def of_means(cls, rbm: BoltzmannPrior, means: Array) -> Self:
        """From clusters of some visible and hidden means. Clusters that were too fine would fit the noise of so few."""
        tree = ward(principal_components(means, N_DIRECTIONS)[0])
        splits = tree[1 - MOST_COMPONENTS :, 2] ** 2 / 2
        scatter = means.var(axis=0).sum() - splits.sum() / len(means)  # of a row about the centre of its finest cluster
        labels = fcluster(tree, 1 + np.sum(splits > ROWS_FOR_A_SPLIT * scatter), "maxclust")
        members = np.unique(labels)[:, None] == labels
        centres = [np.hsplit(means[cluster].mean(axis=0), [rbm.down.n_units]) for cluster in members]
        visible, hidden = (
            np.array([layer.units.field_for(centre[side], ROWS_BEHIND_MEANS) for centre in centres])
            for side, layer in enumerate((rbm.down, rbm.up))
        )
        shares = (members.mean(axis=1) + 1 / len(members)) / 2
        return cls(visible, hidden, shares, shares)

    @classmethod
    def of_modes(cls, rbm: BoltzmannPrior, noise: Noise, rng: np.random.Generator, rows: Array | None = None) -> Self:
        """By short chains from wherever a mode may lie: the reservoir, and far-flung scouts. Any `rows` count too."""
        backend, starts = rbm.up.backend, [rbm.up.units.draw(rbm.up.backend.array(_pushes(rbm, rng)), noise)]
        starts += [] if rbm.reservoir is None else [_some(rbm.reservoir)]
        states, visible, hidden = backend.xp.concat(starts), list[Array](), list[Array]()
        for _ in range(SCOUT_SWEEPS):
            down = backend.values(rbm.down.field(states, exact=False))
            up = backend.values(rbm.up.field(rbm.down.units.draw(down, noise), exact=False))
            states = rbm.up.units.draw(up, noise)
            visible, hidden = [*visible[-2:], down], [*hidden[-2:], up]
        sides = (rbm.down, visible), (rbm.up, hidden)
        means = [np.hstack([np.mean([backend.numpy(x.units.mean(f)) for f in fields], axis=0) for x, fields in sides])]
        if rows is not None:  # as they are, since a chain would leave a mode that is far too light
            means.append(np.hstack([backend.numpy(_some(rows)), backend.numpy(rbm.up.mean(_some(rows)))]))
        return cls.of_means(rbm, np.vstack(means, dtype=np.float32))

    def following(self, masses: Array, trust: float) -> Self:
        """With shares nearer the model's masses, so that all chains come to weigh about the same."""
        trust = min(trust, MOST_TRUST)
        return self._replace(shares=trust * masses + (1 - trust) * self.first_shares)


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
