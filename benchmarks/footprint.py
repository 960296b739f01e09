"""Peak memory and start-up time, each in a process of its own. Linux only.

python benchmarks/footprint.py DATA/binarized_mnist.npz
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

PEAK = """
import resource, sys, numpy as np
from {module} import {estimator}
rows = np.load(sys.argv[1])["train"]
{estimator}({arguments}, batch_size=100, n_iter=1).fit(rows{conversion})
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
"""
FITS = [
    ("sklearn.neural_network", "BernoulliRBM", "500", ".astype(np.float32)"),
    ("beliefnet", "RBM", "500", ""),
    ("beliefnet", "DBN", "(500, 2000)", ""),
    ("beliefnet", "HelmholtzMachine", "(200, 200, 200)", ""),
]
START_UP = """
import time
began = time.perf_counter()
import numpy as np, numba, sklearn.base
imported = time.perf_counter()
from beliefnet import DBN, RBM, HelmholtzMachine

def use_everything():
    began, rows = time.perf_counter(), np.random.default_rng(0).random((100, 200))
    for model in RBM(100, n_iter=1), DBN((100, 100), n_iter=1), HelmholtzMachine((100, 50), n_iter=1):
        for table in rows, rows < 0.5:
            model.fit(table).evaluate(table[:5], n_temperatures=5, n_particles=5)
            model.transform(table), model.sample(n_steps=5)
    return time.perf_counter() - began

ours = time.perf_counter() - imported
print(imported - began, ours + use_everything() - use_everything())
"""


def measure(code, **environment):
    output = subprocess.check_output([sys.executable, "-c", code, *sys.argv[1:]], env=os.environ | environment)
    return [float(word) for word in output.split()]


def time_demo():
    """The whole command, from an empty kernel cache and then again."""
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            began, command = time.perf_counter(), [sys.executable, "-m", "beliefnet", "demo"]
            subprocess.check_output(command, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": folder})
            yield time.perf_counter() - began


if __name__ == "__main__":
    first, second = map(statistics.median, zip(*(list(time_demo()) for _ in range(3)), strict=True))
    print(f"`beliefnet demo` takes {first:.1f} s from an empty kernel cache, and then {second:.1f} s.")

    with tempfile.TemporaryDirectory() as cache:
        first, *later = (measure(START_UP, NUMBA_CACHE_DIR=cache) for _ in range(6))
        imports, added = map(statistics.median, zip(*later, strict=True))
        print(f"Importing NumPy, Numba and scikit-learn takes {imports:.2f} s.")
        print(f"beliefnet adds {first[1]:.1f} s in its first run, which compiles every kernel, then {added:.2f} s.")

    codes = [PEAK.format(module=m, estimator=e, arguments=a, conversion=c) for m, e, a, c in FITS]
    rounds = [[measure(code)[0] for code in codes] for _ in range(3)]
    peaks = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for (_, estimator, arguments, _), peak in zip(FITS, peaks, strict=True):
        print(f"{estimator} {arguments}: {peak:.0f} MB at its peak, {peak / peaks[0]:.2f} of scikit-learn's")
