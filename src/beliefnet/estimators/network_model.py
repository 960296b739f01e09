"""An estimator around a generative network."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from beliefnet import limits
from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.caching import cached
from beliefnet.estimators.base import Estimator
from beliefnet.inference.likelihood import Likelihood
from beliefnet.io import migrations
from beliefnet.io.storage import Tree
from beliefnet.models import HIDDEN_UNITS, Architecture, Network, Prior, checks
from beliefnet.models.parameters import Parameters
from beliefnet.models.units.layout import Layout
from beliefnet.models.unscaling import in_values
from beliefnet.selection import layers
from beliefnet.selection.auto import Task, as_settings, select_and_fit
from beliefnet.selection.lateral import has_links
from beliefnet.selection.settings import is_auto, layer_sizes
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.kinds import Categories
from beliefnet.training import Callbacks, Record, Result
from beliefnet.training.loop import count_epochs
from beliefnet.training.progress import describe_choices, say


class NetworkModel(Estimator):
    _prior: ClassVar[type[Prior]]
    _result: Result | None
    network_: Network
    history_: list[Tree]
    trials_: list[Tree]
    chosen_: Tree
    n_samples_seen_: int
    n_iter_: int
    masks: Any
    visible: Any

    @staticmethod
    def _usual_sizes(layout: Layout, n_rows: int) -> Sequence[int]:
        raise NotImplementedError

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        """On from the network that there is, if any."""
        start, settings, n_rows = self._result, task.settings, task.data.training.n_rows
        architecture = self._architecture(self._hidden_sizes(n_rows))
        is_of_0_3, network = callbacks.checkpoint.unkeyed is not None, start.network if start else None
        if not is_of_0_3 and has_links(settings, architecture, task.data.training, network, streaming=task.streaming):
            architecture = self._architecture(self._hidden_sizes(n_rows, lateral=True))._replace(lateral=True)
        if start and architecture.hidden_sizes != start.network.architecture.hidden_sizes:
            raise ValueError(
                f"Training on cannot resize hidden layers of {start.network.sizes[1:]}. Start a new fit instead."
            )
        if start and type(start.network.prior.up.units) is not architecture.hidden_units[-1]:
            raise ValueError("Training on cannot change hidden_units. Start a new fit instead.")
        if not (task.streaming and start):
            limits.check_training(architecture, settings, n_rows)
        if start and not task.streaming:
            start = Result(start.network, n_steps=start.n_steps)
        if start and self.encoding_.layout.finest_spreads and settings["optimizer"] == "sgd":
            start = copy.deepcopy(start)  # it may diverge, and training is in place
        self.n_samples_seen_ = n_rows + task.streaming * self.n_samples_seen_
        result, self.recipe_, trials = select_and_fit(task, architecture, callbacks, start, self.n_samples_seen_)
        self._adopt(result)
        self.history_ += result.history
        self.n_iter_, self.trials_ = self.n_iter_ + count_epochs(result.history), trials or self.trials_
        chosen = self._size_settings(architecture.hidden_sizes) | as_settings(self.recipe_)
        self.chosen_ = {name: value for name, value in chosen.items() if is_auto(settings.get(name))}
        if settings["verbose"] and is_auto(settings["n_iter"]) and not task.streaming:
            say(describe_choices(self.chosen_, len(self.trials_)))

    def _hidden_sizes(self, n_rows: int, *, lateral: bool = False) -> Sequence[int]:
        """Where they are "auto", those of the network that there is, or of the masks, come before the rule."""
        (setting,) = self._size_settings([1])
        if not is_auto(given := getattr(self, setting)):
            return layer_sizes(given)
        if self._result:
            return self.network_.sizes[1:]
        layout, is_shallow = self.encoding_.layout, lateral and not self._prior.n_hidden_layers
        usual = layers.linked_widths(layout) if is_shallow and self.masks is None else self._usual_sizes(layout, n_rows)
        return layers.sizes_from_masks(self.masks, usual)

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        return {"hidden_layer_sizes": tuple(hidden_sizes)}

    def _architecture(self, hidden_sizes: Sequence[int], **stored: Any) -> Architecture:
        return layers.architecture_for(self.encoding_, hidden_sizes, self._prior, self.get_params(deep=False) | stored)

    @property
    def weights_(self) -> list[Array]:
        """W[l], of shape (n_l, n_l+1). Like all the parameters they are read-only; see `from_parameters`."""
        return self._parameters().weights

    @property
    def biases_(self) -> list[Array]:
        """b[l] for each layer, the visible one first."""
        return self._parameters().biases

    @property
    def precisions_(self) -> Array:
        """Of each Gaussian unit given its causes, for its normal score or standardised value. They come last.

        Where the spread depends on those causes, it is that of an average row.
        """
        log_scale = self._parameters().log_scale
        return np.empty(0, np.float32) if log_scale is None else np.exp(2 * log_scale)

    @property
    def lateral_weights_(self) -> Array | None:
        """A[i, j], for i < j: visible unit i adds that times its value to the field of unit j. None without links."""
        lateral = self._parameters().lateral
        return lateral.weights if lateral else None

    @property
    def steps_(self) -> Array:
        """The step that each "quantile" column is rounded to, such as 0.01, and 0 for any other.

        A score less the logarithm of each step that is not 0 is a density in those columns too.
        """
        steps, quantiles = np.zeros(self._ready().encoding_.n_columns), self.encoding_.quantiles
        if quantiles:
            steps[quantiles.columns] = quantiles.steps
        return steps

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The labels of each categorical column, by its name or position, in the order of their units."""
        encoding, names, labels = self._ready().encoding_, self.columns_, self.labels_
        groups = (
            (int(part.columns[0]), part.values.tolist()) for part in encoding.parts if isinstance(part, Categories)
        )
        return {
            names[j] if names else j: [labels[j][int(x)] if j in labels else x if x % 1 else int(x) for x in values]
            for j, values in groups
        }

    def _parameters(self) -> Parameters:
        parameters = in_values(self._ready().network_, self.encoding_.means)
        for arrays in *parameters[:4], parameters.lateral or ():
            for array in arrays:  # type: ignore[union-attr]
                array.flags.writeable = False  # they are copies: writing to them would change nothing, in silence
        return parameters

    def _state(self) -> Tree:
        network, parameters, result = self.network_, self.network_.parameters(), self._result
        assert result is not None
        for name in "recognition_weights", "recognition_biases":  # an RBM on top is its own recognition layer
            del getattr(parameters, name)[len(network.recognition) :]
        return super()._state() | {
            **parameters._asdict(),
            "masks": network.architecture.masks,
            "n_steps": result.n_steps,
            "n_samples_seen": self.n_samples_seen_,
            "history": self.history_,
            "chosen": self.chosen_,
            "trials": self.trials_,
            "hidden_units": next(name for name, kind in HIDDEN_UNITS.items() if kind is type(network.prior.up.units)),
        }

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        backend, parameters = backend_for(self.device), migrations.parameters_in(state)
        sizes, units = [matrix.shape[1] for matrix in parameters.weights], state.get("hidden_units", "bernoulli")
        architecture = self._architecture(sizes, hidden_units=units, masks=None)._replace(masks=state["masks"])
        architecture = architecture._replace(lateral=parameters.whitening is not None or bool(parameters.lateral))
        checks.check_parameters(architecture, parameters)
        self._adopt(Result(Network.from_parameters(backend, architecture, parameters), [], int(state["n_steps"])))
        self.history_, self.n_samples_seen_ = list(state["history"]), int(state["n_samples_seen"])
        self.n_iter_ = count_epochs(self.history_)
        self.chosen_, self.trials_ = dict(state.get("chosen", {})), list(state.get("trials", []))  # not in format 1

    def _begin(self, encoding: Encoding, seed: int | None = None) -> None:
        super()._begin(encoding, seed)
        self._result, self.history_, self.chosen_, self.trials_ = None, [], {}, []
        self.n_samples_seen_ = self.n_iter_ = 0

    def _adopt(self, result: Result) -> None:
        self._result, self.network_, self._n_features_out = result, result.network, result.network.sizes[-1]
        self._forget()

    def _as_if_fitted(self, record: Record) -> dict[str, Any] | None:
        network = record.network
        return {"network_": network, "_result": Result(network), "_likelihood": Likelihood(network, self._seed)}

    def _forget(self) -> None:
        vars(self).pop("_likelihood", None)

    @cached
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.network_, self._seed)
