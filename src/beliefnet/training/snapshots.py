"""All that training changes in a learner, as NumPy arrays and back; and the journal that may keep it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from beliefnet.backends.primitives import Array, Backend
from beliefnet.backends.ranks import current_ranks
from beliefnet.models.mixed import gaussians_in
from beliefnet.training.contrastive import Chains
from beliefnet.training.steps import Learner
from beliefnet.training.tempering import Ladder

Tree: TypeAlias = dict[str, Any]


class Journal:
    """To resume a fit, go through it again and recall each run of the loop by what made it.

    This journal keeps nothing, and so takes no snapshots.
    """

    # The entries left of a fit that release 0.3 or an earlier one began. It keeps its held-out rows and penalties.
    unkeyed: list[Tree] | None = None

    def recall(self, made_by: Tree) -> Tree | None:
        """The last snapshot of the run that begins now. `made_by` is all that sets it apart, given the runs before."""
        return None

    def offer(self, snapshot: Callable[[], Tree]) -> None:
        """Between any two rounds of a run."""

    def finish(self, snapshot: Callable[[], Tree]) -> None:
        """At the end of a run."""

    def once(self, made_by: Tree, work: Callable[[], Tree]) -> Tree:
        """The result of runs that start from nothing, which then stands in for their snapshots."""
        return work()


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
    top = optimizer.slots[0]
    if chains and top.rbm:
        own = saved["chains"][current_ranks().rank]
        top.rbm.base_rates = top.means if optimizer.n_steps else top.rbm.base_rates
        chains.ladder = Ladder(top.rbm, chains.hidden) if own["tempered"] else None
        chains.marks = None if own["marks"] is None else backend.array(np.array(own["marks"]))
        _overwrite(backend, _chain_arrays(chains), own["arrays"])


def _of_chains(backend: Backend, chains: Chains) -> Tree:
    marks = None if chains.marks is None else np.array(backend.numpy(chains.marks))
    return {"tempered": chains.ladder is not None, "marks": marks, "arrays": _copies(backend, _chain_arrays(chains))}


def _chain_arrays(chains: Chains) -> list[Array]:
    ladder = chains.ladder
    return [chains.hidden, *([ladder.lower, ladder.partners, *ladder.bases] if ladder else [])]


def _vectors(learner: Learner) -> list[Array]:
    """Biases, centres and precisions."""
    vectors = [vector for slot in learner.optimizer.slots for vector in slot.trainable(centered=True)[1:5]]
    gaussians = learner.learned_units and gaussians_in(learner.learned_units)
    return [*vectors, *([gaussians.log_scale] if gaussians else [])]


def _copies(backend: Backend, arrays: Sequence[Array]) -> list[Array]:
    return [np.array(backend.numpy(array)) for array in arrays]


def _overwrite(backend: Backend, arrays: Sequence[Array], saved: Sequence[Array]) -> None:
    for array, values in zip(arrays, saved, strict=True):
        array[...] = backend.array(values)
