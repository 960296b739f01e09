"""Jobs that could not fit in memory are refused before they begin."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from beliefnet.models.architecture import Architecture
from beliefnet.wording import plural

MOST_WEIGHTS = 2**31  # 8 GB, and several times that in training
# The master copy, Adam's moments, the rounded copies, and what is made on the way in and out.
BYTES_FOR_A_WEIGHT, BYTES_FOR_A_STATE, BYTES_FOR_A_CELL = 32, 16, 8
NARROWEST_STORED = 32  # the kernels pad a narrow layer


def machine_memory() -> int:
    """Find how many bytes of memory there are. A container may have less than its machine."""
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def check_memory(n_bytes: int, job: str, cure: str) -> None:
    if n_bytes > 2**28 and n_bytes > (total := machine_memory()):
        raise ValueError(
            f"{job} would take about {n_bytes / 2**30:,.0f} GB of memory, and there are {total / 2**30:,.0f}. {cure}"
        )


def check_weights(sizes: Sequence[int]) -> None:
    if (n_weights := sum(below * above for below, above in pairwise(sizes))) > MOST_WEIGHTS:
        raise ValueError(
            f"Layers of {', '.join(map(str, sizes))} units need {n_weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
            "Use smaller hidden layers."
        )


def check_training(architecture: Architecture, settings: Mapping[str, Any], n_rows: int) -> None:
    """Refuse a fit that is too large for the host. A GPU holds most of its fit, and raises an error itself."""
    sizes = architecture.sizes
    stored = [below * above for below, above in pairwise(max(size, NARROWEST_STORED) for size in sizes)]
    n_weights = 2 * sum(stored) - stored[-1] * architecture.has_rbm
    if settings.get("lateral") is True:
        n_weights += (sizes[0] if architecture.n_directed else len(architecture.visible.finest_spreads)) ** 2
    is_here, layers = settings["device"] == "cpu", f"Training layers of {', '.join(map(str, sizes))} units"
    cure = "Use smaller hidden layers" + (", or lateral=False." if settings.get("lateral") is True else ".")
    check_memory(n_weights * BYTES_FOR_A_WEIGHT // (1 if is_here else 3), layers, cure)
    n_states = max(settings["batch_size"], min(settings["batch_size"], n_rows) * settings.get("n_particles", 1))
    check_memory(is_here * int(n_states) * sum(sizes) * BYTES_FOR_A_STATE, layers, "Lower batch_size or n_particles.")


def check_rows(n_rows: int, n_columns: int, *, are_bits: bool) -> None:
    n_bytes = 2 * n_rows * (n_columns * (1 if are_bits else BYTES_FOR_A_CELL) + BYTES_FOR_A_CELL)
    check_memory(n_bytes, plural(n_rows, "row"), "Ask for fewer at a time.")
