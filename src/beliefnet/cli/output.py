"""Where results go: to standard output or a file, and never over an input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from beliefnet.io.storage import is_stream, replacing, writable
from beliefnet.io.writing import check_writable


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is bound to fail, before any work is spent on it."""
    if output is None or str(output) == "-" or is_stream(output):
        return
    target = writable(output)
    check_writable(output.name)
    for path in filter(None, inputs):
        path = Path("/dev/stdin") if str(path) == "-" else path
        if target == path.resolve() or (target.exists() and path.exists() and target.samefile(path)):
            raise ValueError(f"{output} is also an input, and would be overwritten. Choose another output.")


@contextmanager
def opened(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None or str(output) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            yield file
