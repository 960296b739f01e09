"""A progress bar for each stage of a fit, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bars(shown: bool) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function to call with a stage's name, its steps so far and its steps in all."""
    if not shown:
        yield lambda name, done, total: None
        return

    from rich.console import Console
    from rich.progress import Progress, TaskID, TimeElapsedColumn

    columns: tuple[Any, ...] = *Progress.get_default_columns(), "left,", TimeElapsedColumn(), "spent"
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False) as progress:

        def report(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name, total=total)
            progress.update(tasks[name], completed=done)

        yield report
