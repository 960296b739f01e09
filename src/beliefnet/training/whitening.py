"""Where the links among Gaussian units start: at the Cholesky factor of the rows' covariance."""

import numpy as np
from scipy.linalg import solve_triangular

from beliefnet.arrays import Doubles, Floats
from beliefnet.backends.primitives import Noise
from beliefnet.models.units.interface import Whitening
from beliefnet.models.units.whitened import Triangle
from beliefnet.training.loader import Loader
from beliefnet.training.loop import Loop

MOST_ROWS = 4096
RIDGES = 10.0 ** np.arange(-9, 4)  # for a row
MOST_FILLING_STEPS, SETTLED = 50, 0.03  # the second is a change in the logarithm of a spread


def whitening_for(loop: Loop, loader: Loader) -> Whitening:
    """It leaves of each Gaussian what the earlier ones do not explain, with a variance of 1.

    Missing values are drawn from the fit so far, and it is made again: stochastic EM.
    """
    backend, layout = loader.backend, loader.layout
    batch = loader.take(np.sort(loader.shuffled(loop.rng, min(loader.n_rows, MOST_ROWS))))
    values, floors = backend.numpy(batch.states[:, layout.n_discrete_units :]), np.array(layout.finest_spreads)
    whitening, noise = _regressions(values, floors), loop.shared_noise()
    known = None if batch.known is None else batch.known[:, layout.n_discrete_units :]
    for _ in range(MOST_FILLING_STEPS):
        if known is None or known.all():
            break
        triangle = Triangle(backend, *map(backend.array, (whitening, inverse := np.linalg.inv(whitening))))
        values = values + _redrawn(triangle, (values - values.mean(axis=0)) @ whitening, known, noise) @ inverse
        before, whitening = whitening, _regressions(values, floors)
        if np.abs(np.log(whitening.diagonal() / before.diagonal())).max() < SETTLED:
            break
    return values.mean(axis=0, dtype=float).astype(np.float32), whitening.astype(np.float32)


def _redrawn(triangle: Triangle, z: Doubles, known: np.ndarray, noise: Noise) -> Floats:
    """The change in the whitened rows that gives them a new draw of their missing values."""
    backend = triangle.backend
    offsets = backend.array(z.astype(np.float32)) - backend.normal(noise, *z.shape)
    return backend.numpy(triangle.likeliest(offsets, 1 + 0 * offsets[:1], known)[0] - offsets)


def _regressions(values: np.ndarray, floors: Doubles) -> Doubles:
    """Each column's ridge regression on the earlier ones, with the ridge of the highest marginal likelihood.

    One Cholesky factor holds the regressions of all the columns. One ridge for all would either blur a column that
    follows another closely, or let the others fit noise.
    """
    (n_rows, n_columns), centred = values.shape, values - values.mean(axis=0, dtype=float)
    covariance, identity = centred.T @ centred / n_rows, np.eye(n_columns)
    whitening, best = identity / np.maximum(floors, 1), np.full(n_columns, -np.inf)  # a constant column keeps this
    for ridge in RIDGES * max(covariance.diagonal().max(), 1):
        root = np.linalg.cholesky(covariance + ridge * identity)
        variances = np.maximum(root.diagonal() ** 2 - ridge, floors**2)
        costs = np.log(root.diagonal() ** 2 / ridge)
        evidence = costs - np.cumsum(costs) - (n_rows - 1) * np.log(variances)
        is_better, best = (evidence > best) & (covariance.diagonal() > RIDGES[0]), np.maximum(evidence, best)
        residuals = solve_triangular(root / root.diagonal(), identity, lower=True).T
        whitening[:, is_better] = (residuals / np.sqrt(variances))[:, is_better]
    return whitening
