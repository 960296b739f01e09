"""The jobs that no peer library does, as plain PyTorch in float32: the same algorithms, with no checks of any kind."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch.nn.functional import one_hot, softplus

torch.set_grad_enabled(False)
torch.set_flush_denormal(True)
CELLS_AT_ONCE, CHAINS = 2**20, 200


def draw(field):
    return torch.rand(field.shape).lt_(field.sigmoid())


def log_p(field, states):
    return (states * field - softplus(field)).sum(-1)


def affine(rows, weights, bias):
    if sparse.issparse(rows):
        return torch.from_numpy(rows @ weights.numpy()).add_(bias)
    return torch.nn.functional.linear(rows, weights.T, bias)


def tensor(array):
    return torch.from_numpy(np.array(array, np.float32, order="C"))


class Visible:
    """A table's units: bits, groups of one size, and Gaussians with a variance of 1."""

    def __init__(self, table, X, precisions=1.0):
        self.spans = [table.n_bits, table.n_groups * table.n_labels, table.n_reals]
        self.table, self.frame = table, X.iloc[:0] if isinstance(X, pd.DataFrame) else None
        if self.frame is not None:
            self.labels = [pd.Index(X[name].dropna().unique()).sort_values() for name in X.columns[: -table.n_reals]]
        if table.n_reals:
            numbers = torch.from_numpy(np.asarray(X if self.frame is None else X.iloc[:, -table.n_reals :]).copy())
            centre = numbers.nanmean(0)
            spread = (numbers - centre).square().nanmean(0).sqrt()
            self.centre, self.spread = centre.float(), spread.float() / tensor(precisions).sqrt()

    def encode(self, X, *, gaps=False, stays_sparse=False):
        """The states, and which are known: None unless the table may have `gaps`."""
        table, known = self.table, None
        if sparse.issparse(X):
            if stays_sparse:
                return X, None
            X = X.toarray()
        if self.frame is not None:
            codes = [labels.get_indexer(X.iloc[:, column]) for column, labels in enumerate(self.labels)]
            X = np.hstack([np.where(np.less(codes, 0), np.nan, codes).T, X.iloc[:, -table.n_reals :]])
        cells = torch.from_numpy(X).float()
        if gaps or self.frame is not None:
            sizes = torch.tensor([1] * table.n_bits + [table.n_labels] * table.n_groups + [1] * table.n_reals)
            known, cells = (cells == cells).repeat_interleave(sizes, 1), cells.nan_to_num()
        if table.is_plain:
            return cells, known
        bits, groups, reals = cells.split([table.n_bits, table.n_groups, table.n_reals], 1)
        parts = [bits] * bool(table.n_bits)
        parts += [one_hot(groups.long(), table.n_labels).flatten(1).float()] if table.n_groups else []
        parts += [(reals - self.centre) / self.spread] if table.n_reals else []
        states = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        return states if known is None else states * known, known

    def decode(self, means):
        cells = self._each(lambda x: x, lambda x: x.argmax(-1, True).float(), self._in_units, means).numpy()
        if self.frame is None:
            return cells
        columns = [own[cells[:, column].round().astype(int)] for column, own in enumerate(self.labels)]
        return pd.DataFrame(dict(zip(self.frame.columns, [*columns, *cells.T[len(columns) :]], strict=True)))

    def mean(self, field):
        return self._each(torch.sigmoid, lambda f: f.softmax(-1), lambda f: f, field)

    def draw(self, field):
        def choose(f):
            passed = (f.softmax(-1).cumsum(-1)[..., :-1] < torch.rand(*f.shape[:-1], 1)).sum(-1, True)
            return torch.zeros_like(f).scatter_(-1, passed, 1.0)

        return self._each(draw, choose, lambda f: f + torch.randn(f.shape), field)

    def by_unit(self, field, states):
        """Terms that add up to the log-probability."""
        return self._each(
            lambda f, s: s * f - softplus(f),
            lambda f, s: s * f.log_softmax(-1),
            lambda f, s: (s - f).square() * -0.5,
            field,
            states,
        )

    def log_p(self, field, states, known=None):
        terms = self.by_unit(field, states)
        return (terms if known is None else terms * known).sum(-1)

    def log_base(self, states):
        return states[..., -self.table.n_reals :].square().sum(-1) * -0.5 if self.table.n_reals else 0

    def _in_units(self, states):
        return states * self.spread + self.centre

    def _each(self, for_bits, for_groups, for_reals, *arrays):
        if self.table.is_plain:
            return for_bits(*arrays)

        def grouped(*own):
            return for_groups(*(x.unflatten(-1, (-1, self.table.n_labels)) for x in own)).flatten(-2)

        kinds = zip((for_bits, grouped, for_reals), self.spans, *(x.split(self.spans, -1) for x in arrays), strict=True)
        parts = [function(*own) for function, span, *own in kinds if span]
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


class Bits:
    mean, draw, log_p = staticmethod(torch.sigmoid), staticmethod(draw), staticmethod(log_p)
    log_normalizer = staticmethod(softplus)

    @staticmethod
    def log_base(states):
        return 0


def by_blocks(function, cells_for_a_row, *arrays):
    """Small enough for the cache, which is several times faster than all at once."""
    size = max(1, CELLS_AT_ONCE // cells_for_a_row)
    starts = range(0, arrays[0].shape[0], size)
    if len(starts) == 1:
        return function(*arrays)
    return torch.cat([function(*(x if x is None else x[at : at + size] for x in arrays)) for at in starts])


def by_completeness(function, rows, known):
    """Complete rows go apart, with None for `known`, since they need less work."""
    if known is None or (is_complete := known.all(1)).all():
        return function(rows, None)
    if not is_complete.any():
        return function(rows, known)
    some = function(rows[~is_complete], known[~is_complete])
    results = some.new_empty(len(rows), *some.shape[1:])
    results[~is_complete], results[is_complete] = some, function(rows[is_complete], None)
    return results


def weighted_means(particles, width, rows, known):
    """Of the values that `particles` gives beside their log-weights: 128 for a row, and 500 if those weigh unevenly."""

    def block(n_particles, rows, known):
        values, logs = particles(rows, known, n_particles)
        shares = logs.softmax(1)
        return torch.cat([(shares[:, None] @ values)[:, 0], shares.square().sum(1, True)], 1)

    means = by_blocks(partial(block, 128), 128 * width, rows, known)
    if (is_uneven := means[:, -1] > 1 / 32).any():
        means[is_uneven] = by_blocks(partial(block, 500), 500 * width, rows[is_uneven], known[is_uneven])
    return means[:, :-1]


class Boltzmann:
    def __init__(self, units, weights, visible_bias, hidden_bias, hidden=Bits):
        self.units, self.w, self.b, self.c, self.hidden = units, weights, visible_bias, hidden_bias, hidden

    def up(self, visible):
        return affine(visible, self.w, self.c)

    def down(self, hidden):
        return affine(hidden, self.w.T, self.b)

    def log_weight(self, visible):
        own = affine(visible, self.b[:, None], 0)[:, 0] if sparse.issparse(visible) else visible @ self.b
        return self.hidden.log_normalizer(self.up(visible)).sum(-1) + own + self.units.log_base(visible)

    def gibbs(self, visible, n_sweeps, known=None):
        for _ in range(n_sweeps):
            new = self.units.draw(self.down(self.hidden.draw(self.up(visible))))
            visible = new if known is None else visible.where(known, new)
        return visible

    def start(self, n_chains):
        return self.units.draw(self.b.expand(n_chains, -1))

    def anneal(self, visible, betas, known=None):
        log_weights = 0
        for previous, beta in pairwise(betas):
            field = self.up(visible)
            log_weights += (softplus(beta * field) - softplus(previous * field)).sum(-1)
            new = self.units.draw(affine(draw(beta * field) * beta, self.w.T, self.b))
            visible = new if known is None else visible.where(known, new)
        return log_weights, visible

    def log_partition(self, n_chains, n_temperatures):
        return self.anneal(self.start(n_chains), np.linspace(0, 1, n_temperatures + 1).tolist())[0].logsumexp(0)

    def explain(self, rows, known, n_chains=16, n_temperatures=16):
        """Annealing for each row's gaps."""
        rows, known = (x[:, None].expand(-1, n_chains, -1) for x in (rows, known))
        start = rows.where(known, self.units.draw(self.b.expand_as(rows)))
        return self.anneal(start, np.linspace(0, 1, n_temperatures + 1).tolist(), known)

    def means(self, rows, known, n_sweeps=64):
        visible, total = self.gibbs(rows, 4, known), 0
        for _ in range(n_sweeps):
            field = self.down(draw(self.up(visible)))
            total, visible = total + self.units.mean(field), rows.where(known, self.units.draw(field))
        return rows.where(known, total / n_sweeps)

    def surprise(self, rows, grid=torch.arange(-11.0, 12)):  # noqa: B008
        """From the free energy of every other value of each cell."""
        table, field, parts = self.units.table, self.up(rows)[:, None], []
        actual = softplus(field).sum(-1)
        own = zip(rows.split(self.units.spans, 1), *(x.split(self.units.spans) for x in (self.w, self.b)), strict=True)
        bits, groups, reals = own
        if table.n_bits:
            s, w, b = bits
            parts.append(softplus(softplus(field + (1 - 2 * s)[..., None] * w).sum(-1) + (1 - 2 * s) * b - actual))
        if table.n_groups:
            s, w, b = (
                groups[0].unflatten(1, (table.n_groups, -1)),
                *(x.unflatten(0, (table.n_groups, -1)) for x in groups[1:]),
            )
            rest = field - torch.einsum("rgk,gkh->rgh", s, w)
            parts.append(-((softplus(rest[:, :, None] + w).sum(-1) + b).log_softmax(-1) * s).sum(-1))
        if table.n_reals:
            s, w, b = reals
            others = softplus(field[:, None] + (grid - s[..., None])[..., None] * w[:, None]).sum(-1)
            parts.append((others + grid * b[:, None] - grid**2 / 2).logsumexp(-1) - actual - s * b + s**2 / 2)
        return torch.cat(parts, 1)


class Stack:
    """Directed layers, as (weights, bias), under an RBM or under the bias of independent units."""

    def __init__(self, visible, down, up, prior):
        self.visible, self.down, self.up, self.prior = visible, down, up, prior
        self.units = [visible, *[Bits] * len(down)]
        self.rbm = prior if isinstance(prior, Boltzmann) else None
        self.upward = [*up, *([(prior.w, prior.c)] if self.rbm else [])]
        self.downward = [*down, *([(prior.w.T, prior.b)] if self.rbm else [])]
        self.width = max(max(weights.shape) for weights, _ in self.upward)

    @classmethod
    def like(cls, model, table, hidden=Bits):
        """With the parameters of a fitted model of ours."""
        scale = torch.ones(len(model.biases_[0]))
        scale[table.n_units - table.n_reals : table.n_units] = tensor(model.precisions_).sqrt()
        w, b = [tensor(x) for x in model.weights_], [tensor(x) for x in model.biases_]
        r, c = ([tensor(x) for x in getattr(model, f"recognition_{name}_", [])] for name in ("weights", "biases"))
        w[0], b[0], r[:1] = w[0] * scale[:, None], b[0] * scale, [x / scale[:, None] for x in r[:1]]
        visible, has_rbm = Visible(table, table.X, model.precisions_), type(model).__name__ != "HelmholtzMachine"
        n_directed = len(w) - has_rbm
        prior = Boltzmann(Bits if n_directed else visible, w[-1], *b[-2:], hidden) if has_rbm else b[-1]
        down = [(weights.T.contiguous(), bias) for weights, bias in zip(w[:n_directed], b, strict=False)]
        return cls(visible, down, list(zip(r[:n_directed], c, strict=False)), prior)

    def filled(self, rows, known):
        def fill(rows, known):
            for _ in range(0 if known is None else 4):
                hidden = affine(rows, *self.upward[0]).sigmoid_()
                rows = rows.where(known, self.visible.mean(affine(hidden, *self.downward[0])))
            return rows

        return by_completeness(fill, rows, known)

    def transform(self, X, depth=None):
        rows = self.filled(*self.visible.encode(X, stays_sparse=True))
        for layer in self.upward[:depth]:
            rows = affine(rows, *layer).sigmoid_()
        return rows

    def inverse_transform(self, rows, depth=None):
        for units, layer in reversed(list(zip(self.units, self.downward[:depth], strict=False))):
            rows = units.mean(affine(rows, *layer))
        return self.visible.decode(rows)

    def recognize(self, X):
        states = [self.filled(*self.visible.encode(X, stays_sparse=True))]
        for layer in self.upward:
            states.append(draw(affine(states[-1], *layer)))
        return states[1:]

    def descend(self, top):
        states = [top]
        for units, layer in reversed(list(zip(self.units, self.down, strict=False))):
            states.insert(0, units.draw(affine(states[0], *layer)))
        return states

    def sample(self, n_rows, n_sweeps):
        top = self.rbm.gibbs(self.rbm.start(n_rows), n_sweeps) if self.rbm else draw(self.prior.expand(n_rows, -1))
        return self.visible.decode(self.descend(top)[0])

    def propose(self, rows, known, n_particles):
        """Particles from q, their fields under q and p, and log p / q. A row's particles share its first field."""
        states, q = [rows[:, None]], []
        for weights, bias in self.up:
            q.append(affine(states[-1], weights, bias))
            states.append(torch.rand(len(rows), n_particles, len(bias)).lt_(q[-1].sigmoid()))
        p = [affine(above, *layer) for above, layer in zip(states[1:], self.down, strict=True)]
        log_weights = self.visible.log_p(p[0], states[0], None if known is None else known[:, None])
        log_weights += self.rbm.log_weight(states[-1]) if self.rbm else log_p(self.prior, states[-1])
        log_weights += sum(map(log_p, p[1:], states[1:])) - sum(map(log_p, q, states[1:]))
        return states, q, p, log_weights

    def weighed(self, summarize, X, n_particles=500):
        def block(rows, known):
            _, _, p, log_weights = self.propose(rows, known, n_particles)
            return summarize(rows, known, p[0], log_weights)

        return by_blocks(block, n_particles * self.width, *self.visible.encode(X))

    def score_samples(self, X, n_particles=500):
        def of_an_rbm(rows, known):
            if known is None:
                return by_blocks(self.rbm.log_weight, self.rbm.w.shape[1], rows)
            return by_blocks(lambda *block: self.rbm.explain(*block)[0].logsumexp(1), 16 * self.width, rows, known)

        if self.down:
            return self.weighed(
                lambda rows, known, field, logs: logs.logsumexp(1) - math.log(n_particles), X, n_particles
            )
        return by_completeness(of_an_rbm, *self.visible.encode(X, stays_sparse=True))

    def evaluate(self, X, n_temperatures):
        scores = self.score_samples(X).mean()
        if not self.rbm:
            return scores
        back = self.rbm.anneal(self.rbm.start(CHAINS // 2), np.linspace(1, 0, n_temperatures + 1).tolist())[0]
        return scores - self.rbm.log_partition(CHAINS, n_temperatures), scores + back.mean()

    def description_length(self, X, n_particles=100):
        if self.down:
            return self.weighed(lambda rows, known, field, logs: logs.mean(1), X, n_particles)

        def block(rows):
            field = self.rbm.up(rows)[:, None]
            hidden = torch.rand(len(rows), n_particles, field.shape[-1]).lt_(field.sigmoid())
            below = self.rbm.down(hidden)
            costs = self.visible.log_p(below, rows[:, None]), hidden @ self.rbm.c + softplus(below).sum(-1)
            return torch.stack([*costs, log_p(field, hidden)], 1).mean(-1)

        return by_blocks(block, n_particles * self.width, self.visible.encode(X)[0])

    def impute(self, X):
        def particles(rows, known, n_particles):
            _, _, p, log_weights = self.propose(rows, known, n_particles)
            return self.visible.mean(p[0]), log_weights

        def means(rows, known):
            if known is None:
                return rows
            if self.down:
                return rows.where(known, weighted_means(particles, self.width, rows, known))
            return by_blocks(self.rbm.means, self.width, rows, known)

        return self.visible.decode(by_completeness(means, *self.visible.encode(X, gaps=True)))

    def surprise(self, X):
        def without_each(rows, known, field, logs):
            return (logs[..., None] - self.visible.by_unit(field, rows[:, None])).logsumexp(1) - logs.logsumexp(1, True)

        def over_fillings(rows, known):
            logs, filled = self.rbm.explain(rows, known)
            cells = by_blocks(self.rbm.surprise, self.rbm.w.numel(), filled.flatten(0, 1))
            return (logs.log_softmax(1)[..., None] + cells.unflatten(0, logs.shape)).logsumexp(1)

        def of_an_rbm(rows, known):
            if known is None:
                n_values = 23 if self.visible.table.n_reals else 1
                return by_blocks(self.rbm.surprise, self.rbm.w.numel() * n_values, rows)
            return by_blocks(over_fillings, 16 * self.width, rows, known)

        return self.weighed(without_each, X) if self.down else by_completeness(of_an_rbm, *self.visible.encode(X))

    def label_probabilities(self, X, n_labels):
        w, b, c = self.rbm.w, self.rbm.b, self.rbm.c
        fields = affine(self.transform(X, -1), w[:-n_labels], c)
        totals = by_blocks(lambda f: softplus(f[:, None] + w[-n_labels:]).sum(-1), n_labels * len(c), fields)
        return (totals + b[-n_labels:]).softmax(1)
