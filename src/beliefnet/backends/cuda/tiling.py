"""How the kernels divide their work. The shapes are the fastest of those tried on an H100."""

from typing import Any

N_PROCESSORS = 128  # roughly: a grid with fewer programs leaves some idle


def for_field(n_rows: int, n_units: int, n_inputs: int, wide: bool) -> dict[str, Any]:
    """Small tiles for the least latency, large ones for the least traffic. `wide` operands take twice the space."""
    cells = n_rows * n_units
    if cells < 32 * 64 * N_PROCESSORS:
        rows, units, depth, warps, stages = 16, 32, 128, 4, 4
    elif cells < 128 * 128 * N_PROCESSORS:
        rows, units, depth, warps, stages = 64, 64, 64, 4, 4
    else:
        rows, units, depth, warps, stages = 128, 64, 64, 4, 3
    return {"ROWS": rows, "UNITS": units, "DEPTH": depth >> wide, "num_warps": warps, "num_stages": stages}


def for_update(n_rows: int, n_inputs: int, n_units: int) -> dict[str, Any]:
    sources, units, depth, warps, stages = 64, 32, 64, 4, 3
    return {"SOURCES": sources, "UNITS": units, "DEPTH": depth, "num_warps": warps, "num_stages": stages}
