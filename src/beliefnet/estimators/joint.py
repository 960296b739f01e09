"""The deep belief network of Hinton, Osindero & Teh (2006), whose top RBM models features and labels together."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, filling, targets
from beliefnet.estimators.arguments import count
from beliefnet.estimators.checkpoint import journal_at
from beliefnet.estimators.dbn import DBN, DBNTraining
from beliefnet.estimators.generative_classifier import ClassifiesByJoint
from beliefnet.estimators.networked import NetworkModel
from beliefnet.estimators.shell import explains_memory
from beliefnet.inference import sampling
from beliefnet.inference.likelihood import Likelihood
from beliefnet.models.batch import Batch
from beliefnet.models.labels import Labels, given_label
from beliefnet.models.network import mean_pass
from beliefnet.storage import PathLike
from beliefnet.tables.rows import Rows


class JointDBNClassifier(ClassifiesByJoint, DBNTraining, NetworkModel, name_in_files="JointDBNClassifier"):
    """A DBN in which the labels join the top RBM. It classifies by free energy, and draws rows of a chosen class.

    It is trained like a `DBN`, with no backpropagation, and takes the same arguments, but runs no trials. It needs two
    hidden layers or more. Like `DBNClassifier`, it reads a grey image as probabilities.

    Parameters
    ----------
    label_emphasis : float
        In up-down, the top RBM climbs log p(label | features) this many times beside the joint likelihood, in which a
        label is one unit among hundreds. 0 is the plain algorithm.

    Attributes
    ----------
    classes_ : ndarray
    weights_, biases_ : lists of ndarray
        The last rows of the top RBM's weights, and the last of its visible biases, are the labels'.
    visible_, history_, recipe_, network_
        As in `RBM`.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | Literal["auto"] = "auto",
        *,
        n_iter: int | Literal["auto"] = "auto",
        fine_tune_iter: int | Literal["auto"] = "auto",
        fine_tune_rate: float | Literal["auto"] = "auto",
        n_particles: int = 5,
        label_emphasis: float = 100.0,
        gibbs_steps: int | Literal["auto"] = "auto",
        persistent: bool = True,
        tempering: bool | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        l1_penalty: float | Literal["auto"] = "auto",
        centered: bool = True,
        visible: Any = "auto",
        masks: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in DBN._get_param_names()})
        self.label_emphasis = label_emphasis

    @explains_memory
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: PathLike | None = None) -> Self:
        """Train on rows and their labels. Progress is kept in the file `checkpoint`, and resumed from it."""
        with self._unchanged_on_failure():
            arguments.check_settings(self.get_params())
            backend_for(self.device)  # before any work on the rows
            goes_on = self.warm_start and self.__sklearn_is_fitted__()
            cells = self._rows(X).source if goes_on else self._read_first(X)
            given = targets.single_output(targets.checked_targets(self, y, len(cells), numeric=False))
            weights = arguments.checked_weights(sample_weight, len(cells))
            if not goes_on:
                (self.classes_,) = targets.find_classes(given)
                self._choose_units(cells, self.visible, weights, for_prediction=True)
            elif len(new := np.setdiff1d(given, self.classes_)):
                raise ValueError(f"A warm start cannot add the class {new.tolist()[0]!r}. Start a new fit instead.")
            rows = Rows(cells, self._encoding, targets.label_rows(given, [self.classes_]))
            if len(self._hidden_sizes(len(rows))) < 2:
                raise ValueError("hidden_layer_sizes needs two layers or more: the labels join the last but one.")
            with journal_at(checkpoint, self, rows, weights) as journal:
                self._train(rows, weights, journal=journal)
        return self

    @explains_memory
    def sample(
        self,
        n_samples: int = 1,
        *,
        label: Any,
        random_state: Any = None,
        means: bool = False,
        n_steps: int = sampling.SWEEPS,
    ) -> Any:
        """Draw rows of one class, or with `means`, each draw's means given its hidden states."""
        classes, seed = self._ready().classes_.tolist(), self._next_seed(random_state)
        if label not in classes:
            raise ValueError(f"label={label!r} is none of the classes, which are {classes!r:.300}.")
        network = given_label(self.network_, classes.index(label))
        n_samples, n_steps = count("n_samples", n_samples), count("n_steps", n_steps)
        return filling.sample(
            Likelihood(network, seed).conditional, self._encoding, n_samples, {}, seed, n_steps, means
        )

    def _forget(self) -> None:
        super()._forget()
        self._labels = Labels(self.network_.prior, self._n_labels())  # type: ignore[arg-type]

    def _n_labels(self) -> int:
        return len(self.classes_)

    @explains_memory
    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        rows, network = self._rows(X), self.network_

        def classify(batch: Batch) -> Array:
            features = mean_pass(network.recognition, network.filled(batch))
            return from_log_joint(network.backend.numpy(self._labels.log_weights(features)))

        return rows.map(network, classify)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": self.classes_}

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = state["classes"].ravel()
        super()._restore(state)
