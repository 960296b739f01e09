"""Logistic units on any acyclic graph: one masked directed layer, whose inputs are its own outputs."""

from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Noise
from beliefnet.caching import cached
from beliefnet.models.layer import Layer
from beliefnet.models.units import Bernoulli


def levels_of(links: Array) -> list[Array]:
    """The units of each level, given links[parent, child]. A cycle raises `graphlib.CycleError`."""
    sorter, levels = TopologicalSorter[int](dict.fromkeys(range(len(links)), ())), []
    for link in np.flatnonzero(links).tolist():
        sorter.add(link % len(links), link // len(links))
    sorter.prepare()
    while sorter.is_active():
        levels.append(np.sort(ready := sorter.get_ready()))
        sorter.done(*ready)
    return levels


class Graph:
    def __init__(self, backend: Backend, links: Array, weights: Array, biases: Array) -> None:
        self.backend, self.links, self.levels, self.sizes = backend, links, levels_of(links), [len(links)]
        self.layer = Layer.from_arrays(Bernoulli(backend), weights, biases, links)
        self._families = [
            (backend.array(np.flatnonzero(links[:, level].any(axis=1))), backend.array(level)) for level in self.levels
        ]

    def parameters(self) -> tuple[Array, Array]:
        """weights[parent, child] and the biases."""
        return self.layer.matrix(), self.layer.biases()

    def ancestry(self, units: Array) -> Array:
        """Those that are true in `units`, and all that lead to them. No other unit bears on their probability."""
        units = units.copy()
        for level in reversed(self.levels):
            units |= self.links[:, level[units[level]]].any(axis=1)
        return units

    def part(self, units: Array) -> "Graph":
        """Of some units, which must include their own ancestry."""
        (weights, biases), among = self.parameters(), np.ix_(units, units)
        return self if units.all() else Graph(self.backend, self.links[among], weights[among], biases[units])

    def draw(self, rows: Array, known: Array, noise: Noise, n_particles: int = 1) -> Array:
        """What is not known, from its parents. The work is unit by row, since a level's parents lie far apart."""
        backend, xp, n_rows = self.backend, self.backend.xp, len(rows) * n_particles
        weights = backend.values(replace(self.layer, bias=0 * self.layer.bias).field(self._each_unit))
        states = xp.empty((rows.shape[1], n_rows), dtype=backend.bits, device=rows.device)
        kept, is_free = xp.asarray(rows * known, dtype=backend.bits).T[..., None], ~known.T[..., None]
        for parents, level in self._families:
            field = weights[parents[None], level[:, None]] @ xp.asarray(states[parents], dtype=xp.float32)
            field += self.layer.bias[level, None]
            drawn = backend.draw(field, noise).reshape(len(level), len(rows), n_particles)
            states[level] = (drawn * xp.asarray(is_free[level], dtype=backend.bits) + kept[level]).reshape(-1, n_rows)
        return states.T

    def log_probability(self, states: Array, counted: Array | None = None, *, exact: bool = True) -> Array:
        """Of the units that are `counted`, or of all, each given its parents."""
        return self.layer.units.log_probability(self.layer.field(states, exact=exact), states, counted)

    @cached
    def _each_unit(self) -> Array:
        """Its field is the weights as they are now, with nothing read back from the device."""
        return self.backend.array(np.eye(len(self.links), dtype=np.float32))
