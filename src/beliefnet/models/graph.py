"""Units that are each other's parents: a masked directed layer whose inputs are its own outputs."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.links import Clues, Turns, fuses_links
from beliefnet.backends.primitives import Array, Noise, stretch
from beliefnet.caching import cached
from beliefnet.models.layer import Layer
from beliefnet.models.units import Bernoulli, Units
from beliefnet.models.units.layout import Layout

U = TypeVar("U", bound=Units, covariant=True)
V = TypeVar("V", bound=Units)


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


def earlier_cells(layout: Layout) -> Array:
    """links[parent, child] from each cell to all later ones; then from the discrete cells to each Gaussian's spread."""
    cells, n_gaussians = np.repeat(np.arange(len(layout.cell_sizes)), layout.cell_sizes), len(layout.finest_spreads)
    return cells[:, None] < np.append(cells, np.full(n_gaussians, len(layout.cell_sizes) - n_gaussians))


class Drawn(NamedTuple):
    states: Array  # of the discrete units
    rest: Array  # the field of what follows them, with their part in it
    log_chances: Array  # with tilts, two rows: the log-probability of each draw without them, and with them


@dataclass(frozen=True, kw_only=True, eq=False)
class Links(Layer[U]):
    """Its field may go on past its units. The cells of one of its `levels` are not each other's parents."""

    layout: Layout
    mask: Array  # NumPy's, like the levels
    levels: list[Array]  # of discrete cells; a group has one to itself

    @staticmethod
    def among(units: V, layout: Layout, matrix: Array, bias: Array, mask: Array | None = None) -> "Links[V]":
        """By default each cell has all the earlier ones for parents. A mask may give bits any acyclic graph."""
        n_cells = layout.n_bits + len(layout.group_sizes)
        levels = list(np.arange(n_cells)[:, None]) if mask is None else levels_of(mask)
        layer = Layer.from_arrays(units, matrix, bias, mask := earlier_cells(layout) if mask is None else mask)
        return Links(units, layer.weights, layer.bias, layer.shape, layout=layout, mask=mask, levels=levels)

    def chances(self, noise: Noise, n_rows: int) -> Array:
        """What `in_turn` needs to draw so many rows."""
        return self.backend.uniform(noise, n_rows, max(1, self.layout.n_bits + len(self.layout.group_sizes)))

    def in_turn(self, field: Array | None, chances: Array | None, clues: Clues | None = None) -> Drawn:
        """Draw each discrete cell that is not known from its parents, on top of a `field` from elsewhere.

        Without `chances` each takes its mean, and passes that on.
        """
        field = self.backend.xp.zeros_like(self.bias)[None] if field is None else field
        if fuses_links(self.backend):
            return Drawn(*self.backend.draw_in_turn(self._turns, self.weights, self.bias, field, chances, clues))
        return self._by_level(field + self.bias, chances, clues)

    def rows_from(self, first: int) -> Array:
        """The weights as they are now, from that parent on, with nothing read back from the device."""
        backend, zero = self.backend, self.backend.xp.zeros_like(self.bias)
        return backend.values(backend.field(self._each_unit[first:], self.weights, zero, transposed=False, exact=True))

    def _by_level(self, field: Array, chances: Array | None, clues: Clues | None) -> Drawn:
        xp, n_rows = self.backend.xp, len(field if chances is None else chances)
        n_discrete, weights = self.layout.n_discrete_units, self.rows_from(0)
        given: list[Any] = [x if x is None else stretch(xp, x, n_rows) for x in clues or [None] * 4]
        rows, known, tilts, leans = given
        states = xp.zeros((n_rows, n_discrete), dtype=xp.float32, device=field.device)
        field, log_chances = stretch(xp, field, n_rows), xp.zeros((2, n_rows), dtype=xp.float64, device=field.device)
        for (parents, units, cells), level in zip(self._families, self.levels, strict=True):
            is_group = level[0] >= self.layout.n_bits
            inputs = field[:, units] + states[:, parents] @ weights[parents[:, None], units]
            logs = _log_shares(xp, inputs if tilts is None else inputs + leans * tilts[:, units], is_group)
            options = xp.exp(logs)
            if chances is not None:
                picks = (xp.cumsum(options, axis=2)[:, :, :-1] <= chances[:, cells, None]).sum(axis=2, keepdims=True)
                options = xp.asarray(picks == xp.arange(logs.shape[2], device=field.device), dtype=xp.float32)
            drawn = options[:, :, : len(units) // len(cells)].reshape(n_rows, -1)
            states[:, units] = drawn if known is None else xp.where(known[:, units], rows[:, units], drawn)
            for share in () if tilts is None else (0, 1):
                logs = _log_shares(xp, inputs + share * tilts[:, units], is_group)
                log_chances[share] += ((logs * options).sum(axis=2) * ~known[:, units[: len(cells)]]).sum(axis=1)
        rest = field[:, n_discrete:] + states @ weights[:n_discrete, n_discrete:]
        are_bits = chances is not None and (rows is None or rows.dtype == self.backend.bits)
        return Drawn(xp.asarray(states, dtype=self.backend.bits) if are_bits else states, rest, log_chances)

    @cached
    def _turns(self) -> Turns:
        mask, layout = self.mask[: self.layout.n_discrete_units], self.layout
        edges, order = np.cumsum([layout.n_bits, *layout.group_sizes]), np.concat([np.empty(0, int), *self.levels])
        return Turns(edges, order, np.cumsum([0, *mask.sum(axis=1)]), np.nonzero(mask)[1].astype(np.uint32))

    @cached
    def _families(self) -> list[tuple[Array, ...]]:
        """For each level: its parents, its units and its cells."""
        firsts, sizes = self.layout.first_units, self.layout.cell_sizes
        units = [(firsts[cells, None] + np.arange(sizes[cells[0]])).ravel() for cells in self.levels]
        parents = [np.flatnonzero(self.mask[:, members].any(axis=1)) for members in units]
        return [tuple(map(self.backend.array, family)) for family in zip(parents, units, self.levels, strict=True)]

    @cached
    def _each_unit(self) -> Array:
        return self.backend.array(np.eye(self.shape[0], dtype=np.float32))


def _log_shares(xp: Any, field: Array, is_group: bool) -> Array:
    """The log-probability of each value, with shape (n_rows, n_cells, n_values). A bit's are on, and then off."""
    options = field[:, None] if is_group else xp.stack([field, 0 * field], axis=2)
    lowered = options - xp.amax(options, axis=2, keepdims=True)
    return lowered - xp.log(xp.exp(lowered).sum(axis=2, keepdims=True))


class Graph:
    """Logistic units on any acyclic graph, with nothing above them."""

    def __init__(self, backend: Backend, links: Array, weights: Array, biases: Array) -> None:
        self.layer = Links.among(Bernoulli(backend), Layout(len(links)), weights, biases, links)
        self.backend, self.links, self.levels, self.sizes = backend, links, self.layer.levels, [len(links)]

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
        """What is not known, from its parents."""
        clues = Clues(self.backend.xp.asarray(rows * known, dtype=self.backend.bits), known)
        return self.layer.in_turn(None, self.layer.chances(noise, len(rows) * n_particles), clues).states

    def log_probability(self, states: Array, counted: Array | None = None, *, exact: bool = True) -> Array:
        """Of the units that are `counted`, or of all, each given its parents."""
        return self.layer.log_probability(states, states, counted, exact=exact)
