"""The public methods of the three generative models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments
from beliefnet.estimators.base import Callback
from beliefnet.estimators.given import encoding_of, flattened
from beliefnet.estimators.memory import explains_memory
from beliefnet.estimators.network_model import NetworkModel
from beliefnet.inference import description, importance, likelihood
from beliefnet.io.storage import PathLike, Tree
from beliefnet.models import checks
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network, mean_pass
from beliefnet.selection.auto import Task
from beliefnet.selection.layers import encoding_for
from beliefnet.tables import filling, intake, synthesis
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.missingness import Missingness, rows_to_study
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Loader, Result
from beliefnet.training.checks import count
from beliefnet.wording import plural


@lru_cache(8)
def _hidden_encoding(n_units: int, *, are_bits: bool) -> Encoding:
    return replace(Encoding.of_bits(np.full(n_units, 0.5)), extrapolates=not are_bits)


class _TopLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    def transform(self: Any, X: Any) -> Any:
        return self._features(X, None)


class _AnyLayer:
    """Stands outside scikit-learn's wrapper for `set_output`, which knows the names of the top layer alone."""

    def transform(self: Any, X: Any, layer: int | None = None) -> Any:
        """The means of a hidden layer, which for bits are probabilities, by the deterministic upward pass.

        Layer 1 is the first hidden layer. The default is the top one.
        """
        return _TopLayer.transform(self, X) if layer is None else self._features(X, layer)


class GenerativeModel(_AnyLayer, _TopLayer, NetworkModel):
    _missingness: Missingness | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        X_val: Any = None,
        groups: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Train on a table as it is. A row is drawn as often as its weight asks.

        Where `n_iter` is "auto", trials may choose the penalties on `X_val`, or else on rows that are held
        out without splitting any of the `groups`. Progress is kept in the file `checkpoint`, and resumed from it.
        `callback` gets each record of `history_` in the final fit, with its `network`. A true result stops the fit.
        """
        return self._fit(X, y, sample_weight, X_val=X_val, groups=groups, checkpoint=checkpoint, callback=callback)

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Train on for one pass over these rows, in batches, with a rate schedule that needs no horizon.

        The first call fixes each column's kind, labels and scale.
        """
        return self._fit(X, y, sample_weight, streaming=True)

    @explains_memory
    def _features(self, X: Any, layer: int | None) -> Array:
        rows, network = self.as_rows(X), self.network_
        upward = network.upward[: self._depth(layer)]
        return self._map(rows, lambda batch: mean_pass(upward, network.filled(batch)))

    def inverse_transform(self, X: Any, layer: int | None = None) -> Any:
        """Each column's mean, or likeliest label, given the means of a hidden layer, by the downward pass."""
        self._ready()
        depth, cells = self._depth(layer), intake.read(X)
        if cells.n_columns != (size := self.network_.sizes[depth]):
            raise ValueError(
                f"X has {plural(cells.n_columns, 'column')}, but hidden layer {depth} has {plural(size, 'unit')}."
            )
        encoding = _hidden_encoding(size, are_bits=self.network_.upward[depth - 1].units.are_bits)
        return self._expected(Rows(cells, encoding), depth, lambda batch: batch.states)

    def reconstruct(self, X: Any, layer: int = 1) -> Any:
        """Each column's mean, or likeliest label, after a pass up to a hidden layer and back down."""
        rows, depth, network = self.as_rows(X), self._depth(layer), self.network_
        return self._expected(rows, depth, lambda batch: mean_pass(network.upward[:depth], network.filled(batch)))

    @explains_memory
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        random_state: Any = None,
        means: bool = False,
        n_steps: int | None = None,
        gaps: bool = True,
        temperature: float = 1.0,
    ) -> Any:
        """Draw rows like the training rows, or with `means`, each draw's means given its hidden states.

        `given` maps columns, by name or position, to a value, a list of values, or a range `(low, high)`. The rows
        are like those in which these cells are present.
        Cells are missing where they tend to be in the training rows; `gaps=False` gives complete rows.
        A small RBM is sampled exactly. A larger one is annealed for as long as it needs, or for `n_steps` sweeps.
        At another `temperature` T, rows come from p(x)^(1/T): likelier ones below 1, and more varied ones above it.
        """
        self._ready()
        arguments.check_temperature("temperature", temperature)
        seed = self._next_seed(random_state)
        n_samples, n_steps = count("n_samples", n_samples), None if n_steps is None else count("n_steps", n_steps)
        conditional, missingness = self._likelihood.conditional, self._missingness
        return synthesis.sample(
            conditional, self.encoding_, n_samples, given or {}, seed, n_steps, means, missingness, temperature, gaps
        )

    @explains_memory
    def impute(self, X: Any, *, n_draws: int | None = None, random_state: Any = None) -> Any:
        """A copy of X with the best guess in each missing cell: the likeliest label, or the mean of a quantity.

        A code such as -999 is no part of that mean, and is the guess only where it is nearly certain.
        With `n_draws`, a list of that many copies, each filled with a draw given the rest of the row.
        """
        X = self._by_site(X, self._ready().encoding_.form)
        rows, conditional = self.as_rows(X), self._likelihood.conditional
        if n_draws is None:
            return filling.impute(conditional, X, rows)
        rng = np.random.default_rng(self._next_seed(random_state))
        return [filling.impute(conditional, X, rows, rng) for _ in range(count("n_draws", n_draws))]

    @explains_memory
    def surprise(self, X: Any) -> Any:
        """-log p(cell | the rest of its row) in nats, in the shape of X. A missing cell gets NaN."""
        rows = self.as_rows(X)
        return filling.surprise(self._likelihood.conditional, X, rows)

    @explains_memory
    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row's known cells, in nats. `evaluate` says how far to trust it."""
        rows = self.as_rows(X)
        rows.check_ranks_agree()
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
        sample_weight: Any = None,
        n_particles: int = likelihood.PARTICLES,
        n_chains: int = likelihood.CHAINS,
        n_temperatures: int | None = None,
        allow_exact: bool = True,
        return_scores: bool = False,
    ) -> Any:
        """The mean log-likelihood, under any weights, with its kind, standard error, bound and both directions of AIS.

        By default AIS anneals for longer until its directions agree, up to 32,000 temperatures.
        With `allow_exact=False`, even a small model is scored by the estimators.
        It gives an `Evaluation` or, with `return_scores`, a pair of that and the score of each row.
        """
        rows = self.as_rows(X)
        rows.check_ranks_agree()
        weights = arguments.checked_weights(sample_weight, len(rows))
        results = self._scorer(n_particles, n_chains, n_temperatures, allow_exact).evaluate_by_row(rows, weights)
        return results if return_scores else results[0]

    @explains_memory
    def description_length(self, X: Any, *, n_particles: int = description.PARTICLES) -> description.DescriptionLength:
        """The bits that it takes to send each complete row, by layer, with the bits back."""
        rows, n_particles = self.as_rows(X), count("n_particles", n_particles)
        network, log_partition = self.network_, self._likelihood.log_partition.value

        def code_lengths(batch: Batch, log_ratios: Array) -> Array:
            if batch.known is not None:
                raise ValueError("description_length does not support missing cells or new labels. Use score_samples.")
            states, (n_rows, n_points, _) = network.units.scaled(batch.states), log_ratios.shape
            bits = description.code_lengths(network, states, -(-n_particles // n_points), self._seed, log_partition)
            bits[:, 0, 0] -= log_ratios.sum(axis=2).ravel() / np.log(2)
            return bits.reshape(n_rows, n_points, *bits.shape[1:]).mean(axis=1)

        bits = rows.map_points(network, code_lengths, importance.count_points(n_particles), self._seed)
        rows.add_log_density(bits[:, 0, 0], -1 / np.log(2))
        return description.DescriptionLength(bits[:, 0], bits[:, 1])

    @classmethod
    def from_parameters(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any],
        recognition_weights: Sequence[Any] | None = None,
        recognition_biases: Sequence[Any] | None = None,
        *,
        lateral_weights: Any = None,
        categories: Any = None,
        hidden_shape: Any = None,
        **settings: Any,
    ) -> Self:
        """A fitted model from lists W[l] of shape (n_l, n_l+1) and b[l] of shape (n_l,), layer 0 being visible.

        Without the recognition lists, R[l] = W[l] and c[l] = b[l + 1]. A directed visible layer may have
        `lateral_weights`, a matrix that is zero on and below its diagonal. `settings` go to the constructor.
        The visible units are bits, unless `categories` makes a one-hot group of each column: it is a dict like
        `categories_`; a list with each column's labels, or their number; or one number or string of letters for all.
        W[0] and b[0] may also have an axis of columns and one of labels, which makes `categories` optional.
        `hidden_shape` is like an RBM's `hidden_shape_`.
        """
        lists = flattened(weights, 2), flattened(biases, 1), flattened(recognition_weights, 2), recognition_biases
        parameters = checks.given_parameters(*lists, has_rbm=cls._prior.n_hidden_layers > 0)
        parameters = parameters._replace(hidden_shape=None if hidden_shape is None else np.asarray(hidden_shape, float))
        if lateral_weights is not None:
            parameters = parameters._replace(lateral=checks.given_links(lateral_weights, *parameters.weights[0].shape))
        sizes = [matrix.shape[1] for matrix in parameters.weights]
        model = cls(**cls._size_settings(sizes) | settings)
        model._check_settings()
        model._begin(encoding_of(np.shape(weights[0])[:-1], model.visible, categories))
        architecture = model._architecture(sizes)._replace(lateral=lateral_weights is not None)
        checks.check_parameters(architecture, parameters)
        model._adopt(Result(network := Network.from_parameters(backend_for(model.device), architecture, parameters)))
        # Rough, but only a first guess for missing cells.
        means = mean_pass(network.downward[::-1], network.prior.up.units.mean(network.prior.up.bias[None]))
        model.encoding_ = replace(model.encoding_, means=network.backend.numpy(means)[0].clip(0.01, 0.99))
        return model

    @classmethod
    def from_network(cls, network: Network, loader: Loader, **settings: Any) -> Self:
        """A fitted model from a copy of a network, with the columns of the `loader` that it was trained on."""
        given = network.architecture
        if given.prior is not cls._prior or given.visible != loader.layout or len(set(given.hidden_units)) > 1:
            raise ValueError(
                f"{cls.__name__} needs a network with the loader's layout, one type of hidden unit, "
                f"and {cls._prior.__name__} on top."
            )
        model = cls(**cls._size_settings(given.hidden_sizes) | settings)
        model._check_settings()
        model._begin(loader.rows.encoding)
        model._adopt(Result(network))
        model._restore(state := model._state())
        if hasattr(model, "hidden_units"):
            model.hidden_units = state["hidden_units"]
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _choose_encoding(self, cells: Source) -> Encoding:
        return encoding_for(cells, self.get_params())

    def _choose_encoding_of_0_3(self, cells: Source) -> Encoding:
        return encoding_for(cells, self.get_params(), "gaussian", spiked="binned")

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        """A stream learns where cells are missing anew whenever its rows have doubled."""
        n_before, loader, encoding = self.n_samples_seen_ * task.streaming, task.data.training, self.encoding_
        super()._train(task, callbacks)
        if self.n_samples_seen_.bit_length() > n_before.bit_length() and not encoding.extrapolates:
            source, self._missingness = loader.rows.source, None
            if source.extent.has_missing:
                rows = loader.shuffled(np.random.default_rng(self._seed), min(loader.n_rows, rows_to_study(encoding)))
                self._missingness = Missingness.of(encoding, source.take(np.sort(rows)))

    def _state(self) -> Tree:
        return super()._state() | ({"missingness": vars(self._missingness)} if self._missingness else {})

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        stored = state.get("missingness")
        self._missingness = Missingness(**stored).check(self.encoding_) if stored else None

    def _begin(self, encoding: Encoding, seed: int | None = None) -> None:
        super()._begin(encoding, seed)
        self._missingness = None

    def _map(self, rows: Rows, function: Callable[[Batch], Array]) -> Array:
        return rows.map(self.network_, lambda batch: self.network_.backend.numpy(function(batch)))

    def _expected(self, rows: Rows, depth: int, hidden: Callable[[Batch], Array]) -> Any:
        network, encoding = self.network_, self.encoding_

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
        return self._likelihood.with_effort(effort)

    def _depth(self, layer: int | None) -> int:
        n_hidden = len(self.network_.upward)
        return n_hidden if layer is None else count("layer", layer, most=n_hidden)
