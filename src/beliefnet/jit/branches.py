"""Whether threads should each take whole branches of a step, or share each of its kernels."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TypeAlias

from beliefnet.jit.threads import WORK_PER_THREAD

HELPERS_WORTH = 0.6  # of a core, inside one kernel: a helper must fetch what the other cores have just written

Call: TypeAlias = tuple[int, int, int, int]  # as `play` reads it


def work_of(calls: Iterable[Call]) -> int:
    return sum(work for function, _, _, work in calls if function)


def deal(branches: Sequence[Sequence[Any]], n_threads: int) -> list[list[Call]]:
    """The calls of each thread; or no lists, if a branch needs Python or sharing each kernel would be faster."""
    if not all(isinstance(entry, tuple) for entry in chain(*branches)):
        return []
    shares: list[list[Call]] = [[] for _ in range(min(n_threads, len(branches)))]
    for branch in sorted(branches, key=work_of, reverse=True):
        min(shares, key=work_of).extend(branch)
    one_by_one = sum(_shared(work_of([call]), n_threads) for call in chain(*branches))
    return shares if max(map(work_of, shares)) + WORK_PER_THREAD < one_by_one else []


def _shared(work: int, n_threads: int) -> float:
    n_helpers = min(n_threads, max(work // WORK_PER_THREAD, 1)) - 1
    return work / (1 + HELPERS_WORTH * n_helpers)
