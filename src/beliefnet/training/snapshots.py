"""All that training changes in a learner, as NumPy arrays and back."""

from collections.abc import Sequence

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array
from beliefnet.io.storage import Tree
from beliefnet.models.units import ScalarUnits
from beliefnet.ranks import current_ranks
from beliefnet.training.learner import Learner


def of_parameters(learner: Learner) -> Tree:
    backend, slots = learner.optimizer.backend, learner.optimizer.slots
    weights = [backend.matrix(slot.layer.weights) for slot in slots]
    return {"weights": weights, "vectors": _copies(backend, _vectors(learner))}


def restore_parameters(learner: Learner, saved: Tree) -> None:
    backend = learner.optimizer.backend
    for slot, matrix in zip(learner.optimizer.slots, saved["weights"], strict=True):
        backend.overwrite(slot.layer.weights, matrix)
    _overwrite(backend, _vectors(learner), saved["vectors"])
    if (units := _shaped_units(learner)) and units.shape is not None:
        units.reshape(units.shape)  # for all that follows from it


def of_learner(learner: Learner, *, with_moments: bool) -> Tree:
    optimizer, backend = learner.optimizer, learner.optimizer.backend
    return {
        "parameters": of_parameters(learner),
        "moments": [_copies(backend, slot.moments) for slot in optimizer.slots if with_moments],
        "counts": [optimizer.n_steps, optimizer.age_of_moments],
        "chains": learner.chains and current_ranks().gather({"arrays": _copies(backend, [learner.chains.hidden])}),
    }


def restore_learner(learner: Learner, saved: Tree) -> None:
    optimizer, backend, chains = learner.optimizer, learner.optimizer.backend, learner.chains
    restore_parameters(learner, saved["parameters"])
    optimizer.n_steps, optimizer.age_of_moments = saved["counts"]
    for slot, moments in zip(optimizer.slots, saved["moments"], strict=False):
        _overwrite(backend, slot.moments, moments)
    if chains:  # an earlier release may have kept a ladder of tempered chains after them
        _overwrite(backend, [chains.hidden], saved["chains"][current_ranks().rank]["arrays"][:1])


def _vectors(learner: Learner) -> list[Array]:
    """Biases, centres, precisions and shapes."""
    vectors = [vector for slot in learner.optimizer.slots for vector in slot.trainable(centered=True)[1:5]]
    log_scale = learner.learned_units.log_scale if learner.learned_units else None
    shape = units.shape if (units := _shaped_units(learner)) else None
    return vectors + [array for array in (log_scale, shape) if array is not None]


def _shaped_units(learner: Learner) -> ScalarUnits | None:
    return learner.chains.rbm.up.units if learner.chains else None


def _copies(backend: Backend, arrays: Sequence[Array]) -> list[Array]:
    return [np.array(backend.numpy(array)) for array in arrays]


def _overwrite(backend: Backend, arrays: Sequence[Array], saved: Sequence[Array]) -> None:
    for array, values in zip(arrays, saved, strict=True):
        array[...] = backend.array(values)
