"""`fit`, and the parts that it is made of: the loader, the loop, the optimiser, the learners and checkpoints."""

from beliefnet.training.callbacks import Callbacks, Record
from beliefnet.training.chains import Chains
from beliefnet.training.fitting import Result, fit
from beliefnet.training.loader import Data, Loader
from beliefnet.training.optimizer import Optimizer
from beliefnet.training.recipe import Recipe, Stage

__all__ = ["Callbacks", "Chains", "Data", "Loader", "Optimizer", "Recipe", "Record", "Result", "Stage", "fit"]
