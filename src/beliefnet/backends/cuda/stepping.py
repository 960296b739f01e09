"""The launches of one optimiser step."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from beliefnet.backends.cuda import factors, tiling, updates
from beliefnet.backends.cuda.padding import cdiv, padded, padded_size
from beliefnet.backends.primitives import Average, Gradient, Rule, Scale, Trainable

Launch = Callable[..., None]
NO_PART = None, None, 0


def _as_arguments(part: tuple[Tensor, Tensor, Any], dtype: torch.dtype) -> tuple[Any, Any, int]:
    states, errors, weights = part
    by_row, common = (weights, 1.0) if isinstance(weights, Tensor) else (None, float(weights))
    return (padded(states.to(dtype)), padded(errors), common), by_row, len(states)


def _prepared(launch: Launch, parts: Sequence[Any], centre: Tensor) -> Tensor:
    first, n_units = 0, len(centre)
    errors = parts[0][0][0].new_empty((sum(n_rows for *_, n_rows in parts), padded_size(n_units + 1)))
    for part, row_weights, n_rows in parts:
        n_programs = cdiv(n_rows, factors.ROWS.value) * cdiv(errors.shape[1], factors.UNITS.value)
        sizes = n_units, padded_size(n_units), errors.shape[1]
        n_particles = len(part[1]) // n_rows
        launch(factors.prepare, n_programs, part, row_weights, n_rows, n_particles, centre, errors[first:], *sizes)
        first += n_rows
    return errors


def update(
    launch: Launch,
    card: tiling.Card,
    layer: Trainable,
    gradient: Gradient,
    rule: Rule,
    rate: Scale,
    average: Average | None,
) -> None:
    weights, input_bias, output_bias, input_centre, output_centre, moments = layer
    dtype = torch.promote_types(gradient[0].states.dtype, gradient[-1].states.dtype)
    parts, n_rows = [_as_arguments(part, dtype) for part in gradient], sum(len(part.states) for part in gradient)
    prepared: tuple[Any, int] = None, 0
    if n_rows > tiling.FEW_ROWS or n_rows < sum(len(part.errors) for part in gradient):
        prepared = _prepared(launch, parts, output_centre), padded_size(len(output_bias) + 1)

    widths, is_undirected = weights.master.shape, int(len(input_bias) > 0)
    tile = tiling.for_update(n_rows, dtype.itemsize, card)
    n_down, n_across = max(1, cdiv(widths[0], tile["SOURCES"])), cdiv(len(output_bias) + is_undirected, tile["UNITS"])
    n_stored = weights.master.numel() if average else 0
    slopes = (weights.master.new_zeros if average else weights.master.new_empty)(n_stored + sum(widths))
    shifts = [weights.master.new_empty(x) for x in ((n_down, widths[1]), (n_across * is_undirected, widths[0]))]
    results = slopes if average else None, slopes[n_stored:], *shifts
    state = input_centre, output_centre, weights.master, weights.rounded, weights.remainder, weights.mask, moments[0]
    numbers = float(rule.momentum), float(rule.weight_decay), float(rule.l1_penalty), rule.l1_by_unit
    arguments = *results, *state, rate, *numbers, *weights.shape, *widths
    options = tile | {"UNDIRECTED": is_undirected, "N_MOMENTS": rule.n_moments}

    first, second = [*parts, NO_PART][:2]
    launch(updates.step_weights, n_down * n_across, *first, *second, *prepared, *arguments, **options)
    if average:
        average(slopes)
        launch(updates.step_weights, n_down * n_across, *NO_PART, *NO_PART, None, 0, *arguments, **options)
    biases = slopes[n_stored:], *shifts, input_bias, output_bias, moments[1], rate, float(rule.momentum)
    sizes = len(input_bias), len(output_bias), n_down, n_across, *widths
    n_programs = sum(cdiv(len(bias), updates.BIASES.value) for bias in (output_bias, input_bias))
    launch(updates.step_biases, n_programs, *biases, *sizes, N_MOMENTS=rule.n_moments)
