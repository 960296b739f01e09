"""How the kernels divide their work. The shapes come from trials on Hopper cards, but for the update of many rows."""

from typing import NamedTuple

import torch

N_PROCESSORS = 128  # roughly: a grid with fewer programs leaves some idle
FEW_ROWS = 256  # of a gradient: each tile weighs their errors for itself
SHARE_FOR_OPERANDS = 0.55  # of the shared memory; Triton needs more to rearrange tiles


class Card(NamedTuple):
    capability: tuple[int, int]
    shared_memory: int  # the most that one program can have, in bytes

    def pipeline(self, depth: int, stages: int, bytes_per_step: int) -> dict[str, int]:
        """So many stages of that depth, or as near as fits: a step of a sum loads so many bytes."""
        room = int(SHARE_FOR_OPERANDS * self.shared_memory) // bytes_per_step
        while depth * min(stages, 2) > room:
            depth //= 2
        return {"DEPTH": depth, "num_stages": min(stages, room // depth)}


def card_of(device: torch.device) -> Card:
    """The interpreter stands in for the smallest."""
    if device.type != "cuda":
        return Card((8, 6), 101_376)
    card = torch.cuda.get_device_properties(device)
    return Card((card.major, card.minor), card.shared_memory_per_block_optin)


def for_field(n_rows: int, n_units: int, n_inputs: int, wide: bool, totals: bool, card: Card) -> dict[str, int]:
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
    pipeline = card.pipeline(depth, stages, (rows + units) * (4 if wide else 2))
    return {"ROWS": rows, "UNITS": units, "num_warps": 4} | pipeline


def for_update(n_rows: int, item_size: int, card: Card) -> dict[str, int]:
    sources, units, depth, warps, stages = (64, 32, 128, 4, 1) if n_rows <= FEW_ROWS else (64, 64, 64, 4, 4)
    pipeline = card.pipeline(depth, stages, (sources + units) * item_size)
    return {"SOURCES": sources, "UNITS": units, "num_warps": warps} | pipeline
