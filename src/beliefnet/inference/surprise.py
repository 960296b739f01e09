"""Each known cell's surprise, given its row's other known cells, from weighted particles.

1 / p(cell | rest) is the posterior mean of 1 / p(cell | rest, particle).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from beliefnet.backends.primitives import Array, Noise, stretch
from beliefnet.caching import cached
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.inference.particles import WeightedParticles, explained
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.models.units.whitened import Normals, Whitened


def log_mean_inverse(network: Network, log_weights: Array, log_terms: Array) -> Array:
    """Over each row's particles, by weight, for each column of the terms."""
    log_total = log_mean_exp(log_weights, network.backend.xp) + math.log(log_weights.shape[1])
    return network.backend.logsumexp_less(log_weights, log_terms) - log_total[:, None]


@dataclass
class Surprises:
    """Under particles that are hidden states. Given one, with any discrete cells that it drew, a Gaussian is normal."""

    network: Network
    rows: Batch
    found: WeightedParticles
    ends: Array | None  # NumPy's, of a range to leave out for each Gaussian, counted from its value

    def by_cell(self, noise: Noise) -> Array:
        network, xp, layout = self.network, self.network.backend.xp, self.network.architecture.visible
        n_cells, n_gaussians, known = len(layout.cell_sizes), len(layout.finest_spreads), self.rows.known
        if network.linked and known is not None:
            nats = xp.zeros((len(known), n_cells), dtype=xp.float64, device=known.device)
            self._hide_in_turn(nats, noise)
        else:
            nats = self._averaged((network.linked or network.units).by_cell(self.found.field, self._states))
        if n_gaussians and (self.ends is not None or (known is not None and network.units.whitening is not None)):
            is_closed = network.backend.array(~self._are_hidden[:, -n_gaussians:])
            nats[:, -n_gaussians:] = xp.where(is_closed, self._of_gaussians(), nats[:, -n_gaussians:])
        return nats

    @cached
    def _states(self) -> Array:
        return self.found.completion.states if self.found.completion else self.network.units.scaled(self.rows.states)

    @cached
    def _are_hidden(self) -> Array:
        """Whether a draw of a missing cell could give each cell away, as one does that follows it under lateral links.

        Missing Gaussians are integrated out for a known Gaussian, and so is all that is missing for one with a range.
        """
        layout = self.network.architecture.visible
        if not self.network.linked or self.rows.known is None:
            return np.zeros((len(self.rows.states), len(layout.cell_sizes)), bool)
        are_hidden = self.network.backend.numpy(self.rows.known)[:, layout.first_units]
        discrete, gaussians = np.hsplit(are_hidden, [layout.n_bits + len(layout.group_sizes)])
        gaussians &= ~discrete.all(axis=1, keepdims=True)
        if self.ends is not None:
            gaussians &= self.ends[:, :, 0] >= self.ends[:, :, 1]
        return are_hidden

    def _averaged(self, log_terms: Array) -> Array:
        return log_mean_inverse(self.network, self.found.log_weights, log_terms)

    def _of_gaussians(self) -> Array:
        """Each gains log p(outside its range | rest), if it has one."""
        backend, normals, shape = self.network.backend, self._normals(), (*self.found.log_weights.shape, -1)
        terms = normals.log_densities(backend.xp)
        if self.ends is not None:
            rows, cells = np.nonzero(self.ends[:, :, 0] < self.ends[:, :, 1])
            z, roots = (backend.numpy(x).reshape(shape)[rows, :, cells].astype(float) for x in normals)
            (low, high), log_outside = self.ends[rows, cells].T[:, :, None] * roots, np.zeros(terms.shape, np.float32)
            log_outside.reshape(shape)[rows, :, cells] = np.logaddexp(log_ndtr(z + low), log_ndtr(-z - high))
            terms = terms - backend.array(log_outside)
        return self._averaged(terms)

    def _normals(self) -> Normals:
        network, xp, field, units = self.network, self.network.backend.xp, self.found.field, self.network.units
        if correlated := network.linked or (isinstance(units, Whitened) and units):
            return correlated.gaussians(field, self._states, self.rows.known)
        first = network.architecture.visible.n_discrete_units
        z = stretch(xp, self._states[:, first:], len(field)) - field[:, first:]
        return Normals(z, xp.broadcast_to(xp.exp(units.log_scale), z.shape))

    def _hide_in_turn(self, nats: Array, noise: Noise) -> None:
        """Fill in log p(the other known cells) - log p(all known cells), by the same particles and the same noise."""
        network, backend, (states, known, *_), found = self.network, self.network.backend, self.rows, self.found
        if not self._are_hidden.any():
            return
        assert known is not None
        assert found.log_priors is not None
        layout, guesses, log_priors = network.architecture.visible, network.filled(self.rows), found.log_priors
        cells = backend.array(np.repeat(np.arange(len(layout.cell_sizes)), layout.cell_sizes))
        fields = found.field.reshape(len(states), -1, found.field.shape[1])

        def score(places: Array, hidden_cell: int) -> Array:
            some = slice(None) if len(places) == len(states) else backend.array(places)
            rows, field = Batch(states[some], known[some] & (cells != hidden_cell)), fields[some]
            same_noise = Noise(noise.keys[places], noise.counter)
            again = explained(
                network, field.reshape(-1, field.shape[2]), log_priors[some], rows, guesses[some], same_noise
            )
            return log_mean_exp(again.log_weights, backend.xp)

        whole = score(np.arange(len(states)), -1)
        for cell in np.flatnonzero(self._are_hidden.any(axis=0)).tolist():
            some = backend.array(places := np.flatnonzero(self._are_hidden[:, cell]))
            nats[some, cell] = score(places, cell) - whole[some]
        discrete = nats[:, : layout.n_bits + len(layout.group_sizes)]
        discrete[...] = discrete.clip(0, None)  # only the noise can make it negative
