"""Fine-tune a stack by a predictor's settings. Held-out rows choose the length of training and a temperature."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.io.storage import Tree
from beliefnet.models import Network
from beliefnet.models.batch import Batch
from beliefnet.models.mlp import MLP
from beliefnet.ranks import current_ranks
from beliefnet.selection.auto import Task
from beliefnet.selection.calibration import LUCK, Calibration, HeldOut, folds, log_base_rates, rows_in_a_group
from beliefnet.selection.holdout import hold_out, with_copies
from beliefnet.selection.intervals import Errors
from beliefnet.selection.predictor_rules import MOST_VALIDATION_ROWS, PredictorRules
from beliefnet.selection.settings import is_auto
from beliefnet.selection.shortcut import Shortcut
from beliefnet.training import Callbacks, Data, Loader, Stage
from beliefnet.training.backprop import Backprop, starting_mlp
from beliefnet.training.loop import Loop
from beliefnet.training.recipe import count_batches

OVERFITTED = 1.2  # times the best loss so far; a trial that is merely slow to start stays under it


def select_and_fine_tune(
    task: Task, stack: Network, callbacks: Callbacks, n_stack_rows: int, *, pretrained: bool
) -> tuple[MLP, Stage, list[Tree], Errors | None]:
    """The MLP, how it was trained, its history, and its errors on held-out rows. The stack has seen `n_stack_rows`."""
    data, groups, loader, loop = task.data, task.groups, task.data.training, Loop(task.seed, 1)
    targets, splits = loader.rows.targets, []
    assert targets is not None
    outputs = targets.encoding.layout
    rules = PredictorRules(task.settings, loader.rows.encoding, targets.encoding, loader.n_rows)
    weights, labels = loader.row_weights, loader.labels if outputs.group_sizes else None
    strata = None if labels is None else labels[:, 0]
    if data.validation is None and rules.cross_validates():
        splits = list(folds(weights, loop.rng, groups := with_copies(loader.rows, groups), strata))
    elif data.validation is None and (share := rules.held_out_share()):
        groups = with_copies(loader.rows, groups)
        kept, held = hold_out(len(targets), share, loop.rng, weights, groups, strata)
        data = Data(loader.weighted(kept), None if held is None else loader.weighted(held))
    stage = rules.stage(stack.architecture, data.training.n_rows, n_stack_rows)
    shortcut = Shortcut.fit(data.training) if rules.allows_shortcut() else None
    if shortcut and is_auto(task.settings["weight_decay"]):
        stage = replace(stage, directed_decay=shortcut.decay)
    current_ranks().check_same("settings", stage)
    base = np.zeros(targets.n_units) if labels is None else log_base_rates(labels, weights)
    calibration = Calibration(base, outputs.group_sizes, rows_in_a_group(groups, weights), stage.label_smoothing)

    def train(loop: Loop, stage: Stage, data: Data, callbacks: Callbacks, name: str) -> tuple[MLP, list[Tree]]:
        mlp = starting_mlp(loop, data.training, stack, outputs, pretrained=pretrained)
        mlp = shortcut.beside(mlp, loop.rng) if shortcut else mlp
        history = loop.run(Backprop(mlp, name), stage, data, callbacks, lambda: mlp)
        return _rescaled(mlp, calibration, 1.0, 0.0) if mlp.shortcut else mlp, history

    held_out, errors = None, None
    if splits and not callbacks.is_stopped:
        stage, held_out = _cross_validate(train, rules.trials(stage), task, splits, calibration, callbacks.for_trial())
    mlp, history = train(loop, stage, data, callbacks, "fine-tuning")
    if data.validation:
        held_out = _predictions(mlp, data.validation)
    elif callbacks.is_stopped:  # the folds were trained for longer, so they say nothing of these weights
        held_out = None
    if held_out:
        gains = calibration.gains(held_out) if rules.calibrates() else np.ones(len(base))
        sources = [data.validation] if data.validation else [loader.weighted(held) for _, held in splits]
        errors = Errors(sources, held_out.targets - calibration.scaled(held_out.fields, gains))
        mlp = _rescaled(mlp, calibration, gains, calibration.shift(gains, _predictions(mlp, loader)) if splits else 0)
    elif labels is not None and rules.calibrates() and not callbacks.is_stopped:
        mlp = _rescaled(mlp, calibration, calibration.untested_gain(_predictions(mlp, loader)), 0)
    return mlp, stage, history, errors


def _cross_validate(
    train: Callable[[Loop, Stage, Data, Callbacks, str], tuple[MLP, list[Tree]]],
    stages: Iterable[Stage],
    task: Task,
    splits: list[tuple[Array, Array]],
    calibration: Calibration,
    callbacks: Callbacks,
) -> tuple[Stage, HeldOut]:
    """The best stage at its own temperature, and its out-of-fold predictions. A later one must win clearly."""
    loader, least = task.data.training, np.inf
    parts = [(loader.weighted(kept), loader.weighted(held)) for kept, held in splits]

    def predicted(stage: Stage, number: int, kept: Loader, held: Loader) -> HeldOut:
        # As many updates as the final fit will take, or its temperature would be another.
        longer = count_batches(loader.n_rows, stage.batch_size) / count_batches(kept.n_rows, stage.batch_size)
        as_long = replace(stage, n_epochs=round(stage.n_epochs * longer), keeps_history=False)
        return _predictions(train(Loop(task.seed, 2 + number), as_long, Data(kept), callbacks, "a fold")[0], held)

    for stage in stages:
        made_by = {"stage": asdict(stage), "seed": task.seed, "folds": [kept.weights for kept, _ in parts]}
        if (result := callbacks.checkpoint.recall_result(made_by)) is None:
            result = HeldOut.joined([predicted(stage, number, *part) for number, part in enumerate(parts)])._asdict()
            callbacks.checkpoint.keep_result(result)
        rows = HeldOut(**result)
        if calibration.nats_saved(least, loss := calibration.loss(calibration.gains(rows), rows), rows) > LUCK:
            least, best = loss, (stage, rows)
        elif calibration.loss(1.0, rows) > OVERFITTED * least:
            break
    return best


def _predictions(mlp: MLP, loader: Loader) -> HeldOut:
    def known_targets(batch: Batch) -> Array:
        assert batch.targets is not None
        return batch.targets if batch.known_targets is None else batch.targets * batch.known_targets

    rows = loader.spaced(MOST_VALIDATION_ROWS)
    fields, targets = loader.blocks(rows, mlp.output_field), loader.blocks(rows, known_targets)
    return HeldOut(np.concat(fields), np.concat(targets, dtype=np.float32), loader.row_weights[rows])


def _rescaled(mlp: MLP, calibration: Calibration, gains: Array | float, shift: Array | float) -> MLP:
    """The temperature goes into the output layer, so that nothing else need know of it."""
    parameters = mlp.parameters()
    parameters.weights[-1] = (gains * parameters.weights[-1]).astype(np.float32)
    parameters.biases[-1] = calibration.scaled(parameters.biases[-1], gains) + shift
    return MLP.from_parameters(mlp.backend, mlp.inputs_layout, mlp.outputs_layout, parameters)
