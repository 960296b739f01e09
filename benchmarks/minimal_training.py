"""Training with Adam as plain PyTorch loops in float32, with the gradients written by hand."""

from functools import partial
from itertools import count, pairwise

import torch
from minimal import Bits, Boltzmann, Stack, Visible, affine, draw, log_p
from torch.nn.functional import one_hot


def climber(parameters, gradients, n_rows, batch_size):
    """A function that trains on for so many epochs."""
    optimizer = torch.optim.Adam(parameters, 1e-3, maximize=True, fused=True)

    def climb(n_epochs):
        for _ in range(n_epochs):
            for batch in torch.randperm(n_rows).split(batch_size):
                for parameter, gradient in zip(parameters, gradients(batch), strict=True):
                    parameter.grad = gradient
                optimizer.step()

    return climb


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


def new_rbm(units, shape, hidden=Bits):
    weights, hidden_bias = new_layer(*shape)
    return Boltzmann(units, weights, torch.zeros(shape[0]), hidden_bias, hidden)


def contrastive(rbm, take, n_rows, batch_size, n_sweeps=1, squared_l1_penalty=0):
    """A climber. Like beliefnet, it reads the norms for that penalty at every twentieth step."""
    advance, steps, norms = negative_phase(rbm, batch_size, n_sweeps), count(), torch.zeros(len(rbm.c))

    def gradients(batch):
        rows, known = take(batch)
        slopes = contrast(rbm, rows if known is None else rbm.gibbs(rows, 3, known), 1 / len(rows), *advance())
        if squared_l1_penalty:
            if next(steps) % 20 == 0:
                torch.sum(rbm.w.abs(), 0, out=norms)
            slopes[0].addcmul_(rbm.w.sign(), norms, value=-squared_l1_penalty / len(rbm.b))
        return slopes

    return climber([rbm.w, rbm.b, rbm.c], gradients, n_rows, batch_size)


def fit_rbm(units, take, shape, n_rows, n_epochs, batch_size, hidden=Bits, **settings):
    contrastive(rbm := new_rbm(units, shape, hidden), take, n_rows, batch_size, **settings)(n_epochs)
    return rbm


def features_of(rbm, take):
    """Like `take`, for the RBM above this one."""

    def features(batch):
        rows, known = take(batch)
        return draw(rbm.up(rows if known is None else rbm.gibbs(rows, 3, known))), None

    return features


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


def wake_sleep(stack, take, n_rows, batch_size):
    """A climber, with the particles that beliefnet takes by default."""
    rbm, units = stack.rbm, stack.units
    advance, n_particles = rbm and negative_phase(rbm, batch_size), 5 if rbm else 10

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
    return climber([*prior, *(x for layer in (*stack.down, *stack.up) for x in layer)], gradients, n_rows, batch_size)


def stream(stack, X, batch_size):
    """A function that encodes X and trains on for one pass, with the chains and moments of its last call."""
    take, learner = None, partial(wake_sleep, stack) if stack.down else partial(contrastive, stack.rbm)
    climb = learner(lambda batch: take(batch), X.shape[0], batch_size)

    def one_pass():
        nonlocal take
        take = batches_of(stack.visible, X)
        climb(1)

    return one_pass


def fit(kind, table, X, n_epochs, batch_size, *, n_labels=0, **settings):
    """The labels of a joint model are the last bits of its first hidden layer. The `settings` are a lone RBM's."""
    visible, (first, second), length = Visible(table, X), table.hidden, (X.shape[0], n_epochs, batch_size)
    take, middle = batches_of(visible, X), first + n_labels
    if kind == "RBM":
        return fit_rbm(visible, take, (table.n_units, first), *length, **settings)
    if kind == "HelmholtzMachine":
        shapes = (table.n_units, first), (first, second)
        down, up = ([new_layer(*shape[::order]) for shape in shapes] for order in (-1, 1))
        return wake_sleep(Stack(visible, down, up, torch.zeros(second)), take, X.shape[0], batch_size)(n_epochs)
    lower = fit_rbm(visible, take, (table.n_units, middle), *length)
    labels = n_labels and one_hot(torch.from_numpy(table.classes[: X.shape[0]]), n_labels).float()

    def features(batch):
        states, _ = features_of(lower, take)(batch)
        if n_labels:
            states[:, first:] = labels[batch]
        return states, None

    top = fit_rbm(Bits, features, (middle, second), *length)
    stack = Stack(visible, [(lower.w.T.contiguous(), lower.b)], [(lower.w, lower.c)], top)
    return wake_sleep(stack, take, X.shape[0], batch_size)(n_epochs)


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

        climber([self.weights, self.bias], gradients, len(rows), batch_size)(n_epochs)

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
