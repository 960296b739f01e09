"""The kernel for a field that lies between two others."""

import numpy as np

from beliefnet.arrays import Doubles, Floats, States
from beliefnet.backends.cpu.bernoulli import floats, patch
from beliefnet.jit import LANES, parallel
from beliefnet.jit.functions import shared_row
from beliefnet.jit.vectors import convert, full, lane_sum, load_clipped, store_clipped


@parallel
def blend(task: int, thread: int, field: Floats, base: Floats, share: Floats, states: States, totals: Doubles) -> None:
    """In place. The share is one number. Without states, the totals are zero."""
    band, rows, starts = patch(task, *field.shape)
    for row in rows:
        total, base_row = full(LANES, np.float32(0)), shared_row(row, len(base), len(field))
        for start in starts:
            origin = load_clipped(base, (base_row, start), LANES)
            gap = load_clipped(field, (row, start), LANES) - origin
            store_clipped(field, (row, start), origin + gap * share[0])
            if len(states):
                total += gap * floats(states, row, start)
        totals[band, row] = lane_sum(convert(total, np.float64))
