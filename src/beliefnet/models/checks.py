"""Checks that a user's or a file's parameters fit their layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.models.mlp import MLPParameters, filler_parameters
from beliefnet.models.parameters import LateralParameters, Parameters
from beliefnet.models.priors import IndependentPrior
from beliefnet.models.units import Bernoulli
from beliefnet.models.units.layout import Layout
from beliefnet.wording import plural

LARGEST_PARAMETER = 1e15  # sums of their squares stay finite in float32


def is_sound(array: Array) -> bool:
    return bool(-LARGEST_PARAMETER <= array.min(initial=0) and array.max(initial=0) <= LARGEST_PARAMETER)  # noqa: SIM300


def check_arrays(name: str, arrays: Sequence[Array], shapes: Sequence[tuple[int, ...]]) -> None:
    if len(arrays) != len(shapes):
        raise ValueError(f"{name} must be a list of {plural(len(shapes), 'array')}, not of {len(arrays)}.")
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
    sizes, depths = architecture.sizes, range(len(architecture.hidden_sizes))
    below = [sizes[depth] + architecture.n_labels * architecture.has_labels(depth) for depth in depths]
    matrices, n_directed = list(zip(below, sizes[1:], strict=True)), architecture.n_directed
    check_arrays("weights", parameters.weights, matrices)
    check_arrays("biases", parameters.biases, [(size,) for size in (*below, sizes[-1])])
    check_arrays("recognition_weights", parameters.recognition_weights, matrices[:n_directed])
    check_arrays("recognition_biases", parameters.recognition_biases, [(size,) for size in sizes[1 : 1 + n_directed]])
    check_states("reservoir", parameters.reservoir, sizes[-1])
    top = architecture.hidden_units[-1] if architecture.hidden_units else Bernoulli
    optional = [
        ("log_scale", parameters.log_scale, (len(architecture.visible.finest_spreads),)),
        ("top_lateral", parameters.top_lateral, (sizes[-1], sizes[-1])),
        ("hidden_shape", parameters.hidden_shape, (top.n_shape_parameters, sizes[-1])),
        *(("masks", architecture.mask(depth), matrices[depth]) for depth in depths),
    ]
    for name, array, shape in optional:
        if array is not None:
            check_arrays(name, [array], [shape])
    _check_lateral(architecture, parameters)


def _check_lateral(architecture: Architecture, parameters: Parameters) -> None:
    (n_units, n_hidden, *_), n_gaussians = architecture.sizes, len(architecture.visible.finest_spreads)
    whitening, width = parameters.whitening, n_units + n_gaussians
    if whitening is not None:
        check_arrays("whitening", whitening, [(n_gaussians,), (n_gaussians, n_gaussians)])
        if np.tril(whitening[1], -1).any() or not np.all(whitening[1].diagonal() > 0):
            raise ValueError("whitening[1] must be an upper triangle with a positive diagonal.")
    if parameters.lateral:
        shapes = [(n_units, width), (width,), (n_gaussians, n_hidden), (n_gaussians,)]
        check_arrays("lateral_weights", parameters.lateral, shapes)
        if not architecture.n_directed or (n_gaussians and whitening is None):
            raise ValueError("Lateral weights need a directed visible layer, with a whitening for any Gaussians.")


def _given_arrays(values: Sequence[Any]) -> list[Array]:
    return [x if type(x) is np.ndarray and x.dtype == np.float32 else np.asarray(x, np.float64) for x in values]


def given_parameters(w: Sequence[Any], b: Sequence[Any], r: Any, c: Any, *, has_rbm: bool) -> Parameters:
    """The lists of `from_parameters`, with the recognition lists filled in where they are None."""
    if len(w) == 0 or any(np.ndim(matrix) != 2 or np.size(matrix) == 0 for matrix in w):
        raise ValueError("weights must be a list of matrices, one of shape (n_below, n_above) for each hidden layer.")
    weights, biases = _given_arrays(w), _given_arrays(b)

    def recognition(name: str, given: Any, tied: list[Array]) -> list[Array]:
        arrays = list(tied) if given is None else _given_arrays(given)
        if has_rbm and tied and len(arrays) == len(tied):
            top = arrays.pop()
            if given is not None and (top.shape != tied[-1].shape or not np.allclose(top, tied[-1], 1e-6, 1e-30)):
                raise ValueError(
                    f"The top RBM is its own recognition layer, but {name}[-1] differs from it. Leave it out."
                )
        return arrays

    lists = recognition("recognition_weights", r, weights), recognition("recognition_biases", c, biases[1:])
    return Parameters(weights, biases, *lists)


def given_links(weights: Any, n_units: int, n_hidden: int) -> LateralParameters:
    """Those of `from_parameters`, among bits."""
    (matrix,) = _given_arrays([weights])
    if matrix.shape != (n_units, n_units) or np.tril(matrix).any():
        raise ValueError(
            f"lateral_weights must have the shape {n_units, n_units}, and be zero on and below its diagonal: "
            "a unit's parents are the units before it."
        )
    return LateralParameters(matrix, np.zeros(n_units), np.zeros((0, n_hidden)), np.zeros(0))


def check_mlp(inputs: Layout, outputs: Layout, parameters: MLPParameters) -> None:
    shapes = list(pairwise([inputs.n_units, *(len(bias) for bias in parameters.biases[:-1]), outputs.n_units]))
    check_arrays("weights", parameters.weights, shapes)
    check_arrays("biases", parameters.biases, [shape[1:] for shape in shapes])
    if parameters.filler is not None:
        filler = filler_parameters(parameters.filler)  # without the units of a shortcut
        check_parameters(Architecture(inputs, (len(filler.biases[1]),), IndependentPrior), filler)
