"""The directions along which some rows vary most."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from beliefnet.arrays import Array

POWER_STEPS = 20


def principal_components(rows: Array, most: int) -> tuple[Array, Array]:
    """Each row's scores, and the unit directions that they lie along."""
    left, spreads, directions = randomized_svd(
        rows - rows.mean(axis=0), min(most, *rows.shape), n_iter=2, random_state=0
    )
    return left * spreads, directions


def top_variance(rows: Array) -> float:
    """That along the first of them. Not by BLAS, whose threads would go on spinning through the first updates."""
    centred = rows - rows.mean(axis=0, dtype=np.float32)
    scores = np.random.default_rng(0).standard_normal(len(rows), np.float32)
    for _ in range(POWER_STEPS):
        scores /= np.linalg.norm(scores) + 1e-30
        scores = np.einsum("ru,u->r", centred, np.einsum("ru,r->u", centred, scores))
    return float(np.linalg.norm(scores)) / len(rows)
