"""The processes of a torchrun job, on torch.distributed. Outside one there is a single rank, and no PyTorch."""

import atexit
import multiprocessing
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from beliefnet.arrays import Array

Value = TypeVar("Value")


class Ranks:
    """Every rank must make the same calls in the same order."""

    def __init__(self, group: Any = None) -> None:
        self._group = group
        self.rank: int = group.get_rank() if group else 0
        self.size: int = group.get_world_size() if group else 1

    @property
    def average(self) -> Callable[[Array], None] | None:
        """A function that replaces an array or a tensor by its mean over the ranks, if there are several."""
        return self._average if self.size > 1 else None

    def _average(self, array: Array) -> None:
        tensor = sys.modules["torch"].as_tensor(array)  # the same memory
        self._group.all_reduce(tensor)
        tensor /= self.size

    def share(self, n_items: int) -> slice:
        """Give the places in a list that fall to this rank."""
        return slice(self.rank * n_items // self.size, (self.rank + 1) * n_items // self.size)

    def gather(self, value: Value) -> list[Value]:
        """Collect each rank's value. No rank goes on before all have come here."""
        values = [value] * self.size
        if self.size > 1:
            self._group.all_gather_object(values, value)
        return values

    def join(self, share: Array | None) -> Array:
        """The whole of which each rank has its `share`, or None for an empty one."""
        shares = [part for part in self.gather(share) if part is not None]
        return np.concat(shares) if len(shares) > 1 else shares[0]

    def check_same(self, what: str, value: Any) -> None:
        if any(other != value for other in self.gather(value)):
            raise ValueError(f"The ranks were given different {what}. Give each the same: they share out the work.")


def current_ranks() -> Ranks:
    """The default process group if there is one, started here if torchrun's variables ask for it."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys()
    if launched and multiprocessing.parent_process() is None:  # a worker inherits the variables, but is no rank
        import torch

        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
            atexit.register(_leave, torch.distributed)
    group = sys.modules.get("torch.distributed")
    return Ranks(group if group and group.is_available() and group.is_initialized() else None)


def _leave(group: Any) -> None:
    if group.is_initialized():
        group.destroy_process_group()
