"""The random sequence: a hash of key, counter, row and unit, so no draw depends on another.

A row's 64-bit seed comes from the SplitMix64 finaliser. Its halves then key a 32-bit hash of the
unit's number, which suits vector registers. The functions use operators only, so that NumPy and
the compiled kernels share them.
"""

from typing import Any

import numpy as np

from beliefnet.arrays import Array, Doubles, Indices
from beliefnet.backends.primitives import Noise

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(word: Any) -> Any:
    """Scramble uint64 words, one to one."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def unit_bits(units: Any, low: Any, high: Any) -> Any:
    """23 random bits for each uint32 unit number, given the halves of the row's seed."""
    word = units * np.uint32(0x9E3779B9) + low
    word = (word ^ (word >> np.uint32(16))) * np.uint32(0x21F0AAAD)
    word = (word ^ (word >> np.uint32(15)) ^ high) * np.uint32(0x735A2D97)
    word = (word ^ (word >> np.uint32(15))) * np.uint32(0x846CA68B)
    return word >> np.uint32(9)


def uniform(noise: Noise, n_rows: int, n_units: int) -> Doubles:
    """The next (n_rows, n_units) numbers in (0, 1)."""
    places = np.arange(n_rows // len(noise.keys), dtype=np.uint64)
    streams = mix(noise.keys + mix(np.array([noise.next_counter()], np.uint64)))
    seeds = mix(streams[:, None] + places * GOLDEN).reshape(n_rows, 1)
    low, high = seeds.astype(np.uint32), (seeds >> np.uint64(32)).astype(np.uint32)
    return (unit_bits(np.arange(n_units, dtype=np.uint32), low, high) + 0.5) / 2**23


def seeded_noise(*seeds: int) -> Noise:
    """Noise with one key, made from any non-negative integers."""
    return Noise(np.random.SeedSequence(seeds).generate_state(1, np.uint64).view(np.uint64))


def noise_by_content(rows: Array, seed: int) -> Noise:
    """Noise that gives a row the same draws in whatever batch, and at whatever place, it stands."""
    # Adding 0 turns -0.0 into 0.0.
    cells = np.packbits(rows, axis=1) if rows.dtype == np.uint8 else (rows.astype(np.float32) + 0).view(np.uint32)
    multipliers = mix(seeded_noise(seed).keys + np.arange(cells.shape[1], dtype=np.uint64) * GOLDEN) | np.uint64(1)
    return Noise(mix(np.einsum("rc,c->r", cells, multipliers) + multipliers[0]))


def systematic_picks(log_weights: Array, rng: np.random.Generator, n_picks: int) -> Indices:
    """Resample systematically: each item comes as often as its weight asks, to within one."""
    edges = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(edges, (np.arange(n_picks) + 1 - rng.random()) / n_picks * edges[-1])
