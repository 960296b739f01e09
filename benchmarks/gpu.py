"""beliefnet on a GPU through its public API, with every overhead but compilation, beside JAX and rbms.

python benchmarks/gpu.py [JOB ...]

Tensor cores take the same time whatever the bits, so the rows are random ones with MNIST's shape and density.
"""

import argparse
import os
from functools import partial

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave the card's memory to be shared

import numpy as np
import peers
import scans
import torch
from racing import race

from beliefnet import RBM, DBNClassifier, HelmholtzMachine

# The plain loop, and the same unrolled, which helps small steps. JAX's other generator, rbg, is slower on a GPU.
JAX = {"JAX": ("threefry2x32", 1), "JAX unrolled": ("threefry2x32", 10)}
PLAIN = {"JAX": JAX["JAX"]}


def random_bits(n_rows, n_columns):
    return (np.random.default_rng(0).random((n_rows, n_columns), np.float32) < 0.13).view(np.uint8)


def in_jax(job, *arguments, variants=JAX, **options):
    return {name: job(*arguments, *variant, **options) for name, variant in variants.items()}


class Jobs:
    def __init__(self, n_rounds):
        self.race, self.rows = partial(race, n_rounds=n_rounds), random_bits(50_000, 784)
        self.n_batches = len(self.rows) // peers.BATCH
        self.rbm = RBM(500, n_iter=1, device="cuda").fit(self.rows)
        self.helmholtz = HelmholtzMachine((200, 200, 200), n_particles=25, pretrain=False, n_iter=1, device="cuda")

    def pcd(self, n_epochs=100):
        theirs = {name: (run, 20 * self.n_batches) for name, run in in_jax(scans.pcd, self.rbm, self.rows, 20).items()}
        if peers.HAS_RBMS:
            theirs["rbms"] = partial(peers.rbms_fit, self.rows.astype(np.float32), 1, 0.01, "cuda"), self.n_batches
        for title, optimizer in ("SGD", "sgd"), ("default optimiser (the others use SGD)", "adam"):
            ours = partial(RBM(500, n_iter=n_epochs, optimizer=optimizer, device="cuda").fit, self.rows)
            self.race(f"PCD-1, {title}", {"beliefnet": ours} | theirs, n_units=n_epochs * self.n_batches)

    def gibbs(self):
        for n_chains, n_sweeps in (100, 5000), (16_384, 1000):
            job = self.rbm, self.rows[:n_chains], n_sweeps
            runs = {"beliefnet": partial(RBM.gibbs, *job)} | in_jax(scans.gibbs, *job)
            if peers.HAS_RBMS:
                runs["rbms"] = peers.rbms_gibbs(self.rbm, job[1].astype(np.float32), 200), 200
            self.race(f"Gibbs, {n_chains:,} chains", runs, n_units=n_sweeps, unit="sweep")

    def ais(self, n_temperatures=20_000):
        runs = {"beliefnet": partial(self.rbm.log_partition, n_chains=100, n_temperatures=n_temperatures)}
        runs |= in_jax(scans.ais, self.rbm, 100, n_temperatures)
        if peers.HAS_RBMS:
            runs["rbms"] = peers.rbms_ais(self.rbm, 100, 500), 500
        self.race("AIS, 100 chains", runs, n_units=n_temperatures, unit="temperature")

    def wake_sleep(self, n_epochs=20):
        model = self.helmholtz.set_params(n_iter=n_epochs).fit(self.rows)
        runs = {"beliefnet": partial(model.fit, self.rows)}
        runs["JAX"] = scans.wake_sleep(model, self.rows, 25, 1e-3, *JAX["JAX"], n_epochs=4), 4 * self.n_batches
        self.race("Reweighted wake-sleep, 25 particles", runs, n_units=n_epochs * self.n_batches)

    def importance(self, n_rows=5000):
        model, rows = self.helmholtz.set_params(n_iter=1).fit(self.rows), self.rows[:n_rows]
        runs = {"beliefnet": partial(model.evaluate, rows, n_particles=5000)}
        runs |= in_jax(scans.importance, model, rows, 5000, variants=PLAIN)
        self.race("Importance sampling, 5,000 particles", runs, n_units=n_rows, unit="row")

    def large(self, n_epochs=30):
        rows, model = random_bits(10_000, 10_000), RBM(5000, n_iter=n_epochs, optimizer="sgd", device="cuda")
        runs = {"beliefnet": partial(model.fit, rows)}
        runs |= in_jax(scans.pcd, model.fit(rows), rows, n_epochs, variants=PLAIN)
        self.race("PCD-1, SGD, 10,000 x 5,000", runs, n_units=n_epochs * len(rows) // peers.BATCH)

    def fine_tuning(self, n_epochs=10, sizes=(500, 500, 2000)):
        rows, labels = self.rows * np.float32(0.9), np.arange(len(self.rows)) % 10
        plain = {"pretrain": False, "early_stopping": False, "dropout": 0, "input_dropout": 0}
        runs = {"beliefnet": partial(DBNClassifier(sizes, n_iter=n_epochs, device="cuda", **plain).fit, rows, labels)}
        runs["PyTorch"] = peers.torch_mlp(rows, labels, sizes, "cuda"), self.n_batches
        self.race(f"Fine-tuning {sizes}", runs, n_units=n_epochs * self.n_batches)


if __name__ == "__main__":
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jobs = Jobs(options.rounds)
    print(torch.cuda.get_device_name(), "" if peers.HAS_RBMS else "(rbms is not installed, and is left out)")
    for name in options.jobs:
        getattr(jobs, name)()
