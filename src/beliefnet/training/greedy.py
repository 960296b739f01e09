"""Where weights start: at random, or as a stack of RBMs that each model the layer below."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.batch import Batch
from beliefnet.models.mixed import gaussians_in
from beliefnet.models.network import Architecture, Parameters, beside_labels
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Units
from beliefnet.training.contrastive import ascend, completed
from beliefnet.training.feed import Feed
from beliefnet.training.loop import Loop

ROWS_FOR_BIASES = 4096
RBM_WEIGHT_SPREAD = 0.01
HIDDEN_BIAS = -1.0  # mostly-off units learn better features, and cost less


def random_weights(rng: np.random.Generator, shape: tuple[int, ...], spread: Any) -> Array:
    """With that standard deviation. Uniform numbers serve as well as normal ones, and take a quarter of the time."""
    weights = rng.random(shape, np.float32)
    weights -= 0.5
    weights *= np.float32(spread * 12**0.5)
    return weights


def independent_field(
    loop: Loop, feed: Feed, units: Units, below: Sequence[BoltzmannPrior] = (), labelled: bool = False
) -> Array:
    """The biases of independent `units` that match what the RBMs `below` make of the rows."""
    indices, noise = np.sort(feed.shuffled(loop.rng, min(feed.n_rows, ROWS_FOR_BIASES))), loop.shared_noise()

    def totals(batch: Batch) -> Array:
        states = ascend(below, completed(below[0], batch, noise), noise) if below else units.scaled(batch.states)
        states = beside_labels(feed.backend, states, batch.targets if labelled else None)
        return feed.backend.totals(states)

    return units.field_for(np.sum(feed.blocks(indices, totals), axis=0) / len(indices), len(indices))


def new_rbm(loop: Loop, feed: Feed, architecture: Architecture, below: Sequence[BoltzmannPrior]) -> BoltzmannPrior:
    """If it has room, it starts as the RBM below turned over, so that the stack's bound starts where that one ended."""
    depth = len(below)
    units, mask, n_hidden = (
        architecture.units(feed.backend, depth),
        architecture.mask(depth),
        architecture.hidden_sizes[depth],
    )
    visible_bias = independent_field(loop, feed, units, below, architecture.has_labels(depth))
    matrix = random_weights(loop.rng, (len(visible_bias), n_hidden), RBM_WEIGHT_SPREAD)
    hidden_bias = np.full(n_hidden, HIDDEN_BIAS)
    if below and (turned := below[-1].down).units.all_bits and turned.n_units <= n_hidden and mask is None:
        n_inputs, n_copied = turned.shape
        matrix[:n_inputs, :n_copied], hidden_bias[:n_copied] = turned.matrix(), turned.biases()
        visible_bias[:n_inputs] = below[-1].up.biases()
    return BoltzmannPrior.from_arrays(units, matrix, visible_bias, hidden_bias, mask)


def stacked_parameters(rbms: Sequence[BoltzmannPrior], top_bias: Array) -> Parameters:
    """A layer is generated with the bias of the RBM above it, and recognised with that of the RBM below."""
    weights, backend = [rbm.up.matrix() for rbm in rbms], rbms[0].up.backend
    gaussians, base_rates = gaussians_in(rbms[0].down.units), rbms[-1].base_rates
    return Parameters(
        weights,
        [*(rbm.down.biases() for rbm in rbms), top_bias],
        weights,
        [rbm.up.biases() for rbm in rbms],
        backend.numpy(gaussians.log_scale) if gaussians else None,
        None if base_rates is None else backend.numpy(base_rates),
    )


def random_parameters(loop: Loop, feed: Feed, architecture: Architecture) -> Parameters:
    """Both directions start alike, so that q and p agree on what each unit means."""
    shapes = pairwise([feed.rows.n_units, *architecture.hidden_sizes])
    weights = [random_weights(loop.rng, shape, sum(shape) ** -0.5) for shape in shapes]
    visible_bias = independent_field(loop, feed, architecture.units(feed.backend, 0))
    biases = [visible_bias, *(np.full(size, HIDDEN_BIAS) for size in architecture.hidden_sizes)]
    return Parameters(weights, biases, weights, biases[1:])
