"""The truth about a tiny model with lateral links, by enumeration and the algebra of normal distributions.

Its table has a bit, a label of three values, another bit, and three numbers. Its units are the bits, the label, and the
numbers as they are.
"""

from itertools import pairwise, product

import numpy as np
from oracle import all_states, log_bernoulli
from scipy.special import log_softmax, logsumexp, softmax

N_DISCRETE, N_NUMBERS, N_UNITS = 5, 3, 8
FINEST = 0.05
CELLS = [[0], [1], [2, 3, 4], [5], [6], [7]]
DISCRETE = np.array([[a, b, *label] for a, b, label in product((0, 1), (0, 1), np.eye(3))])


def random_parameters(kind, n_hidden=3, seed=0):
    """As the fields of `Parameters`. The second number follows the first closely."""
    rng, sizes = np.random.default_rng(seed), [N_UNITS, n_hidden, *([] if kind == "RBM" else [2])]

    def normal(*shape, spread=0.7):
        return (spread * rng.normal(size=shape)).astype(np.float32)

    weights = [normal(below, above, spread=(1.5 / above) ** 0.5) for below, above in pairwise(sizes)]
    n_directed = len(weights) - (kind != "Helmholtz")
    parameters = {
        "weights": weights,
        "biases": [normal(size, spread=0.4) for size in sizes],
        "recognition_weights": [0.4 * matrix for matrix in weights[:n_directed]],
        "recognition_biases": [normal(size, spread=0.2) for size in sizes[1 : 1 + n_directed]],
        "log_scale": normal(N_NUMBERS, spread=0.2),
        "whitening": (normal(N_NUMBERS), np.array([[1, -7, 0.4], [0, 8, 0.2], [0, 0, 1.2]], np.float32)),
    }
    if kind != "RBM":
        cells = np.array([0, 1, 2, 2, 2, 3, 4, 5])
        is_link = cells[:, None] < np.append(cells, [3] * N_NUMBERS)
        links = normal(*is_link.shape) * is_link * np.where(cells < 3, 1, 0.4)[:, None]
        spread = normal(N_NUMBERS, n_hidden, spread=0.5), normal(N_NUMBERS, spread=0.3)
        parameters["lateral"] = links.astype(np.float32), normal(len(links.T), spread=0.2), *spread
    if kind == "Helmholtz":
        parameters["top_lateral"] = np.array([[0, 1.5], [0, 0]], np.float32)
    return parameters


class LateralTruth:
    """A mixture of normal distributions, with a component for each state of the first hidden layer and discrete row."""

    def __init__(self, kind, parameters):
        w, b = ([np.array(x, float) for x in parameters[name]] for name in ("weights", "biases"))
        hidden = all_states(len(b[1])).astype(float)
        h, self.discrete = np.repeat(hidden, len(DISCRETE), axis=0), np.tile(DISCRETE, (len(hidden), 1))
        to_states = parameters["whitening"][1] * np.exp(np.array(parameters["log_scale"], float))
        field, variances, among = h @ w[0].T + b[0], np.ones((len(h), N_NUMBERS)), np.zeros((N_NUMBERS,) * 2)
        if kind == "RBM":
            linear = np.sum(field[:, :N_DISCRETE] * self.discrete, axis=1) + h @ b[1]
            self.log_shares = log_softmax(linear + np.sum(field[:, N_DISCRETE:] ** 2, axis=1) / 2)
        else:
            links, more_bias, spread_weights, spread_bias = (np.array(x, float) for x in parameters["lateral"])
            added = self.discrete @ links[:N_DISCRETE] + more_bias
            field, among = field + added[:, :N_UNITS], links[N_DISCRETE:, N_DISCRETE:N_UNITS]
            spread_field = h @ spread_weights.T + spread_bias + added[:, N_UNITS:]
            variances = (FINEST * to_states.diagonal()) ** 2 + np.exp(0.6 * spread_field)
            top = all_states(len(b[2])).astype(float)
            if kind == "DBN":
                causes = log_softmax(logsumexp((hidden @ b[1])[:, None] + top @ b[2] + hidden @ w[1] @ top.T, axis=1))
            else:
                prior = log_bernoulli(top @ parameters["top_lateral"] + b[2], top)
                causes = logsumexp(prior + log_bernoulli(top @ w[1].T + b[1], hidden[:, None]), axis=1)
            label = np.sum(log_softmax(field[:, 2:5], axis=1) * self.discrete[:, 2:], axis=1)
            self.log_shares = causes.repeat(len(DISCRETE)) + log_bernoulli(field[:, :2], self.discrete[:, :2]) + label
        to_values = np.linalg.inv(to_states @ (np.eye(N_NUMBERS) - among))
        self.means = field[:, N_DISCRETE:] @ to_values + parameters["whitening"][0]
        self.covariances = np.einsum("ki,ck,kj->cij", to_values, variances, to_values)

    def _posterior(self, row):
        """Each component's log-weight, and its numbers' mean and covariance, given the row's cells that are not NaN."""
        is_known, values = ~np.isnan(row[N_DISCRETE:]), row[N_DISCRETE:]
        agrees = np.all((self.discrete == row[:N_DISCRETE]) | np.isnan(row[:N_DISCRETE]), axis=1)
        across, offsets = self.covariances[:, :, is_known], (values - self.means)[:, is_known]
        precisions = np.linalg.inv(across[:, is_known])
        squares = np.einsum("ci,cij,cj->c", offsets, precisions, offsets)
        log_densities = (np.linalg.slogdet(precisions / (2 * np.pi))[1] - squares) / 2
        means = self.means + np.einsum("cik,ckj,cj->ci", across, precisions, offsets)
        covariances = self.covariances - across @ precisions @ across.transpose(0, 2, 1)
        return np.where(agrees, self.log_shares + log_densities, -np.inf), means, covariances

    def log_likelihood(self, rows):
        return np.array([logsumexp(self._posterior(row)[0]) for row in rows])

    def moments(self, row):
        """E[v v'] for v = (1, units), given the row."""
        log_weights, means, covariances = self._posterior(row)
        shares, centres = softmax(log_weights), np.hstack([np.ones((len(means), 1)), self.discrete, means])
        moments = np.einsum("c,ci,cj->ij", shares, centres, centres)
        moments[-N_NUMBERS:, -N_NUMBERS:] += np.einsum("c,cij->ij", shares, covariances)
        return moments

    def sample(self, n_rows, rng):
        picks = rng.choice(len(self.means), n_rows, p=softmax(self.log_shares))
        scatter = np.linalg.cholesky(self.covariances[picks]) @ rng.normal(size=(n_rows, N_NUMBERS, 1))
        return np.hstack([self.discrete[picks], self.means[picks] + scatter[:, :, 0]]).astype(np.float32)
