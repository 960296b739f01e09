"""The truth about tiny models, by listing every joint state in float64. It uses nothing from beliefnet."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp


def all_states(n_units):
    return np.array(list(product([0, 1], repeat=n_units)), np.uint8)


def numbers_of(states):
    """The place of each row in `all_states`."""
    return np.asarray(states, int) @ 2 ** np.arange(states.shape[1])[::-1]


def log_bernoulli(field, states):
    return (states * log_expit(field) + (1 - states) * log_expit(-field)).sum(axis=-1)


class Truth:
    """Tables have one axis for each layer, the visible one first."""

    def __init__(self, weights, biases, recognition_weights=None, recognition_biases=None, *, boltzmann_top):
        self.w, self.b = ([np.array(array, float) for array in arrays] for arrays in (weights, biases))
        self.r = [np.array(array, float) for array in recognition_weights or weights]
        self.c = [np.array(array, float) for array in recognition_biases or biases[1:]]
        self.boltzmann_top, self.depth = boltzmann_top, len(weights)
        self.n_directed = self.depth - boltzmann_top
        self.states = []
        for layer, bias in enumerate(biases):
            shape = [-1 if axis == layer else 1 for axis in range(len(biases))]
            self.states.append(all_states(len(bias)).reshape(*shape, len(bias)).astype(float))
        self.rows = all_states(len(biases[0]))
        self.hidden_axes = tuple(range(1, len(biases)))

    @classmethod
    def random(cls, sizes, *, boltzmann_top, seed=0, spread=1.0):
        rng = np.random.default_rng(seed)
        w = [rng.normal(0, spread, shape).astype("f") for shape in pairwise(sizes)]
        b = [rng.normal(0, spread / 2, size).astype("f") for size in sizes]
        r, c = ([(0.7 * array + rng.normal(0, 0.3, array.shape)).astype("f") for array in tied] for tied in (w, b[1:]))
        if boltzmann_top:
            r[-1], c[-1] = w[-1], b[-1]
        return cls(w, b, r, c, boltzmann_top=boltzmann_top)

    @classmethod
    def of(cls, model):
        recognition = [getattr(model, f"recognition_{name}_", None) for name in ("weights", "biases")]
        return cls(
            model.weights_, model.biases_, *recognition, boltzmann_top=type(model).__name__ != "HelmholtzMachine"
        )

    def build(self, estimator, **settings):
        return estimator.from_parameters(self.w, self.b, self.r, self.c, **settings)

    def exponent(self):
        visible, hidden = self.states[-2:]
        return visible @ self.b[-2] + hidden @ self.b[-1] + (visible @ self.w[-1] * hidden).sum(axis=-1)

    def log_partition(self):
        return logsumexp(self.exponent())

    def log_p_terms(self):
        """log p(s_l | s_l+1) for each layer, and then log p(s_L)."""
        s = self.states
        terms = [log_bernoulli(s[k + 1] @ self.w[k].T + self.b[k], s[k]) for k in range(self.depth)]
        if not self.boltzmann_top:
            return [*terms, log_bernoulli(self.b[-1], s[-1])]
        return [*terms, logsumexp(self.exponent(), axis=-2, keepdims=True) - self.log_partition()]

    def log_q_terms(self):
        layers = [*zip(self.r[: self.n_directed], self.c, strict=False), (self.w[-1], self.b[-1])][: self.depth]
        return [log_bernoulli(self.states[k] @ r + c, self.states[k + 1]) for k, (r, c) in enumerate(layers)]

    def log_joint(self):
        return sum(self.log_p_terms())

    def log_q(self):
        return sum(self.log_q_terms())

    def log_likelihood(self):
        """For each of `rows`."""
        return logsumexp(self.log_joint(), axis=self.hidden_axes)

    def expected_under_q(self, table):
        return (np.exp(self.log_q()) * table).sum(axis=self.hidden_axes)

    def bound(self):
        return self.expected_under_q(self.log_joint() - self.log_q())


def slope(objective, array, step=1e-5):
    """The gradient of objective() in an array that it reads, by central differences."""
    gradient = np.empty_like(array)
    for index in np.ndindex(array.shape):
        value, ends = array[index], []
        for shift in step, -step:
            array[index] = value + shift
            ends.append(objective())
        array[index], gradient[index] = value, (ends[0] - ends[1]) / (2 * step)
    return gradient


def assert_frequencies(states, probabilities):
    counts, n = np.bincount(numbers_of(states), minlength=len(probabilities)), len(states)
    spread = np.sqrt(n * probabilities * (1 - probabilities))
    assert np.all(np.abs(counts - n * probabilities) < 4.5 * spread + 2)  # 2 more, for the skew of rare states


def assert_mean(draws, expected, slack=1e-5):
    draws = np.asarray(draws, float)
    error = draws.std(axis=0, ddof=1) / np.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - expected) < 5 * error + slack)


def two_modes(n_visible, n_hidden, tilt):
    """An RBM whose units are nearly all on or nearly all off, the first by odds of exp(tilt)."""
    weights = np.full((n_visible, n_hidden), 6 / min(n_visible, n_hidden))
    return [weights], [-weights.sum(axis=1) / 2 + tilt / n_visible, -weights.sum(axis=0) / 2]


def bars(n_rows, seed=0):
    """4 x 4 images of horizontal or of vertical bars, each there by a coin flip."""
    rng = np.random.default_rng(seed)
    images = np.repeat(rng.random((n_rows, 4, 1)) < 0.5, 4, axis=2)
    vertical = rng.random(n_rows) < 0.5
    images[vertical] = images[vertical].transpose(0, 2, 1)
    return images.reshape(n_rows, 16).astype(np.uint8)


def bar_directions(rows):
    """Whether each image is made of horizontal bars, and whether of vertical ones."""
    images = np.asarray(rows).reshape(-1, 4, 4)
    return (images == images[:, :, :1]).all(axis=(1, 2)), (images == images[:, :1]).all(axis=(1, 2))


def independent_log_likelihood(train, test):
    rates = (train.sum(axis=0) + 1) / (len(train) + 2)
    return log_bernoulli(np.log(rates / (1 - rates)), test.astype(float)).mean()


def mixed_table(n_rows, gaps=0.0, seed=0):
    """Columns of every kind that depend on one hidden state, with a share of cells missing."""
    rng = np.random.default_rng(seed)
    is_wet = rng.random(n_rows) < 0.4
    table = pd.DataFrame(
        {
            "pressure": rng.normal(1020 - 25 * is_wet, 5),
            "sky": np.where(is_wet, "grey", rng.choice(["blue", "hazy", "white"], n_rows)),
            "rain": np.where(is_wet & (rng.random(n_rows) < 0.7), rng.gamma(2, 3, n_rows), 0),
            "umbrella": is_wet ^ (rng.random(n_rows) < 0.05),
            "walkers": rng.poisson(np.where(is_wet, 10, 60)),
        }
    )
    return table.mask(rng.random(table.shape) < gaps) if gaps else table


def clusters(n_rows, flip):
    """60 bits near one of three far-apart centres, in shares of 70, 20 and 10%; and the centres."""
    rng = np.random.default_rng(0)
    centres = rng.random((3, 60)) < 0.5
    return centres[rng.choice(3, n_rows, p=[0.7, 0.2, 0.1])] ^ (rng.random((n_rows, 60)) < flip), centres


def ising(n_rows, side=12, temperature=1.8):
    """Heat-bath sweeps from an ordered lattice, each then flipped by a fair coin."""
    rng, spins = np.random.default_rng(0), np.ones((n_rows, side, side), np.int8)
    colours = np.add.outer(np.arange(side), np.arange(side)) % 2
    for sweep in range(40):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (1, 2))
        is_up = rng.random(spins.shape, np.float32) * (1 + np.exp(-2 * field / np.float32(temperature))) < 1
        spins = np.where(colours == sweep % 2, 2 * is_up.astype(np.int8) - 1, spins)
    return (spins * rng.choice([-1, 1], (n_rows, 1, 1)) > 0).reshape(n_rows, -1)
