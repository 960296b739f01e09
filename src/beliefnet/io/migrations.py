"""Stored data of earlier releases, brought into today's form."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.io import storage
from beliefnet.io.storage import PathLike, Tree
from beliefnet.models.parameters import LateralParameters, Parameters
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source

# Names that releases up to 0.3 did not write, with the values that they meant.
ADDED_SINCE_0_3 = {
    "hidden_units": "bernoulli",
    "monitor": "reconstruction",
    "empty_columns": [],
    "extrapolates": False,
    "ordered_columns": [],
    "lateral": "auto",
    "squared_l1_penalty": "auto",
    "hidden_shape": None,
}


def parameters_in(state: Tree) -> Parameters:
    """Up to 0.3, the chains of training were kept apart from a reservoir of tempered ones."""
    states = [state[name] for name in ("chains", "reservoir") if state.get(name) is not None]
    parameters = Parameters(**{name: state[name] for name in Parameters._fields if name in state})
    lateral = parameters.lateral and LateralParameters(*parameters.lateral)
    return parameters._replace(reservoir=np.concat(states) if states else None, lateral=lateral)


def as_in_0_3(tree: Any) -> Any:
    """A model's tree as that release would have written it, to compare with the checksums in its checkpoints."""
    if isinstance(tree, dict):
        return {k: as_in_0_3(v) for k, v in tree.items() if k not in ADDED_SINCE_0_3 or v != ADDED_SINCE_0_3[k]}
    return tree


def as_asked_in_0_3(tree: Tree, source: Source) -> Tree:
    """A model's tree without the `visible` entries that `--keep` adds for text. Release 0.3 needed none for most.

    It gave text the same units, so its checkpoints may be resumed with those entries.
    """
    visible, form = tree["settings"].get("visible"), source.form
    texts = [form.names[j] if form.names else j for j, labels in form.labels.items() if len(labels) > 2]
    inner = {name: as_asked_in_0_3(part, source) for name, part in tree["estimators"].items()}
    if not isinstance(visible, dict):
        return tree | {"estimators": inner}
    asked = {name: kind for name, kind in visible.items() if name not in texts or kind != "categorical"}
    return tree | {"estimators": inner, "settings": tree["settings"] | {"visible": asked or "auto"}}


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
    return {}, entries


def was_begun_by_0_3(checkpoint: PathLike | None) -> bool:
    """Whether this is a checkpoint of that release or an earlier one, whose weights need the units that it chose."""
    saved = storage.read(checkpoint) if checkpoint is not None and Path(checkpoint).is_file() else None
    return isinstance(saved, dict) and "checkpoint" in saved and split_entries(saved)[1] is not None


def results_in(unkeyed: list[Tree], sizes: Sequence[int]) -> list[Parameters]:
    """The networks of these sizes that trials and default fits left in such entries."""
    results = (Parameters(*entry["result"]["parameters"][:5]) for entry in unkeyed if "result" in entry)
    return [each for each in results if [matrix.shape for matrix in each.weights] == list(pairwise(sizes))]


def claim_run(unkeyed: list[Tree], made_by: Tree) -> Tree | None:
    """Take the first entry, if its records are those of this run. If not, the fit has gone another way since."""
    if not unkeyed or "result" in unkeyed[0]:
        return None
    if all(
        record["stage"] == made_by["learner"] and (record["validation"] is None) == (made_by["validation"] is None)
        for record in unkeyed[0]["place"]["history"]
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
