"""How strong a penalty the rows call for, before any trial."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.components import top_variance
from beliefnet.training.loader import Loader

MOST_DECAY, MOST_CAUTION = 0.05, 20
SCARCE = 0.02  # nats of a row for each row; with more rows than that, chance correlations are too weak to matter
# Weights grow along a direction only while the decay is below its variance times that of a hidden unit, about 0.2.
DECAY_FOR_A_VARIANCE = 0.05
BEYOND_CHANCE = 1.2  # times the variance that shuffled columns show


def usual_decays(scarcity: float) -> Array:
    """For an RBM and for a directed layer."""
    return np.minimum([0.05 * scarcity, 0.03 * scarcity ** (4 / 3)], MOST_DECAY)


def caution_for(loader: Loader, scarcity: float) -> float:
    """A factor for the penalties, which is large where chance explains most of the correlations between columns."""
    return 1.0 if scarcity < SCARCE else min(max(0.2 / max(1 - share_of_noise(loader), 1e-9), 1), MOST_CAUTION)


def sparing_structure(loader: Loader, scarcity: float, caution: float) -> float:
    """That factor, lowered until the rows' first principal component survives it, unless chance explains that too."""
    rows, fatal = loader.rows, usual_decays(scarcity)[0] / DECAY_FOR_A_VARIANCE
    encoding, rng = rows.encoding, np.random.default_rng(0)
    widest_unit = 1.0 if encoding.layout.finest_spreads else np.max(encoding.means * (1 - encoding.means))
    if caution * fatal <= widest_unit:  # no component has less variance than that
        return caution
    cells = rows.source.take(loader.spaced(max(64, min(1024, 2**23 // rows.n_units))))
    real, chance = (top_variance(encoding.encode(x).states) for x in (cells, rng.permuted(cells, axis=0)))
    return min(caution, real / fatal) if real > BEYOND_CHANCE * chance else caution


def share_of_noise(loader: Loader) -> float:
    """How much of the mean squared correlation between columns so few rows would show by chance alone."""
    states = loader.rows.take(loader.spaced(max(64, min(1024, 2**21 // loader.rows.n_units)))).states
    states = states - states[0].astype(np.float32)  # so that a constant column is exactly zero
    states -= states.sum(axis=0) / len(states)
    norms = np.sqrt(np.einsum("ru,ru->u", states, states))
    n_rows, n_units = len(states), int(np.count_nonzero(norms))
    if min(n_rows, n_units) < 3:
        return 0.0
    states /= np.where(norms > 0, norms, 1)
    # Not by BLAS, whose threads would go on spinning through the first updates.
    backend, states = loader.backend, states if n_rows < states.shape[1] else states.T
    turned, no_bias = backend.weights(states.T, two_way=False), np.zeros(len(states), np.float32)
    field = backend.field(backend.array(states), turned, backend.array(no_bias), transposed=False, exact=True)
    products = backend.numpy(backend.values(field))
    squares = np.einsum("ij,ij->i", products, products).sum(dtype=float)
    real = max((squares - n_units) / (n_units * (n_units - 1)) - 1 / (n_rows - 1), 0)
    return float(1 / (1 + real * loader.n_rows))
