"""BLAS's threads go on spinning after a product, and so halve the speed of the kernels that run between products."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_turn = threading.Lock()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """The limit is the whole process's, so only the first caller sets it, and then restores it."""
    if not _turn.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _turn.release()
