"""The restricted Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.estimators.arguments import count
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.defaults import Planner
from beliefnet.estimators.shell import explains_memory
from beliefnet.estimators.widths import rbm_width
from beliefnet.inference.estimates import Estimate
from beliefnet.inference.likelihood import CHAINS, PARTICLES
from beliefnet.models.batch import Batch
from beliefnet.models.mixed import Layout
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.tables.intake import as_array
from beliefnet.training.settings import Recipe


class RBM(GenerativeModel, name_in_files="RBM"):
    """A restricted Boltzmann machine, trained by contrastive divergence.

    It takes the arguments of scikit-learn's `BernoulliRBM` and has its attributes, but its
    `score_samples` is a log-likelihood, not a pseudo-likelihood.

    Parameters
    ----------
    n_components : int or "auto"
        Hidden units. "auto" is 64 to 500, by the size of the table.
    n_iter : int or "auto"
        Epochs. "auto" runs trials on held-out rows, which choose the epochs and any "auto" penalties.
    batch_size : int
        Rows for each update, and the number of persistent chains.
    optimizer : "adam" or "sgd"
    learning_rate : float or "auto"
        Adam refuses a rate above 0.05.
    schedule : "auto", "cosine", "inverse_sqrt" or "constant"
        How the rate falls. "auto" is cosine in `fit` and inverse_sqrt in `partial_fit`.
    momentum : float
        For SGD.
    weight_decay, l1_penalty : float or "auto"
        The L2 and L1 penalties on the weights. If you give one, "auto" for the other is zero.
    centered : bool
        Subtract running means from the states in the gradient.
    gibbs_steps : int or "auto"
        Sweeps for each update: the k of CD-k. "auto" is 3 to 10 where `n_iter` is "auto" too, and otherwise 1.
    persistent : bool
        Keep the chains between updates (PCD), or restart them at the data (CD).
    tempering : bool or "auto"
        Parallel tempering, for clustered data. "auto" turns it on if the chains get stuck.
    visible : str, list or dict
        The kind of unit for every column, for each, or for some by name or position: "auto", "bernoulli"
        (values in [0, 1] are probabilities), "gaussian", "categorical" or "binned".
    masks : list of boolean arrays, or None
        For each layer the links that exist, with shape (n_below, n_above). The first has a row for each column.
    warm_start : bool
        Let `fit` train on from the fitted model.
    device : "cpu", "cuda" or "cuda:1"
    random_state : int, RandomState or None
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    weights_, biases_ : lists of ndarray
    visible_ : list of str
        The kind of unit that each column got.
    components_, intercept_visible_, intercept_hidden_, h_samples_ : ndarray
        As in `BernoulliRBM`.
    history_ : list of dict
        A record of each epoch.
    chosen_ : dict
        What the main "auto" settings became.
    trials_ : list of dict
        The settings of each trial, and its log-likelihood on the held-out rows.
    recipe_ : Recipe
        Every setting of each stage of the last fit.
    network_ : Network
        The model itself, for single steps and draws.
    """

    _boltzmann_top = True

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        n_iter: int | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        l1_penalty: float | Literal["auto"] = "auto",
        centered: bool = True,
        gibbs_steps: int | Literal["auto"] = "auto",
        persistent: bool = True,
        tempering: bool | Literal["auto"] = "auto",
        visible: Any = "auto",
        masks: Any = None,
        warm_start: bool = False,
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
        self.l1_penalty = l1_penalty
        self.centered = centered
        self.gibbs_steps = gibbs_steps
        self.persistent = persistent
        self.tempering = tempering
        self.visible = visible
        self.masks = masks
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _recipe(self, planner: Planner) -> Recipe:
        return Recipe(greedy=planner.rbm(rate=self.learning_rate), wake_sleep=None)

    def _usual_sizes(self, layout: Layout, n_rows: int) -> Sequence[int]:
        return [rbm_width(layout, n_rows)]

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        if len(hidden_sizes) != 1:
            raise ValueError(f"An RBM has one weight matrix, not {len(hidden_sizes)}. Use a DBN for more.")
        return {"n_components": hidden_sizes[0]}

    @explains_memory
    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """The visible states after `n_steps` sweeps of block Gibbs sampling, with a chain from each row.

        As in `BernoulliRBM`, bits are booleans, and one row may be given as a vector.
        """
        single = np.ndim(v) == 1
        rows, n_steps = self._rows(np.atleast_2d(as_array(v)) if single else v), count("n_steps", n_steps)
        rbm, units, seed = self.network_.prior, self.network_.units, self._next_seed(random_state)
        assert isinstance(rbm, BoltzmannPrior)
        noise = seeded_noise(seed)
        encoding, rng = self._encoding, np.random.default_rng(seed)

        def run_chains(batch: Batch) -> Array:
            states = units.unscaled(rbm.gibbs(units.observe(batch.states, noise), n_steps, noise))
            cells = encoding.draw(units.backend.numpy(states), rng)
            return cells.view(bool) if encoding.is_plain else cells.astype(encoding.only_type or float, copy=False)

        ends = rows.map(self.network_, run_chains)
        ends = ends if encoding.is_plain else encoding.table(ends)
        return np.asarray(ends)[0] if single else ends

    def free_energy(self, X: Any) -> Array:
        """F(v) for each row, in nats: p(v) = exp(-F(v)) / Z. Missing cells are summed out."""
        rows = self._rows(X)
        log_weights = self._likelihood.log_weights(rows)
        return np.negative(log_weights, out=log_weights)

    @explains_memory
    def log_partition(
        self, *, n_chains: int = CHAINS, n_temperatures: int | None = None, allow_exact: bool = True
    ) -> Estimate:
        """log Z and its standard error: exact if the model is small, and otherwise by forward AIS."""
        return self._ready()._scorer(PARTICLES, n_chains, n_temperatures, allow_exact).log_partition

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
        backend, shape = self._ready().network_.backend, (self.batch_size, self.network_.sizes[1])
        return np.zeros(shape, np.float32) if self._chains is None else backend.numpy(self._chains).astype(np.float32)
