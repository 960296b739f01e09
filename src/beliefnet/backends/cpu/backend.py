"""The primitives on the CPU kernels: this file allocates their arrays and divides their work."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from beliefnet.arrays import Array, Bits, Doubles, Floats, Indices, Mask, States
from beliefnet.backends.cpu import (
    alternatives,
    bernoulli,
    blending,
    dense,
    links,
    mixed,
    normal,
    products,
    projection,
    updates,
)
from beliefnet.backends.cpu.alternatives import PATCH
from beliefnet.backends.cpu.bernoulli import count_bands, count_tasks
from beliefnet.backends.cpu.noise import Position
from beliefnet.backends.cpu.products import TILE
from beliefnet.backends.cpu.replay import Replayed
from beliefnet.backends.cpu.tiles import TiledWeights, n_tiles
from beliefnet.backends.interface import Primitives, Scan, Step
from beliefnet.backends.links import Clues, SpreadCells, Turns
from beliefnet.backends.primitives import Average, CellResult, Cells, Factors, Gradient, Noise, Rule, Scale, Trainable
from beliefnet.jit import LANES
from beliefnet.jit.arena import aligned_empty, aligned_zeros, in_arena
from beliefnet.jit.threads import N_THREADS, recording

NO_BITS, NO_FLOATS, NO_SLOPES = np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32), np.empty(0, np.float32)
ORIGIN = np.zeros(1, np.int64)  # of the random counter, outside a replay
CELL_RESULTS = "slopes", "by_cell", "totals"
NO_PARTS = {True: (NO_BITS, NO_FLOATS, NO_SLOPES), False: (NO_FLOATS, NO_FLOATS, NO_SLOPES)}

# glibc hands freed memory back to the system once it exceeds twice the largest block yet freed. Without one large
# block first, each step would fault its temporaries in again: a third of the time of reweighted wake-sleep.
np.empty(30 * 2**20, np.uint8)


class CpuBackend(Primitives[TiledWeights, Array]):
    name = "cpu"

    @property
    def xp(self) -> Any:
        return recording.xp

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        return recording.tape.together(works) if recording.tape else super().together(*works)

    def scanned(self, step: Step) -> Scan:
        return Replayed(step)

    def unscanned(self) -> None:
        if recording.tape:
            raise NotImplementedError("This step must run as it is written.")

    def values(self, field: Array) -> Floats:
        return field

    def weights(self, matrix: Array, *, two_way: bool, mask: Mask | None = None) -> TiledWeights:
        return TiledWeights(matrix, two_way, mask)

    def matrix(self, weights: TiledWeights) -> Floats:
        return weights.matrix()

    def overwrite(self, weights: TiledWeights, matrix: Array) -> None:
        weights.overwrite(matrix)

    def l1_norms(self, weights: TiledWeights) -> Floats:
        return np.concat([np.abs(tile).sum(axis=0) for tile in weights.tiles])[: weights.shape[1]]

    def field(self, states: States, weights: TiledWeights, bias: Floats, *, transposed: bool, exact: bool) -> Floats:
        field = _empty((len(states), len(bias)), np.float32)
        work = states.size * len(bias) // 32
        if states.dtype.char == "B":
            in_arena(products.multiply, work, (_rows(states), *weights.for_bits(transposed, exact), bias, field))
        else:
            in_arena(dense.multiply, work, _floats(states), weights.floats(transposed), bias, field)
        return field

    def dot(self, states: States, vector: Array) -> Doubles:
        totals = _empty((count_bands(states.shape[1]), len(states)))
        bernoulli.dot(count_tasks(*states.shape), states.size // 2, _rows(states), _rows(np.atleast_2d(vector)), totals)
        return _added(totals)

    def blend(self, field: Array, base: Floats, share: Scale, states: States | None = None) -> tuple[Floats, Doubles]:
        totals, states = _empty((count_bands(field.shape[1]), len(field))), NO_BITS if states is None else states
        blending.blend(count_tasks(*field.shape), field.size // 2, field, base, _floats(share), _rows(states), totals)
        return field, _added(totals)

    def totals(self, states: Array) -> Doubles:
        if states.dtype not in (np.uint8, np.float32, bool) or not states.flags.writeable:
            return super().totals(states)
        totals, states = _empty(states.shape[1]), _mask(states) if states.dtype == bool else _rows(states)
        bernoulli.totals(n_tiles(len(totals)), states.size // 4, states, totals)
        return totals

    def sigmoid(self, field: Array) -> Floats:
        means = _empty(field.shape, np.float32)
        bernoulli.sigmoid(count_tasks(*field.shape), field.size, _rows(field), means)
        return means

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Floats:
        values = _empty((n_rows, n_units), np.float32)
        bernoulli.fill_uniform(count_tasks(n_rows, n_units), values.size, _advance(noise), values)
        return values

    def normal(self, noise: Noise, n_rows: int, n_units: int) -> Floats:
        values = _empty((n_rows, n_units), np.float32)
        normal.fill_normal(count_tasks(n_rows, n_units), 2 * values.size, _advance(noise, 2), values)
        return values

    def rectified(self, field: Array, sides: Floats, wanted: Literal["means", "log_weights"]) -> Floats:
        results, work = _empty(field.shape, np.float32), len(sides) * field.size
        normal.rectified(count_tasks(*field.shape), work, _floats(field), _floats(sides), wanted == "means", results)
        return results

    def draw_rectified(self, field: Array, sides: Floats, noise: Noise) -> Floats:
        states, position = _empty(field.shape, np.float32), _advance(noise, len(sides) - 1)
        scratch = _scratch((N_THREADS, 3, -(-field.shape[1] // LANES) * LANES), np.float32)
        arguments = _floats(field), _floats(sides), position, states, scratch
        normal.draw_rectified(count_tasks(*field.shape), 4 * field.size, *arguments)
        return states

    def binarize(self, probabilities: Floats, noise: Noise, repeats: int = 1) -> Bits:
        states = _empty((len(probabilities) * repeats, probabilities.shape[1]), np.uint8)
        bernoulli.binarize(count_tasks(*states.shape), states.size // 2, _rows(probabilities), _advance(noise), states)
        return states

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1) -> Bits:
        if repeats > 1:
            return self.binarize(self.sigmoid(field), noise, repeats)
        return self._draw(_empty(field.shape, np.uint8), field, noise)

    def draw_into(self, states: Bits, field: Array, noise: Noise) -> Floats:
        self._draw(states, field, noise)
        return self.sigmoid(field)

    def softplus_sum(self, field: Array) -> Doubles:
        return -self._compare(field, NO_BITS, None, NO_FLOATS)

    def softplus_sums(self, field: Array, shifts: Floats, scales: Floats) -> Doubles:
        totals, n_tasks = _empty((len(field), len(shifts))), -(-len(field) // PATCH) * -(-len(shifts) // PATCH)
        field, shifts, scales = map(_floats, (field, shifts, scales))
        alternatives.softplus_sums(n_tasks, field.size * len(shifts) // 4, field, shifts, scales, totals)
        return totals

    def log_probability(self, field: Array, states: States, known: Mask | None = None) -> Doubles:
        if known is None and len(field) < len(states):  # particles share their normaliser
            return (self.dot(states, field).reshape(len(field), -1) - self.softplus_sum(field)[:, None]).ravel()
        return self._compare(field, states, known, NO_FLOATS)

    def compare(self, field: Array, states: States, known: Mask | None = None) -> tuple[Array, Array]:
        errors = _empty((max(len(field), len(states)), field.shape[1]), np.float32)
        return self._compare(field, states, known, errors), errors

    def errors(self, field: Array, states: States) -> Floats:
        errors = _empty((max(len(field), len(states)), field.shape[1]), np.float32)
        bernoulli.errors(count_tasks(*errors.shape), errors.size, _rows(field), _rows(states), errors)
        return errors

    def compare_cells(
        self, cells: Cells, field: Array, states: States | None, known: Mask | None, *wanted: CellResult
    ) -> list[Array]:
        states = (NO_FLOATS if len(cells.log_scale) else NO_BITS) if states is None else _rows(states)
        n_rows, n_units = max(len(field), len(states)), field.shape[1]
        n_cells = int(cells.edges[0]) + len(cells.edges) - 1 + len(cells.log_scale)
        slopes = _empty((n_rows * ("slopes" in wanted), n_units), np.float32)
        by_cell = _empty((n_rows * ("by_cell" in wanted), n_cells), np.float32)
        results = slopes, by_cell, _empty(n_rows * ("totals" in wanted))
        arguments = _floats(field), (states, _mask(known)), cells[:], results, _by_unit(3, n_units)
        mixed.compare(-(-n_rows // LANES), n_rows * n_units, *arguments)
        return [results[CELL_RESULTS.index(name)] for name in wanted]

    def softmax(self, field: Array, edges: Indices) -> tuple[Array, Array]:
        means, by_cell = self.compare_cells(Cells(edges, NO_SLOPES), field, None, None, "slopes", "by_cell")
        return means, -by_cell

    def choose(self, probabilities: Floats, edges: Indices, noise: Noise) -> Array:
        return self.draw_cells(Cells(edges, NO_SLOPES), probabilities, noise, observes=True)

    def draw_cells(
        self, cells: Cells, field: Array, noise: Noise, *, repeats: int = 1, observes: bool = False
    ) -> States:
        has_gaussians, position = len(cells.log_scale) > 0, _position(noise, noise.counter)
        states = _empty((len(field) * repeats, field.shape[1]), np.float32 if has_gaussians else np.uint8)
        noise.counter += bool(cells.edges[0]) + (len(cells.edges) > 1) + 2 * (has_gaussians and not observes)
        scratch = _by_unit(1, field.shape[1]), _empty((N_THREADS, 2, LANES), np.uint64)
        arguments = (_floats(field), observes), cells[:], position, states, scratch
        mixed.draw(-(-len(states) // LANES), states.size, *arguments)
        return states

    def draw_in_turn(
        self,
        turns: Turns,
        weights: TiledWeights,
        bias: Floats,
        field: Array,
        chances: Floats | None,
        clues: Clues | None,
    ) -> tuple[States, Floats, Doubles]:
        (rows, known, tilts, leans), n_rows = clues or [None] * 4, len(field if chances is None else chances)
        are_bits, n_discrete = chances is not None and (rows is None or rows.dtype == np.uint8), turns.edges[-1]
        states: Array = _empty((n_rows, n_discrete), np.uint8 if are_bits else np.float32)
        results = states, _empty((n_rows, len(bias) - n_discrete), np.float32), self.xp.zeros((2, n_rows))
        source = _floats(field), _floats(chances), _floats(leans)
        given = _floats(rows), _mask(known), _floats(tilts)
        wanted = *results[:2], results[2][: 0 if tilts is None else 2]
        arguments = source, (weights.tiles, bias), turns[:], given, wanted, _by_unit(6, len(bias) + LANES)
        links.draw(-(-n_rows // LANES), n_rows * (len(bias) + len(turns.children) // LANES), *arguments)
        return results

    def compare_spread(self, cells: SpreadCells, field: Array, states: States, *, slopes: bool) -> tuple[Array, Array]:
        results = _empty((len(field) * slopes, field.shape[1]), np.float32), _empty(len(field))
        arguments = _floats(field), _floats(states), cells[:], results, _by_unit(2, field.shape[1])
        links.compare(-(-len(field) // LANES), field.size, *arguments)
        return results[1], results[0]

    def compare_options(
        self,
        cells: SpreadCells,
        weights: TiledWeights,
        field: Array,
        states: States,
        wanted: Mask | None,
        counted: Mask | None,
    ) -> Floats:
        gains = _empty((len(field), cells.edges[-1]), np.float32)
        given, scratch = (_floats(states), _mask(wanted), _mask(counted)), _by_unit(7, field.shape[1])
        arguments = _floats(field), given, weights.tiles, cells[:], gains, scratch
        links.compare_options(-(-len(field) // LANES), gains.size * field.shape[1], *arguments)
        return gains

    def shortest(
        self, vectors: Floats, spreads: Floats, triangle: Doubles, inverse: Doubles, known: Mask
    ) -> tuple[Floats, Doubles]:
        n_rows, size, width = max(len(vectors), len(spreads), len(known)), len(triangle), projection.WIDTH
        results = _empty((n_rows, size), np.float32), _empty(n_rows)
        given, matrices = (_floats(vectors), _floats(spreads), _mask(known)), (_rows(triangle), _rows(inverse.T))
        shape = N_THREADS, size // 2 + 2
        scratch = _scratch((*shape, -(-size // width) * width), np.float64), _empty((*shape, 2), np.int64)
        projection.shorten(-(-n_rows // projection.ROWS_PER_TASK), n_rows * size**2, given, matrices, results, scratch)
        return results

    def where(self, known: Mask, kept: Array, others: Array) -> States:
        shape = max(len(known), len(kept), len(others)), known.shape[1]
        results = _empty(shape, np.uint8 if kept.dtype == others.dtype == np.uint8 else np.float32)
        bernoulli.where(count_tasks(*shape), results.size // 2, _mask(known), _rows(kept), _rows(others), results)
        return results

    def logsumexp_less(self, log_weights: Array, terms: Array) -> Array:
        totals, largest = _empty((len(log_weights), terms.shape[1]), np.float32), log_weights.max(1, keepdims=True)
        arguments = _floats(log_weights - largest), _floats(terms), totals
        alternatives.logsumexp_less(len(totals) * n_tiles(terms.shape[1]), terms.size // 2, *arguments)
        return totals + largest

    def dropout(self, values: Array, keep: float, noise: Noise) -> Floats:
        kept = _empty(values.shape, np.float32)
        bernoulli.dropout(count_tasks(*values.shape), values.size, _rows(values), keep, _advance(noise), kept)
        return kept

    def sigmoid_slope(self, field: Array, kept: Array, keep: float) -> Floats:
        slopes = _empty(field.shape, np.float32)
        bernoulli.sigmoid_slope(count_tasks(*field.shape), field.size, field, kept, keep, slopes)
        return slopes

    def moments(self, weights: TiledWeights, rule: Rule) -> list[Array]:
        shapes = [weights.tiles.shape, *((n_tiles(size), 1, TILE) for size in weights.shape)]
        return [aligned_zeros((rule.n_moments, *shape), np.float32) for shape in shapes]

    def update(
        self, layer: Trainable[TiledWeights], parts: Gradient, rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        weights, rounded = layer.weights, layer.weights.rounded_in_use
        gradient = self._in_two_parts(parts)
        are_bits = gradient[0].states.dtype.char == gradient[-1].states.dtype.char == "B"
        first, *rest = [_as_part(part, np.uint8 if are_bits else np.float32) for part in gradient]
        pair = first, rest[0] if rest else NO_PARTS[are_bits]  # always two, so that there is one compiled form
        arrays = weights.tiles, weights.mask_tiles, *rounded, *layer[1:5], tuple(layer.moments)
        l1_by_unit = NO_SLOPES if rule.l1_by_unit is None else rule.l1_by_unit
        numbers = _floats(rate), rule.momentum, rule.weight_decay, rule.l1_penalty, l1_by_unit
        work = weights.tiles.size * (64 + len(first[0])) // 32
        job = updates.with_bits if are_bits else updates.with_numbers, work, pair, arrays, numbers
        if average:
            self.unscanned()
            slopes = np.zeros(weights.tiles.size + len(weights.tiles) * TILE + len(layer.input_bias), np.float32)
            in_arena(*job, slopes, updates.STORE)
            average(slopes)
            in_arena(*job, slopes, updates.LOAD)
        else:
            in_arena(*job, NO_SLOPES, updates.FUSED)
        weights.changed(rounded)

    def _draw(self, states: Bits, field: Array, noise: Noise) -> Bits:
        bernoulli.draw(count_tasks(*states.shape), states.size, _rows(field), _advance(noise), states)
        return states

    def _compare(self, field: Array, states: States, known: Mask | None, errors: Array) -> Doubles:
        n_rows, n_units = max(len(field), len(states)), field.shape[1]
        totals, n_tasks = _empty((count_bands(n_units), n_rows)), count_tasks(n_rows, n_units)
        bernoulli.compare(n_tasks, n_rows * n_units, _rows(field), _rows(states), _mask(known), totals, errors)
        return _added(totals)


def _advance(noise: Noise, n_counters: int = 1) -> Position:
    noise.counter += n_counters
    return _position(noise, noise.counter - n_counters + 1)


def _position(noise: Noise, counter: int) -> Position:
    if noise.on_device is None and recording.tape:
        raise NotImplementedError("A replay advances only the noise that it is given.")
    return noise.keys, noise.on_device if recording.tape else ORIGIN, counter


def _as_part(factors: Factors, dtype: type) -> tuple[Array, Array, Array]:
    states, errors, weights = factors
    return _rows(states, dtype), _rows(errors), _equal(weights, len(errors)) if isinstance(weights, float) else weights


@lru_cache(16)
def _equal(weight: float, n_rows: int) -> Floats:
    return np.full(n_rows, weight, np.float32)


def _empty(shape: int | tuple[int, ...], dtype: type = np.float64) -> Any:
    return recording.xp.empty(shape, dtype)


def _scratch(shape: tuple[int, ...], dtype: Any) -> Any:
    return _empty(shape, dtype) if recording.tape else aligned_empty(shape, dtype)


def _rows(array: Array, dtype: type | None = None) -> Any:
    """A kernel reads each row as one run of memory."""
    return recording.xp.ascontiguousarray(array, dtype)


def _floats(array: Scale | None) -> Any:
    return NO_FLOATS if array is None else recording.xp.ascontiguousarray(array, np.float32)


def _mask(known: Array | None) -> Bits:
    return NO_BITS if known is None else _rows(known).view(np.uint8)


def _added(bands: Array) -> Array:
    return bands[0] if len(bands) == 1 else np.add.reduce(bands)


def _by_unit(n_arrays: int, n_units: int) -> Floats:
    """Scratch memory for the kernels of mixed layers."""
    return _scratch((N_THREADS, n_arrays, -(-n_units // LANES) * LANES, LANES), np.float32)
