from importlib.util import find_spec

import interpreter
import numpy as np
import pytest
from browsing import assert_legible, browser  # noqa: F401  (fixtures)
from hypothesis import settings
from oracle import Truth
from sklearn.datasets import load_digits

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.selection import rules

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def find_triton_device():
    """A GPU if there is one, and otherwise Triton's interpreter."""
    if not (find_spec("torch") and find_spec("triton")):
        return pytest.param("interpreter", marks=pytest.mark.skip(reason="needs PyTorch and Triton"))
    import torch

    if torch.cuda.is_available():
        return "cuda"
    interpreter.turn_on()
    return "interpreter"


TRITON = find_triton_device()
GPUS = ["cuda"] * (TRITON == "cuda")
TINY = {
    "RBM 4-3": (RBM, (4, 3)),
    "RBM 3-5": (RBM, (3, 5)),
    "DBN 4-3": (DBN, (4, 3)),
    "DBN 2-2-2": (DBN, (2, 2, 2)),
    "DBN 4-3-2-3": (DBN, (4, 3, 2, 3)),
    "Helmholtz 4-3": (HelmholtzMachine, (4, 3)),
    "Helmholtz 4-3-2-2": (HelmholtzMachine, (4, 3, 2, 2)),
}
# Too large to enumerate, so that every estimator is at work.
QUICK = {
    "RBM": lambda **settings: RBM(**{"n_components": 24, "n_iter": 3, "random_state": 0} | settings),
    "DBN": lambda **settings: DBN(**{"hidden_layer_sizes": (24, 30), "n_iter": 3, "random_state": 0} | settings),
    "Helmholtz": lambda **settings: HelmholtzMachine(
        **{"hidden_layer_sizes": (24, 5), "n_iter": 3, "random_state": 0} | settings
    ),
}


@pytest.fixture(params=["cpu", "reference", *GPUS])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", *GPUS])
def fast_device(request):
    return request.param


@pytest.fixture(params=[TRITON])
def triton_device(request):
    return request.param


@pytest.fixture(params=["cpu", TRITON])
def tuned_device(request):
    return request.param


@pytest.fixture(params=TINY)
def tiny(request, device):
    """A model with random parameters, and the truth about it."""
    estimator, sizes = TINY[request.param]
    truth = Truth.random(sizes, boltzmann_top=estimator is not HelmholtzMachine)
    return truth.build(estimator, device=device, random_state=0), truth


@pytest.fixture
def shorten_defaults(monkeypatch):
    """Call it with the updates that a default fit shall take."""

    def shorten(n_steps):
        for name in "RBM_STEPS", "WAKE_SLEEP_STEPS":
            monkeypatch.setattr(rules, name, (n_steps, n_steps))
        monkeypatch.setattr(rules, "EPOCHS", 1)

    return shorten


@pytest.fixture(scope="session")
def digits():
    rows = (load_digits().data >= 8).astype(np.uint8)
    return rows[np.random.default_rng(0).permutation(len(rows))]


@pytest.fixture(params=QUICK, scope="session")
def make(request):
    """Makes a quick estimator of each kind, given any further settings."""
    return QUICK[request.param]


@pytest.fixture(scope="session")
def fitted(make, digits):
    return make().fit(digits)
