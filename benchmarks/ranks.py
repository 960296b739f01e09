"""Two ranks of one core each against one process of one core, on the same rows and the same total batch.

python benchmarks/ranks.py
"""

import os
import subprocess
import sys
import time

import numpy as np

CASES = [(100, 1), (100, 25), (2000, 1), (2000, 25)]  # rows on each rank, Gibbs sweeps
N_UPDATES, N_ROUNDS = 20, 3


def seconds_for_an_update():
    from beliefnet import RBM

    n_ranks, seconds = int(os.environ.get("WORLD_SIZE", "1")), []
    for batch_size, n_sweeps in CASES:
        rows = np.random.default_rng(0).random((2 * batch_size * N_UPDATES, 784), np.float32) < 0.13
        model = RBM(500, batch_size=2 * batch_size // n_ranks, gibbs_steps=n_sweeps).partial_fit(rows[: 2 * batch_size])
        began = time.perf_counter()
        model.partial_fit(rows)
        seconds.append((time.perf_counter() - began) / N_UPDATES)
    if os.environ.get("RANK", "0") == "0":
        print(*seconds)


def measure(*launcher):
    command, environment = [sys.executable, *launcher, __file__, "work"], os.environ | {"NUMBA_NUM_THREADS": "1"}
    return np.array(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL).split(), float)


if __name__ == "__main__" and sys.argv[1:]:
    seconds_for_an_update()
elif __name__ == "__main__":
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    alone, together = np.median([(measure(), measure(*torchrun)) for _ in range(N_ROUNDS)], axis=0)
    for (batch_size, n_sweeps), one, two in zip(CASES, alone, together, strict=True):
        print(f"{one / two:4.2f}x  {batch_size} rows, {n_sweeps} sweep(s): {one * 1e3:.1f} to {two * 1e3:.1f} ms")
