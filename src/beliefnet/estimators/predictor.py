"""What the classifier and the regressor share: a pre-trained stack, turned into an MLP and fine-tuned."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments
from beliefnet.estimators.base import Callback, Estimator, with_unlabeled
from beliefnet.estimators.dbn import DBN
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.memory import explains_memory
from beliefnet.io.storage import PathLike, Tree
from beliefnet.models import checks
from beliefnet.models.mlp import MLP, MLPParameters
from beliefnet.selection.auto import Task
from beliefnet.selection.fine_tuning import select_and_fine_tune
from beliefnet.selection.intervals import Errors
from beliefnet.selection.predictor_rules import PredictorRules
from beliefnet.selection.settings import Auto, is_auto, layer_sizes
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Loader, Record
from beliefnet.training.loop import count_epochs


@dataclass(repr=False, eq=False)
class Predictor(Estimator):
    hidden_layer_sizes: Sequence[int] | Auto = "auto"
    _: KW_ONLY
    pretrain: Any = True
    pretrain_iter: int | Auto = "auto"
    n_iter: int | Auto = "auto"
    dropout: float | Auto = "auto"
    input_dropout: float | Auto = "auto"
    early_stopping: bool | Auto = "auto"
    validation_fraction: float | Auto = "auto"
    batch_size: int = 100
    optimizer: str = "adam"
    learning_rate: float | Auto = "auto"
    schedule: str = "auto"
    momentum: float = 0.0
    weight_decay: float | Auto = "auto"
    gibbs_steps: int = 1
    visible: Any = "auto"
    masks: Any = None
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    if TYPE_CHECKING:  # fitted attributes, which are no arguments
        mlp_: MLP = field(init=False)
        output_encoding_: Encoding = field(init=False)

    def _note_errors(self, training: Loader, errors: Errors | None) -> None:
        """Note how far off the fitted MLP is."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_unlabeled: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Pre-train on X and `X_unlabeled`, and then fine-tune on X and y.

        Rows that are held out are `X_val` if that is given, and never split a group or the copies of a row.
        `checkpoint` and `callback` are as in `RBM`.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        stack = self._given_stack
        is_trained = stack is not None and stack.__sklearn_is_fitted__()
        if X_unlabeled is not None and (is_trained or not self.pretrain):
            raise ValueError("X_unlabeled serves pre-training, but pretrain is False or an already fitted model.")
        rows = stack.as_rows(X) if stack and is_trained else X
        others = {"X_val": X_val, "y_val": y_val, "X_unlabeled": X_unlabeled, "groups": groups}
        return self._fit(rows, y, sample_weight, **others, checkpoint=checkpoint, callback=callback)

    @property
    def _given_stack(self) -> GenerativeModel | None:
        stack = getattr(self.pretrain, "estimator", self.pretrain)  # it may be frozen
        return stack if isinstance(stack, GenerativeModel) else None

    def _check_settings(self) -> None:
        stack, given, settings = self._given_stack, self.pretrain, self.get_params(deep=False)
        if stack is None and hasattr(given, "fit"):
            raise ValueError(f"pretrain must be True, False, or an RBM, DBN or HelmholtzMachine, not {given!r}.")
        if getattr(stack, "hidden_units", "bernoulli") != "bernoulli":
            raise ValueError('The MLP has sigmoid units, so the model to pretrain with needs hidden_units="bernoulli".')
        arguments.check_settings(settings | {"pretrain": True} if stack else settings)

    def _choose_encoding(self, cells: Source) -> Encoding:
        return choose_encoding(cells, (self._given_stack or self).visible, for_prediction=True)

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        stack = self._given_stack
        if stack is None or not stack.__sklearn_is_fitted__():
            stack = self._pretrained(task, callbacks)
        sizes = stack.network_.architecture.hidden_sizes
        if not is_auto(self.hidden_layer_sizes) and layer_sizes(self.hidden_layer_sizes) != sizes:
            raise ValueError(f"hidden_layer_sizes differs from the {sizes} of pretrain. Leave it out.")
        pretrained = stack.n_iter_ > 0 or not stack.n_samples_seen_
        self.mlp_, self.recipe_, history, errors = select_and_fine_tune(
            task, stack.network_, callbacks, stack.n_samples_seen_ * bool(self.pretrain), pretrained=pretrained
        )
        self._note_errors(task.data.training, errors)
        self.history_, self.n_iter_ = [*stack.history_, *history], count_epochs(history)

    def _pretrained(self, task: Task, callbacks: Callbacks) -> GenerativeModel:
        """A stack that has learned from all the rows. Without pre-training, it has done so for no epochs."""
        assert task.unlabeled is not None
        rows, weights = Rows(task.unlabeled, self.encoding_), task.data.training.weights
        if self._given_stack:
            stack = clone(self._given_stack)
        else:
            rules = PredictorRules(task.settings, self.encoding_, self.output_encoding_, len(rows))
            shared = {"gibbs_steps": self.gibbs_steps, "masks": self.masks, "fine_tune_iter": 0, "tempering": False}
            stack = DBN(rules.hidden_sizes(), n_iter=rules.pretrain_epochs(), **shared)
        if is_auto(stack.get_params()["lateral"]):  # links would explain what the features are wanted for
            stack.set_params(lateral=False)
        seed = self.random_state if isinstance(self.random_state, int) else task.seed % 2**32
        stack.set_params(device=self.device, random_state=seed)
        return stack.fit(rows, sample_weight=with_unlabeled(weights, len(rows)), callback=callbacks)

    def _as_if_fitted(self, record: Record) -> Tree | None:
        return {"mlp_": record.network} if isinstance(record.network, MLP) else None

    @property
    def weights_(self) -> list[Array]:
        """The weights of each layer, with shape (n_below, n_above); the output layer is the last."""
        return self._ready().mlp_.parameters().weights

    @property
    def biases_(self) -> list[Array]:
        """The biases of each hidden layer, and then of the output layer."""
        return self._ready().mlp_.parameters().biases

    def encode(self, X: Any) -> Array:
        """The rows as the first layer takes them: scaled, one-hot, and with their missing values filled."""
        rows = self.as_rows(X)
        mlp = self.mlp_
        if rows.state_type:  # nothing to scale or to fill
            return np.require(rows.source.take(slice(None), np.float32), requirements="O")
        return rows.map(mlp, lambda x: mlp.backend.numpy(mlp.inputs(x)).astype(np.float32))

    def to_torch(self) -> Any:
        """An `nn.Sequential` that takes rows as `predict` does, and gives what `predict_proba` or `predict` gives."""
        from beliefnet.estimators.export import as_sequential

        return as_sequential(self._ready(), is_flat=getattr(self, "_is_flat", False))

    @explains_memory
    def _predicted(self, X: Any, from_field: Callable[[Array], Array]) -> Array:
        """A function of the output layer's field, a block of rows at a time."""
        rows, mlp = self.as_rows(X), self.mlp_
        return rows.map(mlp, lambda batch: from_field(mlp.backend.numpy(mlp.output_field(batch))))

    def _state(self) -> Tree:
        state = {"outputs": self.output_encoding_.tree(), "history": self.history_, "n_iter": self.n_iter_}
        return super()._state() | state | self.mlp_.parameters()._asdict()

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        self.output_encoding_ = Encoding.from_tree(state["outputs"])
        self.history_, self.n_iter_ = list(state["history"]), int(state["n_iter"])
        layouts = self.encoding_.layout, self.output_encoding_.layout
        parameters = MLPParameters(*(state[name] for name in MLPParameters._fields))
        checks.check_mlp(*layouts, parameters)
        self.mlp_ = MLP.from_parameters(backend_for(self.device), *layouts, parameters)

    def __sklearn_clone__(self) -> Self:
        """A fitted model to start from is never changed, so clones share it and keep what it has learned."""
        twin = super().__sklearn_clone__()
        if isinstance(self.pretrain, GenerativeModel) and self.pretrain.__sklearn_is_fitted__():
            twin.pretrain = self.pretrain
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
