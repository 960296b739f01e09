"""Helmholtz machines, restricted Boltzmann machines and deep belief networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beliefnet.version import __version__

if TYPE_CHECKING:
    from beliefnet.estimators.bayes_net import BayesNet
    from beliefnet.estimators.classifier import DBNClassifier
    from beliefnet.estimators.dbn import DBN
    from beliefnet.estimators.generative_classifier import GenerativeClassifier
    from beliefnet.estimators.helmholtz import HelmholtzMachine
    from beliefnet.estimators.joint import JointDBNClassifier
    from beliefnet.estimators.outliers import OutlierDetector
    from beliefnet.estimators.rbm import RBM
    from beliefnet.estimators.regressor import DBNRegressor
    from beliefnet.estimators.saving import load
    from beliefnet.inference.description import DescriptionLength
    from beliefnet.inference.evaluation import Evaluation
    from beliefnet.io.formats import read_table
    from beliefnet.io.storage import ModelFileError
    from beliefnet.tables.labels import UnseenLabelWarning

__all__ = [
    "DBN",
    "RBM",
    "BayesNet",
    "DBNClassifier",
    "DBNRegressor",
    "DescriptionLength",
    "Evaluation",
    "GenerativeClassifier",
    "HelmholtzMachine",
    "JointDBNClassifier",
    "ModelFileError",
    "OutlierDetector",
    "UnseenLabelWarning",
    "__version__",
    "load",
    "read_table",
]

# Each name is imported on first use, so that `beliefnet --help` does not wait for scikit-learn.
_HOMES = {
    "DBN": "estimators.dbn",
    "RBM": "estimators.rbm",
    "BayesNet": "estimators.bayes_net",
    "DBNClassifier": "estimators.classifier",
    "DBNRegressor": "estimators.regressor",
    "GenerativeClassifier": "estimators.generative_classifier",
    "JointDBNClassifier": "estimators.joint",
    "DescriptionLength": "inference.description",
    "Evaluation": "inference.evaluation",
    "HelmholtzMachine": "estimators.helmholtz",
    "OutlierDetector": "estimators.outliers",
    "ModelFileError": "io.storage",
    "UnseenLabelWarning": "tables.labels",
    "load": "estimators.saving",
    "read_table": "io.formats",
}


def __getattr__(name: str) -> Any:
    if name in ("checks", "plots", "sequences"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__]
