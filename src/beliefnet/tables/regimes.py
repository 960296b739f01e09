"""Whether a column is a few normal clusters, which hidden units model best as they are.

Normal scores would join the clusters edge to edge, and each one's Gaussian would spill into the next.
"""

import numpy as np
from scipy.special import ndtr, rel_entr

from beliefnet.arrays import Array, Doubles

MOST_CLUSTERS, N_POINTS, EM_STEPS = 6, 256, 30
MISFIT, APART = 0.03, 4.0  # in nats for a row; in spreads


def are_regimes(ordered: Doubles, knots: Doubles, ranks: Array) -> bool:
    """Given the sorted values, and knots among them with their ranks."""
    n_rows, counts, widths = len(ordered), np.diff(ranks), np.diff(knots)
    rims = np.minimum(np.maximum.accumulate(counts / widths), np.maximum.accumulate((counts / widths)[::-1])[::-1])
    if np.maximum(rims * widths / 2 - counts, 0).sum() < np.sqrt(n_rows) / 2:  # no valley is clearly half empty
        return False
    points = ordered[((np.arange(N_POINTS) + 0.5) * n_rows / N_POINTS).astype(int)]
    seen = np.diff([0.5, *ranks, n_rows + 0.5]) / n_rows
    for n_clusters in range(2, MOST_CLUSTERS + 1):
        shares, means, spread = _mixture(points, n_clusters)
        expected = np.diff([0, *ndtr((knots[:, None] - means) / spread) @ shares, 1])
        if rel_entr(seen, expected.clip(1e-300)).sum() < MISFIT + len(knots) / (2 * n_rows):
            return bool(np.diff(means).max() > APART * spread)
    return False


def _mixture(points: Doubles, n_clusters: int) -> tuple[Doubles, Doubles, float]:
    """The shares, means and common spread of Gaussians, by EM. scikit-learn's takes ten times as long a column."""
    means, shares = np.linspace(points[1], points[-2], n_clusters), np.full(n_clusters, 1 / n_clusters)
    least = (1e-3 * np.ptp(points) or 1.0) ** 2
    variance = points.var() / n_clusters**2 + least
    for _ in range(EM_STEPS):
        squares = (points[:, None] - means) ** 2
        members = shares * np.exp((squares.min(axis=1, keepdims=True) - squares) / (2 * variance)) + 1e-12
        members /= members.sum(axis=1, keepdims=True)
        shares, means = members.mean(axis=0), points @ members / members.sum(axis=0)
        variance = np.sum(members * (points[:, None] - means) ** 2) / len(points) + least
    return shares, means, float(np.sqrt(variance))
