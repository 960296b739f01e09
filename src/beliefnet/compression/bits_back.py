"""Bits-back coding (Townsend, Bird & Barber 2019), and its form with coupled particles (Ruan et al. 2021).

The sender draws a row's hidden states by *decoding* them from the message so far, and then sends them with the row.
The receiver, who then knows the row, encodes them again, and so gets those bits back.
"""

import hashlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from beliefnet.arrays import Array, Bits, Indices
from beliefnet.compression.integers import ONE, IntegerNetwork, minus_log, sigmoid
from beliefnet.compression.stack import Stack

DIE = 4096  # the sides of the die that each hidden unit rolls, where there are several particles
MOST_ROWS, MOST_STATES = 256, 2**19  # in a block


def fixed_bytes(purpose: bytes, n_bytes: int) -> bytes:
    """Make bytes that look random, and are the same everywhere."""
    return hashlib.shake_128(purpose).digest(n_bytes)


class OneParticle:
    """Draws hidden states from the recognition model, so that a row costs its description length."""

    def __init__(self, network: IntegerNetwork) -> None:
        self.network, self.n_particles = network, 1
        self.rows_behind_a_row = 16  # so many that are sent as a rule leave enough bits to draw from for one more

    def draw(self, stack: Stack, rows: Bits) -> list[Bits]:
        states = [rows]
        for layer in self.network.recognition:
            states.append(stack.pop_layer(layer, states[-1]))
        return states

    def undraw(self, stack: Stack, states: list[Bits]) -> None:
        for depth, layer in reversed(list(enumerate(self.network.recognition))):
            stack.push_layer(layer, states[depth], states[depth + 1])


class CoupledParticles:
    """Makes all particles from one roll of the dice, shifted for each. A row costs its importance-weighted bound."""

    def __init__(self, network: IntegerNetwork, n_particles: int) -> None:
        self.network, self.n_particles, n_hidden = network, n_particles, sum(network.hidden_sizes)
        shifts = np.frombuffer(fixed_bytes(b"shifts", 2 * n_particles * n_hidden), "<u2") % DIE
        self.shifts = shifts.astype(np.int32).reshape(n_particles, n_hidden)
        self.costs = minus_log(np.arange(DIE) * (ONE // DIE))  # of each number of sides
        self.rows_behind_a_row = max(16, n_hidden // 4)

    def draw(self, stack: Stack, rows: Bits) -> list[Bits]:
        rolls = stack.pop_uniform(np.full((len(rows), self.shifts.shape[1]), DIE))
        particles, log_weights = self._particles(rows, rolls)
        chosen = stack.pop_choice(log_weights)
        picks = np.arange(len(rows)) * self.n_particles + chosen
        states = [rows, *(layer[picks] for layer in particles)]
        firsts, sizes = self._sides(states)
        stack.push_uniform((rolls + self.shifts[chosen]) % DIE - firsts, sizes)
        stack.push_uniform(chosen, self.n_particles)
        return states

    def undraw(self, stack: Stack, states: list[Bits]) -> None:
        chosen = stack.pop_uniform(np.full(len(states[0]), self.n_particles))
        firsts, sizes = self._sides(states)
        rolls = (firsts + stack.pop_uniform(sizes) - self.shifts[chosen]) % DIE
        stack.push_choice(chosen, self._particles(states[0], rolls)[1])
        stack.push_uniform(rolls, DIE)

    def _sides_on(self, depth: int, below: Bits) -> Array:
        """How many sides of its die turn each unit on. The coder needs two or more to choose among."""
        return (sigmoid(self.network.recognition[depth].field(below)) // (ONE // DIE)).clip(2, DIE - 2)

    def _sides(self, states: list[Bits]) -> tuple[Array, Array]:
        """The first of the sides that give each hidden unit its state, and their number."""
        on, bits = np.hstack([self._sides_on(*pair) for pair in enumerate(states[:-1])]), np.hstack(states[1:])
        return np.where(bits, 0, on), np.where(bits, on, DIE - on)

    def _particles(self, rows: Bits, rolls: Indices) -> tuple[list[Bits], Array]:
        """Make the particles' hidden states, and their log p / q with shape (n_rows, n_particles)."""
        shifted = ((rolls[:, None] + self.shifts) & (DIE - 1)).reshape(len(rows) * self.n_particles, -1)
        states, log_weights = [rows.repeat(self.n_particles, axis=0)], np.zeros(len(shifted), np.int64)
        for depth, faces in enumerate(np.split(shifted, np.cumsum(self.network.hidden_sizes[:-1], dtype=int), axis=1)):
            on = self._sides_on(depth, states[-1]) if depth else self._sides_on(0, rows).repeat(self.n_particles, 0)
            states.append((faces < on).view(np.uint8))
            log_weights += self.costs[np.where(states[-1], on, DIE - on)].sum(axis=1)
        log_weights -= sum(layer.cost(inputs, outputs) for layer, inputs, outputs in self.network.links(states))
        return states[1:], log_weights.reshape(len(rows), -1)


Posterior: TypeAlias = OneParticle | CoupledParticles


def posterior_for(network: IntegerNetwork, n_particles: int) -> Posterior:
    return OneParticle(network) if n_particles == 1 else CoupledParticles(network, n_particles)


def blocks(posterior: Posterior, n_rows: int) -> Iterator[slice]:
    """Divide the rows into blocks that start small, since the first rows have few bits to draw from."""
    n_units = sum(len(layer.bias) for layer in posterior.network.generative)
    first, most = 0, max(1, min(MOST_ROWS, MOST_STATES // (n_units * posterior.n_particles)))
    while first < n_rows:
        yield slice(first, first := min(first + min(1 + first // posterior.rows_behind_a_row, most), n_rows))


def send(stack: Stack, posterior: Posterior, rows: Bits) -> None:
    for layer, inputs, outputs in posterior.network.links(posterior.draw(stack, rows)):
        stack.push_layer(layer, inputs, outputs)


def receive(stack: Stack, posterior: Posterior, n_rows: int) -> Bits:
    states = [np.empty((n_rows, 0), np.uint8)]
    for layer in reversed(posterior.network.generative):
        states.insert(0, stack.pop_layer(layer, states[0]))
    posterior.undraw(stack, states[:-1])
    return states[0]
