"""All that training changes in a learner, as NumPy arrays and back."""

from collections.abc import Sequence

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array
from beliefnet.io.storage import Tree
from beliefnet.ranks import current_ranks
from beliefnet.training.chains import Chains
from beliefnet.training.learner import Learner
from beliefnet.training.tempering import Ladder


def of_parameters(learner: Learner) -> Tree:
    backend, slots = learner.optimizer.backend, learner.optimizer.slots
    weights = [backend.matrix(slot.layer.weights) for slot in slots]
    return {"weights": weights, "vectors": _copies(backend, _vectors(learner))}


def restore_parameters(learner: Learner, saved: Tree) -> None:
    backend = learner.optimizer.backend
    for slot, matrix in zip(learner.optimizer.slots, saved["weights"], strict=True):
        backend.overwrite(slot.layer.weights, matrix)
    _overwrite(backend, _vectors(learner), saved["vectors"])


def of_learner(learner: Learner, *, with_moments: bool) -> Tree:
    optimizer, backend = learner.optimizer, learner.optimizer.backend
    return {
        "parameters": of_parameters(learner),
        "moments": [_copies(backend, slot.moments) for slot in optimizer.slots if with_moments],
        "counts": [optimizer.n_steps, optimizer.age_of_moments],
        "chains": learner.chains and current_ranks().gather(_of_chains(backend, learner.chains)),
    }


def restore_learner(learner: Learner, saved: Tree) -> None:
    optimizer, backend, chains = learner.optimizer, learner.optimizer.backend, learner.chains
    restore_parameters(learner, saved["parameters"])
    optimizer.n_steps, optimizer.age_of_moments = saved["counts"]
    for slot, moments in zip(optimizer.slots, saved["moments"], strict=False):
        _overwrite(backend, slot.moments, moments)
    if chains:
        of_rank, rbm = saved["chains"][current_ranks().rank], chains.rbm
        rbm.base_rates = optimizer.slots[0].means if optimizer.n_steps else rbm.base_rates
        chains.ladder = Ladder(rbm, chains.hidden) if of_rank["tempered"] else None
        chains.marks = None if of_rank["marks"] is None else backend.array(np.array(of_rank["marks"]))
        _overwrite(backend, _chain_arrays(chains), of_rank["arrays"])


def _of_chains(backend: Backend, chains: Chains) -> Tree:
    marks = None if chains.marks is None else np.array(backend.numpy(chains.marks))
    return {"tempered": chains.ladder is not None, "marks": marks, "arrays": _copies(backend, _chain_arrays(chains))}


def _chain_arrays(chains: Chains) -> list[Array]:
    ladder = chains.ladder
    return [chains.hidden, *([ladder.lower, ladder.partners, *ladder.bases] if ladder else [])]


def _vectors(learner: Learner) -> list[Array]:
    """Biases, centres and precisions."""
    vectors = [vector for slot in learner.optimizer.slots for vector in slot.trainable(centered=True)[1:5]]
    log_scale = learner.learned_units.log_scale if learner.learned_units else None
    return vectors if log_scale is None else [*vectors, log_scale]


def _copies(backend: Backend, arrays: Sequence[Array]) -> list[Array]:
    return [np.array(backend.numpy(array)) for array in arrays]


def _overwrite(backend: Backend, arrays: Sequence[Array], saved: Sequence[Array]) -> None:
    for array, values in zip(arrays, saved, strict=True):
        array[...] = backend.array(values)
