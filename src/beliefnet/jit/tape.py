"""A step as a list of kernels with their arguments, which compiled code goes through as often as it is asked to.

Recording runs no kernel and changes no array, so one that raises an error leaves nothing to undo. NumPy's part of a
step is kept as calls into fixed memory, between the runs of kernels.
"""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.arrays import Array, Indices
from beliefnet.jit.arena import aligned_zeros
from beliefnet.jit.branches import Call, deal, work_of
from beliefnet.jit.player import play, play_branches
from beliefnet.jit.threads import N_THREADS, recording, team_for
from beliefnet.jit.tracing import Traced, TracedNumPy

MOST_WORDS = 512  # in the arguments of a kernel
NOTHING = np.empty((0, 3), np.int64)


class _Pool:
    """The blocks of memory that are free in one branch of a step."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []

    def take(self, n_bytes: int) -> Array | None:
        """The last one to be freed is the likeliest to be in the cache."""
        places = [place for place, block in enumerate(self.blocks) if n_bytes <= len(block) <= 4 * n_bytes]
        return self.blocks.pop(places[-1]) if places else None


class _Lease:
    """An array and its views share one. When the last of them is gone, later arrays may have their memory."""

    def __init__(self, pool: _Pool, block: Array) -> None:
        self.pool, self.block = pool, block

    def __del__(self) -> None:
        self.pool.blocks.append(self.block)


class Tape:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self.n_bytes, self._most_work = most_bytes, 0, 0
        self._entries: list[Call | Callable[[], object]] = []  # the second are NumPy's
        self._memory: list[Array] = []
        self._pool = _Pool()
        self._form = np.zeros(2 + MOST_WORDS, np.int64)
        self._borrowed: dict[int, Array] = {}
        self._assumed: dict[int, int] = {}
        self._unsettled: set[int] = set()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        recording.tape, recording.xp = self, TracedNumPy()
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            recording.tape, recording.xp = None, np

    @contextmanager
    def paused(self) -> Iterator[Callable[[Any], Any]]:
        """Kernels run meanwhile, on arguments that go through the function which this gives."""
        recording.tape = None
        try:
            yield partial(self.untraced, aliased=False)
        finally:
            recording.tape = self

    def empty(self, shape: int | tuple[int, ...], dtype: Any, strides: tuple[int, ...] | None = None) -> Traced:
        n_bytes = max(1, (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize)
        if (block := self._pool.take(n_bytes)) is None:
            self.n_bytes += n_bytes
            if self.n_bytes > self.most_bytes:
                raise MemoryError("The step's arrays are too large to keep.")
            self._memory.append(block := aligned_zeros((n_bytes,), np.uint8))
        return Traced(np.ndarray(shape, dtype, block, strides=strides), _Lease(self._pool, block))

    def untraced(self, value: Any, aliased: bool = True) -> Any:
        """With the arrays that a replay will use. One from outside is borrowed: its alias does not keep it alive."""
        kind = type(value)
        if kind is Traced:
            return value.array
        if kind is tuple or kind is list:
            return kind([self.untraced(each, aliased) for each in value])
        if kind is np.ndarray and value.size:
            owner = value
            while type(owner.base) is np.ndarray:
                owner = owner.base
            self._borrowed[id(owner)] = owner
            return np.asarray(SimpleNamespace(__array_interface__=value.__array_interface__)) if aliased else value
        if kind is not np.ndarray and isinstance(value, np.ndarray | np.floating | tuple):
            raise NotImplementedError("This may have been read from an array that changes.")
        return value

    def note(self, launch: Callable[..., int], n_tasks: int, work: int, arguments: tuple[Any, ...]) -> None:
        n_words = -(-launch(self._form, n_tasks, work, *self.untraced(arguments, aliased=False)) // 8)
        assert n_words <= MOST_WORDS
        self._memory.append(words := self._form[2 : 2 + n_words].copy())
        self._entries.append((int(self._form[1]), address(words), n_tasks, work))
        self._most_work = max(self._most_work, work)

    def defer(self, call: Callable[[], object]) -> None:
        self._entries.append(call)

    def copy(self, target: Traced, source: Traced) -> None:
        if (target.shape, target.dtype, True) != (source.shape, source.dtype, source.flags.c_contiguous):
            raise NotImplementedError("Only bytes are copied.")
        self._entries.append((0, address(target.array), address(source.array), source.array.nbytes))

    def assume(self, words: Array, index: int) -> None:
        """The step took its course by this entry, of eight bytes. A replay stops before a step for which it differs."""
        if id(words) in self._unsettled:
            raise NotImplementedError("The step's course depends on its own results.")
        self._assumed[address(self.untraced(words, aliased=False)) + 8 * index] = int(words.view(np.int64)[index])

    def unsettle(self, words: Array) -> None:
        """The step may have changed them, so it can assume no more of them."""
        self._unsettled.add(id(words))

    def together(self, works: Sequence[Callable[[], Any]]) -> list[Any]:
        """Record calls that do not depend on each other. Each may get a thread, and so has memory of its own."""
        if N_THREADS == 1 or len(works) == 1:
            return [work() for work in works]
        entries, parent, results, branches, pools = self._entries, self._pool, [], [], [_Pool() for _ in works]
        for work, pool in zip(works, pools, strict=True):
            self._entries, self._pool = [], pool
            results.append(work())
            branches.append(self._entries)
        self._entries, self._pool = entries, parent
        for pool in pools:  # from here on, what a branch frees is anyone's
            parent.blocks += pool.blocks
            pool.blocks = parent.blocks
        if shares := deal(branches, N_THREADS):
            calls, edges = np.array([*chain(*shares)], np.int64), np.cumsum([0, *map(len, shares)])
            self._memory += [calls, edges]
            play_branches(len(shares), sum(map(work_of, shares)), team_for(0), calls, edges)
        else:
            entries += chain(*branches)
        return results

    def finish(self, clock: Indices) -> "Player":
        runs: list[Any] = []
        for are_kernels, entries in groupby(self._entries, lambda entry: isinstance(entry, tuple)):
            group = list(entries)
            runs += [np.array(group, np.int64)] if are_kernels else group
        first = runs.pop(0) if runs and isinstance(runs[0], np.ndarray) else np.empty((0, 4), np.int64)
        team, assumed = team_for(0), np.array([*self._assumed.items()], np.int64).reshape(-1, 2)
        rest = [
            partial(play, team, run, 1, assumed[:0], NOTHING) if isinstance(run, np.ndarray) else run for run in runs
        ]
        borrowed = [*map(weakref.ref, self._borrowed.values())]
        self._borrowed.clear()
        return Player(first, rest, assumed, clock, self._most_work, borrowed, self._memory)


class Player(NamedTuple):
    """A finished tape. For the first four, see `play`."""

    first: Indices
    rest: list[Callable[[], object]]
    assumed: Indices
    clock: Indices
    work: int  # of the largest kernel
    borrowed: list[weakref.ref[Array]]
    memory: list[Array]

    def play(self, n_steps: int) -> int:
        """How many of the steps it could take.

        It takes none if a borrowed array is gone. That was replaced since, or else it was worked out off the tape.
        """
        borrowed = [reference() for reference in self.borrowed]
        if NoneType in map(type, borrowed):
            return 0
        if not self.rest:
            return int(play(team_for(self.work), self.first, n_steps, self.assumed, self.clock))
        for done in range(n_steps):
            if not play(team_for(self.work), self.first, 1, self.assumed, self.clock):
                return done
            for run in self.rest:
                run()
        return n_steps


def address(array: Array) -> int:
    return array.ctypes.data
