"""The primitives on the CPU kernels: this file allocates their arrays and divides their work."""

from collections.abc import Sequence

import numpy as np

from beliefnet.backends.cpu import bernoulli, categorical, dense, factors, products, updates
from beliefnet.backends.cpu.bernoulli import count_bands, count_tasks
from beliefnet.backends.cpu.products import LIST_SLACK, TILE
from beliefnet.backends.cpu.threads import N_THREADS
from beliefnet.backends.cpu.tiles import NOT_ROUNDED, TiledWeights, aligned_copy, n_tiles, tiled
from beliefnet.backends.primitives import Array, Average, Factors, Noise, Rule, Scale, Trainable
from beliefnet.backends.reference import HostBackend

ROWS_PER_BLOCK = 128
NO_BITS, NO_FLOATS, NO_TILES = np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)

# glibc hands freed memory back to the system once it exceeds twice the largest block yet freed. Without one large
# block first, each step would fault its temporaries in again: a third of the time of reweighted wake-sleep.
np.empty(30 * 2**20, np.uint8)

_rows = np.ascontiguousarray  # a kernel reads each row as one run of memory


class CpuBackend(HostBackend):
    name = "cpu"

    def weights(self, matrix: Array, *, two_way: bool, mask: Array | None = None) -> TiledWeights:
        return TiledWeights(matrix, two_way, mask)

    def matrix(self, weights: TiledWeights) -> Array:
        return weights.matrix()

    def overwrite(self, weights: TiledWeights, matrix: Array) -> None:
        weights.tiles[...] = tiled(matrix)
        weights.changed(NOT_ROUNDED)

    def field(
        self, states: Array, weights: TiledWeights, bias: Array, *, transposed: bool, exact: bool, scale: Scale = None
    ) -> Array:
        (n_rows, n_inputs), scale = states.shape, 1.0 if scale is None else float(scale)
        if states.dtype == np.uint8 and not exact and (rounded := weights.rounded):
            tiles, scale = rounded.buffers[transposed], scale * rounded.step
        else:
            tiles = weights.transposed if transposed else weights.tiles
        field = np.empty((n_rows, len(bias)), np.float32)
        if states.dtype != np.uint8:
            packed = dense.pack(states)
            n_tasks = len(tiles) * -(-len(packed.values) // dense.GROUPS_PER_TASK)
            dense.sum_fields(n_tasks, field.size * n_inputs // 16, *packed, tiles, scale, bias, field)
            return field
        n_bands = min(N_THREADS, len(tiles))
        n_blocks = max(-(-n_rows // ROWS_PER_BLOCK), min(N_THREADS, n_rows))
        lists = np.empty((N_THREADS, -(-n_rows // n_blocks), n_inputs + LIST_SLACK), np.uint32)
        arguments = _rows(states), tiles, scale, bias, field, (n_bands, n_blocks), lists, np.zeros(N_THREADS, np.int64)
        products.sum_fields(len(tiles) * n_blocks, field.size * n_inputs // 64, *arguments)
        return field

    def dot(self, states: Array, vector: Array) -> Array:
        totals = np.empty((count_bands(len(vector)), len(states)))
        bernoulli.dot(count_tasks(*states.shape), states.size // 2, _rows(states), vector, totals)
        return np.add.reduce(totals)

    def sigmoid(self, field: Array) -> Array:
        means = np.empty(field.shape, np.float32)
        bernoulli.sigmoid(count_tasks(*field.shape), field.size, _rows(field), means)
        return means

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Array:
        values = np.empty((n_rows, n_units), np.float32)
        bernoulli.fill_uniform(count_tasks(n_rows, n_units), values.size, noise.keys, noise.next_counter(), values)
        return values

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        states, sequence = np.empty(probabilities.shape, np.uint8), (noise.keys, noise.next_counter())
        bernoulli.binarize(count_tasks(*probabilities.shape), states.size, _rows(probabilities), *sequence, states)
        return states

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1) -> Array:
        return self._draw(np.empty((len(field) * repeats, field.shape[1]), np.uint8), field, noise)

    def draw_into(self, states: Array, field: Array, noise: Noise) -> Array:
        self._draw(states, field, noise)
        return self.sigmoid(field)

    def temper(self, field: Array, base: Array, noise: Noise, scale: Scale, previous: Scale) -> tuple[Array, Array]:
        results = np.empty(field.shape, np.uint8), np.empty((count_bands(field.shape[1]), len(field)))
        arguments = field, base, float(scale), float(previous), noise.keys, noise.next_counter(), *results
        bernoulli.temper(count_tasks(*field.shape), 2 * field.size, *arguments)
        return results

    def softplus_sum(self, field: Array) -> Array:
        return -np.add.reduce(self._compare(field, NO_BITS, NO_FLOATS))

    def log_probability(self, field: Array, states: Array) -> Array:
        return np.add.reduce(self._compare(field, states, NO_FLOATS))

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        errors = np.empty((max(len(field), len(states)), field.shape[1]), np.float32)
        return np.add.reduce(self._compare(field, states, errors)), errors

    def errors(self, field: Array, states: Array) -> Array:
        errors = np.empty((max(len(field), len(states)), field.shape[1]), np.float32)
        bernoulli.errors(count_tasks(*errors.shape), errors.size, _rows(field), _rows(states), errors)
        return errors

    def softmax(self, field: Array, edges: Array) -> tuple[Array, Array]:
        results = np.empty(field.shape, np.float32), np.empty((len(field), len(edges) - 1), np.float32)
        categorical.softmax(-(-len(field) // categorical.ROWS_PER_TASK), 8 * field.size, _rows(field), edges, *results)
        return results

    def choose(self, probabilities: Array, edges: Array, noise: Noise) -> Array:
        states, n_tasks = np.zeros(probabilities.shape, np.uint8), -(-len(probabilities) // categorical.ROWS_PER_TASK)
        uniform = self.uniform(noise, len(states), len(edges) - 1)
        categorical.choose(n_tasks, 3 * states.size, _rows(probabilities), edges, uniform, states)
        return states

    def thin(self, values: Array, keep: float, noise: Noise) -> Array:
        thinned, sequence = np.empty(values.shape, np.float32), (noise.keys, noise.next_counter())
        bernoulli.thin(count_tasks(*values.shape), values.size, _rows(values), keep, *sequence, thinned)
        return thinned

    def sigmoid_slope(self, field: Array, thinned: Array, keep: float) -> Array:
        slopes = np.empty(field.shape, np.float32)
        bernoulli.sigmoid_slope(count_tasks(*field.shape), field.size, field, thinned, keep, slopes)
        return slopes

    def moments(self, weights: TiledWeights, rule: Rule) -> list[Array]:
        shapes = [weights.tiles.shape, *((n_tiles(size), 1, TILE) for size in weights.shape)]
        return [aligned_copy(np.zeros((rule.n_moments, *shape), np.float32)) for shape in shapes]

    def update(
        self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        weights, input_bias, output_bias, input_centre, output_centre, moments = trainable
        centres, rate, rounded = (input_centre, output_centre), float(rate), weights.rounded_in_use
        n_across, n_down = len(weights.tiles), n_tiles(weights.shape[0])
        n_stored = weights.tiles.size if average else 0
        slopes = np.empty(n_stored + n_across * TILE + len(input_bias), np.float32)
        stored = slopes[:n_stored].reshape(weights.tiles.shape) if average else NO_TILES
        totals = slopes[n_stored + n_across * TILE :], slopes[n_stored : n_stored + n_across * TILE]
        prepared, n_rows = factors.prepare(gradient, centres, totals)

        input_shifts = np.empty((n_across if len(input_bias) else 0, weights.shape[0]), np.float32)
        output_shifts = np.empty((n_down, n_across * TILE), np.float32)
        numbers = rate, rule.momentum, rule.weight_decay, rule.l1_penalty
        state = weights.tiles, weights.mask_tiles, moments[0], numbers
        arguments = (
            *prepared,
            totals[1],
            centres,
            *state,
            (input_shifts, output_shifts),
            tuple(rounded),
            stored,
        )
        work = weights.tiles.size * (64 + n_rows) // 64
        if average:
            updates.step_weights(n_across * n_down, work, *arguments, updates.STORE)
            average(slopes)
        updates.step_weights(n_across * n_down, work, *arguments, updates.LOAD if average else updates.FUSED)
        weights.changed(rounded)
        if len(input_bias):
            updates.step_bias(input_bias, totals[0], input_shifts, moments[1], rate, rule.momentum)
        updates.step_bias(output_bias, totals[1], output_shifts, moments[2], rate, rule.momentum)

    def _draw(self, states: Array, field: Array, noise: Noise) -> Array:
        sequence = noise.keys, noise.next_counter()
        bernoulli.draw(count_tasks(*states.shape), states.size, _rows(field), *sequence, states)
        return states

    def _compare(self, field: Array, states: Array, errors: Array) -> Array:
        n_rows, n_units = max(len(field), len(states)), field.shape[1]
        totals, n_tasks = np.empty((count_bands(n_units), n_rows)), count_tasks(n_rows, n_units)
        bernoulli.compare(n_tasks, n_rows * n_units, _rows(field), _rows(states), totals, errors)
        return totals
