"""Which sequences are near copies of each other: they count as one, and are held out together."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from beliefnet.arrays import Doubles, Indices
from beliefnet.jit.arena import aligned_zeros
from beliefnet.jit.threads import N_THREADS
from beliefnet.sequences import kernels
from beliefnet.sequences.sites import letter_numbers
from beliefnet.training.checks import number

IDENTITY = 0.8

check_identity = number(lambda share: 0 < share <= 1, "above 0 and at most 1, such as 0.8")


class Neighbourhoods(NamedTuple):
    weights: Doubles
    clusters: Indices


def weights(X: Any, identity: float = IDENTITY) -> Doubles:
    """For each sequence, 1 over the number that agree with it at this share of the sites or more, itself included.

    Their sum is the effective number of sequences. A gap agrees with a gap, and a missing cell with a missing cell.
    """
    return neighbourhoods(X, identity).weights


def clusters(X: Any, identity: float = IDENTITY) -> Indices:
    """A number for each sequence, for `groups`: no two with different numbers agree at this share of the sites."""
    return neighbourhoods(X, identity).clusters


def neighbourhoods(X: Any, identity: float = IDENTITY) -> Neighbourhoods:
    check_identity("identity", identity)
    n_rows, n_sites = (numbers := letter_numbers(X)).shape
    letters = aligned_zeros((n_rows, -(-n_sites // kernels.SITES) * kernels.SITES), np.uint8)
    letters[:, :n_sites] = numbers[:, _most_varied_first(numbers)]
    most_changes = n_sites - math.ceil(round(identity * n_sites, 6))
    counts, forests = np.zeros((N_THREADS, n_rows), int), np.tile(np.arange(n_rows), (N_THREADS, 1))
    kernels.link_similar(-(-n_rows // kernels.BLOCK), n_rows**2, letters, most_changes, counts, forests)
    links = np.ones(forests.size), (np.arange(forests.size) % n_rows, forests.ravel())
    found = connected_components(coo_array(links, (n_rows, n_rows)), directed=False)[1]
    return Neighbourhoods(1 / (1 + counts.sum(axis=0)), found)


def _most_varied_first(numbers: Indices) -> Indices:
    """An order of the sites in which a comparison of two distant sequences ends soonest."""
    some = numbers[:: 1 + len(numbers) // 500]
    return np.argsort(np.sum(some == np.roll(some, len(some) // 2, axis=0), axis=0))
