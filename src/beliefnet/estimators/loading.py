"""Open a saved model of any kind."""

from beliefnet import storage
from beliefnet.estimators import saving
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.dbn import DBN
from beliefnet.estimators.helmholtz import HelmholtzMachine
from beliefnet.estimators.rbm import RBM

_ESTIMATORS = {estimator._name_in_files: estimator for estimator in (RBM, DBN, HelmholtzMachine)}


def load(path: storage.PathLike, *, device: str = "cpu") -> GenerativeModel:
    """The model that `save` wrote. No code in the file is run. A bad file raises `ModelFileError`."""
    header, arrays = storage.read(path)
    try:
        model: GenerativeModel = saving.restore(_ESTIMATORS[header["estimator"]], header, arrays, device)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise storage.ModelFileError(f"{path} does not hold a model that this release can build: {error!r}") from error
    return model
