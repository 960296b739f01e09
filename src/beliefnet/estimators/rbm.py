"""The restricted Boltzmann machine."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.memory import explains_memory
from beliefnet.inference.estimates import Estimate
from beliefnet.inference.likelihood import CHAINS, PARTICLES
from beliefnet.models.batch import Batch
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.selection.layers import rbm_widths
from beliefnet.selection.settings import Auto
from beliefnet.tables.intake import as_array
from beliefnet.training.checks import count


@dataclass(repr=False, eq=False)
class RBM(GenerativeModel):
    """A restricted Boltzmann machine, trained by contrastive divergence.

    It takes the arguments of scikit-learn's `BernoulliRBM` and has its attributes, but its
    `score_samples` is a log-likelihood, not a pseudo-likelihood.

    Parameters
    ----------
    n_components : int or "auto"
        Hidden units. "auto" is 64 to 500, by the size of the table.
    hidden_units : str
        Their type: "bernoulli", "gaussian", "relu", "drelu", or another in `beliefnet.models.HIDDEN_UNITS`.
    lateral : bool or "auto"
        Give the Gaussian units a full covariance. False is the classic model, in which they are independent given the
        hidden units. "auto" gives it to 2 to 256 of them, unless there are `masks` or very few rows.
    n_iter : int or "auto"
        Epochs. "auto" goes by the number of rows, and where those are few, lets trials choose any "auto" penalties.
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
    squared_l1_penalty : float or "auto"
        Adds this times half of each hidden unit's squared L1 norm, over the number of visible units. It makes the
        units sparse and of like size. "auto" is zero, but in a default fit of a wide table of labels.
    centered : bool
        Subtract running means from the states in the gradient.
    gibbs_steps : int or "auto"
        Sweeps for each update: the k of CD-k. "auto" is 3 where `n_iter` is "auto" too, and otherwise 1.
    persistent : bool
        Keep the chains between updates (PCD), or restart them at the data (CD).
    tempering : bool or "auto"
        Keep the shares of far-apart clusters right: renew the chains from the data, and balance the modes by annealing.
    monitor : "reconstruction" or "likelihood"
        What `history_` shows. The likelihood costs about 150 updates for each record.
    visible : str, list or dict
        The kind of unit for every column, for each, or for some by name or position: "auto", "bernoulli"
        (values in [0, 1] are probabilities), "quantile", "gaussian", "categorical" or "binned".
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
    lateral_weights_ : ndarray or None
        The links among the visible units.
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

    _prior, _usual_sizes = BoltzmannPrior, staticmethod(rbm_widths)

    n_components: int | Auto = "auto"
    _: KW_ONLY
    hidden_units: str = "bernoulli"
    lateral: bool | Auto = "auto"
    n_iter: int | Auto = "auto"
    batch_size: int = 100
    optimizer: str = "adam"
    learning_rate: float | Auto = "auto"
    schedule: str = "auto"
    momentum: float = 0.0
    weight_decay: float | Auto = "auto"
    l1_penalty: float | Auto = "auto"
    squared_l1_penalty: float | Auto = "auto"
    centered: bool = True
    gibbs_steps: int | Auto = "auto"
    persistent: bool = True
    tempering: bool | Auto = "auto"
    monitor: str = "reconstruction"
    visible: Any = "auto"
    masks: Any = None
    warm_start: bool = False
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        if len(hidden_sizes) != 1:
            raise ValueError(f"An RBM has one weight matrix, not {len(hidden_sizes)}. Use a DBN for more.")
        return {"n_components": hidden_sizes[0]}

    @explains_memory
    def gibbs(self, v: Any, n_steps: int = 1, *, random_state: Any = None, return_hidden: bool = False) -> Any:
        """The visible states after `n_steps` sweeps of block Gibbs sampling, with a chain from each row.

        As in `BernoulliRBM`, bits are booleans, and one row may be given as a vector. With `return_hidden` it gives
        a pair: those states, and the hidden states drawn from them.
        """
        single = np.ndim(v) == 1
        rows, n_steps = self.as_rows(np.atleast_2d(as_array(v)) if single else v), count("n_steps", n_steps)
        rbm, units, seed = self.network_.lone_rbm, self.network_.units, self._next_seed(random_state)
        assert rbm is not None
        encoding, noise, rng = self.encoding_, seeded_noise(seed), np.random.default_rng(seed)

        def run_chains(batch: Batch) -> Array:
            states = rbm.gibbs(rbm.starts(batch, noise), n_steps, noise)
            cells = encoding.draw(units.backend.numpy(units.unscaled(states)), rng)
            if return_hidden:
                return np.hstack([cells, units.backend.numpy(rbm.up.draw(states, noise))])
            return cells

        cells, hidden = np.hsplit(rows.map(self.network_, run_chains), [encoding.n_columns])
        visible = (
            cells.astype(np.uint8, copy=False).view(bool)
            if encoding.is_plain
            else encoding.table(encoding.emptied(cells))
        )
        ends = [visible, hidden.astype(bool if rbm.up.units.are_bits else np.float32)]
        ends = [np.asarray(states)[0] for states in ends] if single else ends
        return tuple(ends) if return_hidden else ends[0]

    def free_energy(self, X: Any) -> Array:
        """F(v) for each row, in nats: p(v) = exp(-F(v)) / Z. Missing cells are summed out."""
        rows = self.as_rows(X)
        log_weights = self._likelihood.log_weights(rows)
        return np.negative(log_weights, out=log_weights)

    @explains_memory
    def log_partition(
        self, *, n_chains: int = CHAINS, n_temperatures: int | None = None, allow_exact: bool = True
    ) -> Estimate:
        """log Z and its standard error: exact if the model is small, and otherwise by forward AIS."""
        self._ready()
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
    def hidden_shape_(self) -> Array | None:
        """The gap and the skew of each "drelu" unit, in two rows. None for other types."""
        return self._parameters().hidden_shape

    @property
    def h_samples_(self) -> Array:
        """The hidden states of the chains, as training left them."""
        backend, shape = self._ready().network_.backend, (self.batch_size, self.network_.sizes[1])
        reservoir = getattr(self.network_.prior, "reservoir", None)
        return (
            np.zeros(shape, np.float32)
            if reservoir is None
            else backend.numpy(reservoir)[: shape[0]].astype(np.float32)
        )
