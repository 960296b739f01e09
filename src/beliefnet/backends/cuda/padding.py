"""Matrices as the kernels read them: each row padded to a multiple of 16, so that loads are aligned and wide."""

import numpy as np
import torch
from torch import Tensor

from beliefnet.arrays import Array, Mask

ALIGNMENT = 16
LARGEST_WEIGHT = 60_000.0  # float16 ends at 65,504


def cdiv(size: int, part: int) -> int:
    return -(-size // part)


def padded_size(n_units: int) -> int:
    return cdiv(n_units, ALIGNMENT) * ALIGNMENT


def blank(n_rows: int, n_units: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Allocate rows for a kernel to fill, padding and all."""
    return torch.empty((n_rows, padded_size(n_units)), dtype=dtype, device=device)[:, :n_units]


def zeros(n_rows: int, n_units: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.zeros((n_rows, padded_size(n_units)), dtype=dtype, device=device)[:, :n_units]


def padded_copy(rows: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return zeros(len(rows), rows.shape[1], dtype or rows.dtype, rows.device).copy_(rows)


def padded(rows: Tensor) -> Tensor:
    """The rows themselves if they are laid out so. Their padding may hold any finite numbers."""
    width, first = padded_size(rows.shape[1]), rows.storage_offset()
    inside = (first + len(rows) * width) * rows.element_size() <= rows.untyped_storage().nbytes()
    return rows if rows.stride() == (width, 1) and first % ALIGNMENT == 0 and inside else padded_copy(rows)


class SplitWeights:
    """The float32 master, and the same as the sum of two float16 matrices, which tensor cores multiply exactly."""

    def __init__(self, matrix: Array, mask: Mask | None, device: torch.device) -> None:
        if np.abs(matrix).max(initial=0) > LARGEST_WEIGHT:
            raise ValueError(f'A GPU holds weights of up to {LARGEST_WEIGHT:g} in size. Use device="cpu".')
        self.shape = matrix.shape

        def placed(values: Array, dtype: torch.dtype) -> Tensor:
            whole = torch.zeros(tuple(map(padded_size, self.shape)), dtype=dtype, device=device)
            whole[: self.shape[0], : self.shape[1]] = torch.from_numpy(np.array(values, order="C")).to(device)
            return whole

        self.master = placed(matrix if mask is None else matrix * mask, torch.float32)
        self.mask = None if mask is None else placed(mask, torch.uint8)
        self.rounded = self.master.half()
        self.remainder = (self.master - self.rounded).half()
