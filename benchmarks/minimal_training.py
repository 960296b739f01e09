"""Training with Adam as plain PyTorch loops in float32, with the gradients written by hand."""

from itertools import pairwise

import torch
from minimal import Bits, Boltzmann, Stack, Visible, affine, draw, log_p
from torch.nn.functional import one_hot


def climb(parameters, gradients, n_rows, n_epochs, batch_size):
    optimizer = torch.optim.Adam(parameters, 1e-3, maximize=True, fused=True)
    for _ in range(n_epochs):
        for batch in torch.randperm(n_rows).split(batch_size):
            for parameter, gradient in zip(parameters, gradients(batch), strict=True):
                parameter.grad = gradient
            optimizer.step()


def batches_of(visible, X):
    """A function from row numbers to states, and which of them are known."""
    rows, known = visible.encode(X, stays_sparse=True)
    if not torch.is_tensor(rows):
        return lambda batch: visible.encode(X[batch.numpy()])
    return _taker(rows, known)


def _taker(rows, known):
    return lambda batch: (rows[batch], None if known is None else known[batch])


def new_layer(n_inputs, n_outputs):
    return 0.01 * torch.randn(n_inputs, n_outputs), torch.zeros(n_outputs)


def negative_phase(rbm, batch_size, n_sweeps=1):
    chains = [torch.zeros(batch_size, len(rbm.c))]

    def advance():
        visible = rbm.gibbs(rbm.units.draw(rbm.down(chains[0])), n_sweeps - 1)
        means = rbm.hidden.mean(field := rbm.up(visible))
        chains[0] = torch.rand(means.shape).lt_(means) if rbm.hidden is Bits else rbm.hidden.draw(field)
        return visible, means

    return advance


def contrast(rbm, data, share, visible, means):
    positive, rate = rbm.hidden.mean(rbm.up(data)).mul_(share), 1 / len(visible)
    slope = torch.addmm(data.T @ positive, visible.T, means, alpha=-rate)
    return [slope, (data * share).sum(0) - rate * visible.sum(0), positive.sum(0) - rate * means.sum(0)]


def fit_rbm(units, take, shape, n_rows, n_epochs, batch_size, n_sweeps=1, hidden=Bits):
    weights, hidden_bias = new_layer(*shape)
    rbm = Boltzmann(units, weights, torch.zeros(shape[0]), hidden_bias, hidden)
    advance = negative_phase(rbm, batch_size, n_sweeps)

    def gradients(batch):
        rows, known = take(batch)
        return contrast(rbm, rows if known is None else rbm.gibbs(rows, 3, known), 1 / len(rows), *advance())

    climb([rbm.w, rbm.b, rbm.c], gradients, n_rows, n_epochs, batch_size)
    return rbm


def fit_stack(table, X, sizes, n_epochs, batch_size):
    """RBMs, each on the means of the one below."""
    units = Visible(table, X)
    rows, known = units.encode(X)
    for size in sizes:
        rbm = fit_rbm(units, _taker(rows, known), (rows.shape[1], size), len(rows), n_epochs, batch_size)
        units, rows, known = Bits, rbm.up(rows).sigmoid_(), None


def delta_rule(inputs, errors):
    errors = errors.sum(1) if inputs.dim() == 3 and inputs.shape[1] == 1 else errors.flatten(0, -2)
    return [inputs.flatten(0, -2).T @ errors, errors.sum(0)]


def wake_sleep(stack, take, n_particles, n_rows, n_epochs, batch_size):
    rbm, units = stack.rbm, stack.units
    advance = rbm and negative_phase(rbm, batch_size)

    def gradients(batch):
        rows, known = take(batch)
        states, q, p, log_weights = stack.propose(rows, known, n_particles)
        share = log_weights.softmax(1)[..., None] / len(rows)
        if rbm:
            top, means = advance()
            slopes = contrast(rbm, states[-1].flatten(0, 1), share.flatten(0, 1), top, means)
        else:
            top, slopes = (
                draw(stack.prior.expand(len(rows), -1)),
                [(share * (states[-1] - stack.prior.sigmoid())).sum((0, 1))],
            )
        for depth, field in enumerate(p):
            errors = share * (states[depth] - units[depth].mean(field))
            slopes += delta_rule(states[depth + 1], errors if depth or known is None else errors * known[:, None])
        for (below, above), layer, field, (lower, upper) in zip(
            pairwise(stack.descend(top)), stack.up, q, pairwise(states), strict=True
        ):
            asleep = delta_rule(below, (above - affine(below, *layer).sigmoid_()) / len(top))
            slopes += map(torch.add, asleep, delta_rule(lower, share * (upper - field.sigmoid())))
        return slopes

    prior = [rbm.w, rbm.b, rbm.c] if rbm else [stack.prior]
    climb([*prior, *(x for layer in (*stack.down, *stack.up) for x in layer)], gradients, n_rows, n_epochs, batch_size)


def fit(kind, table, X, n_epochs, batch_size, *, streaming=False, n_labels=0, hidden=Bits):
    """A stream has no pre-training. The labels of a joint model are the last bits of its first hidden layer."""
    visible, (first, second), length = Visible(table, X), table.hidden, (X.shape[0], n_epochs, batch_size)
    take, middle = batches_of(visible, X), first + n_labels
    if kind == "RBM":
        return fit_rbm(visible, take, (table.n_units, first), *length, hidden=hidden)
    if kind == "HelmholtzMachine":
        shapes = (table.n_units, first), (first, second)
        down, up = ([new_layer(*shape[::order]) for shape in shapes] for order in (-1, 1))
        return wake_sleep(Stack(visible, down, up, torch.zeros(second)), take, 10, *length)
    greedy = (X.shape[0], 0 if streaming else n_epochs, batch_size)
    lower = fit_rbm(visible, take, (table.n_units, middle), *greedy)
    labels = n_labels and one_hot(torch.from_numpy(table.classes[: X.shape[0]]), n_labels).float()

    def features(batch):
        rows, known = take(batch)
        states = draw(lower.up(rows if known is None else lower.gibbs(rows, 3, known)))
        if n_labels:
            states[:, first:] = labels[batch]
        return states, None

    top = fit_rbm(Bits, features, (middle, second), *greedy)
    return wake_sleep(Stack(visible, [(lower.w.T.contiguous(), lower.b)], [(lower.w, lower.c)], top), take, 5, *length)


class Graph:
    """A Bayesian network of logistic units, whose parents come before them."""

    def __init__(self, links):
        self.links, self.bias = torch.from_numpy(links).float(), torch.zeros(len(links))
        self.weights = self.links * torch.randn(links.shape)

    def fit(self, frame, n_epochs, batch_size):
        rows = torch.tensor(frame.to_numpy()).float()

        def gradients(batch):
            slope, totals = delta_rule(own := rows[batch], own - affine(own, self.weights, self.bias).sigmoid_())
            return slope * self.links, totals

        climb([self.weights, self.bias], gradients, len(rows), n_epochs, batch_size)

    def score_samples(self, frame):
        rows = torch.tensor(frame.to_numpy()).float()
        return log_p(affine(rows, self.weights, self.bias), rows)

    def sample(self, n_rows, last_is_on=False):
        """With the log-weight of the last unit's being on, if it is."""
        states, log_weights = torch.zeros(len(self.bias), n_rows), 0
        for unit, parents in enumerate(own.nonzero()[:, 0] for own in self.links.T):
            field = self.weights[parents, unit] @ states[parents] + self.bias[unit]
            states[unit] = draw(field)
        if last_is_on:
            log_weights = -torch.nn.functional.softplus(-field)
        return states.T, log_weights

    def query(self, n_particles):
        states, log_weights = self.sample(n_particles, last_is_on=True)
        return log_weights.softmax(0) @ states[:, 0]
