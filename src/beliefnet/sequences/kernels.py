"""The kernel that compares every pair of sequences, and keeps a few numbers for each sequence."""

from beliefnet.arrays import Bits, Indices
from beliefnet.jit import inlined, parallel
from beliefnet.jit.vectors import load, nonzero_bits

SITES = 64  # in a vector
BLOCK = 64  # sequences, which stay in the first-level cache while all the earlier ones pass by


@inlined
def count_bits(word: int) -> int:
    """LLVM knows this idiom, and makes one instruction of it."""
    n_bits = 0
    while word:
        word, n_bits = word & (word - 1), n_bits + 1
    return n_bits


@inlined
def root_of(parents: Indices, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@parallel
def link_similar(task: int, thread: int, letters: Bits, most_changes: int, counts: Indices, forests: Indices) -> None:
    """Count each sequence's neighbours, and join their trees. Each thread has its own row of both."""
    n_neighbours, parents = counts[thread], forests[thread]
    end = min((task + 1) * BLOCK, len(letters))
    for other in range(end):
        for row in range(max(task * BLOCK, other + 1), end):
            n_changes = start = 0
            while n_changes <= most_changes and start < letters.shape[1]:
                differences = load(letters, (row, start), SITES) ^ load(letters, (other, start), SITES)
                n_changes, start = n_changes + count_bits(nonzero_bits(differences)), start + SITES
            if n_changes <= most_changes:
                n_neighbours[row] += 1
                n_neighbours[other] += 1
                parents[root_of(parents, row)] = root_of(parents, other)
