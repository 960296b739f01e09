"""How near each headline job comes to what this machine could do with its bytes and its arithmetic.

python benchmarks/limits.py DATA/binarized_mnist.npz

A limit is the sum of three times, each at a rate that is measured here on one core, and divided by the threads:
weights read from the second-level cache, arithmetic, and the optimiser's arrays passing through the last-level cache.
"""

import sys
import timeit
from itertools import pairwise

import numba
import numpy as np

from beliefnet import RBM, DBNClassifier, HelmholtzMachine
from beliefnet.jit.arena import aligned_zeros
from beliefnet.jit.threads import N_THREADS
from beliefnet.jit.vectors import REGISTER_LANES, full, load, store

BATCH, WIDTH = 100, REGISTER_LANES // 8
DRAW, SIGMOID, SOFTPLUS, SGD, ADAM = 30, 14, 18, 12, 24  # vector instructions for a unit, or for a weight


@numba.njit
def add_up(values, n_times):
    total = full(128, np.int16(0))
    for _ in range(n_times):
        for start in range(0, len(values), 128):
            total += load(values, (np.uint64(start),), 128)
    store(values, (0,), total)


@numba.njit
def multiply_and_add(values, n_times):
    w = load(values, (0,), WIDTH)
    a, b, c = w, w + 1, w + 2
    for _ in range(n_times):
        a, b, c = a * w + w, b * w + w, c * w + w
    store(values, (WIDTH,), a + b + c)


@numba.njit
def change_in_place(values, n_times):
    for _ in range(n_times):
        for start in range(0, len(values), 64):
            store(values, (np.uint64(start),), load(values, (np.uint64(start),), 64) + 1)


def seconds(run, n_units=1):
    run()
    return float(np.median(timeit.repeat(run, number=1, repeat=5))) / n_units


def rates():
    small, large = aligned_zeros((2**18,), np.int16), aligned_zeros((2**21,), np.float32)
    return [
        1 / seconds(lambda: add_up(small, 2_000), 2_000 * small.nbytes),
        1 / seconds(lambda: multiply_and_add(np.zeros(2 * WIDTH, np.float32), 10**6), 3 * WIDTH * 10**6),
        1 / seconds(lambda: change_in_place(large, 100), 100 * large.nbytes),
    ]


def bytes_of_fields(model, rows):
    """For one row, up and down."""
    return 2 * model.weights_[0].size * np.array([rows.mean(), model.transform(rows[:1000]).mean()])


def pcd_job(model, rows, optimizer, batch):
    """Like each job: its name, its seconds, and its bytes read, operations, and bytes changed."""
    (n_visible, n_hidden), (up, down) = model.weights_[0].shape, bytes_of_fields(model, rows)
    n_weights, (per_weight, n_bytes) = n_visible * n_hidden, {"sgd": (SGD, 8), "adam": (ADAM, 16)}[optimizer]
    own = RBM.from_parameters(model.weights_, model.biases_, gibbs_steps=1, optimizer=optimizer, batch_size=batch)
    operations = batch * ((n_visible + n_hidden) * DRAW + 2 * n_hidden * SIGMOID) + n_weights * per_weight
    time = seconds(lambda: own.partial_fit(rows), len(rows) / batch)
    needs = [batch * (4 * up + down), operations, n_weights * n_bytes]
    return f"PCD-1, {n_visible} x {n_hidden}, {optimizer}", time, needs


def small_rbm_job(rows):
    """On the pixels that are on most often."""
    rows = np.ascontiguousarray(rows[:, np.argsort(rows.mean(axis=0))[-23:]])
    yield pcd_job(RBM(11, n_iter=1, random_state=0).fit(rows), rows, "sgd", 8)


def rbm_jobs(rows):
    model = RBM(500, n_iter=10, random_state=0).fit(rows)
    (n_visible, n_hidden), (up, down) = model.weights_[0].shape, bytes_of_fields(model, rows)
    for optimizer in "sgd", "adam":
        yield pcd_job(model, rows, optimizer, BATCH)
    sweep = np.array([up + down, (n_visible + n_hidden) * DRAW, 0])
    for n_chains in 100, 1000:
        yield f"Gibbs, {n_chains} chains", seconds(lambda n=n_chains: model.gibbs(rows[:n], 100), 100), n_chains * sweep
    time = seconds(lambda: model.log_partition(n_temperatures=500), 500)
    yield "AIS", time, 100 * (sweep + np.array([0, n_hidden * SOFTPLUS, 0]))


def wake_sleep_jobs(rows):
    """With several particles it counts all of their fields, but the gradient of one, since most weigh nothing."""
    for n_particles in 1, 10:
        model = HelmholtzMachine((200, 200, 200), n_particles=n_particles, lateral=False, n_iter=5, random_state=0)
        model.fit(rows)
        shares = [states.mean() for states in (rows, *model.recognize(rows[:1000]))]
        sizes = [len(bias) for bias in model.biases_]
        weights = np.array([below * above for below, above in pairwise(sizes)])
        up, down, weighs = 2 * weights * shares[:-1], 2 * weights * shares[1:], n_particles > 1
        n_bytes = up[0] + n_particles * (up[1:].sum() + down.sum()) + (2 + weighs) * up.sum() + 2 * down.sum()
        awake = sum(sizes[1:]) * (DRAW + weighs * (SIGMOID + SOFTPLUS)) + sum(sizes) * (SIGMOID + weighs * SOFTPLUS)
        operations = BATCH * (n_particles * awake + sum(sizes) * DRAW + sum(sizes[1:]) * SIGMOID)
        time = seconds(lambda model=model: model.partial_fit(rows[:20_000]), 20_000 / BATCH)
        needs = [BATCH * n_bytes, operations + 2 * weights.sum() * ADAM, 2 * weights.sum() * 14]
        yield f"Wake-sleep, {n_particles} particle(s)", time, needs


def fine_tuning_job(rows, sizes=(500, 500, 2000)):
    grey, labels = rows * np.random.default_rng(0).random(rows.shape, np.float32), np.arange(len(rows)) % 10
    model = DBNClassifier(sizes, n_iter=1, pretrain=False, early_stopping=False, dropout=0, input_dropout=0)
    first, *others = (below * above for below, above in pairwise([rows.shape[1], *sizes, 10]))
    operations = BATCH * (2 * first * rows.mean() + 3 * sum(others)) + (first + sum(others)) * ADAM
    time = seconds(lambda: model.fit(grey[:20_000], labels[:20_000]), 20_000 / BATCH)
    yield "Fine-tuning", time, [0, operations, 12 * first + 16 * sum(others)]


if __name__ == "__main__":
    rows, each_second = np.load(sys.argv[1])["train"], np.array(rates())
    print(
        "One core reads {:.0f} GB, does {:.0f} G operations, or changes {:.0f} GB a second.".format(*each_second / 1e9)
    )
    for jobs in rbm_jobs, small_rbm_job, wake_sleep_jobs, fine_tuning_job:
        for name, time, needs in jobs(rows):
            time, parts = time * 1e6, needs / each_second / N_THREADS * 1e6
            terms = " + ".join(f"{part:.1f}" for part in parts)
            print(f"{name}: {time:.1f} µs, {time / parts.sum():.1f}x its limit of {terms} = {parts.sum():.1f} µs")
