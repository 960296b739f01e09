"""Unit types, the directed layer, priors, and the stack of them that every generative model is."""

from beliefnet.models.architecture import Architecture
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior, IndependentPrior, Prior
from beliefnet.models.units import HIDDEN_UNITS, ScalarUnits, Units

__all__ = [
    "HIDDEN_UNITS",
    "Architecture",
    "BoltzmannPrior",
    "IndependentPrior",
    "Network",
    "Prior",
    "ScalarUnits",
    "Units",
]
