"""The estimators that each kind of picture can show."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

import beliefnet
from beliefnet.estimators.bayes_net import BayesNet
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.network_model import NetworkModel
from beliefnet.estimators.predictor import Predictor

Layered = NetworkModel | Predictor  # their `weights_` are a matrix for each layer
Trained = Layered | BayesNet  # they have one network, and any `history_` is its training
Sampler = GenerativeModel | BayesNet  # they draw whole rows


def require(model: object, kind: Any, picture: str) -> None:
    """Refuse a model of another kind, or one that is not fitted."""
    if isinstance(model, kind):
        return check_is_fitted(model)
    public = {name: getattr(beliefnet, name) for name in beliefnet.__all__ if name[0].isupper()}
    *most, last = sorted(name for name, x in public.items() if isinstance(x, type) and issubclass(x, kind))
    parts = {"estimator_": " Pass its estimator_.", "estimators_": " Pass one of its estimators_."}
    cure = "".join(text for name, text in parts.items() if hasattr(model, name))
    raise ValueError(f"plots.{picture} draws a {', '.join(most)} or {last}, but not this {type(model).__name__}.{cure}")
