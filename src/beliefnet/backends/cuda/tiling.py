"""How the kernels divide their work. The shapes come from trials on Hopper cards, but for the update of many rows."""

N_PROCESSORS = 128  # roughly: a grid with fewer programs leaves some idle
FEW_ROWS = 256  # of a gradient: each tile weighs their errors for itself


def for_field(n_rows: int, n_units: int, n_inputs: int, wide: bool, totals: bool) -> dict[str, int]:
    """Small tiles for the least latency, large ones for the least traffic.

    `wide` operands take twice the space, and `totals` allow 64 units at most.
    """
    cells = n_rows * n_units
    if cells < 32 * 64 * N_PROCESSORS:
        rows, units, depth, stages = 16, 32, 64, 6
    elif (wide or n_inputs < 256) and cells >= 256 * 128 * N_PROCESSORS:
        rows, units, depth, stages = 128, 64, 32, 3
    elif totals or wide or n_inputs < 256 or cells < 2 * 64 * 128 * N_PROCESSORS:
        rows, units, depth, stages = 64, 64, 32 if wide or n_inputs < 256 else 64, 3 if wide else 4
    else:
        rows, units, depth, stages = 64, 128, 64, 3
    return {"ROWS": rows, "UNITS": units, "DEPTH": depth, "span": 1, "num_warps": 4, "num_stages": stages}


def for_update(n_rows: int) -> dict[str, int]:
    sources, units, depth, warps, stages = (64, 32, 128, 4, 1) if n_rows <= FEW_ROWS else (64, 64, 64, 4, 4)
    return {"SOURCES": sources, "UNITS": units, "DEPTH": depth, "num_warps": warps, "num_stages": stages}
