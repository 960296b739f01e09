"""The kernels under threads, processes and forks."""

import os
import subprocess
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal

from beliefnet import RBM

FINGERPRINT = """
import zlib
import numpy as np
from beliefnet import DBN

def fingerprint():
    rows = np.random.default_rng(0).random((600, 300)) < 0.2
    model = DBN((200, 150), n_iter=3, random_state=0).fit(rows)
    score = model.evaluate(rows[:20], n_temperatures=20, n_particles=50).log_likelihood
    return zlib.crc32(b"".join(weights.tobytes() for weights in model.weights_)), score
"""


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120, check=True
    ).stdout


def train(seed):
    rows = np.random.default_rng(0).random((1000, 300)) < 0.2
    return RBM(200, n_iter=5, random_state=seed).fit(rows).weights_[0]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_fits_in_parallel_match_fits_in_turn(backend):
    together = Parallel(4 if backend == "threading" else 2, backend=backend)(delayed(train)(seed) for seed in range(4))
    assert_array_equal(together, [train(seed) for seed in range(4)])


def test_threads_can_share_a_model(digits):
    model = RBM(200, n_iter=1, random_state=0).fit(digits)
    ends = Parallel(4, backend="threading")(delayed(model.gibbs)(digits[:200], 20, random_state=0) for _ in range(8))
    assert_array_equal(ends, [model.gibbs(digits[:200], 20, random_state=0)] * 8)


def test_the_number_of_threads_does_not_change_a_bit():
    crowded = "import joblib; joblib.cpu_count = lambda: 5\n"  # more threads than this machine may have cores
    code = FINGERPRINT + "print(fingerprint())"
    assert run_python(code, NUMBA_NUM_THREADS="1") == run_python(crowded + code, NUMBA_NUM_THREADS="5")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_a_child_forked_in_the_middle_of_a_fit_trains_the_same_model():
    code = """
import multiprocessing, threading
expected = fingerprint()
threading.Thread(target=lambda: [fingerprint() for _ in range(5)]).start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.starmap(fingerprint, [()] * 4) == [expected] * 4)
"""
    assert run_python(FINGERPRINT + code) == "True\n"


def test_kernels_come_from_the_cache_in_a_second_process():
    code = """
from numba.core.event import install_recorder
with install_recorder("numba:compile") as compilations:
    fingerprint()
print(len(compilations.buffer))
"""
    assert any(run_python(FINGERPRINT + code) == "0\n" for _ in range(2))  # the first may have to fill it


def test_importing_the_package_or_its_commands_loads_nothing_heavy():
    code = "import sys, beliefnet.cli.app; print({'numpy', 'numba', 'sklearn', 'pandas'} & set(sys.modules))"
    assert run_python(code) == "set()\n"
