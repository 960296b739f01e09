"""Whether a column is a few normal clusters, which hidden units model best as they are.

Normal scores would join the clusters edge to edge, and each one's Gaussian would spill into the next.
"""

import numpy as np
from scipy.special import ndtr, rel_entr, softmax

from beliefnet.arrays import Array, Doubles

MOST_CLUSTERS, N_POINTS, EM_STEPS = 6, 256, 20
MISFIT, APART, MOST_RATIO = 0.03, 4.0, 100.0  # in nats for a row; in spreads; of the widest spread to the narrowest
LEAST_GAP = 0.03  # between two of the points, as a share of their range


def are_regimes(ordered: Doubles, knots: Doubles, ranks: Array) -> bool:
    """Given the sorted values, and knots among them with their ranks."""
    n_rows, counts, widths = len(ordered), np.diff(ranks), np.diff(knots)
    rims = np.minimum(np.maximum.accumulate(counts / widths), np.maximum.accumulate((counts / widths)[::-1])[::-1])
    if np.maximum(rims * widths / 2 - counts, 0).sum() < np.sqrt(n_rows) / 2:  # no valley is clearly half empty
        return False
    points = ordered[((np.arange(N_POINTS) + 0.5) * n_rows / N_POINTS).astype(int)]
    if np.diff(points).max() < LEAST_GAP * np.ptp(points):
        return False
    seen = np.diff([0.5, *ranks, n_rows + 0.5]) / n_rows
    for n_clusters in range(2, MOST_CLUSTERS + 1):
        shares, means, spreads = _mixture(points, n_clusters)
        expected = np.diff([0, *ndtr((knots[:, None] - means) / spreads) @ shares, 1])
        if rel_entr(seen, expected.clip(1e-300)).sum() < MISFIT + len(knots) / (2 * n_rows):
            return bool(np.any(np.diff(means) > APART * (spreads[1:] + spreads[:-1]) / 2))
    return False


def _mixture(points: Doubles, n_clusters: int) -> tuple[Doubles, Doubles, Doubles]:
    """The shares, means and spreads of Gaussians, in order, by EM. scikit-learn's takes ten times as long a column."""
    firsts = 1 + np.sort(np.argsort(np.diff(points)[1:-1])[1 - n_clusters :])  # the widest gaps part the first ones
    members = np.eye(n_clusters)[np.searchsorted(firsts, np.arange(len(points)))]
    for _ in range(EM_STEPS):
        shares, means = members.mean(axis=0), points @ members / members.sum(axis=0)
        squares = (points[:, None] - means) ** 2
        variances = np.sum(members * squares, axis=0) / members.sum(axis=0) + (1e-4 * np.ptp(points) or 1.0) ** 2
        variances = np.maximum(variances, variances.max() / MOST_RATIO**2)
        terms = np.log(shares) - (squares / variances + np.log(variances)) / 2
        members = softmax(terms, axis=1) + 1e-12
    order = np.argsort(means)
    return shares[order], means[order], np.sqrt(variances[order])
