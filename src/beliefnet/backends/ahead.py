"""Compile on two cores: while a first run compiles the kernels of training, another process caches those of scoring."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
from numba.core import event

from beliefnet.backends import backend_for, seeded_noise
from beliefnet.jit.threads import N_THREADS


class _FirstCompilation(event.Listener):
    def __init__(self, ending: ExitStack) -> None:
        self.ending, self.is_awaited = ending, N_THREADS > 1

    def on_start(self, _: event.Event) -> None:
        if self.is_awaited:
            self.is_awaited = False
            with suppress(OSError):  # this process compiles whatever it does not find
                process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL)
                self.ending.enter_context(process)
                self.ending.callback(process.kill)

    def on_end(self, _: event.Event) -> None:
        return


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The process starts only if a kernel is missing from the cache, and ends with this block at the latest."""
    with ExitStack() as ending, event.install_listener("numba:compile", _FirstCompilation(ending)):
        yield


def _score() -> None:
    """In the order in which a fit meets them."""
    backend, noise, bits, edges = backend_for("cpu"), seeded_noise(0), np.eye(2, dtype=np.uint8), np.array([0, 2])
    field = bits.astype(np.float32)
    backend.compare(field, bits)
    backend.field(bits, backend.weights(field, two_way=False), field[0], transposed=False, exact=True)
    backend.choose(field, edges, noise), backend.dot(bits, field), backend.softmax(field, edges)
    backend.blend(field, field, 0.5, bits), backend.binarize(field, noise), backend.errors(field, bits)


if __name__ == "__main__":
    _score()
