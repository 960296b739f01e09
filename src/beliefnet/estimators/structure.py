"""Checks that layers, masks and parameters fit together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from beliefnet.backends.primitives import Array
from beliefnet.models.mixed import Layout
from beliefnet.models.network import Architecture, Parameters
from beliefnet.models.perceptron import PerceptronParameters
from beliefnet.tables.encoding import Encoding

MOST_WEIGHTS = 2**31  # 8 GB, and several times that in training
LARGEST_PARAMETER = 1e15  # sums of their squares stay finite in float32


def architecture(encoding: Encoding, hidden_sizes: Sequence[int], boltzmann_top: bool, masks: Any) -> Architecture:
    """The first mask has a row for each column, which serves all of that column's units."""
    sizes = [encoding.layout.n_units, *map(int, hidden_sizes)]
    if (n_weights := sum(below * above for below, above in pairwise(sizes))) > MOST_WEIGHTS:
        raise ValueError(
            f"Layers of {', '.join(map(str, sizes))} units need {n_weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
            "Use smaller hidden layers."
        )
    if masks is not None:
        masks = _masks([masks] if getattr(masks, "ndim", 0) == 2 else masks, [encoding.n_columns, *sizes[1:]])
        masks[0] = None if masks[0] is None else masks[0][encoding.unit_columns]
    return Architecture(encoding.layout, tuple(sizes[1:]), boltzmann_top, masks)


def sizes_from_masks(masks: Any, usual: Sequence[int]) -> Sequence[int]:
    """As many layers as there are masks, each as wide as the masks beside it say."""
    masks = [masks] if getattr(masks, "ndim", 0) == 2 else masks
    if not isinstance(masks, Sequence) or not masks or len(usual) == 1 < len(masks):
        return usual
    shapes = [np.shape(mask) if np.ndim(mask) == 2 else (0, 0) for mask in masks] + [(0, 0)]
    return [below[1] or above[0] or usual[0] for below, above in pairwise(shapes)]


def _masks(masks: Any, sizes: Sequence[int]) -> list[Any]:
    shapes = list(pairwise(sizes))
    if not hasattr(masks, "__len__") or len(masks) != len(shapes):
        raise ValueError(f"masks must be a list with an array, or None, for each of the shapes {shapes}.")
    arrays = [mask if mask is None else np.asarray(mask.toarray() if sparse.issparse(mask) else mask) for mask in masks]
    for depth, (mask, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if mask is not None and (mask.shape != shape or not np.isin(mask, [0, 1]).all()):
            raise ValueError(
                f"masks[{depth}] must hold True and False in the shape {shape}; its shape is {mask.shape}."
            )
    return [mask if mask is None else mask.astype(bool) for mask in arrays]


def is_sound(array: Array) -> bool:
    return bool(-LARGEST_PARAMETER <= array.min(initial=0) and array.max(initial=0) <= LARGEST_PARAMETER)  # noqa: SIM300


def check_arrays(name: str, arrays: Sequence[Array], shapes: Sequence[tuple[int, ...]]) -> None:
    if len(arrays) != len(shapes):
        raise ValueError(f"{name} must be a list of {len(shapes)} arrays, not of {len(arrays)}.")
    for index, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if array.shape != shape or 0 in shape[1:]:
            raise ValueError(f"{name}[{index}] has shape {array.shape}, but the layers' sizes call for {shape}.")
        if not is_sound(array):
            raise ValueError(f"{name}[{index}] holds NaN, infinity or a value beyond {LARGEST_PARAMETER:g}.")


def check_states(name: str, states: Array | None, n_units: int) -> None:
    if states is not None:
        check_arrays(name, [states], [(max(1, len(states)), n_units)])


def check_parameters(architecture: Architecture, parameters: Parameters) -> None:
    """The recognition lists leave out an RBM on top."""
    sizes, depths = [architecture.visible.n_units, *architecture.hidden_sizes], range(len(architecture.hidden_sizes))
    below = [sizes[depth] + architecture.n_labels * architecture.has_labels(depth) for depth in depths]
    matrices, n_directed = list(zip(below, sizes[1:], strict=True)), len(below) - architecture.boltzmann_top
    check_arrays("weights", parameters.weights, matrices)
    check_arrays("biases", parameters.biases, [(size,) for size in (*below, sizes[-1])])
    check_arrays("recognition_weights", parameters.recognition_weights, matrices[:n_directed])
    check_arrays("recognition_biases", parameters.recognition_biases, [(size,) for size in sizes[1 : 1 + n_directed]])
    check_states("reservoir", parameters.reservoir, sizes[-1])
    optional = [
        ("log_scale", parameters.log_scale, (len(architecture.visible.finest_spreads),)),
        ("base_rates", parameters.base_rates, (below[-1] + sizes[-1],)),
        *(("masks", architecture.mask(depth), matrices[depth]) for depth in depths),
    ]
    for name, array, shape in optional:
        if array is not None:
            check_arrays(name, [array], [shape])


def _given_arrays(values: Sequence[Any]) -> list[Array]:
    return [x if type(x) is np.ndarray and x.dtype == np.float32 else np.asarray(x, np.float64) for x in values]


def given_parameters(w: Sequence[Any], b: Sequence[Any], r: Any, c: Any, *, boltzmann_top: bool) -> Parameters:
    """The lists of `from_parameters`, with the recognition lists filled in where they are None."""
    if len(w) == 0 or any(np.ndim(matrix) != 2 or np.size(matrix) == 0 for matrix in w):
        raise ValueError("weights must be a list of matrices, one of shape (n_below, n_above) for each hidden layer.")
    weights, biases = _given_arrays(w), _given_arrays(b)

    def recognition(name: str, given: Any, tied: list[Array]) -> list[Array]:
        arrays = list(tied) if given is None else _given_arrays(given)
        if boltzmann_top and tied and len(arrays) == len(tied):
            top = arrays.pop()
            if given is not None and (top.shape != tied[-1].shape or not np.allclose(top, tied[-1], 1e-6, 1e-30)):
                raise ValueError(
                    f"The top RBM is its own recognition layer, but {name}[-1] differs from it. Leave it out."
                )
        return arrays

    lists = recognition("recognition_weights", r, weights), recognition("recognition_biases", c, biases[1:])
    return Parameters(weights, biases, *lists)


def check_perceptron(inputs: Layout, outputs: Layout, parameters: PerceptronParameters) -> None:
    shapes = list(pairwise([inputs.n_units, *(len(bias) for bias in parameters.biases[:-1]), outputs.n_units]))
    check_arrays("weights", parameters.weights, shapes)
    check_arrays("biases", parameters.biases, [shape[1:] for shape in shapes])
    if parameters.filler is not None:
        w, b, r, c, log_scale = parameters.filler
        check_parameters(Architecture(inputs, shapes[0][1:], False), Parameters([w], [b, c], [r], [c], log_scale))  # type: ignore[list-item]
