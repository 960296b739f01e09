"""The hidden layers that "auto" gives a table."""

import math

from beliefnet.models.mixed import Layout

NARROWEST, WIDEST, WIDEST_DIRECTED, WIDEST_TOP = 64, 500, 256, 2_000
UNITS_FOR_A_GAUSSIAN = 4


def rbm_width(layout: Layout, n_rows: int) -> int:
    return _width(4, layout, n_rows, WIDEST)


def dbn_widths(layout: Layout, n_rows: int) -> tuple[int, ...]:
    """Only a wide table with many rows can fill a wide top layer."""
    first = _width(2, layout, n_rows, WIDEST)
    return first, int(max(first, min(n_rows // 25, 3 * layout.n_units, WIDEST_TOP)))


def helmholtz_widths(layout: Layout, n_rows: int) -> tuple[int, ...]:
    first = _width(1.5, layout, n_rows, WIDEST_DIRECTED)
    return first, first // 3, first // 12


def _width(per_unit: float, layout: Layout, n_rows: int, most: int) -> int:
    """In whole tiles of the kernels. It takes several bits to make one number."""
    n_units = layout.n_discrete_units + UNITS_FOR_A_GAUSSIAN * len(layout.finest_spreads)
    return min(NARROWEST * math.ceil(max(per_unit * n_units, math.sqrt(n_rows)) / NARROWEST), most)
