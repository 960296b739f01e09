"""Kernels for groups of units of which one is on."""

import math

import numpy as np

from beliefnet.backends.cpu.bernoulli import LANES, LOG2_E, exp2
from beliefnet.backends.cpu.threads import parallel
from beliefnet.backends.cpu.vectors import load_clipped, store_clipped
from beliefnet.backends.primitives import Array

ROWS_PER_TASK = 8


@parallel
def softmax(task: int, thread: int, field: Array, edges: Array, probabilities: Array, log_totals: Array) -> None:
    """The exponentials are taken along the whole row, since a group is often narrower than a vector."""
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(field))):
        values, result = field[row], probabilities[row]
        for group in range(len(edges) - 1):
            first, end = np.uint64(edges[group]), np.uint64(edges[group + 1])
            largest = values[first]
            for unit in range(first, end):
                largest = values[unit] if values[unit] > largest else largest
            for unit in range(first, end):
                result[unit] = values[unit] - largest
            log_totals[row, group] = largest
        for start in range(0, len(result), LANES):
            store_clipped(result, (start,), exp2(max(load_clipped(result, (start,), LANES) * LOG2_E, -100)))
        for group in range(len(edges) - 1):
            first, end = np.uint64(edges[group]), np.uint64(edges[group + 1])
            total = 0.0
            for unit in range(first, end):
                total += result[unit]
            share = np.float32(1 / total)
            for unit in range(first, end):
                result[unit] *= share
            log_totals[row, group] += math.log(np.float32(total))


@parallel
def choose(task: int, thread: int, probabilities: Array, edges: Array, uniform: Array, states: Array) -> None:
    """Sets one bit of each group in `states`, which must be all off."""
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(states))):
        for group in range(len(edges) - 1):
            chosen, total = np.uint64(edges[group]), np.float32(0)
            for unit in range(chosen, np.uint64(edges[group + 1] - 1)):
                total += probabilities[row, unit]
                chosen += np.uint64(total <= uniform[row, group])
            states[row, chosen] = 1
