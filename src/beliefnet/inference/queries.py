"""What a graph says once some units are known: by listing the others' states if they are few, else by sampling."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import noise_by_content, seeded_noise
from beliefnet.inference.estimates import Estimate
from beliefnet.inference.exact import states_numbered
from beliefnet.models.batch import Batch
from beliefnet.models.graph import Graph

MOST_LISTED, MOST_LISTED_FOR_A_ROW = 20, 12  # units
PARTICLES, PARTICLES_FOR_A_ROW, PARTICLES_FOR_A_SAMPLE = 200_000, 4_096, 20


def _cases(
    graph: Graph, row: Array, known: Array, counted: Array, noise: Noise | None, n_particles: int
) -> Iterator[tuple[Array, Array]]:
    """Blocks of states that agree with one row, and the logarithms of weights that sum to p(known).

    Without noise, that is exact. Only the units that are `counted` bear on the weights.
    """
    backend, free = graph.backend, np.flatnonzero(counted & ~known)
    n_cases, size = n_particles if noise else 2 ** len(free), max(1, backend.cells_at_once // len(row))
    given, weighed = backend.array(row[None]), backend.array((known if noise else counted)[None])
    for first in range(0, n_cases, size):
        numbers = np.arange(first, min(first + size, n_cases))
        if noise:
            states = np.ascontiguousarray(backend.numpy(graph.draw(given, weighed, noise, len(numbers))))
        else:
            states = np.tile(row, (len(numbers), 1))
            states[:, free] = states_numbered(numbers, len(free))
        log_weights = backend.numpy(graph.log_probability(backend.array(states), weighed))
        yield states, log_weights - math.log(n_cases if noise else 1)


def _noise_if_many(known: Array, counted: Array, most: int, noise: Noise) -> Noise | None:
    return noise if np.count_nonzero(counted & ~known) > most else None


def probability(graph: Graph, event: Batch, given: Batch, seed: int, n_particles: int, allow_exact: bool) -> Estimate:
    """Both are single rows of NumPy's, as vectors."""
    assert event.known is not None
    assert given.known is not None
    counted, wanted = graph.ancestry(event.known | given.known), event.states[event.known]
    noise = _noise_if_many(given.known, counted, MOST_LISTED if allow_exact else -1, seeded_noise(seed))
    if not counted.any():
        return Estimate(1.0)
    blocks = _cases(
        graph.part(counted), given.states[counted], given.known[counted], counted[counted], noise, n_particles
    )
    pairs = ((np.all(states[:, event.known[counted]] == wanted, axis=1), logs) for states, logs in blocks)
    holds, log_weights = map(np.concat, zip(*pairs, strict=True))
    shares = softmax(log_weights)
    value, n_effective = min(float(shares[holds].sum()), 1.0), 1 / np.sum(shares**2)
    # A few heavy particles that happen to agree must not pass for certainty.
    variance = np.sum((shares * (holds - value)) ** 2) + 1 / (n_effective + 1) ** 2
    return Estimate(value, math.sqrt(variance) if noise else 0.0)


def sample(graph: Graph, given: Batch, n_rows: int, seed: int) -> Array:
    """The ancestry of what is known is picked by weight. The other units then follow from their parents."""
    assert given.known is not None
    backend, noise, counted = graph.backend, seeded_noise(seed), graph.ancestry(given.known)
    rows = np.zeros((n_rows, len(counted)), np.uint8, order="F")
    if counted.any():
        rows[:, counted] = _picked(
            graph.part(counted), given.states[counted], given.known[counted], n_rows, noise, seed
        )
    for block in np.array_split(rows, -(-rows.size // max(4 * backend.cells_at_once, len(counted)))):
        kept, n_each = (block, 1) if counted.any() else (block[:1], len(block))
        block[...] = backend.numpy(graph.draw(backend.array(kept), backend.array(counted[None]), noise, n_each))
    return rows


def _picked(graph: Graph, row: Array, known: Array, n_rows: int, noise: Noise, seed: int) -> Array:
    rows, total, rng = np.empty((n_rows, len(row)), np.uint8), -np.inf, np.random.default_rng(seed)
    n_particles, counted = max(PARTICLES, PARTICLES_FOR_A_SAMPLE * n_rows), np.ones(len(row), bool)
    sampler = _noise_if_many(known, counted, MOST_LISTED, noise)
    for states, log_weights in _cases(graph, row, known, counted, sampler, n_particles):
        total = np.logaddexp(total, added := logsumexp(log_weights))
        places = rng.choice(n_rows, rng.binomial(n_rows, math.exp(added - total)), replace=False)
        rows[places] = states[rng.choice(len(states), len(places), p=softmax(log_weights))]
    return rows


def score(graph: Graph, batch: Batch, seed: int) -> Array:
    """log p(known cells) for each row of a batch on the back end. A row's noise depends on that row alone."""
    backend = graph.backend
    if batch.known is None:
        return backend.numpy(graph.log_probability(batch.states))
    cells = np.where(backend.numpy(batch.known), backend.numpy(batch.states), 2).astype(np.float32)
    keys, firsts, which = np.unique(noise_by_content(cells, seed).keys, return_index=True, return_inverse=True)
    scores = []
    for key, row in zip(keys, cells[firsts].astype(np.uint8), strict=True):
        counted = graph.ancestry(known := row < 2)
        noise = _noise_if_many(known, counted, MOST_LISTED_FOR_A_ROW, Noise(key[None]))
        blocks = _cases(graph, row * known, known, counted, noise, PARTICLES_FOR_A_ROW)
        scores.append(np.logaddexp.reduce(np.concat([log_weights for _, log_weights in blocks])))
    return np.array(scores)[which]
