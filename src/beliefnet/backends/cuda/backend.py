"""The primitives on the GPU kernels: this file allocates their arrays and launches them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
from torch import Tensor

from beliefnet.arrays import Array, Mask
from beliefnet.backends.cuda import categorical, draws, fields, graphs, overlap, particles, stepping, tiling
from beliefnet.backends.cuda.padding import SplitWeights, blank, cdiv, padded, padded_copy, padded_size, zeros
from beliefnet.backends.interface import Primitives, Work
from beliefnet.backends.primitives import Average, Gradient, Noise, Rule, Scale, Trainable
from beliefnet.ranks import current_ranks
from beliefnet.wording import plural

OLDEST_CAPABILITY = 8, 0
LONG_SUM = 2048  # tensor cores round toward zero, by up to 5e-6 of a sum of this many terms


@dataclass
class Product:
    """A field that is put off, so that the kernel that uses it can also compute it, and never store it."""

    states: Tensor
    weights: Tensor
    remainder: Tensor | None
    bias: Tensor
    transposed: bool
    values: Tensor | None = None  # once they have been stored after all

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states), len(self.bias)

    def __len__(self) -> int:
        return len(self.states)


Field: TypeAlias = Product | Tensor


def _find(name: str) -> torch.device:
    if name == "interpreter":
        if not triton.knobs.runtime.interpret:
            raise ValueError('device="interpreter" runs the GPU kernels on the CPU, and needs TRITON_INTERPRET=1.')
        return torch.device("cpu")
    n_found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = torch.device(name).index
    if index is None:
        index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device() if n_found else 0))
    if index >= n_found:
        cause = f"finds {plural(n_found, 'GPU')}" if torch.version.cuda else "was built without CUDA"
        raise ValueError(f'device={name!r} asks for GPU {index}, but PyTorch {cause}. Use device="cpu".')
    if torch.cuda.get_device_capability(index) < OLDEST_CAPABILITY:
        raise ValueError(f"The kernels need compute capability 8.0, and {torch.cuda.get_device_name(index)} is older.")
    return torch.device("cuda", index)


class CudaBackend(Primitives[SplitWeights, Field]):
    cells_at_once, bits = 2**27, torch.float16

    def __init__(self, name: str) -> None:
        self.name, self.device = name, _find(name)
        self.is_real, self.card = self.device.type == "cuda", tiling.card_of(self.device)
        self.overlaps = self.card.capability >= overlap.FIRST_CAPABILITY

    @property
    def xp(self) -> ModuleType:
        return torch

    @property
    def special(self) -> ModuleType:
        return torch.special

    def room(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0] // 4 if self.is_real else 2**25

    def array(self, values: Array) -> Tensor:
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"])).to(self.device, non_blocking=True)
        return padded_copy(tensor, torch.float16) if tensor.dtype == torch.uint8 else tensor

    def numpy(self, array: Tensor) -> Array:
        return (array.to(torch.uint8) if array.dtype == torch.float16 else array).cpu().numpy()

    def weights(self, matrix: Array, *, two_way: bool, mask: Mask | None = None) -> SplitWeights:
        return SplitWeights(matrix, mask, self.device)

    def matrix(self, weights: SplitWeights) -> Array:
        return np.array(self.numpy(weights.master[: weights.shape[0], : weights.shape[1]]))

    def overwrite(self, weights: SplitWeights, matrix: Array) -> None:
        new = SplitWeights(matrix, None, self.device)
        weights.master[...], weights.rounded[...], weights.remainder[...] = new.master, new.rounded, new.remainder

    def l1_norms(self, weights: SplitWeights) -> Tensor:
        return torch.linalg.vector_norm(weights.master, 1, dim=0)[: weights.shape[1]]

    def field(self, states: Tensor, weights: SplitWeights, bias: Tensor, *, transposed: bool, exact: bool) -> Field:
        if states.dtype == torch.float16 or not exact:
            return Product(states, weights.rounded, weights.remainder if exact else None, bias, transposed)
        matrix = weights.master[: weights.shape[0], : weights.shape[1]].double()
        product = states.double() @ (matrix.T if transposed else matrix)
        return (product + bias).float()

    def values(self, field: Field) -> Tensor:
        if not isinstance(field, Product):
            return field
        if field.values is None:
            field.values = self._respond(field, values=True, squash=False)[1]
        return field.values

    def sigmoid(self, field: Field) -> Tensor:
        return self._respond(field, values=True)[1]

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Tensor:
        return self._fill_uniform(noise, None, blank(n_rows, n_units, torch.float32, self.device))

    def binarize(self, probabilities: Tensor, noise: Noise) -> Tensor:
        n_rows, n_units = probabilities.shape
        return self._fill_uniform(noise, padded(probabilities), blank(n_rows, n_units, torch.float16, self.device))

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Tensor:
        return self._respond(field, noise, n_rows=len(field) * repeats)[0]

    def draw_scored(self, field: Field, noise: Noise, *, repeats: int = 1) -> tuple[Tensor, Tensor]:
        states, _, totals = self._respond(field, noise, n_rows=len(field) * repeats, totals=True)
        return states, totals

    def draw_into(self, states: Tensor, field: Field, noise: Noise) -> Tensor:
        assert padded(states) is states
        return self._respond(field, noise, into=states, values=True)[1]

    def softplus_sum(self, field: Field) -> Tensor:
        return self._respond(field, totals=True)[2]

    def log_probability(self, field: Field, states: Tensor, known: Tensor | None = None) -> Tensor:
        field, states = self._only_known(field, states, known)
        return self._respond(field, targets=states, n_rows=len(states), totals=True)[2]

    def compare(self, field: Field, states: Tensor, known: Tensor | None = None) -> tuple[Tensor, Tensor]:
        field, states = self._only_known(field, states, known)
        _, errors, totals = self._respond(field, targets=states, n_rows=len(states), values=True, totals=True)
        return totals, errors

    def errors(self, field: Field, states: Tensor) -> Tensor:
        return self._respond(field, targets=states, n_rows=len(states), values=True)[1]

    def softmax(self, field: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        (n_rows, n_units), n_groups = field.shape, len(edges) - 1
        results = zeros(n_rows, n_units, torch.float32, self.device), field.new_empty((n_rows, n_groups))
        n_programs, sizes = cdiv(n_rows, categorical.ROWS.value) * n_groups, (n_rows, n_groups, padded_size(n_units))
        self._launch(categorical.softmax, n_programs, padded(field), edges, *results, *sizes)
        return results

    def choose(self, probabilities: Tensor, edges: Tensor, noise: Noise) -> Tensor:
        (n_rows, n_units), n_groups = probabilities.shape, len(edges) - 1
        states, sequence = zeros(n_rows, n_units, torch.float16, self.device), self._sequence(noise, n_rows)
        n_programs, sizes = cdiv(n_rows, categorical.ROWS.value) * n_groups, (n_rows, n_groups, padded_size(n_units))
        self._launch(categorical.choose, n_programs, padded(probabilities), edges, *sequence, states, *sizes)
        return states

    def particle_weights(self, gains: Sequence[Tensor], losses: Sequence[Tensor], n_rows: int) -> Tensor:
        terms, n_particles = tuple(term.contiguous() for term in (*gains, *losses)), len(gains[0]) // n_rows
        if n_particles > particles.MOST_PARTICLES.value:
            return super().particle_weights(gains, losses, n_rows)
        weights = torch.empty(len(gains[0]), dtype=torch.float32, device=self.device)
        self._launch(particles.normalize, n_rows, terms, len(gains), weights, n_rows, n_particles)
        return weights

    def sigmoid_slope(self, field: Field, kept: Tensor, keep: float) -> Tensor:
        return self.values(field) * torch.addcmul(kept, kept, kept, value=-keep)

    def inverse(self, triangle: Tensor) -> Tensor:
        identity = torch.eye(len(triangle), dtype=triangle.dtype, device=self.device)
        return torch.linalg.solve_triangular(triangle, identity, upper=True)  # `inv` would read a value back

    def moments(self, weights: SplitWeights, rule: Rule) -> list[Tensor]:
        shapes = weights.master.shape, (sum(weights.master.shape),)
        return [weights.master.new_zeros((rule.n_moments, *shape)) for shape in shapes]

    def update(
        self, layer: Trainable[SplitWeights], parts: Gradient, rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        stepping.update(self._launch, self.card, layer, self._in_two_parts(parts), rule, rate, average)

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        return graphs.together(works)

    def replayed(self, work: Work) -> Any:
        # Several ranks pay only for steps so large that launches cost nothing beside them.
        return graphs.Replayed(work, self.device) if self.is_real and current_ranks().size == 1 else work

    def _launch(self, kernel: Any, n_programs: int, *arguments: Any, **options: Any) -> None:
        with graphs.turn, torch.cuda.device(self.device if self.is_real else -1):
            overlaps = {"OVERLAP": self.overlaps, "launch_pdl": self.overlaps}
            kernel[(n_programs,)](*arguments, **options, **overlaps, enable_fp_fusion=True)

    def _sequence(self, noise: Noise, n_rows: int) -> tuple[Tensor, int, int]:
        if noise.on_device is None:
            noise.on_device = graphs.keys_from(noise, 0).to(self.device, non_blocking=True)
        return noise.on_device, noise.next_counter(), n_rows // len(noise.keys)

    def _fill_uniform(self, noise: Noise, thresholds: Tensor | None, out: Tensor) -> Tensor:
        n_rows, width, rows, units = len(out), padded_size(out.shape[1]), 16, 64
        arguments = *self._sequence(noise, n_rows), thresholds, out, n_rows, width, rows, units
        self._launch(draws.fill_uniform, cdiv(n_rows, rows) * cdiv(width, units), *arguments)
        return out

    def _respond(
        self,
        field: Field,
        noise: Noise | None = None,
        *,
        n_rows: int = 0,
        targets: Tensor | None = None,
        into: Tensor | None = None,
        values: bool = False,
        squash: bool = True,
        totals: bool = False,
    ) -> list[Tensor]:
        """The states, values and totals that were asked for; see `fields.respond`."""
        n_rows, n_units = max(n_rows, len(field)), field.shape[1]
        if isinstance(field, Product) and field.values is None and len(field) == n_rows:
            source = padded(field.states), field.weights, field.remainder, field.bias
            transposed, wide = field.transposed, field.remainder is not None or field.states.dtype == torch.float32
        else:  # particles share a field that is computed once
            source, transposed, wide = (padded(self.values(field)), None, None, None), False, False
        input_width, width = padded_size(source[0].shape[1]), padded_size(n_units)
        tile = tiling.for_field(n_rows, width, input_width, wide, totals, self.card)
        n_across = cdiv(width, tile["UNITS"])
        outputs = [
            blank(n_rows, n_units, torch.float16, self.device) if noise and into is None else into,
            blank(n_rows, n_units, torch.float32, self.device) if values else None,
            torch.empty((n_across, n_rows), dtype=torch.float64, device=self.device) if totals else None,
        ]
        sequence = self._sequence(noise, n_rows) if noise else (None, 0, 1)
        given = None if targets is None else padded(targets), *sequence
        sizes = n_rows, n_rows // len(field), 1 if targets is None else n_rows // len(targets), n_units
        modes = {"TRANSPOSED": transposed, "SQUASH": squash, "LONG": source[2] is not None and input_width > LONG_SUM}
        arguments = *source, *given, *outputs, *sizes, input_width, width
        self._launch(fields.respond, n_across * cdiv(n_rows, tile["ROWS"]), *arguments, **modes, **tile)
        return [*outputs[:2], self._added(outputs[2]) if totals else None]

    def _added(self, parts: Tensor) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        totals = parts.new_empty(parts.shape[1])
        self._launch(particles.add_parts, cdiv(len(totals), particles.ROWS.value), parts, totals, *parts.shape)
        return totals
