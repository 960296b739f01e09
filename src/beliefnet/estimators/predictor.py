"""What the classifier and the regressor share: a pre-trained stack, turned into a perceptron and fine-tuned."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, structure
from beliefnet.estimators.arguments import is_auto
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.calibration import LUCK, Calibration, HeldOut, folds, log_base_rates, rows_in_a_group
from beliefnet.estimators.checkpoint import journal_at
from beliefnet.estimators.dbn import DBN
from beliefnet.estimators.holdout import hold_out, numbered_groups, with_copies
from beliefnet.estimators.predictor_defaults import PredictorDefaults
from beliefnet.estimators.progress import progress_bars
from beliefnet.estimators.shell import Shell, explains_memory
from beliefnet.models.batch import Batch
from beliefnet.models.perceptron import Perceptron, PerceptronParameters
from beliefnet.storage import PathLike
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training.backprop import Backprop, starting_parameters
from beliefnet.training.feed import Feed
from beliefnet.training.loop import Course, Loop, count_epochs
from beliefnet.training.settings import Stage, count_batches
from beliefnet.training.snapshots import Tree

MOST_VALIDATION_ROWS = 5_000
PATIENCE = 0.4  # of the planned epochs; much of the gain comes late, as the rate falls
OVERFITTED = 1.2  # times the best loss so far; a trial that is merely slow to start stays under it


class Predictor(Shell):
    label_smoothing = 0.0
    _outputs: Encoding

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | Literal["auto"] = "auto",
        *,
        pretrain: Any = True,
        pretrain_iter: int | Literal["auto"] = "auto",
        n_iter: int | Literal["auto"] = "auto",
        dropout: float | Literal["auto"] = "auto",
        input_dropout: float | Literal["auto"] = "auto",
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        gibbs_steps: int = 1,
        visible: Any = "auto",
        masks: Any = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.pretrain = pretrain
        self.pretrain_iter = pretrain_iter
        self.n_iter = n_iter
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.gibbs_steps = gibbs_steps
        self.visible = visible
        self.masks = masks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _learn_targets(self, y: Any, n_rows: int, sample_weight: Any) -> tuple[Rows, Array | None]:
        """Sets `_outputs`. Gives the targets as units, and each row's weight."""
        raise NotImplementedError

    def _target_rows(self, y: Any, n_rows: int) -> Rows:
        raise NotImplementedError

    def _note_errors(self, errors: Array) -> None:
        """Takes the targets less the output layer's field, on rows that fine-tuning did not see."""

    @explains_memory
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
    ) -> Self:
        """Pre-train on X and `X_unlabeled`, and then fine-tune on X and y.

        Rows that are held out are `X_val` if that is given, and never split a group or the copies of a row.
        Progress is kept in the file `checkpoint`, and resumed from it.
        """
        with self._unchanged_on_failure():
            arguments.check_settings(self.get_params(deep=False))
            if (X_val is None) != (y_val is None):
                raise ValueError("X_val and y_val must be given together.")
            backend, cells = backend_for(self.device), self._read_first(X)
            targets, weights = self._learn_targets(y, len(cells), sample_weight)
            groups, (cells, stack, whole) = (
                numbered_groups(groups, len(cells)),
                self._stack(X, cells, X_unlabeled, weights),
            )
            rows, validation = Rows(cells, self._encoding, targets), None
            if X_val is not None:
                given = self._rows(X_val)
                validation = Rows(given.source, self._encoding, self._target_rows(y_val, len(given)))
            with journal_at(checkpoint, self, rows, whole, validation, weights, groups) as journal:
                if whole is not None:
                    stack._begin(self._encoding, self._seed)
                    padded = None if weights is None else np.pad(weights, (0, len(whole) - len(rows)), "mean")
                    stack._train(Rows(whole, self._encoding), padded, journal=journal)
                watched = Feed(backend, validation) if validation else None
                course = Course(Feed(backend, rows, weights), watched, journal=journal)
                self._fine_tune(stack, course, targets, groups)
        return self

    def _stack(
        self, X: Any, cells: Source, X_unlabeled: Any, weights: Array | None
    ) -> tuple[Source, GenerativeModel, Source | None]:
        """The labelled rows with the stack's labels, the stack, and the rows that it has yet to learn from.

        Without pre-training, it is to learn for no epochs.
        """
        stack = getattr(self.pretrain, "estimator", self.pretrain)  # it may be frozen
        is_given = isinstance(stack, GenerativeModel)
        is_trained = is_given and stack.__sklearn_is_fitted__()
        if hasattr(stack, "fit") and not is_given:
            raise ValueError(f"pretrain must be True, False, or an RBM, DBN or HelmholtzMachine, not {stack!r}.")
        if X_unlabeled is not None and (is_trained or not stack):
            raise ValueError(
                "X_unlabeled serves pre-training, but pretrain is False or a model that is fitted already."
            )
        if is_trained:
            cells = stack._rows(X).source
            self._begin(stack._encoding)
            return cells, stack, None

        whole = cells
        if X_unlabeled is not None:
            more = self._read(X_unlabeled, cells.form, learn_labels=True)
            cells.form.labels = more.form.labels
            whole = Source(cells.form, *cells.parts, *more.parts)
        padded = None if weights is None else np.pad(weights, (0, len(whole) - len(cells)), "mean")
        self._choose_units(whole, stack.visible if is_given else self.visible, padded, for_prediction=True)
        if is_given:
            stack = clone(stack).set_params(device=self.device)
            arguments.check_settings(stack.get_params())
        else:
            defaults = PredictorDefaults(self.get_params(deep=False), self._encoding, self._outputs, len(whole))
            shared = {name: getattr(self, name) for name in ("gibbs_steps", "masks", "device", "verbose")}
            stack = DBN(
                defaults.hidden_sizes(), n_iter=defaults.pretrain_epochs(), fine_tune_iter=0, tempering=False, **shared
            )
        return cells, stack, whole

    def _fine_tune(self, stack: GenerativeModel, course: Course, targets: Rows, groups: Array | None) -> None:
        feed, architecture, loop = course.training, stack.network_.architecture, Loop(self._seed, 1)
        assert isinstance(feed.rows, Rows)
        if (
            not is_auto(self.hidden_layer_sizes)
            and arguments.layer_sizes(self.hidden_layer_sizes) != architecture.hidden_sizes
        ):
            raise ValueError(
                f"hidden_layer_sizes differs from the {architecture.hidden_sizes} of pretrain. Leave it out."
            )
        defaults = PredictorDefaults(self.get_params(deep=False), self._encoding, self._outputs, feed.n_rows)
        weights = np.ones(len(targets)) if feed.weights is None else feed.weights
        labels = targets.source.parts[0] if (class_counts := self._outputs.layout.group_sizes) else None
        strata, splits = None if labels is None else labels[:, 0], []
        if course.validation is None and (defaults.cross_validates() or defaults.held_out_share()):
            groups = with_copies(feed.rows, groups)
            if defaults.cross_validates():
                splits = list(folds(weights, loop.rng, groups, strata))
            else:
                kept, held = hold_out(len(targets), defaults.held_out_share(), loop.rng, weights, groups, strata)
                course.training = Feed(feed.backend, feed.rows, kept)
                course.validation = None if held is None else Feed(feed.backend, feed.rows, held)
        base = np.zeros(targets.n_units) if labels is None else log_base_rates(labels, weights)
        calibration = Calibration(base, class_counts, rows_in_a_group(groups, weights), self.label_smoothing)
        stage = defaults.stage(stack, course.training.n_rows)
        self._check_ranks_agree(feed.rows, stage)
        course.rows_to_validate, course.patience = (
            MOST_VALIDATION_ROWS,
            None if self.early_stopping is False else PATIENCE,
        )
        train, held_out = partial(self._trained, stack, defaults), None
        with progress_bars(bool(self.verbose)) as course.report:
            if splits:
                stage, held_out = self._cross_validate(train, defaults.trials(stage), course, splits, calibration)
            perceptron, history = train(loop, stage, course, Backprop.name)
        if course.validation:
            held_out = _predictions(perceptron, course.validation)
        errors = np.empty((0, len(base)))
        if held_out:
            gains = calibration.gains(held_out) if defaults.calibrates() else np.ones(len(base))
            errors = held_out.targets - calibration.scaled(held_out.fields, gains)
            shift = calibration.shift(gains, _predictions(perceptron, feed)) if splits else 0.0
            perceptron = _rescaled(perceptron, gains, calibration.scaled(perceptron.layers[-1].biases(), gains) + shift)
        self._note_errors(errors)
        self.perceptron_, self.recipe_ = perceptron, stage
        self.history_, self.n_iter_ = [*stack.history_, *history], count_epochs(history)

    def _trained(
        self, stack: GenerativeModel, defaults: PredictorDefaults, loop: Loop, stage: Stage, course: Course, name: str
    ) -> tuple[Perceptron, list[Tree]]:
        feed, outputs = course.training, self._outputs.layout
        pretrained = stack.n_iter_ > 0 or stack.n_samples_seen_ == 0
        parameters = starting_parameters(loop, feed, stack.network_, outputs, pretrained=pretrained)
        perceptron = Perceptron.from_parameters(feed.backend, stack.network_.architecture.visible, outputs, parameters)
        learner = Backprop(perceptron, *defaults.dropouts(), self.label_smoothing)
        learner.name = name
        return perceptron, loop.run(learner, stage, course)

    def _cross_validate(
        self,
        train: Callable[[Loop, Stage, Course, str], tuple[Perceptron, list[Tree]]],
        stages: Iterable[Stage],
        course: Course,
        splits: list[tuple[Array, Array]],
        calibration: Calibration,
    ) -> tuple[Stage, HeldOut]:
        """The best stage at its own temperature, and its out-of-fold predictions. A later one must win clearly."""
        feeds = [[Feed(course.training.backend, course.training.rows, part) for part in split] for split in splits]

        def trial(stage: Stage) -> Tree:
            parts = []
            for number, (kept, held) in enumerate(feeds):
                fold = Course(kept, None, course.report, course.journal)
                batches = [count_batches(feed.n_rows, stage.batch_size) for feed in (course.training, kept)]
                # As many updates as the final fit will take, or its temperature would be another.
                as_long = replace(stage, n_epochs=round(stage.n_epochs * batches[0] / batches[1]))
                perceptron, _ = train(Loop(self._seed, 2 + number), as_long, fold, f"Trials: {Backprop.name}")
                parts.append(_predictions(perceptron, held))
            return HeldOut.joined(parts)._asdict()

        least = np.inf
        for stage in stages:
            made_by = {"stage": asdict(stage), "seed": self._seed, "folds": [kept.n_rows for kept, _ in feeds]}
            rows = HeldOut(**course.journal.once(made_by, partial(trial, stage)))
            if calibration.nats_saved(least, loss := calibration.loss(calibration.gains(rows), rows), rows) > LUCK:
                least, best = loss, (stage, rows)
            elif calibration.loss(1.0, rows) > OVERFITTED * least:
                break
        return best

    @property
    def weights_(self) -> list[Array]:
        """Of each layer, with shape (n_below, n_above); the output layer is the last."""
        return self._ready().perceptron_.parameters().weights

    @property
    def biases_(self) -> list[Array]:
        """Of each hidden layer, and then of the output layer."""
        return self._ready().perceptron_.parameters().biases

    def encode(self, X: Any) -> Array:
        """The rows as the first layer takes them: scaled, one-hot, and with their gaps filled."""
        rows = self._rows(X)
        perceptron = self.perceptron_
        if rows.own_type:  # nothing to scale or to fill
            return np.require(rows.source.take(slice(None), np.float32), requirements="O")
        return rows.map(perceptron, lambda x: perceptron.backend.numpy(perceptron.inputs(x)).astype(np.float32))

    def to_torch(self) -> Any:
        """An `nn.Sequential` that takes rows as `predict` does, and gives what `predict_proba` or `predict` gives."""
        from beliefnet.estimators.export import as_sequential

        return as_sequential(self._ready())

    @explains_memory
    def _predicted(self, X: Any, from_field: Callable[[Array], Array]) -> Array:
        """A function of the output layer's field, a block of rows at a time."""
        rows, perceptron = self._rows(X), self.perceptron_
        return rows.map(perceptron, lambda batch: from_field(perceptron.backend.numpy(perceptron.output_field(batch))))

    def _state(self) -> dict[str, Any]:
        state = {"outputs": self._outputs.tree(), "history": self.history_, "n_iter": self.n_iter_}
        return super()._state() | state | self.perceptron_.parameters()._asdict()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._outputs = Encoding.from_tree(state["outputs"])
        self.history_, self.n_iter_ = list(state["history"]), int(state["n_iter"])
        layouts = self._encoding.layout, self._outputs.layout
        parameters = PerceptronParameters(*(state[name] for name in PerceptronParameters._fields))
        structure.check_perceptron(*layouts, parameters)
        self.perceptron_ = Perceptron.from_parameters(backend_for(self.device), *layouts, parameters)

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


def _predictions(perceptron: Perceptron, feed: Feed) -> HeldOut:
    def known_targets(batch: Batch) -> Array:
        assert batch.targets is not None
        return batch.targets if batch.known_targets is None else batch.targets * batch.known_targets

    rows = feed.spaced(MOST_VALIDATION_ROWS)
    fields, targets = feed.blocks(rows, perceptron.output_field), feed.blocks(rows, known_targets)
    weights = np.ones(len(rows)) if feed.weights is None else feed.weights[rows]
    return HeldOut(np.concat(fields), np.concat(targets, dtype=np.float32), weights)


def _rescaled(perceptron: Perceptron, gains: Array, output_bias: Array) -> Perceptron:
    """The temperature goes into the output layer, so that nothing else need know of it."""
    parameters = perceptron.parameters()
    parameters.weights[-1] = (gains * parameters.weights[-1]).astype(np.float32)
    parameters.biases[-1] = output_bias
    layouts = perceptron.inputs_layout, perceptron.outputs_layout
    return Perceptron.from_parameters(perceptron.backend, *layouts, parameters)
