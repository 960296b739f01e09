"""A fitted predictor as a PyTorch module."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from beliefnet.backends.primitives import Array
from beliefnet.tables import intake
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.kinds import Pairs, Probabilities, Reals
from beliefnet.tables.rows import Rows


class Encode(nn.Module):
    """The predictor's own `encode`, for tables that no linear map can prepare. No gradient passes through it."""

    def __init__(self, predictor: Any) -> None:
        super().__init__()
        self.predictor = copy.copy(predictor).set_params(device="cpu")
        self.register_buffer("like", torch.empty(0), persistent=False)  # follows the module's device and type

    def forward(self, rows: Any) -> torch.Tensor:
        encoding = self.predictor.encoding_  # columns go by position, since a tensor has no names
        cells = intake.read(rows if isinstance(rows, torch.Tensor) else np.asarray(rows, object), encoding.form)
        return torch.from_numpy(self.predictor.encode(Rows(cells, encoding))).to(self.like)


class FirstLinear(nn.Linear):
    """It takes numbers of any type, and has the predictor fill missing ones. An exported graph leaves that out."""

    def __init__(self, n_inputs: int, n_outputs: int, fill: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__(n_inputs, n_outputs, device="meta")
        self.fill = fill

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows = input.to(self.weight.dtype)
        if not torch.jit.is_scripting():
            rows = self._filled(rows)
        return nn.functional.linear(rows, self.weight, self.bias)

    @torch.jit.unused
    def _filled(self, rows: torch.Tensor) -> torch.Tensor:
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_exporting() or not torch.is_tensor(rows)
        if is_recorded or not rows.isnan().any():
            return rows
        return torch.where(rows.isnan(), self.fill(rows.reshape(-1, self.in_features)).reshape(rows.shape), rows)


def _in_own_units(encode: Encode, offsets: Array, factors: Array, order: Array, rows: torch.Tensor) -> torch.Tensor:
    """The rows as the predictor fills them."""
    values = offsets + encode(rows).numpy() / np.where(factors > 0, factors, 1)
    return torch.from_numpy(values[:, order]).to(rows)


class Softmaxes(nn.Module):
    """A list with the probabilities of each output."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.sizes = sizes

    def forward(self, field: torch.Tensor) -> list[torch.Tensor]:
        return [part.softmax(dim=1) for part in field.split(list(self.sizes), dim=1)]


def _linear_map(encoding: Encoding) -> tuple[Array, Array] | None:
    """Each unit as (its column - offset) * factor, if it is that."""
    offsets, factors = [], []
    for part in encoding.parts:
        if isinstance(part, Probabilities):
            offset, spread = np.zeros(len(part.columns)), np.full(len(part.columns), part.top)
        elif isinstance(part, Pairs):
            offset, spread = part.off, np.where(part.on > part.off, part.on - part.off, np.inf)
        elif isinstance(part, Reals) and not part.heavy.any():
            offset, spread = part.centre, part.spread
        else:
            return None
        offsets.append(offset)
        factors.append(1 / spread)
    return None if encoding.form.labels else (np.concat(offsets), np.concat(factors))


def as_sequential(predictor: Any, *, is_flat: bool) -> nn.Sequential:
    """The MLP with the scaling folded into its layers, so that a complete numeric table needs only PyTorch."""
    weights, biases, *_ = predictor.mlp_.parameters()
    encoding, outputs = predictor.encoding_, predictor.output_encoding_
    modules: list[nn.Module] = []
    if linear := not encoding.has_missing and _linear_map(encoding):
        scaled, order = weights[0] * linear[1][:, None], np.argsort(encoding.unit_columns)  # each column has one unit
        weights[0] = scaled[order]
        biases[0] = biases[0] - np.einsum("u,uh->h", linear[0], scaled)
    else:
        modules.append(Encode(predictor))
    if isinstance(target := outputs.parts[0], Reals):
        weights[-1], biases[-1] = weights[-1] * target.spread, biases[-1] * target.spread + target.centre

    for matrix, bias in zip(weights, biases, strict=True):
        layer = nn.Linear(*matrix.shape, device="meta")  # so that it draws no random weights
        if linear and not modules:
            layer = FirstLinear(len(matrix), len(bias), partial(_in_own_units, Encode(predictor), *linear, order))
        layer.weight, layer.bias = (nn.Parameter(torch.from_numpy(x.astype(np.float32, "C"))) for x in (matrix.T, bias))
        modules += [layer, nn.Sigmoid()]
    modules.pop()
    if sizes := outputs.layout.group_sizes:
        modules.append(nn.Softmax(dim=1) if len(sizes) == 1 else Softmaxes(sizes))
    elif is_flat:
        modules.append(nn.Flatten(0))
    return nn.Sequential(*modules).eval()
