"""The deep belief network of Hinton, Osindero & Teh (2006), whose top RBM models features and labels together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.estimators.base import Callback
from beliefnet.estimators.dbn import DBNArguments
from beliefnet.estimators.generative_classifier import ClassifiesByJoint
from beliefnet.estimators.memory import explains_memory
from beliefnet.estimators.network_model import NetworkModel
from beliefnet.inference.likelihood import Likelihood
from beliefnet.io.storage import PathLike
from beliefnet.models import Architecture
from beliefnet.models.batch import Batch
from beliefnet.models.labels import Labels, given_label
from beliefnet.models.network import mean_pass
from beliefnet.selection.auto import Task
from beliefnet.selection.settings import is_auto
from beliefnet.tables import synthesis, targets
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Data, Record, fit
from beliefnet.training.checks import count


@dataclass(repr=False, eq=False, kw_only=True)
class JointDBNClassifier(ClassifiesByJoint, DBNArguments, NetworkModel):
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
    classes_, class_log_prior_, temperature_
        As in `GenerativeClassifier`.
    weights_, biases_ : lists of ndarray
        The last rows of the top RBM's weights, and the last of its visible biases, are the labels'.
    visible_, history_, recipe_, network_
        As in `RBM`.
    """

    label_emphasis: float = 100.0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Train on rows and their labels. `checkpoint` and `callback` are as in `RBM`."""
        return self._fit(X, y, sample_weight, checkpoint=checkpoint, callback=callback)

    @explains_memory
    def sample(
        self,
        n_samples: int = 1,
        *,
        label: Any,
        random_state: Any = None,
        means: bool = False,
        n_steps: int | None = None,
    ) -> Any:
        """Draw rows of one class, or with `means`, each draw's means given its hidden states."""
        classes, seed = self._ready().classes_.tolist(), self._next_seed(random_state)
        if label not in classes:
            raise ValueError(f"label={label!r} is none of the classes, which are {classes!r:.300}.")
        network = given_label(self.network_, classes.index(label))
        n_samples, n_steps = count("n_samples", n_samples), None if n_steps is None else count("n_steps", n_steps)
        return synthesis.sample(
            Likelihood(network, seed).conditional, self.encoding_, n_samples, {}, seed, n_steps, means
        )

    def _choose_encoding(self, cells: Source) -> Encoding:
        return choose_encoding(cells, self.visible, for_prediction=True)

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        self._note_classes(self._labels_in(y, n_rows, warns=True), np.ones(n_rows) if weights is None else weights)
        return weights

    def _targets(self, y: Any, n_rows: int) -> Rows:
        if len(new := np.setdiff1d(labels := self._labels_in(y, n_rows), self.classes_)):
            raise ValueError(f"A warm start cannot add the class {new.tolist()[0]!r}. Start a new fit instead.")
        return targets.label_rows(labels, [self.classes_])

    def _architecture(self, hidden_sizes: Sequence[int], **stored: Any) -> Architecture:
        if len(hidden_sizes) < 2:
            raise ValueError("hidden_layer_sizes needs two layers or more: the labels join the last but one.")
        return super()._architecture(hidden_sizes, **stored)._replace(n_labels=len(self.classes_))

    def _as_if_fitted(self, record: Record) -> dict[str, Any] | None:
        return super()._as_if_fitted(record) if record.network.architecture.n_labels else None

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loader, is_new, unseen = task.data.training, self._result is None, callbacks.for_trial()
        super()._train(task, callbacks)
        if is_new and is_auto(self.n_iter) and not callbacks.is_stopped:
            self._calibrate(task, lambda kept: fit(Data(loader.weighted(kept)), self.recipe_, unseen).network)

    def _by_joint(self, rows: Rows, from_log_joint: Callable[[Array], Array], model: Any = None) -> Array:
        network = model or self.network_
        assert network.prior.rbm is not None
        labels = Labels(network.prior.rbm, len(self.classes_))

        def classify(batch: Batch) -> Array:
            features = mean_pass(network.recognition, network.filled(batch))
            return from_log_joint(network.backend.numpy(labels.log_weights(features)))

        return rows.map(network, classify)
