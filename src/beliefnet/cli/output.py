"""Where results go: to standard output or a file, and never over an input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from beliefnet.files.writing import check_writable, write_table
from beliefnet.storage import is_stream, replacing, writable


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Before the work, so that none is wasted."""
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


def write(output: Path | None, table: Any, *, as_json: bool = False) -> None:
    with opened(output) as file:
        name = output.name if output else ""
        write_table(file, table, "out.json" if as_json and "." not in name else name)
