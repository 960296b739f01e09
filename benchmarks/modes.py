"""Far-apart modes: whether a stated error covers log Z, and whether fits and samples give each mode its share.

python benchmarks/modes.py [errors] [shares] [cost]
"""

import sys
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits

from beliefnet import RBM
from beliefnet.backends import seeded_noise
from beliefnet.inference import annealing

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oracle import clusters, ising


def tables():
    """Each with the centres of its modes."""
    mirror = (np.arange(4000)[:, None] % 2 > 0) ^ (np.random.default_rng(0).random((4000, 100)) < 0.05)
    return {
        "mirror images": (mirror, np.repeat([[False], [True]], 100, axis=1)),
        "70/20/10 clusters": clusters(3000, flip=0.05),
        "Ising model": (ising(10_000), np.repeat([[False], [True]], 144, axis=1)),
    }


def planted(rng):
    """Two to four modes of unequal mass and width, each held by its own hidden units."""
    n_visible, n_modes, strength = rng.integers(40, 250), rng.integers(2, 5), rng.uniform(0.15, 0.6)
    weights = np.repeat(rng.choice([-strength, strength], (n_visible, n_modes)), 16 // n_modes, axis=1)
    gains = np.logaddexp(0, weights * (16 // n_modes)).sum(axis=0) - n_visible * np.log(2)
    tilts = np.repeat(rng.normal(0, 3, n_modes), 16 // n_modes)
    return [weights], [np.zeros(n_visible), (tilts - gains) / (16 // n_modes)]


def errors():
    rng, data = np.random.default_rng(0), [rows[:2000] for rows, _ in tables().values()] + [load_digits().data > 8]
    fits = product(data, (10, 100, 300), (True, False))
    fitted = (RBM(16, n_iter=n, tempering=switch, random_state=0).fit(rows) for rows, n, switch in fits)
    outcomes = []
    for parameters in [*((model.weights_, model.biases_) for model in fitted), *(planted(rng) for _ in range(26))]:
        model = RBM.from_parameters(*parameters, random_state=0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            value, error = model.log_partition(allow_exact=False)
        miss = abs(value - model.log_partition().value)
        outcomes.append("covered" if miss <= max(3 * error, 0.1) else "warned" if caught else f"missed by {miss:.2f}")
    print(*(f"{outcomes.count(each)} {each}" for each in sorted(set(outcomes))), sep=", ")


def shares_of(rows, centres, weights=None):
    counts = np.bincount((rows[:, None] != centres).sum(axis=2).argmin(axis=1), weights, len(centres))
    return 100 * counts / counts.sum()


def shares(n_seeds=10):
    """The model's own shares come from 2,000 annealed chains."""
    for (name, (rows, centres)), n_iter in product(tables().items(), (20, "auto")):
        gaps = []
        for seed in range(n_seeds):
            model, rng = RBM(n_iter=n_iter, random_state=seed).fit(rows), np.random.default_rng(seed)
            rbm, noise = model.network_.prior, seeded_noise(seed)
            run = annealing.Path(rbm, annealing.mixture_for(rbm, noise, rng, rows.view("B"))).forward(
                2000, 200, noise, rng
            )
            weighed = shares_of(run.visible, centres, softmax(run.log_weights))
            gaps.append([np.abs(weighed - shares_of(each, centres)).max() for each in (rows, model.sample(3000))])
        print(
            f"{name}, n_iter={n_iter}: at worst",
            "{:.1f} points from the data, {:.1f} from samples".format(*np.max(gaps, 0)),
        )


def cost():
    rng = np.random.default_rng(0)
    images = (rng.random((10, 784)) < 0.5)[rng.integers(10, size=60_000)] ^ (rng.random((60_000, 784), "f") < 0.1)
    for name, rows, n_iter in ("dense images", images, 2), *((name, rows, 20) for name, (rows, _) in tables().items()):
        seconds = []
        for switch in (True, False) * 3:
            began = time.perf_counter()
            RBM(n_iter=n_iter, tempering=switch, random_state=0).fit(rows)
            seconds.append(time.perf_counter() - began)
        usual, plain = np.median(seconds[::2]), np.median(seconds[1::2])
        print(f"{name}, n_iter={n_iter}: {usual:.2f} s, or {plain:.2f} s without tempering")


if __name__ == "__main__":
    for job in sys.argv[1:] or ["errors", "shares", "cost"]:
        {"errors": errors, "shares": shares, "cost": cost}[job]()
