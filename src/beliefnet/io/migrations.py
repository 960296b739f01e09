"""Stored data of earlier releases, brought into today's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.io.storage import Tree
from beliefnet.tables.rows import Rows

ADDED_SINCE_0_3 = {"hidden_units": "bernoulli", "empty_columns": [], "extrapolates": False}  # with their meaning before


def as_in_0_3(tree: Any) -> Any:
    """A model's tree as that release would have written it, to compare with the checksums in its checkpoints."""
    if isinstance(tree, dict):
        return {k: as_in_0_3(v) for k, v in tree.items() if k not in ADDED_SINCE_0_3 or v != ADDED_SINCE_0_3[k]}
    return tree


def data_as_in_0_3(
    tree: Tree, rows: Rows, whole: Any, validation: Any, weights: Array | None, groups: Any
) -> list[Any]:
    """What that release took a checksum of, for the estimator of this tree."""
    kind, stack = tree["estimator"], tree["estimators"].get("pretrain")
    if kind in ("DBNClassifier", "DBNRegressor"):
        return [rows, None if stack and stack["state"] else whole, validation, weights, groups]
    if kind == "GenerativeClassifier" and rows.targets and groups is None:
        labels, counted = rows.targets.source.parts[0][:, 0], np.ones(len(rows)) if weights is None else weights
        return [rows.source, None, [counted * (labels == label) for label in range(rows.targets.n_units)]]
    if kind in ("BayesNet", "JointDBNClassifier"):
        return [rows, weights]
    return [rows, validation, weights, groups]


def split_entries(saved: Tree) -> tuple[Tree, list[Tree] | None]:
    """A checkpoint's entries by their keys, and those of releases up to 0.3, which are in the order of the fit."""
    entries = saved["entries"]
    if isinstance(entries, dict):
        return entries, saved["unkeyed"]
    n_results = sum("result" in entry for entry in entries)
    if n_results and saved["checkpoint"].get("version of beliefnet") == "0.2.0":
        # Its search lacked a last trial, for which its one or two final fits could be taken.
        del entries[max(n_results - 2, 0) :]
    return {}, entries


def claim_run(unkeyed: list[Tree], made_by: Tree) -> Tree | None:
    """Take the first entry, if its records are those of this run. If not, the fit has gone another way since."""
    history = unkeyed[0]["place"]["history"] if unkeyed and "place" in unkeyed[0] else None
    if history is not None and all(
        record["stage"] == made_by["learner"]
        and record["epoch"] <= made_by["stage"]["n_epochs"]
        and (record["validation"] is None) == (made_by["validation"] is None)
        for record in history
    ):
        return unkeyed.pop(0)
    unkeyed.clear()
    return None


def upgrade_graph(unkeyed: list[Tree] | None, levels: Sequence[Array]) -> None:
    """In 0.2, a checkpoint of a Bayesian network had a layer for each level. Adam's running means start afresh."""
    if not unkeyed or len((saved := (snapshot := unkeyed[0])["learner"]["parameters"])["weights"][0]):
        return
    order = np.concat(levels)
    weights, (biases, centres) = np.zeros((len(order),) * 2, np.float32), np.zeros((2, len(order)), np.float32)
    vectors = saved["vectors"]
    for level, matrix, bias, centre in zip(levels, saved["weights"], vectors[1::4], vectors[2::4], strict=True):
        parents = order[: len(matrix)]
        weights[np.ix_(parents, level)], biases[level], centres[parents] = matrix, bias, centre
    parameters = {"weights": [weights], "vectors": [biases[:0], biases, centres, 0 * biases]}
    snapshot["learner"] |= {"parameters": parameters, "moments": [], "counts": [snapshot["learner"]["counts"][0], 0]}
