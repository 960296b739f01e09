"""Where weights start: at random, or as a stack of RBMs that each model the layer below."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network, beside_labels, blanked
from beliefnet.models.parameters import LateralParameters, Parameters
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import ScalarUnits, Units
from beliefnet.training.contrastive import ascend, completed
from beliefnet.training.loader import Loader
from beliefnet.training.loop import Loop
from beliefnet.training.whitening import whitening_for

ROWS_FOR_BIASES = 4096
RBM_WEIGHT_SPREAD = 0.01


def random_weights(rng: np.random.Generator, shape: tuple[int, ...], spread: Any) -> Array:
    """With that standard deviation. Uniform numbers serve as well as normal ones, and take a quarter of the time."""
    weights = rng.random(shape, np.float32)
    weights -= 0.5
    weights *= np.float32(spread * 12**0.5)
    return weights


def independent_field(
    loop: Loop, loader: Loader, units: Units, below: Sequence[BoltzmannPrior] = (), labelled: bool = False
) -> Array:
    """The biases of independent `units` that match what the RBMs `below` make of the rows."""
    indices, noise = np.sort(loader.shuffled(loop.rng, min(loader.n_rows, ROWS_FOR_BIASES))), loop.shared_noise()

    def totals(batch: Batch) -> Array:
        if below:
            states = ascend(below, completed(below[0], batch, noise), noise)
        else:
            states = blanked(units, units.scaled(batch.states), batch)
        states = beside_labels(loader.backend, states, batch.targets if labelled else None)
        return loader.backend.totals(states)

    return units.field_for(np.sum(loader.blocks(indices, totals), axis=0) / len(indices), len(indices))


def new_units(loop: Loop, loader: Loader, architecture: Architecture, depth: int) -> Units:
    """Those below W[depth]."""
    is_whitened = depth == 0 and architecture.lateral and architecture.visible.finest_spreads
    return architecture.units_below(loader.backend, depth, None, whitening_for(loop, loader) if is_whitened else None)


def new_rbm(loop: Loop, loader: Loader, architecture: Architecture, below: Sequence[BoltzmannPrior]) -> BoltzmannPrior:
    """If it has room, it starts as the RBM below turned over, so that the stack's bound starts where that one ended."""
    depth = len(below)
    units, hidden = new_units(loop, loader, architecture, depth), architecture.units_above(loader.backend, depth)
    mask, n_hidden = architecture.mask(depth), architecture.hidden_sizes[depth]
    visible_bias = independent_field(loop, loader, units, below, architecture.has_labels(depth))
    matrix = random_weights(loop.rng, (len(visible_bias), n_hidden), RBM_WEIGHT_SPREAD)
    hidden_bias = np.full(n_hidden, hidden.starting_bias)
    if below and type((turned := below[-1].down).units) is type(hidden) and turned.n_units <= n_hidden and mask is None:
        n_inputs, n_copied = turned.shape
        matrix[:n_inputs, :n_copied], hidden_bias[:n_copied] = turned.matrix(), turned.biases()
        visible_bias[:n_inputs] = below[-1].up.biases()
    return BoltzmannPrior.from_parameters(
        units, hidden, Parameters([matrix], [visible_bias, hidden_bias], [], []), mask
    )


def rbm_within(network: Network, depth: int) -> BoltzmannPrior:
    """A copy of two adjacent layers as an RBM, to train on from."""
    down, up = network.downward[depth], network.upward[depth]
    parameters = Parameters([down.matrix().T], [down.biases(), up.biases()], [], [], hidden_shape=_shape_of(up.units))
    return BoltzmannPrior.from_parameters(down.units, up.units, parameters, network.architecture.mask(depth))


def _shape_of(units: ScalarUnits) -> Array | None:
    return None if units.shape is None else units.backend.numpy(units.shape)


def stacked(architecture: Architecture, rbms: Sequence[BoltzmannPrior], top_bias: Array | None = None) -> Network:
    """A layer is generated with the bias of the RBM above it, and recognised with that of the RBM below.

    Without a `top_bias` for independent units, the last of the RBMs is the prior, however many there are yet.
    """
    if top_bias is None:
        n_labels = architecture.n_labels * architecture.has_labels(len(rbms) - 1)
        sizes = architecture.hidden_sizes[: len(rbms)]
        architecture = architecture._replace(hidden_sizes=sizes, prior=BoltzmannPrior, n_labels=n_labels)
        if len(rbms) == 1:  # no copy, since partial_fit comes here at every call
            return Network(architecture, rbms[0])
    weights, backend = [rbm.up.matrix() for rbm in rbms], rbms[0].up.backend
    biases = [*(rbm.down.biases() for rbm in rbms), rbms[-1].up.biases() if top_bias is None else top_bias]
    log_scale = None if (scale := rbms[0].down.units.log_scale) is None else backend.numpy(scale)
    parameters = Parameters(weights, biases, weights, [rbm.up.biases() for rbm in rbms], log_scale)
    parameters = parameters._replace(hidden_shape=_shape_of(rbms[-1].up.units))
    return Network.from_parameters(backend, architecture, parameters._replace(whitening=rbms[0].down.units.whitening))


def random_network(loop: Loop, loader: Loader, architecture: Architecture) -> Network:
    """Both directions start alike, so that q and p agree on what each unit means."""
    backend, layers = loader.backend, enumerate(architecture.hidden_sizes)
    weights = [random_weights(loop.rng, shape, sum(shape) ** -0.5) for shape in pairwise(architecture.sizes)]
    biases = [independent_field(loop, loader, units := new_units(loop, loader, architecture, 0))]
    biases += [np.full(size, architecture.units_above(backend, depth).starting_bias) for depth, size in layers]
    parameters = Parameters(weights, biases, weights, biases[1:], whitening=units.whitening)
    return Network.from_parameters(backend, architecture, parameters)


def with_links(network: Network) -> Network:
    """The network with the lateral links that its architecture asks for and it lacks, all zero. It keeps its RBM."""
    architecture = network.architecture
    if network.linked or not (architecture.lateral and architecture.n_directed):
        return network
    sizes, n_gaussians = network.sizes, len(architecture.visible.finest_spreads)
    shapes = (sizes[0], sizes[0] + n_gaussians), sizes[0] + n_gaussians, (n_gaussians, sizes[1]), n_gaussians
    lateral = LateralParameters(*(np.zeros(shape, np.float32) for shape in shapes))
    top = np.zeros((sizes[-1], sizes[-1]), np.float32) if network.prior.up.units.are_bits else None
    parameters = network.parameters()._replace(lateral=lateral, top_lateral=top)
    linked = Network.from_parameters(network.backend, architecture, parameters)
    return replace(linked, prior=network.prior) if network.prior.rbm else linked
