"""The restricted Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.estimators.arguments import count
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.defaults import Planner
from beliefnet.inference.estimates import Estimate
from beliefnet.inference.likelihood import CHAINS, PARTICLES
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.settings import Recipe


class RBM(GenerativeModel):
    """A restricted Boltzmann machine with binary units, trained by contrastive divergence.

    It takes the arguments of scikit-learn's `BernoulliRBM` and has its attributes, but its
    `score_samples` is a log-likelihood, not a pseudo-likelihood.

    Parameters
    ----------
    n_components : int
        Hidden units.
    n_iter : int or "auto"
        Epochs.
    batch_size : int
        Rows for each update, and the number of persistent chains.
    optimizer : "adam" or "sgd"
    learning_rate : float or "auto"
        Adam refuses a rate above 0.05.
    schedule : "auto", "cosine", "inverse_sqrt" or "constant"
        How the rate falls. "auto" is cosine in `fit` and inverse_sqrt in `partial_fit`.
    momentum : float
        For SGD.
    weight_decay : float or "auto"
        The L2 penalty on the weights. "auto" is stronger for fewer rows.
    centered : bool
        Subtract running means from the states in the gradient.
    gibbs_steps : int or "auto"
        Sweeps for each update: the k of CD-k. "auto" is 3 to 10 where `n_iter` is "auto" too, and otherwise 1.
    persistent : bool
        Keep the chains between updates (PCD), or restart them at the data (CD).
    visible : "auto" or "bernoulli"
        Both read values in [0, 1] as probabilities of a one.
    device : "cpu" or "reference"
    random_state : int, RandomState or None
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    weights_, biases_ : lists of ndarray
    components_, intercept_visible_, intercept_hidden_, h_samples_ : ndarray
        As in `BernoulliRBM`.
    history_ : list of dict
        A record of each epoch.
    recipe_ : Recipe
        The settings of the last fit, with each "auto" resolved.
    network_ : Network
        The model itself, for single steps and draws.
    """

    _name_in_files, _boltzmann_top = "RBM", True

    def __init__(
        self,
        n_components: int = 500,
        *,
        n_iter: int | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        centered: bool = True,
        gibbs_steps: int | Literal["auto"] = "auto",
        persistent: bool = True,
        visible: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_iter = n_iter
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.centered = centered
        self.gibbs_steps = gibbs_steps
        self.persistent = persistent
        self.visible = visible
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _recipe(self, planner: Planner) -> Recipe:
        stage = planner.rbm(rate=self.learning_rate)
        return Recipe(tuple(planner.sizes[1:]), boltzmann_top=True, greedy=stage, wake_sleep=None)

    def _hidden_sizes(self) -> Sequence[int]:
        return [self.n_components]

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        if len(hidden_sizes) != 1:
            raise ValueError(f"An RBM has one weight matrix, not {len(hidden_sizes)}. Use a DBN for more.")
        return {"n_components": hidden_sizes[0]}

    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None) -> Array:
        """The visible states after `n_steps` sweeps of block Gibbs sampling, with a chain from each row.

        As in `BernoulliRBM`, they are booleans, and one row may be given as a vector.
        """
        single = np.ndim(v) == 1
        rows, n_steps = self._rows(np.atleast_2d(v) if single else v), count("n_steps", n_steps)
        rbm, noise = self.network_.prior, seeded_noise(self._next_seed(random_state))
        assert isinstance(rbm, BoltzmannPrior)
        states = rows.map(lambda block: rbm.gibbs(block, n_steps, noise)).view(bool)
        return states[0] if single else states

    def free_energy(self, X: Any) -> Array:
        """F(v) for each row, in nats: p(v) = exp(-F(v)) / Z."""
        return -self._rows(X).map(self.network_.prior.log_weight)

    def log_partition(
        self, *, n_chains: int = CHAINS, n_temperatures: int | None = None, allow_exact: bool = True
    ) -> Estimate:
        """log Z and its standard error: exact if the model is small, and otherwise by forward AIS."""
        check_is_fitted(self)
        return self._scorer(PARTICLES, n_chains, n_temperatures, allow_exact).log_partition

    @property
    def components_(self) -> Array:
        return self.weights_[0].T

    @property
    def intercept_visible_(self) -> Array:
        return self.biases_[0]

    @property
    def intercept_hidden_(self) -> Array:
        return self.biases_[1]

    @property
    def h_samples_(self) -> Array:
        """The hidden states of the chains, as training left them."""
        n_hidden = len(self.intercept_hidden_)
        return (
            np.zeros((self.batch_size, n_hidden), np.float32) if self._chains is None else np.float32(1) * self._chains
        )
