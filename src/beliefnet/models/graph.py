"""Logistic units on any acyclic graph. Each level is a masked directed layer over all the earlier levels."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Noise
from beliefnet.models.batch import stretch
from beliefnet.models.layer import Comparison, Layer
from beliefnet.models.units import Bernoulli


def levels_of(links: Array) -> list[Array]:
    """The units of each level, given links[parent, child]. A cycle raises `graphlib.CycleError`."""
    sorter, levels = TopologicalSorter({child: np.flatnonzero(own).tolist() for child, own in enumerate(links.T)}), []
    sorter.prepare()
    while sorter.is_active():
        levels.append(np.sort(ready := sorter.get_ready()))
        sorter.done(*ready)
    return levels


class Graph:
    """Its arguments and results have the units in the order of `links`; its layers have them level by level."""

    def __init__(self, backend: Backend, links: Array, weights: Array, biases: Array) -> None:
        self.backend, self.links, self.levels = backend, links, levels_of(links)
        self.order, self.layers = np.concat(self.levels), []
        self._forth, self._back = backend.array(self.order), backend.array(np.argsort(self.order))
        for level, span in zip(self.levels, self._spans(), strict=True):
            block = np.ix_(self.order[: span.start], level)
            mask = links[block] if span.start else None
            self.layers.append(Layer.from_arrays(Bernoulli(backend), weights[block], biases[level], mask))

    def parameters(self) -> tuple[Array, Array]:
        """weights[parent, child] and the biases."""
        weights, biases = np.zeros(self.links.shape, np.float32), np.empty(len(self.links), np.float32)
        for layer, level in zip(self.layers, self.levels, strict=True):
            weights[np.ix_(self.order[: layer.shape[0]], level)], biases[level] = layer.matrix(), layer.biases()
        return weights, biases

    def ancestry(self, units: Array) -> Array:
        """Those that are true in `units`, and all that lead to them. No other unit bears on their probability."""
        units = units.copy()
        for level in reversed(self.levels):
            units |= self.links[:, level[units[level]]].any(axis=1)
        return units

    def draw(self, rows: Array, known: Array, noise: Noise, n_particles: int = 1) -> tuple[Array, Array]:
        """Likelihood weighting: draw what is not known from its parents. Gives log p(known | drawn) as well."""
        xp, n_rows = self.backend.xp, len(rows) * n_particles
        rows, known = (stretch(xp, array[:, self._forth], n_rows) for array in (rows, known))
        states, terms = xp.asarray(rows * known, dtype=self.backend.bits), []
        for layer, span in zip(self.layers, self._spans(), strict=True):
            field = stretch(xp, self.backend.values(_field(layer, states)), n_rows)
            states[:, span] = xp.where(known[:, span], states[:, span], layer.units.draw(field, noise))
            terms.append(layer.units.log_probability(field, states[:, span], known[:, span]))
        return states[:, self._back], sum(terms)  # type: ignore[return-value]

    def log_probability(self, states: Array, counted: Array | None = None) -> Array:
        """Of whole rows, or of the units that are `counted`, which must include their own ancestry."""
        states, counted = states[:, self._forth], None if counted is None else counted[:, self._forth]
        return sum(  # type: ignore[return-value]
            layer.units.log_probability(
                _field(layer, states), states[:, span], None if counted is None else counted[:, span]
            )
            for layer, span in zip(self.layers, self._spans(), strict=True)
        )

    def compare(self, states: Array) -> list[Comparison]:
        """For the delta rule."""
        states = states[:, self._forth]
        return [
            layer.compare(states[:, : span.start], states[:, span], field=_field(layer, states), scored=False)
            for layer, span in zip(self.layers, self._spans(), strict=True)
        ]

    def _spans(self) -> Iterator[slice]:
        first = 0
        for level in self.levels:
            yield slice(first, first := first + len(level))


def _field(layer: Layer, states: Array) -> Array:
    return layer.field(states[:, : layer.shape[0]]) if layer.shape[0] else layer.bias[None, :]
