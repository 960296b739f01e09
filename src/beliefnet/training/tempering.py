"""Parallel tempering (Desjardins et al. 2010), for persistent chains that cannot cross between clusters.

Such chains keep whatever shares of the clusters they had, so nothing tells the model when its own are wrong.
"""

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.models.priors import BoltzmannPrior

ROWS_BEHIND_MEANS = 200  # smooths them
N_RUNGS = 10
UNITS_FOR_A_PAUSE, LONGEST_PERIOD = 400, 5  # a wide RBM exchanges only every few steps, for the sake of time


class Ladder:
    """Copies of the chains on rungs from the model down to independent units with its means.

    With those units' fields a and g, a rung is base(v) base(h) exp((1 - beta) (a.v + g.h) + beta (b.v + c.h + v W h)).
    """

    def __init__(self, rbm: BoltzmannPrior, hidden: Array) -> None:
        backend = rbm.up.backend
        self.lower = backend.xp.concat([hidden] * (N_RUNGS - 1))
        self.bases = [0 * rbm.down.bias, 0 * rbm.up.bias]
        self.betas = backend.array(np.linspace(1, 0, N_RUNGS, dtype=np.float32))
        # Even and odd pairs take turns, which carries a chain along the ladder and not to and fro.
        rungs = np.arange(N_RUNGS)
        self.partners = backend.array(np.clip([rungs ^ 1, ((rungs + 1) ^ 1) - 1], 0, N_RUNGS - 1))
        self.period = min(max(rbm.up.n_units // UNITS_FOR_A_PAUSE, 1), LONGEST_PERIOD)
        self.rungs = backend.array(rungs)

    def follow(self, rbm: BoltzmannPrior) -> None:
        """Move the lowest rung to the units' rates in training."""
        assert rbm.base_rates is not None
        for base, field in zip(self.bases, rbm.independent_fields(rbm.base_rates, ROWS_BEHIND_MEANS), strict=True):
            base[...] = field

    def exchange(self, rbm: BoltzmannPrior, top: Array, noise: Noise) -> Array:
        """A sweep on every rung, in which neighbours may swap their visible states.

        `top` is the hidden states of the model's own chains. Returns the visible states that they had.
        """
        (a, g), partners = self.bases, self.partners[0]
        backend, xp, units, n_chains = rbm.up.backend, rbm.up.backend.xp, rbm.up.units, len(top)

        def between(base: Array, rise: Array, betas: Array) -> Array:
            field = betas.reshape(N_RUNGS, -1, 1) * rise.reshape(N_RUNGS, n_chains, -1)
            field += base
            return field.reshape(rise.shape)

        rise = backend.values(rbm.down.shifted(-a).field(xp.concat([top, self.lower]), exact=False))
        visible = rbm.down.units.draw(between(a, rise, self.betas), noise)
        rise, others = backend.values(rbm.up.shifted(-g).field(visible, exact=False)), self.betas[partners]
        gains = units.log_normalizer(between(g, rise, others)) - units.log_normalizer(between(g, rise, self.betas))
        linear = backend.dot(visible, rbm.down.bias - a).reshape(N_RUNGS, -1)
        gains = gains.reshape(N_RUNGS, -1) + (others - self.betas)[:, None] * linear
        thresholds = xp.log(backend.uniform(noise, N_RUNGS, n_chains))[xp.minimum(partners, self.rungs)]
        swaps = thresholds < gains + gains[partners]
        hidden = units.draw(between(g, rise, xp.where(swaps, others[:, None], self.betas[:, None])), noise)
        hidden = hidden.reshape(N_RUNGS, n_chains, -1)
        hidden = xp.where(swaps[:, :, None], hidden[partners], hidden).reshape(rise.shape)
        top[...], self.lower[...] = hidden[:n_chains], hidden[n_chains:]
        self.partners[...] = xp.flip(self.partners, (0,))
        return visible[:n_chains]
