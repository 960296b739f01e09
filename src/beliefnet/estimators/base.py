"""What the three generative models share. Each of them only says which recipe it follows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from beliefnet import storage
from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, saving
from beliefnet.estimators.arguments import count
from beliefnet.estimators.defaults import Planner
from beliefnet.estimators.progress import progress_bars
from beliefnet.inference import description, likelihood, sampling
from beliefnet.inference.evaluation import Evaluation
from beliefnet.models.network import Network, Parameters, mean_pass
from beliefnet.tables.rows import Rows
from beliefnet.training.loop import Feed
from beliefnet.training.settings import Recipe
from beliefnet.training.trainer import Trainer

_ACCEPTED = {"accept_sparse": "csr", "ensure_all_finite": False}  # Rows names the cell instead


class GenerativeModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _name_in_files: ClassVar[str]
    _boltzmann_top: ClassVar[bool]
    _chains: Array | None
    device: str
    random_state: Any
    verbose: int

    def _recipe(self, planner: Planner) -> Recipe:
        raise NotImplementedError

    def _hidden_sizes(self) -> Sequence[int]:
        return arguments.layer_sizes(self.hidden_layer_sizes)

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        return {"hidden_layer_sizes": tuple(hidden_sizes)}

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None) -> Self:
        """Train from scratch on rows of bits or probabilities. `X_val` is scored in `history_`; `y` is ignored."""
        with self._unchanged_on_failure():
            self._forget()
            self._train(X, X_val, streaming=False)
            self._trainer: Trainer | None = None  # the optimiser's state is twice the size of the model
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train on for one pass over these rows, in batches, with a rate schedule that needs no horizon."""
        with self._unchanged_on_failure():
            self._train(X, None, streaming=True)
        return self

    def transform(self, X: Any, layer: int | None = None) -> Array:
        """The probabilities of a hidden layer, by the deterministic upward pass.

        Layer 1 is the first hidden layer. The default is the top one.
        """
        rows = self._rows(X)
        return rows.map(partial(mean_pass, self.network_.upward[: self._depth(layer)]))

    def inverse_transform(self, X: Any, layer: int | None = None) -> Array:
        """The probabilities of the visible units, given those of a hidden layer, by the downward pass."""
        check_is_fitted(self)
        depth, hidden = self._depth(layer), Rows(check_array(X, **_ACCEPTED))
        if hidden.n_columns != (size := self.network_.sizes[depth]):
            raise ValueError(f"X has {hidden.n_columns} columns, but hidden layer {depth} has {size} units.")
        return hidden.map(partial(mean_pass, self.network_.downward[:depth][::-1]))

    def reconstruct(self, X: Any, layer: int = 1) -> Array:
        """The probabilities of the visible units after a pass up to a hidden layer and back down."""
        rows, depth = self._rows(X), self._depth(layer)
        return rows.map(partial(mean_pass, self.network_.upward[:depth] + self.network_.downward[:depth][::-1]))

    def sample(
        self, n_samples: int = 1, *, random_state: Any = None, means: bool = False, n_steps: int = sampling.SWEEPS
    ) -> Any:
        """Draw rows of bits or, with `means`, the probabilities behind them. Frames in training give a frame.

        A small RBM is sampled exactly. A larger one takes `n_steps` sweeps of annealed Gibbs chains.
        """
        check_is_fitted(self)
        n_samples, n_steps = count("n_samples", n_samples), count("n_steps", n_steps)
        rows = sampling.sample(self.network_, n_samples, self._next_seed(random_state), n_steps, means=means)
        if not hasattr(self, "feature_names_in_"):
            return rows
        import pandas as pd

        return pd.DataFrame(rows, columns=self.feature_names_in_, copy=False)

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row in nats. `evaluate` says how far to trust it."""
        rows = self._rows(X)
        return self._likelihood.score(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows in nats."""
        return float(self.score_samples(X).mean())

    def evaluate(
        self,
        X: Any,
        *,
        n_particles: int = likelihood.PARTICLES,
        n_chains: int = likelihood.CHAINS,
        n_temperatures: int | None = None,
        allow_exact: bool = True,
    ) -> Evaluation:
        """The mean log-likelihood with its kind, standard error, bound and both directions of AIS.

        By default AIS anneals for longer until its directions agree, up to 64,000 temperatures.
        With `allow_exact=False`, even a small model is scored by the estimators.
        """
        rows = self._rows(X)
        return self._scorer(n_particles, n_chains, n_temperatures, allow_exact).evaluate(rows)

    def description_length(self, X: Any, *, n_particles: int = description.PARTICLES) -> description.DescriptionLength:
        """The bits that it takes to send each row, by layer, with the bits back."""
        rows, n_particles = self._rows(X), count("n_particles", n_particles)
        log_partition = self._likelihood.log_partition.value
        bits = rows.map(lambda x: description.code_lengths(self.network_, x, n_particles, self._seed, log_partition))
        return description.DescriptionLength(bits[:, 0], bits[:, 1])

    def save(self, path: storage.PathLike) -> None:
        """Write one file for `beliefnet.load`. A file that is there stays whole until the new one is."""
        check_is_fitted(self)
        storage.write(path, *saving.contents(self))

    @classmethod
    def from_parameters(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any],
        recognition_weights: Sequence[Any] | None = None,
        recognition_biases: Sequence[Any] | None = None,
        **settings: Any,
    ) -> Self:
        """A fitted model from lists W[l] of shape (n_l, n_l+1) and b[l] of shape (n_l,), layer 0 being visible.

        Without the recognition lists, R[l] = W[l] and c[l] = b[l + 1]. `settings` go to the constructor.
        """
        lists = weights, biases, recognition_weights, recognition_biases
        parameters = arguments.checked_parameters(*lists, boltzmann_top=cls._boltzmann_top)
        model = cls(**cls._size_settings([len(bias) for bias in parameters.biases[1:]]) | settings)
        model._begin()
        model.n_features_in_ = len(parameters.biases[0])
        model._adopt(Network.from_parameters(backend_for(model.device), parameters, boltzmann_top=cls._boltzmann_top))
        return model

    @property
    def weights_(self) -> list[Array]:
        """W[l], of shape (n_l, n_l+1). Like all the parameters they are read-only; see `from_parameters`."""
        return list(self._parameters().weights)

    @property
    def biases_(self) -> list[Array]:
        """b[l] for each layer, the visible one first."""
        return list(self._parameters().biases)

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _parameters(self) -> Parameters:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        parameters = self.network_.parameters()
        for arrays in parameters:
            for array in arrays:
                array.flags.writeable = False  # they are copies: writing to them would change nothing, in silence
        return parameters

    def _rows(self, X: Any, *, reset: bool = False) -> Rows:
        if not reset and not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        order = None if isinstance(X, np.memmap) else "C"
        values = validate_data(self, X, reset=reset, order=order, **_ACCEPTED)
        return Rows(values, getattr(self, "feature_names_in_", None))

    def _scorer(
        self, n_particles: int, n_chains: int, n_temperatures: int | None, allow_exact: bool
    ) -> likelihood.Likelihood:
        effort = likelihood.Effort(
            count("n_particles", n_particles, least=2),
            count("n_chains", n_chains, least=2),
            likelihood.TEMPERATURES if n_temperatures is None else (count("n_temperatures", n_temperatures),),
            allow_exact,
        )
        usual = effort == self._likelihood.effort
        return self._likelihood if usual else likelihood.Likelihood(self.network_, self._seed, effort)

    def _depth(self, layer: int | None) -> int:
        n_hidden = len(self.network_.upward)
        return n_hidden if layer is None else count("layer", layer, most=n_hidden)

    def _next_seed(self, random_state: Any = None) -> int:
        """Successive calls differ, and repeat from run to run only if something was seeded."""
        if random_state is None and self.random_state is not None:
            random_state = self.random_state_
        rng = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
        return int.from_bytes(rng.bytes(8), "little")

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _begin(self) -> None:
        self._seed = self._next_seed(self.random_state)
        self.random_state_ = np.random.RandomState(self._seed >> 32)
        self._trainer, self._chains, self._n_steps = None, None, 0
        self.history_: list[dict[str, Any]] = []
        self.n_samples_seen_ = self.n_iter_ = 0

    def _adopt(self, network: Network) -> None:
        self.network_, self._n_features_out = network, network.sizes[-1]
        self._likelihood = likelihood.Likelihood(network, self._seed)

    def _train(self, X: Any, X_val: Any, *, streaming: bool) -> None:
        settings, network = self.get_params(), vars(self).get("network_")
        arguments.check_settings(settings)
        backend, rows = backend_for(self.device), self._rows(X, reset=network is None)
        validation = None if X_val is None else self._rows(X_val)
        if network is None:
            self._begin()
        self.n_samples_seen_ += len(rows)
        sizes = [rows.n_columns, *map(int, self._hidden_sizes())]
        arguments.check_size(sizes)
        if network and sizes != network.sizes:
            raise ValueError(f"partial_fit cannot resize hidden layers of {network.sizes[1:]}. Call fit instead.")
        recipe = self._recipe(Planner(settings, len(rows), sizes, rows.entropy() / self.n_samples_seen_, streaming))

        trainer = self._trainer = self._trainer or Trainer(backend, self._seed, network, self._n_steps)
        with progress_bars(bool(self.verbose)) as report:
            network, history = trainer.train(recipe, Feed(rows, validation, report))
        self._adopt(network)
        self.recipe_, self._n_steps = recipe, trainer.n_steps
        self._chains = trainer.chains.hidden if trainer.chains else None
        self.history_ += history
        self.n_iter_ = len(self.history_)

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            if "network_" in before:  # an interrupted partial_fit keeps its steps, so log Z is out of date
                self._adopt(self.network_)
            raise
