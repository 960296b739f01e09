"""The primitives on the CPU kernels: this file allocates their arrays and divides their work."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from beliefnet.backends.cpu import bernoulli, products, updates
from beliefnet.backends.cpu.bernoulli import count_bands, count_tasks
from beliefnet.backends.cpu.products import LIST_SLACK, TILE
from beliefnet.backends.cpu.threads import N_THREADS
from beliefnet.backends.cpu.tiles import TiledWeights, aligned_copy, aligned_empty, n_tiles
from beliefnet.backends.primitives import Array, Factors, Noise, Rule, Trainable
from beliefnet.backends.reference import ReferenceBackend

ROWS_PER_BLOCK = 128
NO_BITS, NO_FLOATS = np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32)
NO_FACTORS = NO_BITS, NO_FLOATS, np.empty(0, np.float32)

# glibc hands freed memory back to the system once it exceeds twice the largest block yet freed. Without one large
# block first, each step would fault its temporaries in again: a third of the time of reweighted wake-sleep.
np.empty(30 * 2**20, np.uint8)


class CpuBackend:
    @property
    def xp(self) -> ModuleType:
        return np

    def weights(self, matrix: Array, *, two_way: bool) -> TiledWeights:
        return TiledWeights(matrix, two_way)

    def matrix(self, weights: TiledWeights) -> Array:
        return weights.matrix()

    def field(
        self, states: Array, weights: TiledWeights, bias: Array, *, transposed: bool, exact: bool, scale: float = 1.0
    ) -> Array:
        if states.dtype != np.uint8:  # dense rows belong to BLAS
            return ReferenceBackend().field(states, weights.dense, bias, transposed=transposed, exact=True, scale=scale)
        if not exact and (rounded := weights.rounded):
            tiles, scale = rounded.backward if transposed else rounded.forward, scale * rounded.step
        else:
            tiles = weights.transposed if transposed else weights.tiles
        n_rows, n_inputs = states.shape
        n_bands = min(N_THREADS, len(tiles))
        n_blocks = max(-(-n_rows // ROWS_PER_BLOCK), min(N_THREADS, n_rows))
        field = np.empty((n_rows, len(bias)), np.float32)
        lists = np.empty((N_THREADS, -(-n_rows // n_blocks), n_inputs + LIST_SLACK), np.uint32)
        arguments = states, tiles, scale, bias, field, (n_bands, n_blocks), lists, np.zeros(N_THREADS, np.int64)
        products.sum_fields(len(tiles) * n_blocks, field.size * n_inputs // 64, *arguments)
        return field

    def dot(self, states: Array, vector: Array) -> Array:
        totals = np.empty((count_bands(len(vector)), len(states)))
        bernoulli.dot(count_tasks(*states.shape), states.size // 2, states, vector, totals)
        return np.add.reduce(totals)

    def sigmoid(self, field: Array) -> Array:
        means = np.empty_like(field)
        bernoulli.sigmoid(count_tasks(*field.shape), field.size, field, means)
        return means

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1, scale: float = 1.0) -> Array:
        states = np.empty((len(field) * repeats, field.shape[1]), np.uint8)
        n_tasks = count_tasks(len(states), field.shape[1])
        bernoulli.draw(n_tasks, states.size, field, scale, noise.keys, noise.next_counter(), states)
        return states

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        states, counter = np.empty(probabilities.shape, np.uint8), noise.next_counter()
        bernoulli.binarize(count_tasks(*probabilities.shape), states.size, probabilities, noise.keys, counter, states)
        return states

    def softplus_sum(self, field: Array, scale: float = 1.0) -> Array:
        return -self._compare(field, scale, NO_BITS, NO_FLOATS)

    def log_probability(self, field: Array, states: Array) -> Array:
        return self._compare(field, 1.0, states, NO_FLOATS)

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        errors = np.empty((max(len(field), len(states)), field.shape[1]), np.float32)
        return self._compare(field, 1.0, states, errors), errors

    def _compare(self, field: Array, scale: float, states: Array, errors: Array) -> Array:
        n_rows, n_units = max(len(field), len(states)), field.shape[1]
        totals = np.empty((count_bands(n_units), n_rows))
        bernoulli.compare(count_tasks(n_rows, n_units), n_rows * n_units, field, scale, states, totals, errors)
        return np.add.reduce(totals)

    def moments(self, weights: TiledWeights, rule: Rule) -> Any:
        shapes = [weights.tiles.shape, *((n_tiles(size), 1, TILE) for size in weights.shape)]
        return [aligned_copy(np.zeros((rule.n_moments, *shape), np.float32)) for shape in shapes]

    def update(self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule) -> None:
        weights, input_bias, output_bias, input_centre, output_centre, moments = trainable
        parts = tuple(gradient[0]), tuple(gradient[1]) if len(gradient) > 1 else NO_FACTORS  # one compiled form
        kept = np.empty((2, 1 + max(len(parts[0][0]), len(parts[1][0]))), np.int64)
        n_rows, n_inputs = updates.keep_rows(parts, kept), weights.shape[0]
        n_across, n_down = len(weights.tiles), n_tiles(n_inputs)
        centres = input_centre, output_centre

        lists = np.empty((n_inputs, n_rows + LIST_SLACK), np.uint32)
        columns = np.empty((2, n_across * TILE), np.float32)
        factors = lists, aligned_empty((n_across, n_rows, TILE), np.int16), columns
        scratch = np.empty((N_THREADS, n_rows, TILE), np.float32), np.empty((N_THREADS, n_rows, TILE), np.uint8)
        state_totals = np.empty_like(input_bias)
        work = n_rows * sum(weights.shape) // 2
        updates.prepare_factors(n_across + n_down, work, parts, kept, centres, scratch, factors, state_totals)

        input_shifts = np.empty((n_across if len(input_bias) else 0, n_inputs), np.float32)
        output_shifts = np.empty((n_down, n_across * TILE), np.float32)
        rate, work = float(rule.rate[0]), weights.tiles.size * (64 + n_rows) // 64
        settings, shifts = (rate, rule.momentum, rule.weight_decay), (input_shifts, output_shifts)
        updates.step_weights(n_across * n_down, work, factors, centres, weights.tiles, moments[0], settings, shifts)
        weights.changed()
        updates.step_bias(input_bias, state_totals, input_shifts, moments[1], rate, rule.momentum)
        updates.step_bias(output_bias, columns[1], output_shifts, moments[2], rate, rule.momentum)
