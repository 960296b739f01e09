"""Open a saved model of any kind."""

from typing import Any

from beliefnet import storage
from beliefnet.backends import backend_for
from beliefnet.estimators import bayes_net, classifier, dbn, generative_classifier, helmholtz, joint, rbm, regressor  # noqa: F401
from beliefnet.estimators.shell import Shell


def load(path: storage.PathLike, *, device: str = "cpu") -> Any:
    """The model that `save` wrote. No code in the file is run. A bad file raises `ModelFileError`."""
    backend_for(device)  # a device that is absent is no fault of the file
    tree = storage.read(path)
    if isinstance(tree, dict) and "checkpoint" in tree:
        raise storage.ModelFileError(f"{path} is a checkpoint, not a model. Resume its fit, and save the result.")
    try:
        return Shell._from_tree(tree, device)._ready()
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise storage.ModelFileError(f"{path} does not hold a model that this release can build: {error!r}") from error
