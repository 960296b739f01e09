"""What is done with alignments, and the hidden units that suit them, as plain PyTorch and NumPy."""

import math
import string
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from Bio import AlignIO
from inputs import LETTERS
from minimal import affine, draw
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import one_hot
from torch.special import erfcx, log_ndtr, ndtr, ndtri


class Rectified:
    """A normal unit that is cut off at zero or, with two sides, two such halves. It learns no shape."""

    def __init__(self, n_sides):
        self.signs = torch.tensor([1.0, -1.0][:n_sides])[:, None, None]

    def log_normalizer(self, field):
        logs = self._log_weights(field)
        return logs[0] if len(logs) == 1 else torch.logaddexp(*logs)

    def mean(self, field):
        means = self.signs * field + (2 / math.pi) ** 0.5 / erfcx(self.signs * field * -(0.5**0.5))
        return means[0] if len(means) == 1 else torch.lerp(-means[1], means[0], self._log_odds(field).sigmoid_())

    def draw(self, field):
        sign = 1 if len(self.signs) == 1 else 2 * draw(self._log_odds(field)) - 1
        return field - sign * ndtri((torch.rand(field.shape) * ndtr(sign * field)).clamp_(1e-30, 1 - 1e-7))

    def _log_weights(self, field):
        return field.square() / 2 + log_ndtr(self.signs * field)

    def _log_odds(self, field):
        return log_ndtr(field) - log_ndtr(-field)


class Normal:
    @staticmethod
    def log_normalizer(field):
        return field.square() / 2

    @staticmethod
    def mean(field):
        return field

    @staticmethod
    def draw(field):
        return field + torch.randn(field.shape)


HIDDEN_UNITS = {"gaussian": Normal, "relu": Rectified(1), "drelu": Rectified(2)}


def temper(rbm, states, beta):
    """Sequential Monte Carlo from 1 up to that `beta`, with as many moves as beliefnet would take."""
    logs, now, share = rbm.log_weight(states), 1.0, 0.5
    n_labels = rbm.units.table.n_labels

    def move(n_renewals, most_moves):
        nonlocal share
        for _ in range(most_moves):
            before, n_replicas = rbm.up(states), math.ceil(now)
            hidden = torch.rand(n_replicas, *before.shape).lt_(before.sigmoid()).mean(0)
            field, is_kept = now * rbm.down(hidden), torch.rand(states.shape[1] // n_labels) >= share
            new = states.where(is_kept.repeat_interleave(n_labels), rbm.units.draw(field))
            after = rbm.up(new)
            normalizers = [rbm.hidden.log_normalizer(x).sum(1) for x in (before, after)]
            new_logs = normalizers[1] + new @ rbm.b
            gain = (hidden * (after - before)).sum(1) - normalizers[1] + normalizers[0]
            odds = now * (new_logs - logs) + ((states - new) * field).sum(1) + n_replicas * gain
            is_taken = odds > torch.rand(len(odds)).log()
            states[is_taken], logs[is_taken], rate = new[is_taken], new_logs[is_taken], is_taken.float().mean().item()
            n_renewals, share = n_renewals - share * rate, min(share * math.exp(rate - 0.4), 1.0)
            if n_renewals <= 0:
                return

    def surplus(other):
        return 1 / ((other - now) * logs).softmax(0).square().sum().item() / len(logs) - 0.8

    while now < beta:
        move(1, 10)
        now, before = beta if surplus(beta) >= 0 else brentq(surplus, now, beta), now
        picks = torch.multinomial(((now - before) * logs).softmax(0), len(logs), replacement=True)
        states, logs = states[picks], logs[picks]
    move(20, 200)
    return states


def read_codes(path):
    """The names in a FASTA, A2M or A3M file, and the numbers of the letters outside its insertions."""
    names, rows = zip(*(x.split(b"\n", 1) for x in Path(path).read_bytes().split(b">")[1:]), strict=True)
    return [name.decode() for name in names], as_codes(rows)


def parse(path):
    """The same by Biopython, whose name for the format is the file's suffix."""
    records = AlignIO.read(path, Path(path).suffix[1:])
    return [record.id for record in records], as_codes([bytes(record.seq) for record in records])


def as_codes(rows):
    numbers = bytes.maketrans(LETTERS.encode(), bytes(range(len(LETTERS))))
    codes = b"".join(rows).translate(numbers, b"\n." + string.ascii_lowercase.encode())
    return np.frombuffer(codes, np.int8).reshape(len(rows), -1)


def read(path, parse=read_codes):
    (names, codes), letters = parse(path), pd.CategoricalDtype(list(LETTERS))
    sites = {f"site{n}": pd.Categorical.from_codes(x, dtype=letters) for n, x in enumerate(codes.T, start=1)}
    return pd.DataFrame({"name": names} | sites)


def neighbours(codes):
    codes, are_near = codes.astype(np.uint8), np.eye(len(codes), dtype=bool)
    for row, letters in enumerate(codes):
        are_near[row, :row] = (codes[:row] == letters).sum(axis=1, dtype=np.uint16) >= 0.8 * codes.shape[1]
    return are_near | are_near.T


def weights(codes):
    return 1 / neighbours(codes).sum(axis=1)


def clusters(codes):
    return connected_components(neighbours(codes), directed=False)[1]


def contacts(rbm, codes, weights):
    """Without the gap, which is the first letter."""
    states, counts = one_hot(torch.tensor(codes).long(), len(LETTERS)).float(), torch.tensor(weights).float()
    means, n_sites = affine(states.flatten(1), rbm.w, rbm.c).sigmoid_(), codes.shape[1]
    shares = torch.tensordot(counts / counts.sum(), states, 1)[:, 1:, None]
    w = rbm.w.unflatten(0, (n_sites, -1))[:, 1:]
    w = (w - (shares * w).sum(1, True) / shares.sum(1, True)) * shares.sqrt()
    w = (w * (counts @ (means * (1 - means)) / counts.sum()).sqrt()).flatten(0, 1)
    norms, size = torch.zeros(n_sites, n_sites), len(LETTERS) - 1
    for first in range(0, n_sites, 16):
        couplings = (w[first * size : (first + 16) * size] @ w[first * size :].T).square_()
        norms[first : first + 16, first:] = couplings.reshape(-1, size, n_sites - first, size).sum((1, 3)).sqrt()
    norms = norms.triu(1) + norms.triu(1).T
    expected = torch.outer(norms.sum(0), norms.sum(0)) / norms.sum()
    return ((norms - expected) / expected.sqrt()).fill_diagonal_(0)


def mutation_effects(rbm, codes):
    w, b = (x.unflatten(0, (len(codes), -1)) for x in (rbm.w, rbm.b))
    original = torch.arange(len(codes)), torch.tensor(codes).long()
    logs = rbm.hidden.log_normalizer((w[original].sum(0) + rbm.c - w[original])[:, None] + w).sum(-1) + b
    return pd.DataFrame((logs - logs[original][:, None]).numpy(), columns=list(LETTERS))
