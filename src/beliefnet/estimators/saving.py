"""Estimators as the trees that files hold, and back. See docs/file-format.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import beliefnet
from beliefnet.backends import backend_for
from beliefnet.io import migrations, storage
from beliefnet.io.storage import PathLike, Tree
from beliefnet.ranks import current_ranks
from beliefnet.selection.auto import Task
from beliefnet.training.checkpoint import Checkpoint, checkpoint_at, digest
from beliefnet.version import __version__

# The classes that a file may name. A subclass is saved as the nearest of them.
NAMES = (
    *("RBM", "DBN", "HelmholtzMachine", "BayesNet", "OutlierDetector"),
    *("DBNClassifier", "DBNRegressor", "GenerativeClassifier", "JointDBNClassifier"),
)


def save(model: Any, path: PathLike) -> None:
    ranks = current_ranks()
    if ranks.rank == 0:
        storage.write(path, {"written_by": __version__, **as_tree(model)})
    ranks.gather(None)  # so that any rank may load it next


def load(path: PathLike, *, device: str = "cpu") -> Any:
    """The model that `save` wrote. No code in the file is run. A bad file raises `ModelFileError`."""
    backend_for(device)  # a device that is absent is no fault of the file
    tree = storage.read(path)
    if isinstance(tree, dict) and "checkpoint" in tree:
        raise storage.ModelFileError(f"{path} is a checkpoint, not a model. Resume its fit, and save the result.")
    try:
        return from_tree(tree, device)._ready()
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise storage.ModelFileError(f"{path} does not hold a model that this release can build: {error!r}") from error


def _name_of(value: object) -> str | None:
    ours = (kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("beliefnet."))
    return next((name for name in ours if name in NAMES), None)


def as_tree(model: Any, *, with_state: bool = True) -> Tree:
    settings = {name: value for name, value in model.get_params(deep=False).items() if name != "device"}
    if not isinstance(settings.get("random_state"), int | np.integer | None):
        settings["random_state"] = None
    inner = {name: getattr(value, "estimator", value) for name, value in settings.items()}  # it may be frozen
    return {
        "estimator": _name_of(model),
        "settings": {name: value for name, value in settings.items() if not _name_of(inner[name])},
        "estimators": {name: as_tree(value) for name, value in inner.items() if _name_of(value)},
        "state": model._state() if with_state and model.__sklearn_is_fitted__() else None,
    }


def from_tree(tree: Tree, device: str) -> Any:
    kind = getattr(beliefnet, NAMES[NAMES.index(tree["estimator"])])
    inner = {name: from_tree(value, device) for name, value in tree["estimators"].items()}
    model = kind(**tree["settings"], **inner, **({"device": device} if "device" in kind._get_param_names() else {}))
    if tree["state"] is not None:
        model._restore(tree["state"])
    return model


@contextmanager
def checkpoint_of(model: Any, path: PathLike | None, task: Task) -> Iterator[Checkpoint]:
    """Open a checkpoint, which gives the model its seed. Only the same estimator and data may resume it."""
    if path is None:
        yield Checkpoint()
        return
    tree, network, (training, validation) = as_tree(model, with_state=False), vars(model).get("network_"), task.data
    data = training.rows, task.unlabeled, validation and validation.rows, training.weights, task.groups

    def header(tree: Tree, data: Any) -> Tree:
        settings = tree["settings"] | tree["estimators"] | {"device": model.device}
        return {
            "number of ranks": current_ranks().size,
            "kind of model": tree["estimator"],
            "table of data": digest(data),
            "model to start from": digest(network and network.parameters()),
            **{f"setting of {name}": digest(value) for name, value in settings.items() if name != "verbose"},
        }

    today = header(tree, data)

    def earlier() -> Tree:
        """Its checksum of a fitted network covered chains and base rates, which are gone."""
        then = migrations.as_in_0_3(migrations.as_asked_in_0_3(tree, data[0].source))
        fitted = {"model to start from": network} | {
            f"setting of {k}": v["state"] for k, v in tree["estimators"].items()
        }
        names = dict.fromkeys(today) | header(then, migrations.data_as_in_0_3(tree, *data))
        return {name: value for name, value in names.items() if not fitted.get(name)}

    with checkpoint_at(path, today, task.seed, earlier) as opened:
        model._reseed(opened.seed)
        yield opened
