"""Where weights start: at random, or as a stack of RBMs that each model the layer below."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.layer import Layer
from beliefnet.models.network import Parameters
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.contrastive import ascend
from beliefnet.training.loop import Loop, RowSource

ROWS_FOR_BIASES, ROWS_AT_ONCE = 4096, 256
RBM_WEIGHT_SPREAD = 0.01
HIDDEN_BIAS = -1.0  # mostly-off units learn better features, and cost less


def independent_field(loop: Loop, rows: RowSource, below: Sequence[Layer] = ()) -> Array:
    """The biases of independent units that match what the layers `below` make of the rows."""
    n_rows = min(len(rows), ROWS_FOR_BIASES)
    indices = np.sort(loop.rng.choice(len(rows), n_rows, replace=False))
    blocks = (rows.take(block) for block in np.array_split(indices, -(-n_rows // ROWS_AT_ONCE)))
    counts = [ascend(below, loop.units.observe(block, loop.noise), loop.noise).sum(axis=0) for block in blocks]
    return loop.units.field_for(np.sum(counts, axis=0) / n_rows, n_rows)


def new_rbm(loop: Loop, rows: RowSource, below: Sequence[BoltzmannPrior], n_hidden: int) -> BoltzmannPrior:
    """If it has room, it starts as the RBM below turned over, so that the stack's bound starts where that one ended."""
    visible_bias = independent_field(loop, rows, [rbm.up for rbm in below])
    matrix = RBM_WEIGHT_SPREAD * loop.rng.standard_normal((len(visible_bias), n_hidden), np.float32)
    hidden_bias = np.full(n_hidden, HIDDEN_BIAS)
    if below and (n_copied := below[-1].down.n_units) <= n_hidden:
        matrix[:, :n_copied], hidden_bias[:n_copied] = below[-1].down.matrix(), below[-1].down.bias
        visible_bias = below[-1].up.bias
    return BoltzmannPrior.from_arrays(loop.units.backend, matrix, visible_bias, hidden_bias)


def stacked_parameters(rbms: Sequence[BoltzmannPrior], top_bias: Array) -> Parameters:
    """A layer is generated with the bias of the RBM above it, and recognised with that of the RBM below."""
    weights = [rbm.up.matrix() for rbm in rbms]
    return Parameters(weights, [*(rbm.down.bias for rbm in rbms), top_bias], weights, [rbm.up.bias for rbm in rbms])


def random_parameters(loop: Loop, rows: RowSource, hidden_sizes: Sequence[int]) -> Parameters:
    """Both directions start alike, so that q and p agree on what each unit means."""
    shapes = pairwise([rows.n_columns, *hidden_sizes])
    weights = [loop.rng.standard_normal(shape, np.float32) / np.sqrt(sum(shape)) for shape in shapes]
    biases = [independent_field(loop, rows), *(np.full(size, HIDDEN_BIAS) for size in hidden_sizes)]
    return Parameters(weights, biases, weights, biases[1:])
