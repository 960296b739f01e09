"""A progress bar for each stage of a fit, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from beliefnet.ranks import current_ranks
from beliefnet.tables.encoding import Encoding
from beliefnet.training.callbacks import Progress
from beliefnet.wording import plural

NAMES_SHOWN = 50


def _as_runs(names: list[Any]) -> list[str]:
    """Positions that follow each other as one."""
    if not all(isinstance(name, int) for name in names):
        return list(map(repr, names))
    runs = [[name for _, name in run] for _, run in groupby(enumerate(names), lambda pair: pair[1] - pair[0])]
    return [text for run in runs for text in (map(str, run) if len(run) < 4 else [f"{run[0]} to {run[-1]}"])]


def describe_columns(encoding: Encoding) -> str:
    """A line for each kind of unit."""
    names, kinds, lines = encoding.form.names or range(encoding.n_columns), encoding.kinds(), []
    for kind in dict.fromkeys(kinds):
        own = _as_runs([name for name, other in zip(names, kinds, strict=True) if other == kind])
        more = f" and {len(own) - NAMES_SHOWN:,} more" if len(own) > NAMES_SHOWN else ""
        noun = "columns" if kinds.count(kind) > 1 else "column"
        lines.append(f"{kind} units for the {noun} {', '.join(own[:NAMES_SHOWN])}{more}")
    return "\n".join(lines)


def describe_choices(chosen: dict[str, Any], n_trials: int) -> str:
    settings = (
        f"{name}={value:.2g}" if isinstance(value, float) else f"{name}={value}" for name, value in chosen.items()
    )
    after = f", after {plural(n_trials, 'trial')}" if n_trials else ""
    return f"Chose {', '.join(settings)}{after}." if chosen else ""


def say(text: str) -> None:
    if text and current_ranks().rank == 0:
        print(text, file=sys.stderr)


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress]:
    """One for each name that is reported."""
    if not shown or current_ranks().rank > 0:
        yield lambda name, done, total: None
        return

    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID, TimeElapsedColumn

    columns: tuple[Any, ...] = *Bars.get_default_columns(), "left,", TimeElapsedColumn(), "spent"
    tasks: dict[str, TaskID] = {}
    with Bars(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False) as progress:

        def report(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name, total=total)
            elif done == 0:  # another trial, or a fresh start with tempering
                progress.reset(tasks[name], total=total)
            progress.update(tasks[name], completed=done)

        yield report
