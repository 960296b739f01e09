"""The compiled side of a `Tape`."""

from beliefnet.arrays import Indices
from beliefnet.jit.native import copy_bytes, word_at
from beliefnet.jit.threads import Board, lead, serial


@serial
def play(team: Board, calls: Indices, n_steps: int, assumed: Indices, clock: Indices) -> int:
    """Take steps while each address that is `assumed` holds the word beside it, and return their number.

    A row of `calls` has a function's address, that of its arguments, its tasks and its work. Or it has zero, and the
    target, source and size of a copy.

    A row of the `clock` has a place, a stride and a target. Before a step the place moves on by the stride, and as many
    bytes are copied from there to the target, if there is one.
    """
    for done in range(n_steps):
        for row in range(len(assumed)):
            if word_at(assumed[row, 0]) != assumed[row, 1]:
                return done
        for row in range(len(clock)):
            clock[row, 0] += clock[row, 1]
            if clock[row, 2]:
                copy_bytes(clock[row, 2], clock[row, 0], clock[row, 1])
        for call in range(len(calls)):
            if calls[call, 0]:
                lead(team, calls[call, 2], calls[call, 3], (calls[call, 0], calls[call, 1], 0))
            else:
                copy_bytes(calls[call, 1], calls[call, 2], calls[call, 3])
    return n_steps
