"""Lateral links and numbers behind a monotone map, as plain PyTorch in the manner of `minimal`."""

import math
from functools import partial

import numpy as np
import pandas as pd
import torch
from minimal import (
    Bits,
    Boltzmann,
    Stack,
    Visible,
    affine,
    by_blocks,
    by_completeness,
    draw,
    log_p,
    tensor,
    weighted_means,
)
from minimal_training import batches_of, climber, contrast, delta_rule, features_of, fit_rbm, negative_phase
from scipy.special import ndtri

KNOTS = ndtri((np.arange(64) + 0.5) / 64)


class Whitened(Visible):
    """Its Gaussians' states are a triangle times their standardised values, or if `mapped` their normal scores."""

    def __init__(self, table, X, *, mapped, parameters=None):
        self.dates = list(X.select_dtypes("datetime")) if isinstance(X, pd.DataFrame) else []
        numbers = np.asarray(self.in_seconds(X.iloc[:, -table.n_reals :]) if isinstance(X, pd.DataFrame) else X, float)
        self.knots = np.nanquantile(numbers, np.linspace(0.005, 0.995, len(KNOTS)), axis=0).T if mapped else ()
        super().__init__(table, self.as_scores(X))
        self.shares_missing, self.first = np.asarray(pd.isna(X)).mean(axis=0), table.n_units - table.n_reals
        if parameters:
            self.triangle = tensor(parameters.whitening[1] * np.exp(parameters.log_scale))
        else:
            covariance = super().encode(self.as_scores(X))[0][:, self.first :].T.cov()
            self.triangle = torch.linalg.cholesky(covariance).T.inverse()
        self.inverse = self.triangle.inverse()

    def in_seconds(self, frame):
        return frame.assign(**{name: (frame[name] - pd.Timestamp(0)).dt.total_seconds() for name in self.dates})

    def as_scores(self, X):
        if not len(self.knots):
            return X
        is_frame, first = isinstance(X, pd.DataFrame), X.shape[1] - len(self.knots)
        columns = self.in_seconds(X.iloc[:, first:]).to_numpy().T if is_frame else X.T
        scores = np.column_stack([np.interp(x, knots, KNOTS) for x, knots in zip(columns, self.knots, strict=True)])
        return X.iloc[:, :first].join(pd.DataFrame(scores, X.index, X.columns[first:])) if is_frame else scores

    def encode(self, X, *, gaps=False, stays_sparse=False):
        states, known = super().encode(self.as_scores(X), gaps=gaps)
        states[:, self.first :] = states[:, self.first :] @ self.triangle
        return states, known

    def values(self, states):
        scores = super()._in_units(states @ self.inverse)
        if not len(self.knots):
            return scores
        columns = zip(scores.movedim(-1, 0).numpy(), self.knots, strict=True)
        return torch.from_numpy(np.stack([np.interp(x, KNOTS, knots) for x, knots in columns], -1))

    def decode(self, means, values=None):
        """The numbers may be given as `values`."""
        values = self.values(means[:, self.first :]) if values is None else values
        table = super().decode(torch.cat([means[:, : self.first], values], 1))
        return table.assign(**{x: pd.to_datetime(table[x], unit="s") for x in self.dates}) if self.dates else table

    def _in_units(self, values):
        return values


def rbm_like(model, table):
    parameters = model.network_.parameters()
    visible = Whitened(table, table.X, mapped=True, parameters=parameters)
    return Stack(visible, [], [], Boltzmann(visible, *map(tensor, (*parameters.weights, *parameters.biases))))


class LinkedPrior:
    """Each bit depends on those before it."""

    def __init__(self, links, bias):
        self.links, self.bias = self.parameters = links, bias

    def log_weight(self, hidden):
        self.field = affine(hidden, self.links, self.bias)
        return log_p(self.field, hidden)

    def slopes(self, hidden, share):
        """At the states that were weighed last."""
        slope, totals = delta_rule(hidden, share * (hidden - self.field.sigmoid()))
        return slope.triu(1), totals

    def sample(self, n_rows, n_sweeps):
        hidden = torch.zeros(len(self.bias), n_rows)
        for unit, (links, bias) in enumerate(zip(self.links.T, self.bias, strict=True)):
            hidden[unit] = draw(links[:unit] @ hidden[:unit] + bias)
        return hidden.T


class BoltzmannPrior:
    def __init__(self, rbm, n_chains=100):
        self.rbm, self.parameters, self.log_weight = rbm, (rbm.w, rbm.b, rbm.c), rbm.log_weight
        self.advance = negative_phase(rbm, n_chains)

    def slopes(self, hidden, share):
        return contrast(self.rbm, hidden.flatten(0, 1), share.flatten(0, 1), *self.advance())

    def sample(self, n_rows, n_sweeps):
        return self.rbm.gibbs(self.rbm.start(n_rows), n_sweeps)


class Linked:
    """One directed layer under either prior. The visible field ends in the log-variance of each Gaussian."""

    def __init__(self, visible, n_hidden, prior):
        table, self.visible, self.first, self.prior = visible.table, visible, visible.first, prior
        sizes = torch.tensor([1] * table.n_bits + [table.n_labels] * table.n_groups + [1] * table.n_reals)
        self.n_units, self.cells = table.n_units, torch.arange(len(sizes)).repeat_interleave(sizes)
        self.spans = [
            slice(end - size, end) for end, size in zip(sizes.cumsum(0).tolist(), sizes.tolist(), strict=True)
        ]
        self.n_discrete, width = len(sizes) - table.n_reals, table.n_units + table.n_reals
        self.mask = self.cells[:, None] < torch.cat([self.cells, torch.full([table.n_reals], self.n_discrete)])
        self.w, self.r = 0.01 * torch.randn(n_hidden, width), 0.01 * torch.randn(table.n_units, n_hidden)
        self.b, self.c, self.links = torch.zeros(width), torch.zeros(n_hidden), torch.zeros(self.mask.shape)

    @classmethod
    def like(cls, model, table):
        parameters = model.network_.parameters()
        (w, *top_weights), (b, *top_biases), (r, *_), (c, *_), *_ = parameters
        top = map(tensor, (*(top_weights or [parameters.top_lateral]), *top_biases))
        prior = BoltzmannPrior(Boltzmann(Bits, *top)) if top_weights else LinkedPrior(*top)
        visible = Whitened(table, table.X, mapped="quantile" in model.visible_, parameters=parameters)
        self, (links, biases, spread_weights, spread_biases) = cls(visible, len(c), prior), parameters.lateral
        self.w, self.b = tensor(np.vstack([w, spread_weights]).T), tensor(np.append(b, spread_biases) + biases)
        self.r, self.c, self.links = map(tensor, (r, c, links))
        return self

    def spreads(self, field):
        return (0.3 * field[..., self.n_units :]).clamp(-7, 7).exp()

    def log_p(self, field, states):
        """The field has its part from the links."""
        spreads, means = self.spreads(field), field[..., : self.n_units]
        z = (states - means)[..., self.first :] / spreads
        total = -(z.square() / 2 + spreads.log()).sum(-1)
        if self.first:
            bits, groups = self.visible.spans[:2]
            shares = means[..., bits : bits + groups].unflatten(-1, (-1, self.visible.table.n_labels)).log_softmax(-1)
            total += log_p(means[..., :bits], states[..., :bits])
            total += (shares.flatten(-2) * states[..., bits : bits + groups]).sum(-1)
        return total

    def errors(self, field, states):
        errors, spreads = states - self.visible.mean(field[..., : self.n_units]), self.spreads(field)
        z = errors[..., self.first :] / spreads
        return torch.cat([errors[..., : self.first], z / spreads, 0.3 * (z.square() - 1)], -1)

    def among_gaussians(self):
        return torch.eye(self.n_units - self.first) - self.links[self.first :, self.first : self.n_units]

    def propose(self, rows, n_particles):
        """Hidden states, the fields that they come from and give, and log p(hidden) / q(hidden)."""
        q = affine(rows, self.r, self.c)[:, None]
        hidden = torch.rand(len(rows), n_particles, q.shape[-1]).lt_(q.sigmoid())
        return hidden, q, affine(hidden, self.w, self.b), self.prior.log_weight(hidden) - log_p(q, hidden)

    def choose(self, cell, field):
        """A draw, and its log-probability."""
        if cell < self.visible.table.n_bits:
            return (drawn := draw(field)), log_p(field, drawn)
        logs = field.log_softmax(-1)
        picks = (logs.exp().cumsum(-1)[..., :-1] < torch.rand(*field.shape[:-1], 1)).sum(-1, True)
        return torch.zeros_like(field).scatter_(-1, picks, 1.0), logs.gather(-1, picks)[..., 0]

    def free_directions(self, spreads, known):
        """How the residuals move with each missing Gaussian, and the Cholesky factor of their products."""
        missing = (~known[:, self.first :]).float()
        is_real, which = missing.topk(int(missing.sum(1).max()))
        lines = (self.visible.triangle @ self.among_gaussians())[which] * is_real[..., None]
        directions = lines[:, None] / spreads[:, :, None]
        factor = torch.linalg.cholesky_ex(directions @ directions.mT + torch.diag_embed(1 - is_real)[:, None])[0]
        return torch.linalg.solve_triangular(factor, directions, upper=False), factor

    def complete(self, above, rows, known):
        """The rows with a draw in each missing cell, their whole field, and the log-weights of the draws.

        A discrete cell is tilted by the slope of its children's log-probability.
        """
        if known is None:
            field = above + (rows @ self.links)[:, None]
            return rows[:, None], field, self.log_p(field, rows[:, None])
        states, field = rows[:, None].repeat(1, above.shape[1], 1), above + (rows @ self.links)[:, None]
        log_q = torch.zeros(above.shape[:2])
        tilts = (self.errors(field.mean(1), rows) @ self.links.T).clamp(-3, 3) if self.first else None
        for cell, span in enumerate(self.spans[: self.n_discrete]):
            if len(some := (~known[:, span.start]).nonzero()[:, 0]):
                drawn, term = self.choose(cell, field[some, :, span] + tilts[some, None, span])
                states[some, :, span], log_q[some] = drawn, log_q[some] + term
                field.index_add_(0, some, drawn @ self.links[span])
        if not known[:, self.first :].all():
            spreads = self.spreads(field)
            z = (states - field[..., : self.n_units])[..., self.first :] / spreads
            basis, factor = self.free_directions(spreads, known)
            noise = torch.randn(basis.shape[:-1]) * basis.any(-1)
            along = noise - (basis * z[:, :, None]).sum(-1)
            moves = ((along[..., None] * basis).sum(-2) * spreads) @ self.among_gaussians().inverse()
            states[..., self.first :] += moves
            field += moves @ self.links[self.first :]
            log_q += factor.diagonal(0, -2, -1).log().sum(-1) - noise.square().sum(-1) / 2
        return states, field, self.log_p(field, states) - log_q

    def weighed(self, summarize, X, n_particles=500, gaps=False):
        def block(rows, known):
            *_, above, log_priors = self.propose(rows, n_particles)
            return summarize(rows, known, above, log_priors)

        blocks = partial(by_blocks, block, n_particles * max(self.w.shape))
        return by_completeness(blocks, *self.visible.encode(X, gaps=gaps))

    def score_samples(self, X):
        def score(rows, known, above, log_priors):
            return (self.complete(above, rows, known)[2] + log_priors).logsumexp(1) - math.log(above.shape[1])

        return self.weighed(score, X)

    def evaluate(self, X, n_temperatures):
        return self.score_samples(X).mean()

    def impute(self, X):
        def particles(rows, known, n_particles):
            *_, above, log_priors = self.propose(rows, n_particles)
            states, _, logs = self.complete(above, rows, known)
            return as_cells(states), logs + log_priors

        def as_cells(states):
            return torch.cat([states[..., : self.first], self.visible.values(states[..., self.first :]).float()], -1)

        def means(rows, known):
            return as_cells(rows) if known is None else weighted_means(particles, max(self.w.shape), rows, known)

        cells = by_completeness(means, *self.visible.encode(X, gaps=True))
        return self.visible.decode(cells, cells[:, self.first :])

    def surprise(self, X, gaps=False):
        """A Gaussian has a closed form in a row that lacks no discrete cell. Otherwise each cell is hidden in turn."""

        def by_cell(rows, known, above, log_priors):
            states, field, logs = self.complete(above, rows, known)
            spreads, logs = self.spreads(field), logs + log_priors
            z, total = (states - field[..., : self.n_units])[..., self.first :] / spreads, logs.logsumexp(1)
            lines = self.visible.triangle @ self.among_gaussians()
            precisions = spreads**-2 @ lines.T.square()
            if known is not None and not known[:, self.first :].all():
                basis = self.free_directions(spreads, known)[0]
                z = z - ((basis * z[:, :, None]).sum(-1, True) * basis).sum(-2)
                precisions = (precisions - ((basis / spreads[:, :, None]) @ lines.T).square().sum(-2)).clamp(1e-6)
            inverses = (((z / spreads) @ lines.T).square() / precisions - precisions.log()) / 2
            nats = (logs[..., None] + inverses).logsumexp(1) - total[:, None]
            nats = torch.cat([torch.zeros(len(rows), self.n_discrete), nats], 1)
            known = torch.ones_like(rows, dtype=bool) if known is None else known
            for cell, span in enumerate(self.spans if self.first else ()):
                some = known[:, span.start] & (~known[:, : self.first].all(1) | (cell < self.n_discrete))
                if some.any():
                    shown = known[some] & (self.cells != cell)
                    blanked = torch.cat([(rows[some] * shown)[:, : self.first], rows[some, self.first :]], 1)
                    again = self.complete(above[some], blanked, shown)[2] + log_priors[some]
                    nats[some, cell] = again.logsumexp(1) - total[some]
            return nats

        return self.weighed(by_cell, X, gaps=gaps)

    def dream(self, n_rows, n_sweeps):
        field, states = affine(self.prior.sample(n_rows, n_sweeps), self.w, self.b), torch.zeros(n_rows, self.n_units)
        for cell, span in enumerate(self.spans[: self.n_discrete]):
            earlier = states[:, : span.start] @ self.links[: span.start, span]
            states[:, span] = self.choose(cell, field[:, span] + earlier)[0]
        field += states @ self.links
        residuals = field[:, self.first : self.n_units] + self.spreads(field) * torch.randn_like(
            states[:, self.first :]
        )
        states[:, self.first :] = residuals @ self.among_gaussians().inverse()
        return states

    def sample(self, n_rows, n_sweeps=None):
        """Each column has as many missing cells as in the table."""
        table, shares = self.visible.decode(self.dream(n_rows, n_sweeps)), self.visible.shares_missing
        return table.mask(np.random.default_rng().random(table.shape) < shares) if shares.any() else table

    def sample_if(self, n_rows, column, condition):
        """Rows whose cell in that column meets it, by rejection."""
        kept, share = [], 1.0
        while (n_left := n_rows - sum(map(len, kept))) > 0:
            table = self.sample(math.ceil(1.1 * n_left / share))
            fits = np.asarray(condition(table.iloc[:, column] if self.first else table[:, column]))
            kept, share = [*kept, table[fits]], max(fits.mean(), 0.01)
        return (pd.concat if self.first else np.concat)(kept)[:n_rows]

    def fit(self, take, n_rows, n_epochs, batch_size, n_particles):
        """Reweighted wake-sleep. As in beliefnet, the recognition layer then learns from the particles alone."""

        def gradients(batch):
            rows, known = take(batch)
            hidden, q, above, log_priors = self.propose(rows, n_particles)
            states, field, logs = self.complete(above, rows, known)
            share = (logs + log_priors).softmax(1)[..., None] / len(rows)
            errors = share * self.errors(field, states)
            links = delta_rule(states, errors)[0] * self.mask, *self.prior.slopes(hidden, share)
            return *delta_rule(hidden, errors), *delta_rule(rows[:, None], share * (hidden - q.sigmoid())), *links

        parameters = [self.w, self.b, self.r, self.c, self.links, *self.prior.parameters]
        climber(parameters, gradients, n_rows, batch_size)(n_epochs)
        return self


def fit(table, X, recipe, *, mapped=True):
    """An RBM with a full covariance, a Helmholtz machine or a DBN, of the sizes and lengths in a recipe of ours."""
    visible, (n_hidden, *n_top) = Whitened(table, X, mapped=mapped), recipe.architecture.hidden_sizes
    take, greedy, stage = batches_of(visible, X), recipe.greedy, recipe.wake_sleep
    prior = LinkedPrior(torch.zeros(n_hidden, n_hidden), torch.zeros(n_hidden))
    if greedy:
        length = len(X), greedy.n_epochs, greedy.batch_size
        rbm = fit_rbm(visible, take, (table.n_units, n_hidden), *length, n_sweeps=greedy.gibbs_steps)
    if n_top:
        prior = BoltzmannPrior(fit_rbm(Bits, features_of(rbm, take), (n_hidden, *n_top), *length))
    if not stage:
        return rbm
    return Linked(visible, n_hidden, prior).fit(take, len(X), stage.n_epochs, stage.batch_size, stage.n_particles)
