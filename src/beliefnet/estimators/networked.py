"""An estimator around a generative network. Each kind only says which recipe it follows."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, limits, structure, tuning
from beliefnet.estimators.defaults import Planner
from beliefnet.estimators.holdout import with_copies
from beliefnet.estimators.penalties import caution_for, sparing_structure
from beliefnet.estimators.progress import describe_choices, progress_bars, say
from beliefnet.estimators.shell import Shell
from beliefnet.inference.likelihood import Likelihood
from beliefnet.models.mixed import Layout
from beliefnet.models.network import Architecture, Network, Parameters
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.training.feed import Feed
from beliefnet.training.loop import Course, count_epochs
from beliefnet.training.settings import Recipe
from beliefnet.training.snapshots import Journal
from beliefnet.training.trainer import Trainer


class NetworkModel(Shell):
    _boltzmann_top: ClassVar[bool]
    _chains: Array | None
    _trainer: Trainer | None
    history_: list[dict[str, Any]]
    trials_: list[dict[str, Any]]
    chosen_: dict[str, Any]
    masks: Any
    n_iter: Any

    def _recipe(self, planner: Planner) -> Recipe:
        raise NotImplementedError

    def _usual_sizes(self, layout: Layout, n_rows: int) -> Sequence[int]:
        raise NotImplementedError

    def _hidden_sizes(self, n_rows: int) -> Sequence[int]:
        """Where they are "auto", those of the network that there is, or of the masks, come before the rule."""
        (setting,) = self._size_settings([1])
        if not arguments.is_auto(given := getattr(self, setting)):
            return arguments.layer_sizes(given)
        if network := vars(self).get("network_"):
            return network.sizes[1:]
        return structure.sizes_from_masks(self.masks, self._usual_sizes(self._encoding.layout, n_rows))

    def _n_labels(self) -> int:
        return 0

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
        """Of each Gaussian unit, for its standardised column. They are the last visible units."""
        log_scale = self._parameters().log_scale
        return np.empty(0, np.float32) if log_scale is None else np.exp(2 * log_scale)

    @property
    def unit_columns_(self) -> Array:
        """The column behind each visible unit. Where all are bits, the units are the columns in order."""
        return self._ready()._encoding.unit_columns.copy()

    def _parameters(self) -> Parameters:
        """With Gaussian units in their standardised values, where the network has them times sqrt(precision)."""
        parameters = self._ready().network_.parameters()
        if parameters.log_scale is not None:
            scale, own = np.exp(parameters.log_scale), slice(-len(parameters.log_scale), None)
            parameters.weights[0][own] /= scale[:, None]
            parameters.biases[0][own] /= scale
            parameters.recognition_weights[0][own] *= scale[:, None]
        for arrays in parameters[:4]:
            for array in arrays:  # type: ignore[union-attr]
                array.flags.writeable = False  # they are copies: writing to them would change nothing, in silence
        return parameters

    def _state(self) -> dict[str, Any]:
        network, parameters = self.network_, self.network_.parameters()
        for name in "recognition_weights", "recognition_biases":  # an RBM on top is its own recognition layer
            del getattr(parameters, name)[len(network.recognition) :]
        return super()._state() | {
            **parameters._asdict(),
            "masks": network.architecture.masks,
            "chains": None if self._chains is None else network.backend.numpy(self._chains),
            "n_steps": self._n_steps,
            "n_samples_seen": self.n_samples_seen_,
            "history": self.history_,
            "chosen": self.chosen_,
            "trials": self.trials_,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        backend, parameters = backend_for(self.device), Parameters(*(state[name] for name in Parameters._fields))
        sizes = tuple(matrix.shape[1] for matrix in parameters.weights)
        architecture = Architecture(self._encoding.layout, sizes, self._boltzmann_top, state["masks"], self._n_labels())
        structure.check_parameters(architecture, parameters)
        self._adopt(Network.from_parameters(backend, architecture, parameters))
        structure.check_states("chains", state["chains"], sizes[-1])
        self._chains = None if state["chains"] is None else backend.array(state["chains"])
        self._n_steps, self.n_samples_seen_ = int(state["n_steps"]), int(state["n_samples_seen"])
        self.history_, self.n_iter_ = list(state["history"]), count_epochs(state["history"])
        self.chosen_, self.trials_ = dict(state.get("chosen", {})), list(state.get("trials", []))  # not in format 1

    def _begin(self, encoding: Encoding, seed: int | None = None) -> None:
        super()._begin(encoding, seed)
        self._trainer, self._chains, self._n_steps = None, None, 0
        self.history_, self.chosen_, self.trials_ = [], {}, []
        self.n_samples_seen_ = self.n_iter_ = 0

    def _adopt(self, network: Network) -> None:
        self.network_, self._n_features_out = network, network.sizes[-1]
        self._forget()

    def _forget(self) -> None:
        """All that was worked out from the weights."""
        self._likelihood = Likelihood(self.network_, self._seed)

    def _train(
        self,
        rows: Rows,
        weights: Array | None,
        validation: Rows | None = None,
        groups: Any = None,
        *,
        journal: Journal = Journal(),  # noqa: B008
        streaming: bool = False,
    ) -> None:
        """On from the network that there is, if any."""
        backend, network = backend_for(self.device), vars(self).get("network_")
        feed = Feed(backend, rows, weights, once=streaming or self.n_iter == 0)
        rows_are_alike, is_today = validation is None and groups is None, journal.unkeyed is None
        copies = with_copies(rows, None) if arguments.is_auto(self.n_iter) and not streaming and is_today else None
        planner = self._planner(feed, streaming, copies, is_today)
        if copies is not None:
            groups = copies if groups is None else with_copies(rows, groups)
        recipe = self._whole_recipe(planner)
        self._check_ranks_agree(rows, recipe, planner.sizes)
        with progress_bars(bool(self.verbose), None if network else self._encoding) as report:
            course = Course(feed, Feed(backend, validation) if validation else None, report, journal)
            may_tune = planner.has_trials(rows_are_alike=rows_are_alike) and not network and not self._n_labels()
            if split := may_tune and tuning.split(course, groups, self._seed):
                tuner = tuning.Tuning(planner, self._whole_recipe, course, split, self._seed)
                outcome = tuner.run(rows_are_alike=rows_are_alike)
                self.trials_ = [self._resolved(tried) | {"validation": score} for tried, score in tuner.trials]
            else:
                trainer = self._trainer_for(planner)
                outcome = trainer.train(recipe, course)
                self._trainer = trainer if streaming else None  # the optimiser's state is twice the size of the model
        self._adopt(outcome.network)
        self.recipe_, self._n_steps, self._chains = outcome.recipe, outcome.n_steps, outcome.chains
        self.history_ += outcome.history
        self.n_iter_ = count_epochs(self.history_)
        sizes = self._size_settings(planner.sizes[1:]) | self._resolved(outcome.recipe)
        self.chosen_ = {name: value for name, value in sizes.items() if arguments.is_auto(getattr(self, name, None))}
        if self.verbose and arguments.is_auto(self.n_iter) and not streaming:
            say(describe_choices(self.chosen_, len(self.trials_)))

    @classmethod
    def _size_settings(cls, hidden_sizes: Sequence[int]) -> dict[str, Any]:
        return {"hidden_layer_sizes": tuple(hidden_sizes)}

    def _resolved(self, recipe: Recipe) -> dict[str, Any]:
        """The settings of the stage that `n_iter` counts."""
        stage = recipe.greedy if self._boltzmann_top else recipe.wake_sleep
        assert stage is not None
        return {
            "n_iter": stage.n_epochs,
            "learning_rate": stage.learning_rate,
            "weight_decay": stage.weight_decay if self._boltzmann_top else stage.directed_decay,
            "l1_penalty": stage.l1_penalty if self._boltzmann_top else stage.directed_l1_penalty,
        } | ({"gibbs_steps": stage.gibbs_steps} if self._boltzmann_top else {"pretrain": recipe.greedy is not None})

    def _whole_recipe(self, planner: Planner) -> Recipe:
        return replace(self._recipe(planner), is_whole=not planner.streaming, is_scored=planner.choice is not None)

    def _planner(self, feed: Feed, streaming: bool, copies: Array | None, spares: bool) -> Planner:
        sizes, network = self._hidden_sizes(feed.n_rows), vars(self).get("network_")
        architecture = structure.architecture(self._encoding, sizes, self._boltzmann_top, self.masks)
        if network and architecture.hidden_sizes != network.architecture.hidden_sizes:
            raise ValueError(
                f"Training on cannot resize hidden layers of {network.sizes[1:]}. Start a new fit instead."
            )
        if not (streaming and network):
            limits.check_training(architecture, self.get_params(), feed.n_rows)
        self.n_samples_seen_ = self.n_samples_seen_ + feed.n_rows if streaming else feed.n_rows
        n_distinct = self.n_samples_seen_ if copies is None else np.count_nonzero(np.bincount(copies, feed.weights))
        scarcity, caution = self._encoding.entropy() / n_distinct, 1.0
        if not (streaming or self.n_iter == 0):
            caution = caution_for(feed, scarcity)
            caution = sparing_structure(feed, scarcity, caution) if spares else caution
        architecture = architecture._replace(n_labels=self._n_labels())
        return Planner(self.get_params(), feed.n_rows, architecture, scarcity, streaming, caution)

    def _trainer_for(self, planner: Planner) -> Trainer:
        network, trainer = vars(self).get("network_"), self._trainer if planner.streaming else None
        trainer = trainer or Trainer(planner.architecture, self._seed, network, self._n_steps)
        if network and self._encoding.layout.finest_spreads and self.optimizer == "sgd":  # may diverge: keep a copy
            return copy.deepcopy(trainer)
        if network:  # training changes it in place, and an interrupted call keeps its steps
            self._forget()
        return trainer
