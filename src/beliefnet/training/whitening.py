"""Where the links among Gaussian units start: at the Cholesky factor of the rows' covariance within their clusters."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from beliefnet.arrays import Array, Doubles, Mask
from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Noise
from beliefnet.inference import blas
from beliefnet.models.units.interface import Whitening
from beliefnet.training.loader import Loader
from beliefnet.training.loop import Loop

MOST_ROWS = 4096
RIDGES = 10.0 ** np.arange(-9, 4)  # for a row
MOST_FILLING_STEPS, SETTLED = 50, 0.03  # the second is a change in the logarithm of a spread
CLUSTERS, ROWS_FOR_A_CLUSTER, MOST_FAILURES = (2, 4, 8, 16), 10, 2
ROUND_STEPS, STEPS = 3, 20  # of EM; in the first few, the clusters are round


@blas.on_one_thread()
def whitening_for(loop: Loop, loader: Loader) -> Whitening:
    """It leaves of each Gaussian what the earlier ones do not explain, with a variance of 1.

    The correlations that clusters cause are left to the hidden units. Those can only add to the covariance, and learn
    slowly from rows that show them none.
    """
    backend, layout = loader.backend, loader.layout
    batch = loader.take(np.sort(loader.shuffled(loop.rng, min(loader.n_rows, MOST_ROWS))))
    values, floors = backend.numpy(batch.states[:, layout.n_discrete_units :]), np.array(layout.finest_spreads)
    noise, seed = loop.shared_noise(), int(loop.rng.integers(2**32))
    if batch.known is not None and not (known := batch.known[:, layout.n_discrete_units :]).all():
        values = _completed(backend, values, known, floors, noise)
    centred = values - (centre := values.mean(axis=0, dtype=float))
    triangle = _regressions(_within_clusters(centred, floors, seed), len(values), floors)
    return centre.astype(np.float32), (triangle / np.maximum((centred @ triangle).std(axis=0), 1)).astype(np.float32)


def _completed(backend: Backend, values: Array, known: Mask, floors: Doubles, noise: Noise) -> Doubles:
    """Stochastic EM: missing values are drawn from the normal distribution that fits so far, until that settles."""
    before = np.full(len(floors), np.inf)
    for _ in range(MOST_FILLING_STEPS):
        centred = values - values.mean(axis=0, dtype=float)
        triangle = _regressions(centred.T @ centred / len(values), len(values), floors)
        if np.abs(np.log(triangle.diagonal()) - before).max() < SETTLED:
            break
        inverse, before = backend.inverse(backend.array(triangle)), np.log(triangle.diagonal())
        offsets = backend.array((centred @ triangle).astype(np.float32)) - backend.normal(noise, *values.shape)
        shortest = backend.shortest(offsets, 1 + 0 * offsets[:1], backend.array(triangle), inverse, known)[0]
        values = values + backend.numpy(shortest - offsets) @ backend.numpy(inverse)
    return values


def _within_clusters(centred: Doubles, floors: Doubles, seed: int) -> Doubles:
    """The covariance that the components of a normal mixture share. BIC chooses their number, which may be one."""
    from sklearn.cluster import kmeans_plusplus  # slow to import, and only a fit needs it

    (n_rows, n_columns), total = centred.shape, centred.T @ centred / len(centred)
    best, n_failures = (-np.linalg.slogdet(total + np.diag(floors**2))[1] / 2, total), 0
    for n_clusters in (n for n in CLUSTERS if n * ROWS_FOR_A_CLUSTER + n_columns <= n_rows):
        fit, within = _mixture(centred, total, floors, kmeans_plusplus(centred, n_clusters, random_state=seed)[0])
        score = fit - (n_clusters - 1) * (n_columns + 1) * math.log(n_rows) / (2 * n_rows)
        best, n_failures = ((score, within), 0) if score > best[0] else (best, n_failures + 1)
        if n_failures == MOST_FAILURES:
            break
    return best[1]


def _mixture(centred: Doubles, total: Doubles, floors: Doubles, means: Doubles) -> tuple[float, Doubles]:
    """EM from those means. Gives the mean log-likelihood, up to a constant, and the covariance.

    With one covariance, a step needs no product of the rows with a square matrix, as scikit-learn's would.
    """
    shares, within, identity = np.full(len(means), 1 / len(means)), total, np.eye(len(total))
    for step in range(STEPS):
        covariance = (within if step >= ROUND_STEPS else identity * within.diagonal().mean()) + np.diag(floors**2)
        slopes = np.linalg.solve(covariance, means.T).T
        terms = slopes @ centred.T + (np.log(shares) - np.vecdot(slopes, means) / 2)[:, None]
        odds = np.exp(terms - (largest := terms.max(axis=0)))
        members = odds / odds.sum(axis=0) / len(centred)
        shares = members.sum(axis=1) + 1e-12
        means = members @ centred / shares[:, None]
        within = total - means.T * shares @ means
    squares = np.trace(np.linalg.solve(covariance, total + np.diag(floors**2)))
    misfit = np.linalg.slogdet(covariance)[1] + squares - len(total)
    return float(np.mean(largest + np.log(odds.sum(axis=0))) - misfit / 2), within


def _regressions(covariance: Doubles, n_rows: int, floors: Doubles) -> Doubles:
    """Each column's ridge regression on the earlier ones, with the ridge of the highest marginal likelihood.

    One Cholesky factor holds the regressions of all the columns. One ridge for all would either blur a column that
    follows another closely, or let the others fit noise.
    """
    identity = np.eye(len(covariance))
    triangle, best = identity / np.maximum(floors, 1), np.full(len(floors), -np.inf)  # a constant column keeps this
    for ridge in RIDGES * max(covariance.diagonal().max(), 1):
        root = np.linalg.cholesky(covariance + ridge * identity)
        variances = np.maximum(root.diagonal() ** 2 - ridge, floors**2)
        costs = np.log(root.diagonal() ** 2 / ridge)
        evidence = costs - np.cumsum(costs) - (n_rows - 1) * np.log(variances)
        is_better, best = (evidence > best) & (covariance.diagonal() > RIDGES[0]), np.maximum(evidence, best)
        residuals = solve_triangular(root / root.diagonal(), identity, lower=True).T
        triangle[:, is_better] = (residuals / np.sqrt(variances))[:, is_better]
    return triangle
