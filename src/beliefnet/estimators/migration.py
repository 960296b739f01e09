"""Stored data of earlier releases, brought into today's form."""

from collections.abc import Sequence

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.training.snapshots import Tree


def upgrade_graph(snapshot: Tree | None, levels: Sequence[Array]) -> None:
    """In 0.2, a checkpoint of a Bayesian network had a layer for each level. Adam's running means start afresh."""
    if snapshot is None or len((saved := snapshot["learner"]["parameters"])["weights"][0]):
        return
    order = np.concat(levels)
    weights, (biases, centres) = np.zeros((len(order),) * 2, np.float32), np.zeros((2, len(order)), np.float32)
    vectors = saved["vectors"]
    for level, matrix, bias, centre in zip(levels, saved["weights"], vectors[1::4], vectors[2::4], strict=True):
        parents = order[: len(matrix)]
        weights[np.ix_(parents, level)], biases[level], centres[parents] = matrix, bias, centre
    parameters = {"weights": [weights], "vectors": [biases[:0], biases, centres, 0 * biases]}
    snapshot["learner"] |= {"parameters": parameters, "moments": [], "counts": [snapshot["learner"]["counts"][0], 0]}
