"""A directed visible layer whose cells also depend on the cells before them (Frey 1998; Gregor et al. 2014)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefnet.backends.links import Clues, fuses_links
from beliefnet.backends.primitives import Array, Field, Noise, stretch
from beliefnet.caching import cached
from beliefnet.models.graph import Links
from beliefnet.models.layer import Comparison, Layer
from beliefnet.models.parameters import LateralParameters
from beliefnet.models.units import Units
from beliefnet.models.units.layout import Layout
from beliefnet.models.units.spread import Spread
from beliefnet.models.units.whitened import Normals, Triangle, Whitened, times

PLAIN_SHARE = 0.25  # of the draws for missing cells ignore the known ones, in case those mislead
LEAST_TILT = 0.01  # no value's odds are tilted by much less than this factor


class Completion(NamedTuple):
    """Rows with a draw in each missing cell, for each particle."""

    states: Array
    log_proposal: Array  # of those draws
    centres: Array  # the Gaussians' means, given the particle, its discrete cells and the known values


@dataclass(frozen=True, kw_only=True, eq=False)
class LinkedLayer(Layer[Units]):
    """p(cell | inputs, earlier cells), with the field bias + inputs @ weights + links.field(outputs).

    That field is as wide as `Spread` needs it. No spread depends on a Gaussian, so given the inputs and the discrete
    cells, the Gaussians are jointly normal. Missing cells cannot be left out of a score: `complete` draws them.
    """

    links: Links[Units]
    cells: Spread

    @staticmethod
    def over(
        units: Units, matrix: Array, bias: Array, mask: Array | None, layout: Layout, lateral: LateralParameters
    ) -> "LinkedLayer":
        """From the arrays that a plain layer would have, and those that only this one has."""
        mask = mask if mask is None else np.hstack([mask, mask[:, layout.n_discrete_units :]])
        matrix, bias = np.hstack([matrix, lateral.spread_weights.T]), np.concat([bias, lateral.spread_biases])
        plain, links = Layer.from_arrays(units, matrix, bias, mask), Links.among(units, layout, *lateral[:2])
        return LinkedLayer(units, plain.weights, plain.bias, plain.shape, links=links, cells=Spread(units, layout))

    @property
    def n_units(self) -> int:
        return self.cells.n_units

    def matrix(self) -> Array:
        return super().matrix()[:, : self.n_units]

    def biases(self) -> Array:
        return super().biases()[: self.n_units]

    def lateral_parameters(self) -> LateralParameters:
        spread = super().matrix()[:, self.n_units :].T, super().biases()[self.n_units :]
        return LateralParameters(self.links.matrix(), self.links.biases(), *spread)

    def log_probability(
        self, inputs: Array, outputs: Array, known: Array | None = None, *, exact: bool = True
    ) -> Array:
        assert known is None
        return self.log_probability_under(self.field(inputs, exact=exact), outputs, exact=exact)

    def log_probability_under(self, field: Field, outputs: Array, *, exact: bool = True) -> Array:
        """Given the `field` of the inputs alone, like the methods below."""
        return self.cells.log_probability(self._total(field, outputs, exact), outputs)

    def compare(
        self,
        inputs: Array,
        outputs: Array,
        known: Array | None = None,
        field: Field | None = None,
        *,
        scored: bool = True,
    ) -> Comparison:
        """The links have the same errors, and the outputs for their inputs."""
        assert known is None
        field = self._total(self.field(inputs, exact=False) if field is None else field, outputs, exact=False)
        log_probability, errors = self.cells.compare(field, outputs)
        return Comparison(inputs, errors, log_probability)

    def draw(self, inputs: Array, noise: Noise, *, exact: bool = True) -> Array:
        field = self.backend.values(self.field(inputs, exact=exact))
        discrete, rest, _ = self.links.in_turn(field, self.links.chances(noise, len(field)))
        if not self._n_gaussians:
            return discrete
        scatter = self.cells.spreads(rest) * self.backend.normal(noise, len(rest), self._n_gaussians)
        return self._beside(discrete, rest[:, : self._n_gaussians] + scatter)

    def mean(self, inputs: Array, *, exact: bool = True) -> Array:
        """Each cell passes its mean on to the later ones."""
        discrete, rest, _ = self.links.in_turn(self.backend.values(self.field(inputs, exact=exact)), None)
        return self._beside(discrete, rest[:, : self._n_gaussians])

    def mean_beside(self, inputs: Array, outputs: Array) -> Array:
        """Given the discrete cells that came before it in a draw too, so that over draws it is the cell's true mean."""
        first, field = self._n_discrete, self._total(self.field(inputs), self._discrete_only(outputs))
        discrete = self.cells.discrete.mean(field[:, :first]) if first else field[:, :0]
        return self._beside(discrete, field[:, first : self.n_units])

    def fill(self, inputs: Array, states: Array, known: Array, *, exact: bool = True) -> Array:
        """A step of mean field. Missing cells that explain the same known one would overshoot with a whole step."""
        field, first, discrete = self.field(inputs, exact=exact), self._n_discrete, states[:, : self._n_discrete]
        if first:
            means = self._blanket_means(self._total(field, states, exact), states, ~known, known)
            discrete = self.backend.where(known[:, :first], discrete, (discrete + means) / 2)
        if not self._n_gaussians:
            return discrete
        rest = self._total(field, self._discrete_only(self._joined(discrete, states[:, first:])), exact)[:, first:]
        return self._joined(discrete, self._conditioned(rest, states[:, first:], known[:, first:], None)[0])

    def complete(self, field: Field, rows: Array, guesses: Array, known: Array, noise: Noise) -> Completion:
        """Draw the missing cells under each particle's `field`. The `guesses` are the rows with means in those cells.

        A discrete cell is drawn from its parents, tilted by what its known children say of it. The Gaussians then come
        from their exact conditional.
        """
        xp, first, above = self.backend.xp, self._n_discrete, self.backend.values(field)
        clues = Clues(rows, known)
        if first:
            usual = self._total(above.reshape(len(rows), -1, above.shape[1]).mean(axis=1), guesses, exact=False)
            shares = self.cells.discrete.mean(self.messages(usual, guesses, ~known, known))
            tilts = xp.log(shares + LEAST_TILT) - self._is_bit * xp.log(1 - shares + LEAST_TILT)
            leans = xp.asarray(self.backend.uniform(noise, len(above), 1) > PLAIN_SHARE, dtype=xp.float32)
            clues = Clues(rows, known, tilts, leans)
        states, rest, (plain, tilted) = self.links.in_turn(above, self.links.chances(noise, len(above)), clues)
        log_proposal = xp.logaddexp(plain + math.log(PLAIN_SHARE), tilted + math.log(1 - PLAIN_SHARE))
        if not self._n_gaussians:
            return Completion(states, log_proposal, rest)
        centres, drawn, log_density = self._conditioned(rest, guesses[:, first:], known[:, first:], noise)
        return Completion(self._joined(states, drawn), log_proposal + log_density, centres)

    def redraw(self, field: Field, states: Array, known: Array, noise: Noise) -> Array:
        """The states of a `Completion`, with fresh draws of the missing Gaussians."""
        first, rest = self._n_discrete, self._total(field, self._discrete_only(states))[:, self._n_discrete :]
        return self._joined(states[:, :first], self._conditioned(rest, states[:, first:], known[:, first:], noise)[1])

    def weigh(self, field: Field, completion: Completion) -> Array:
        """Log-weights whose exp has the mean p(known cells | inputs). It is exact if only Gaussians were missing."""
        return self.log_probability_under(field, completion.states) - completion.log_proposal

    def means_of(self, field: Field, completion: Completion, known: Array) -> Array:
        """Of the missing cells, each given all else about its particle, which is steadier than its draw."""
        if not self._n_discrete:
            return completion.centres
        means = self._blanket_means(self._total(field, completion.states), completion.states, ~known, None)
        return self._joined(means, completion.centres)

    def by_cell(self, field: Field, states: Array) -> Array:
        """The log-probability of each cell, given the inputs and all the other cells."""
        xp, first, total, terms = self.backend.xp, self._n_discrete, self._total(field, states), []
        if first:
            blanket = total[:, :first] + self.messages(total, states, None, None)
            terms.append(self.cells.discrete.by_cell(blanket, states[:, :first]))
        if self._n_gaussians:
            terms.append(self._gaussians(total, states, None).log_densities(xp))
        return xp.concat(terms, axis=1)

    def gaussians(self, field: Field, states: Array, known: Array | None) -> Normals:
        """Each given the inputs, the discrete cells and all the other known Gaussians."""
        return self._gaussians(self._total(field, states), states, known)

    def messages(self, total: Array, states: Array, wanted: Array | None, counted: Array | None) -> Array:
        """For each discrete unit, the log-probability of the later cells if it were on, under the `total` field.

        That is less its value with the bit off, or with the group's first unit on. Only cells that are `counted` are
        scored, and those that are not `wanted` get zero.
        """
        if fuses_links(self.backend):
            return self.backend.compare_options(self.cells.cells, self.links.weights, total, states, wanted, counted)
        xp, size = self.backend.xp, max(1, self.backend.cells_at_once // (2 * total.shape[1] ** 2))
        counted = xp.ones_like(states[:1], dtype=xp.bool) if counted is None else counted
        arrays = total, *(stretch(xp, x, len(total)) for x in (xp.asarray(states, dtype=xp.float32), counted))
        gains = xp.concat([self._gains(*(x[k : k + size] for x in arrays)) for k in range(0, len(total), size)])
        return gains if wanted is None else gains * stretch(xp, wanted[:, : self._n_discrete], len(total))

    @property
    def _n_discrete(self) -> int:
        return self.cells.n_discrete

    @property
    def _n_gaussians(self) -> int:
        return self.n_units - self._n_discrete

    @cached
    def _is_bit(self) -> Array:
        return self.backend.array((np.arange(self._n_discrete) < self.links.layout.n_bits).astype(np.float32))

    def _gains(self, total: Array, states: Array, counted: Array) -> Array:
        """`messages` as array code. It scores each row with each unit on, and then with each bit off."""
        xp, weights, (firsts, lasts, references) = self.backend.xp, self.links.rows_from(0), self._options
        added = states[:, :, None] * weights
        running = xp.cumsum(added, axis=1)
        fields = total[:, None] - (running[:, lasts] - running[:, firsts] + added[:, firsts])
        fields[:, : self._n_discrete] += weights[: self._n_discrete]
        later = counted[:, None] & (xp.arange(self.n_units, device=total.device) > lasts[:, None])
        scores = self.cells.log_probability(fields.reshape(-1, total.shape[1]), states, later.reshape(-1, self.n_units))
        scores = scores.reshape(len(total), -1)
        return xp.asarray(scores[:, : self._n_discrete] - scores[:, references], dtype=xp.float32)

    @cached
    def _options(self) -> tuple[Array, ...]:
        """For each of those, the first and last unit of its cell; and for each unit, the one it is compared with."""
        layout, bits = self.links.layout, np.arange(self.links.layout.n_bits)
        firsts, sizes = (
            x.repeat(layout.cell_sizes)[: self._n_discrete] for x in (layout.first_units, layout.cell_sizes)
        )
        references = np.append(self._n_discrete + bits, firsts[len(bits) :])
        return tuple(
            map(self.backend.array, (np.append(firsts, bits), np.append(firsts + sizes - 1, bits), references))
        )

    def _total(self, field: Field, outputs: Array, exact: bool = True) -> Array:
        """The particles of a row share one product with the links."""
        above, shared = self.backend.values(field), self.backend.values(self.links.field(outputs, exact=exact))
        return (above.reshape(len(shared), -1, above.shape[1]) + shared[:, None]).reshape(above.shape)

    def _gaussians(self, total: Array, states: Array, known: Array | None) -> Normals:
        first, spreads, triangle = self._n_discrete, self.cells.spreads(total), self._triangle(*self._among_gaussians())
        errors = stretch(self.backend.xp, states[:, first:], len(total)) - total[:, first : self.n_units]
        return triangle.given_others(errors / spreads, spreads, None if known is None else known[:, first:])

    def _blanket_means(self, total: Array, states: Array, wanted: Array, counted: Array | None) -> Array:
        return self.cells.discrete.mean(total[:, : self._n_discrete] + self.messages(total, states, wanted, counted))

    def _joined(self, discrete: Array, gaussians: Array) -> Array:
        return self.backend.xp.concat([discrete, gaussians], axis=1)

    def _discrete_only(self, states: Array) -> Array:
        return self._joined(states[:, : self._n_discrete], 0 * states[:, self._n_discrete :])

    def _beside(self, discrete: Array, residuals: Array) -> Array:
        """States in which each Gaussian is its residual plus what the Gaussians before it add."""
        if not self._n_gaussians:
            return discrete
        return self._joined(discrete, times(self.backend, residuals, self._among_gaussians()[1]))

    def _among_gaussians(self) -> tuple[Array, Array]:
        """The triangle that takes their states to those residuals, and its inverse."""
        xp, links = self.backend.xp, self.links.rows_from(self._n_discrete)[:, self._n_discrete : self.n_units]
        forward = xp.eye(len(links), dtype=xp.float64, device=links.device) - links
        return forward, self.backend.inverse(forward)

    def _triangle(self, forward: Array, backward: Array) -> Triangle:
        """The same from their values."""
        assert isinstance(self.units, Whitened)
        xp, whitening = self.backend.xp, self.units.triangle
        scale = xp.exp(xp.asarray(self.units.log_scale, dtype=xp.float64))
        return Triangle(self.backend, whitening.forward * scale @ forward, backward / scale @ whitening.backward)

    def _conditioned(self, rest: Array, states: Array, known: Array, noise: Noise | None) -> tuple[Array, ...]:
        """The Gaussians' conditional means, a draw about them if there is noise, and its log-density.

        `rest` is their field.
        """
        backend, spreads, (forward, backward) = self.backend, self.cells.spreads(rest), self._among_gaussians()
        xp, triangle = backend.xp, self._triangle(forward, backward)
        z = (stretch(xp, times(backend, states, forward), len(rest)) - rest[:, : self._n_gaussians]) / spreads
        states, scatter = stretch(xp, states, len(rest)), 0 * z if noise is None else backend.normal(noise, *z.shape)
        pairs = xp.stack([z, scatter], axis=1).reshape(-1, z.shape[1])  # the two share their directions
        likeliest, log_peak = triangle.likeliest(pairs, spreads, known)
        free = (pairs - likeliest).reshape(len(z), 2, -1)  # their parts along those
        moves = times(backend, (free * spreads[:, None]).reshape(pairs.shape), backward).reshape(free.shape)
        centres = states - moves[:, 0]
        return centres, centres + moves[:, 1], log_peak[::2] - (free[:, 1] ** 2).sum(axis=1) / 2
