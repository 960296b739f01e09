"""beliefnet's speed through its public API, as a ratio to the fastest peer at each job.

python benchmarks/speed.py DATA/binarized_mnist.npz [JOB ...]
"""

import argparse
from functools import cache, partial

import numpy as np
import peers
import scans
from racing import race

from beliefnet import RBM, DBNClassifier, HelmholtzMachine

TARGET_NLL, PEER_EPOCHS = 107, 20


class Jobs:
    def __init__(self, path, n_rounds):
        self.splits, self.n_rounds = dict(np.load(path)), n_rounds
        self.rows = self.splits["train"].astype(np.float32)  # every library gets this same array
        self.rbm = cache(lambda: RBM(500, n_iter=10, random_state=0).fit(self.rows))

    def pcd(self):
        for title, settings in ("SGD", {"optimizer": "sgd"}), ("default optimiser", {}):
            model = RBM.from_parameters(self.rbm().weights_, self.rbm().biases_, gibbs_steps=1, **settings)
            runs = {"beliefnet": partial(model.partial_fit, self.rows)}
            runs["scikit-learn"] = partial(peers.sklearn_fit, self.rows, 1, 0.05)
            race(f"PCD-1 epoch, {title}", runs, self.n_rounds, len(self.rows) / peers.BATCH)

    def small_pcd(self, n_visible=23, n_hidden=11, batch_size=8):
        """On the pixels that are on most often."""
        rows = np.ascontiguousarray(self.rows[:, np.argsort(self.rows.mean(axis=0))[-n_visible:]])
        model = RBM(n_hidden, batch_size=batch_size, gibbs_steps=1, optimizer="sgd", n_iter=1, random_state=0).fit(rows)
        runs = {"beliefnet": partial(model.partial_fit, rows)}
        runs["scikit-learn"] = partial(peers.sklearn_fit, rows, 1, 0.05, n_hidden, batch_size)
        race(f"PCD-1 epoch, {n_visible} x {n_hidden}, batch {batch_size}", runs, self.n_rounds, len(rows) / batch_size)

    def gibbs(self):
        for n_chains, n_sweeps in (100, 200), (1000, 30):
            job = self.rbm(), self.rows[:n_chains], n_sweeps
            runs = {"beliefnet": partial(RBM.gibbs, *job)}
            runs |= {"scikit-learn": peers.sklearn_gibbs(*job), "rbms": peers.rbms_gibbs(*job)}
            race(f"Gibbs, {n_chains} chains", runs, self.n_rounds, n_sweeps, "sweep")

    def ais(self, n_temperatures=500):
        runs = {"beliefnet": partial(self.rbm().log_partition, n_chains=100, n_temperatures=n_temperatures)}
        runs["rbms"] = peers.rbms_ais(self.rbm(), 100, n_temperatures)
        race("AIS, 100 chains", runs, self.n_rounds, n_temperatures, "temperature")

    def wake_sleep(self, rate=1e-3):
        for n_particles, n_updates in (1, 250), (10, 100):
            settings = {"n_particles": n_particles, "lateral": False, "n_iter": 5}  # the peers have no lateral links
            model = HelmholtzMachine((200, 200, 200), random_state=0, **settings).fit(self.rows)
            rows = self.rows[: n_updates * peers.BATCH]
            job = model, rows, n_particles, rate
            runs = {"beliefnet": partial(model.set_params(learning_rate=rate).partial_fit, rows)}
            runs["PyTorch"] = peers.torch_wake_sleep(*job)
            runs |= {f"JAX {generator}": scans.wake_sleep(*job, generator) for generator in ("threefry2x32", "rbg")}
            race(f"Wake-sleep, {n_particles} particle(s)", runs, self.n_rounds, n_updates)

    def fine_tuning(self, sizes=(500, 500, 2000)):
        """A whole fit of one epoch, from random weights and without dropout, which scikit-learn lacks."""
        labels = self.rbm().transform(self.rows)[:, :10].argmax(axis=1)  # any labels take the same time
        rows = self.rows * np.random.default_rng(0).random(self.rows.shape, np.float32)  # grey, as MNIST is
        plain = {"pretrain": False, "early_stopping": False, "dropout": 0, "input_dropout": 0}
        runs = {"beliefnet": partial(DBNClassifier(sizes, n_iter=1, **plain).fit, rows, labels)}
        runs["scikit-learn"] = partial(peers.sklearn_mlp, rows, labels, sizes)
        runs["PyTorch"] = peers.torch_mlp(rows, labels, sizes)
        race(f"Fine-tuning {sizes}", runs, self.n_rounds, len(rows) / peers.BATCH)

    def time_to_likelihood(self):
        def fit(n_epochs):
            model = RBM(500, n_iter=n_epochs, gibbs_steps=1, random_state=0).fit(self.rows)
            return model.weights_, model.biases_

        def evaluate(parameters, split):
            return RBM.from_parameters(*parameters, random_state=0).evaluate(self.splits[split], n_temperatures=20_000)

        n_epochs = next(n for n in range(1, 20) if -evaluate(fit(n), "valid").log_likelihood <= TARGET_NLL)
        runs = {f"beliefnet ({n_epochs} epochs)": partial(fit, n_epochs)}
        runs["scikit-learn"] = partial(peers.sklearn_fit, self.rows, PEER_EPOCHS, 0.01)
        runs["rbms"] = partial(peers.rbms_fit, self.rows, PEER_EPOCHS, 0.01)
        results = race(f"To NLL {TARGET_NLL}, or {PEER_EPOCHS} epochs", runs, 3, unit="fit", warm_up=False)
        for name, parameters in results.items():
            result = evaluate(parameters, "test")
            print(f"        {name}: test NLL {-result.ais:.1f} by AIS, {-result.reverse_ais:.1f} in reverse")


if __name__ == "__main__":
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="an .npz file with arrays train, valid and test")
    parser.add_argument("jobs", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    jobs = Jobs(options.data, options.rounds)
    for name in options.jobs:
        getattr(jobs, name)()
