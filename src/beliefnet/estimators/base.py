"""The public methods of the three generative models."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, filling, structure
from beliefnet.estimators.arguments import count
from beliefnet.estimators.checkpoint import journal_at
from beliefnet.estimators.holdout import numbered_groups
from beliefnet.estimators.networked import NetworkModel
from beliefnet.estimators.shell import explains_memory
from beliefnet.inference import description, likelihood, sampling
from beliefnet.inference.evaluation import Evaluation
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network, mean_pass
from beliefnet.storage import PathLike
from beliefnet.tables import intake
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows


@lru_cache(8)
def _hidden_encoding(n_units: int) -> Encoding:
    return Encoding.of_bits(np.full(n_units, 0.5))


class _TopLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    def transform(self, X: Any) -> Any:
        return self._features(X, None)


class _AnyLayer:
    """Stands outside scikit-learn's wrapper for `set_output`, which knows the names of the top layer alone."""

    def transform(self: Any, X: Any, layer: int | None = None) -> Any:
        """The probabilities of a hidden layer, by the deterministic upward pass.

        Layer 1 is the first hidden layer. The default is the top one.
        """
        return _TopLayer.transform(self, X) if layer is None else self._features(X, layer)


class GenerativeModel(_AnyLayer, _TopLayer, NetworkModel):
    visible: Any
    warm_start: bool

    @explains_memory
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        X_val: Any = None,
        groups: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train on a table as it is. A row is drawn as often as its weight asks.

        Where `n_iter` is "auto", trials choose the length and the penalties on `X_val`, or else on rows that are held
        out without splitting any of the `groups`. Progress is kept in the file `checkpoint`, and resumed from it.
        """
        with self._unchanged_on_failure():
            rows, weights = self._training_rows(X, sample_weight, goes_on=self.warm_start)
            groups = numbered_groups(groups, len(rows))
            validation = None if X_val is None else self._rows(X_val)
            with journal_at(checkpoint, self, rows, validation, weights, groups) as journal:
                self._train(rows, weights, validation, groups, journal=journal)
        return self

    @explains_memory
    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Train on for one pass over these rows, in batches, with a rate schedule that needs no horizon.

        The first call fixes each column's kind, labels and scale.
        """
        with self._unchanged_on_failure():
            self._train(*self._training_rows(X, sample_weight, goes_on=True), streaming=True)
        return self

    @explains_memory
    def _features(self, X: Any, layer: int | None) -> Array:
        rows, network = self._rows(X), self.network_
        upward = network.upward[: self._depth(layer)]
        return self._map(rows, lambda batch: mean_pass(upward, network.filled(batch)))

    def inverse_transform(self, X: Any, layer: int | None = None) -> Any:
        """Each column's mean, or likeliest label, given the probabilities of a hidden layer, by the downward pass."""
        depth, cells = self._ready()._depth(layer), intake.read(X)
        if cells.n_columns != (size := self.network_.sizes[depth]):
            raise ValueError(f"X has {cells.n_columns} columns, but hidden layer {depth} has {size} units.")
        return self._expected(Rows(cells, _hidden_encoding(size)), depth, lambda batch: batch.states)

    def reconstruct(self, X: Any, layer: int = 1) -> Any:
        """Each column's mean, or likeliest label, after a pass up to a hidden layer and back down."""
        rows, depth, network = self._rows(X), self._depth(layer), self.network_
        return self._expected(rows, depth, lambda batch: mean_pass(network.upward[:depth], network.filled(batch)))

    @explains_memory
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        random_state: Any = None,
        means: bool = False,
        n_steps: int = sampling.SWEEPS,
    ) -> Any:
        """Draw rows like the training rows, or with `means`, each draw's means given its hidden states.

        `given` maps columns, by name or position, to values that they keep.
        A small RBM is sampled exactly. A larger one takes `n_steps` sweeps of annealed Gibbs chains.
        """
        seed = self._ready()._next_seed(random_state)
        n_samples, n_steps = count("n_samples", n_samples), count("n_steps", n_steps)
        return filling.sample(
            self._likelihood.conditional, self._encoding, n_samples, given or {}, seed, n_steps, means
        )

    @explains_memory
    def impute(self, X: Any, *, n_draws: int | None = None, random_state: Any = None) -> Any:
        """A copy of X with the best guess in each missing cell: the likeliest label, or the mean of a quantity.

        With `n_draws`, a list of that many copies, each filled with a draw given the rest of the row.
        """
        rows, conditional = self._rows(X), self._likelihood.conditional
        if n_draws is None:
            return filling.impute(conditional, X, rows)
        rng = np.random.default_rng(self._next_seed(random_state))
        return [filling.impute(conditional, X, rows, rng) for _ in range(count("n_draws", n_draws))]

    @explains_memory
    def surprise(self, X: Any) -> Any:
        """-log p(cell | the rest of its row) in nats, in the shape of X. A missing cell gets NaN."""
        rows = self._rows(X)
        return filling.surprise(self._likelihood.conditional, X, rows)

    @explains_memory
    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row's known cells, in nats. `evaluate` says how far to trust it."""
        rows = self._rows(X)
        self._check_ranks_agree(rows)
        return self._likelihood.score(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows in nats."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=arguments.checked_weights(sample_weight, len(scores))))

    @explains_memory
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
        self._check_ranks_agree(rows)
        return self._scorer(n_particles, n_chains, n_temperatures, allow_exact).evaluate(rows)

    @explains_memory
    def description_length(self, X: Any, *, n_particles: int = description.PARTICLES) -> description.DescriptionLength:
        """The bits that it takes to send each complete row, by layer, with the bits back."""
        rows, n_particles = self._rows(X), count("n_particles", n_particles)
        network, log_partition = self.network_, self._likelihood.log_partition.value

        def code_lengths(batch: Batch) -> Array:
            if batch.known is not None:
                raise ValueError("description_length does not support missing cells or new labels. Use score_samples.")
            return description.code_lengths(
                network, network.units.scaled(batch.states), n_particles, self._seed, log_partition
            )

        bits = rows.map(network, code_lengths)
        rows.add_log_density(bits[:, 0, 0], -1 / np.log(2))
        return description.DescriptionLength(bits[:, 0], bits[:, 1])

    @classmethod
    def from_parameters(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any],
        recognition_weights: Sequence[Any] | None = None,
        recognition_biases: Sequence[Any] | None = None,
        **settings: Any,
    ) -> Self:
        """A fitted model of bits from lists W[l] of shape (n_l, n_l+1) and b[l] of shape (n_l,), layer 0 being visible.

        Without the recognition lists, R[l] = W[l] and c[l] = b[l + 1]. `settings` go to the constructor.
        """
        lists = weights, biases, recognition_weights, recognition_biases
        parameters = structure.given_parameters(*lists, boltzmann_top=cls._boltzmann_top)
        sizes = [matrix.shape[1] for matrix in parameters.weights]
        model, encoding = cls(**cls._size_settings(sizes) | settings), Encoding.of_bits(np.zeros(len(weights[0])))
        architecture = structure.architecture(encoding, sizes, cls._boltzmann_top, model.masks)
        structure.check_parameters(architecture, parameters)
        means = expit(parameters.biases[-1])  # rough, but only a first guess for gaps
        for matrix, bias in zip(parameters.weights[::-1], parameters.biases[-2::-1], strict=True):
            means = expit(bias + np.einsum("vh,h->v", matrix, means))
        model._begin(Encoding.of_bits(means.clip(0.01, 0.99)))
        model._adopt(Network.from_parameters(backend_for(model.device), architecture, parameters))
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _training_rows(self, X: Any, sample_weight: Any, *, goes_on: bool) -> tuple[Rows, Array | None]:
        arguments.check_settings(self.get_params())
        backend_for(self.device)  # before any work on the rows
        if goes_on and self.__sklearn_is_fitted__():
            rows = Rows(self._read(X, self._ready()._encoding.form), self._encoding)
            if not self._encoding.is_plain or self._encoding.empty_columns:
                self._encoding.check_covers(rows.source)
                self._encoding.warn_of_new_numbers(rows.source)
                self._encoding = self._encoding.widened(rows.source)
            return rows, arguments.checked_weights(sample_weight, len(rows))
        cells = self._read_first(X)
        weights = arguments.checked_weights(sample_weight, len(cells))
        self._choose_units(cells, self.visible, weights)
        return Rows(cells, self._encoding), weights

    def _map(self, rows: Rows, function: Callable[[Batch], Array]) -> Array:
        return rows.map(self.network_, lambda batch: self.network_.backend.numpy(function(batch)))

    def _expected(self, rows: Rows, depth: int, hidden: Callable[[Batch], Array]) -> Any:
        network, encoding = self.network_, self._encoding

        def cells(batch: Batch) -> Array:
            means = network.units.unscaled(mean_pass(network.downward[:depth][::-1], hidden(batch)))
            return encoding.expect(network.backend.numpy(means))

        return encoding.table(encoding.emptied(rows.map(network, cells)), keep_types=False)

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
