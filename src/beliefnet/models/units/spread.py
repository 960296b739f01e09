"""A table's cells under a field that also sets the spread of each Gaussian."""

from typing import Any

import numpy as np

from beliefnet.backends.links import SpreadCells, fuses_links
from beliefnet.backends.primitives import Array, stretch
from beliefnet.models.units.interface import Units
from beliefnet.models.units.layout import Layout
from beliefnet.models.units.whitened import HALF_LOG_TAU, Whitened

GAIN = 0.6  # of the log-variance for a unit of field: a step in a spread is felt more than one in a mean
FARTHEST = 40.0


class Spread:
    """The field has an entry for each unit, and then one, u, for each Gaussian: its variance is floor + exp(GAIN u).

    The floor is the layout's finest spread. The units' own scale must not change.
    """

    def __init__(self, units: Units, layout: Layout) -> None:
        self.backend, self.n_discrete, self.n_units = units.backend, layout.n_discrete_units, layout.n_units
        self.discrete = Layout(layout.n_bits, layout.group_sizes).units(self.backend)
        floors, self.log_base = np.empty(0, np.float32), 0.0
        if isinstance(units, Whitened):
            log_scale = self.backend.numpy(units.log_scale).astype(float)
            floors = np.exp(2 * (log_scale - units.ceiling)).astype(np.float32)
            self.log_base = float(units.log_slope + np.sum(log_scale - HALF_LOG_TAU))
        self.cells = SpreadCells(np.cumsum([layout.n_bits, *layout.group_sizes]), floors, GAIN, FARTHEST)
        self._floors = self.backend.array(floors)

    def spreads(self, field: Array) -> Array:
        """Of the Gaussians' states, from the end of their field."""
        return self.backend.xp.sqrt(self._floors + self._excess(field))

    def log_probability(self, field: Array, states: Array, counted: Array | None = None) -> Array:
        """Of the cells that are `counted`, or of all, each given its own field."""
        if not len(self._floors):
            return self.discrete.log_probability(field, states, counted)
        if counted is None and fuses_links(self.backend):
            return self.backend.compare_spread(self.cells, field, states, slopes=False)[0] + self.log_base
        return self._compare(field, states, counted)[0]

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        """The log-probability of the states, and its slope in the field."""
        if not len(self._floors):
            return self.discrete.compare(field, states)
        if not fuses_links(self.backend):
            return self._compare(field, states, None)
        log_probability, errors = self.backend.compare_spread(self.cells, field, states, slopes=True)
        return log_probability + self.log_base, errors

    def _excess(self, field: Array) -> Array:
        return self.backend.xp.exp((GAIN * field[:, -len(self._floors) :]).clip(-FARTHEST, FARTHEST))

    def _compare(self, field: Array, states: Array, counted: Array | None) -> tuple[Any, Array]:
        xp, first, spreads = self.backend.xp, self.n_discrete, self.spreads(field)
        z = (stretch(xp, states[:, first:], len(field)) - field[:, first : self.n_units]) / spreads
        terms = xp.asarray(z, dtype=xp.float64) ** 2 / 2 + xp.log(spreads)
        terms = terms if counted is None else terms * stretch(xp, counted[:, first:], len(field))
        total, errors = self.log_base - terms.sum(axis=1), [z / spreads, (z**2 - 1) * self._excess(field) / spreads**2]
        errors[1] *= GAIN / 2
        if first:
            known = None if counted is None else counted[:, :first]
            log_probability, discrete_errors = self.discrete.compare(field[:, :first], states[:, :first], known)
            total, errors = total + log_probability, [discrete_errors, *errors]
        return total, xp.concat(errors, axis=1)
