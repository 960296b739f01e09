"""Unit types: what a field means. Each has a file here, and one that can be hidden has an entry in `HIDDEN_UNITS`."""

from beliefnet.models.units.bernoulli import Bernoulli
from beliefnet.models.units.gaussian import Gaussian
from beliefnet.models.units.interface import ScalarUnits, Units
from beliefnet.models.units.rectified import DoubleReLU, ReLU

__all__ = ["HIDDEN_UNITS", "Bernoulli", "ScalarUnits", "Units"]

# By the names that arguments and files use.
HIDDEN_UNITS: dict[str, type[ScalarUnits]] = {
    "bernoulli": Bernoulli,
    "gaussian": Gaussian,
    "relu": ReLU,
    "drelu": DoubleReLU,
}
