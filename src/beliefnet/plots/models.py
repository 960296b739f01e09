"""The estimators that each kind of picture can show."""

from beliefnet.estimators.bayes_net import BayesNet
from beliefnet.estimators.network_model import NetworkModel
from beliefnet.estimators.predictor import Predictor

Layered = NetworkModel | Predictor  # their `weights_` are a matrix for each layer
Trained = Layered | BayesNet  # they have one network, and any `history_` is its training
