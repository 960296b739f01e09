"""Run a kernel's tasks on all cores, safely under other threads and after a fork.

Numba's own `prange` is neither. Here the caller posts a job on a shared board and starts on it.
Helper threads that are awake join in, and everyone takes over what others have not begun. So the
caller never waits for a helper to arrive, and one that finds the board taken just works alone.
"""

import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

import joblib
import numba
import numpy as np
from numpy.typing import NDArray

from beliefnet.jit import native
from beliefnet.jit.cache import KernelCache
from beliefnet.jit.compilers import KernelCompiler
from beliefnet.jit.native import atomic_add, atomic_read, atomic_swap, call_task, yield_processor

Board: TypeAlias = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., object])
Arguments = ParamSpec("Arguments")
Kernel: TypeAlias = Callable[Concatenate[int, int, Arguments], int | None]
Bound: TypeAlias = tuple[int, int, int]  # a job with its arguments: see `native.binder`

_RANKS_HERE = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # torchrun's processes share the cores
N_THREADS = max(1, min(numba.config.NUMBA_NUM_THREADS, joblib.cpu_count() // _RANKS_HERE))
WORK_PER_THREAD = 5_000  # in cycles, roughly; below this, sharing costs more than it saves
PATIENCE = 2_000  # yields before an idle helper sleeps: about a millisecond, longer than Python's pauses

# The board's words. Those that different threads write lie a cache line apart.
LINE = 16
SIZE, TAKEN, INSIDE, OPEN_JOB, NEXT_TASK = range(0, 5 * LINE, LINE)
N_JOBS, FUNCTION, ARGUMENTS, N_TASKS, N_SHARES = range(OPEN_JOB + 1, OPEN_JOB + 6)

# Kernels never allocate. Without reference counts, threads do not fight over them.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
inlined: Callable[[Function], Function] = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
pasted: Callable[[Function], Function] = numba.njit(
    inline="always", **_OPTIONS
)  # if it returns a slice; slow to compile
called: Callable[[Function], Function] = numba.njit(no_cpython_wrapper=True, **_OPTIONS)  # for large ones that recur


def serial(function: Callable[..., object]) -> Any:
    """Compile a function that Python calls, and keep the result on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


@inlined
def _work(board: Board, thread: int) -> None:
    """Do this thread's share first, so that it meets the same weights in its cache at every step."""
    n_tasks, n_shares = board[N_TASKS], board[N_SHARES]
    for offset in range(n_shares):
        share = (thread + offset) % n_shares
        while True:
            task = atomic_add(board, NEXT_TASK + share * LINE, 1)
            if task >= (share + 1) * n_tasks // n_shares:
                break
            call_task(board[FUNCTION], board[ARGUMENTS], task, thread)


@called
def lead(board: Board, n_tasks: int, work: int, bound: Bound) -> int:
    """Run all the tasks of a `job`, with whichever helpers join in. A lone task may have a result."""
    (function, arguments, _), n_shares = bound, min(board[SIZE], n_tasks, work // WORK_PER_THREAD)
    if n_shares <= 1 or atomic_swap(board, TAKEN, 1):
        result = 0
        for task in range(n_tasks):
            result = call_task(function, arguments, task, 0)
        return result
    board[FUNCTION], board[ARGUMENTS], board[N_TASKS], board[N_SHARES] = function, arguments, n_tasks, n_shares
    for share in range(n_shares):
        board[NEXT_TASK + share * LINE] = share * n_tasks // n_shares
    board[N_JOBS] += 1
    atomic_swap(board, OPEN_JOB, board[N_JOBS])
    _work(board, 0)
    atomic_swap(board, OPEN_JOB, 0)
    while atomic_read(board, INSIDE):
        yield_processor()
    atomic_swap(board, TAKEN, 0)
    return 0


@serial
def _help(board: Board, thread: int) -> None:
    last_job, idle = 0, 0
    while idle < PATIENCE:
        job = atomic_read(board, OPEN_JOB)
        if job == 0 or job == last_job:
            idle += 1
            yield_processor()
            continue
        atomic_add(board, INSIDE, 1)
        if atomic_read(board, OPEN_JOB) == job and thread < board[N_SHARES]:  # still open, so its leader will wait
            _work(board, thread)
            idle = 0
        atomic_add(board, INSIDE, -1)
        last_job = job


class _Team:
    def __init__(self) -> None:
        self.board = np.empty(NEXT_TASK + N_THREADS * LINE, np.int64)
        self.reset()

    def reset(self) -> None:
        self.board[:] = 0  # in place, since tapes hold its address
        self.board[SIZE] = N_THREADS  # not a constant of the kernels, which are cached
        self.wanted = threading.Event()
        self.unstarted = iter(range(1, N_THREADS))

    def wake(self) -> None:
        for thread in self.unstarted:
            _help.compile((numba.int64[::1], numba.int64))  # here, so that no helper holds Numba's lock at a fork
            threading.Thread(target=self._serve, args=(thread,), name="beliefnet", daemon=True).start()
        self.wanted.set()

    def _serve(self, thread: int) -> None:
        while self.wanted.wait():
            _help(self.board, thread)
            self.wanted.clear()


_team = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.reset)


def team_for(work: int) -> Board:
    """The board on which to post jobs of this rough cost in cycles, with the helpers awake if they would pay."""
    if work >= 2 * WORK_PER_THREAD and N_THREADS > 1 and not _team.wanted.is_set():
        _team.wake()
    return _team.board


def job(kernel: Kernel[...]) -> Callable[[tuple[object, ...]], Bound]:
    """For compiled code: `lead(team, n_tasks, work, job(kernel)(arguments))` runs `kernel(task, thread, *arguments)`.

    `work` is the job's rough cost in cycles. `thread` may pick scratch memory, never a result.
    """
    return native.binder(inlined(kernel))


class _Recording(threading.local):
    tape: Any = None  # while there is one, this thread's kernels go on it and do not run
    xp: Any = np  # or the tape's stand-in


recording = _Recording()


def _launch(board: Board, n_tasks: int, work: int, *arguments: object) -> int:
    """A board without threads only takes the job down, from its second word on. The result is then a size in bytes."""
    bound = bind(arguments)  # type: ignore[name-defined]  # noqa: F821
    if board[SIZE]:
        return lead(board, n_tasks, work, bound)
    board[1] = bound[0]
    native.copy_bytes(native.address_of(board, 2), bound[1], min(bound[2], 8 * (len(board) - 2)))
    return bound[2]  # type: ignore[no-any-return]


def parallel(kernel: Kernel[Arguments]) -> Kernel[Arguments]:
    """Make a kernel a `job` that Python can call, as `run(n_tasks, work, *arguments)`."""
    # A copy of _launch with its own `bind`, under the kernel's name, by which the cache finds its source.
    copy = FunctionType(_launch.__code__, globals() | {"__name__": kernel.__module__, "bind": job(kernel)})
    copy.__qualname__ = f"launch_{kernel.__name__}"
    launch = serial(copy)

    def run(n_tasks: int, work: int, *arguments: object) -> Any:
        if recording.tape:
            return recording.tape.note(launch, n_tasks, work, arguments)
        return launch(team_for(work), n_tasks, work, *arguments)

    return cast(Kernel[Arguments], run)
