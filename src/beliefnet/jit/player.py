"""The compiled side of a `Tape`."""

from beliefnet.arrays import Indices
from beliefnet.jit.native import copy_bytes, word_at
from beliefnet.jit.threads import Board, inlined, lead, parallel, serial


@inlined
def _run(team: Board, calls: Indices, first: int, end: int) -> None:
    """A row has a function's address, that of its arguments, its tasks and its work.

    Or it has zero, and the target, source and size of a copy.
    """
    for call in range(first, end):
        if calls[call, 0]:
            lead(team, calls[call, 2], calls[call, 3], (calls[call, 0], calls[call, 1], 0))
        else:
            copy_bytes(calls[call, 1], calls[call, 2], calls[call, 3])


@parallel
def play_branches(task: int, thread: int, team: Board, calls: Indices, edges: Indices) -> None:
    """The team is taken meanwhile, so each task's calls stay on one thread."""
    _run(team, calls, edges[task], edges[task + 1])


@serial
def play(team: Board, calls: Indices, n_steps: int, assumed: Indices, clock: Indices) -> int:
    """Take steps while each address that is `assumed` holds the word beside it, and return their number.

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
        _run(team, calls, 0, len(calls))
    return n_steps
