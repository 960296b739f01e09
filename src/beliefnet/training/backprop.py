"""Fine-tuning: the upward pass as a multilayer perceptron (MLP), trained by backpropagation with dropout."""

import math

import numpy as np

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.mlp import MLP, MLPParameters, filler_of
from beliefnet.models.network import Network
from beliefnet.models.units.layout import Layout
from beliefnet.training.initialization import ROWS_FOR_BIASES, random_weights
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Loader
from beliefnet.training.loop import Loop
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.recipe import Stage

SIGMOID_GAIN = 4  # the sigmoid's slope is a quarter, so weights must be that much larger to pass a signal on
FAINTEST_START = 0.5  # as a share of the spread of random weights


class Backprop(Learner):
    """Climbs the log-likelihood of the targets."""

    measure = "log-likelihood"

    def __init__(self, mlp: MLP, name: str = "fine-tuning") -> None:
        self.mlp, self.name, self.backend, self.layers = mlp, name, mlp.backend, mlp.layers
        self.backward = [layer.turned(layer.units, np.zeros(layer.shape[0])) for layer in self.layers]
        self.even = self.layers[-1].units.mean(0 * self.layers[-1].bias[None, :])
        self.optimizer = Optimizer(None, self.layers)

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        assert batch.targets is not None
        rows = self.mlp.inputs(batch, exact=False)
        inputs = [self._dropout(rows, stage.input_dropout, noise)]
        for layer in self.layers[:-1]:
            inputs.append(self._dropout(layer.mean(inputs[-1], exact=False), stage.dropout, noise))
        smoothing = stage.label_smoothing
        targets = batch.targets + smoothing * (self.even - batch.targets) if smoothing else batch.targets
        if self.mlp.shortcut:
            targets = targets - self.backend.values(self.mlp.shortcut.field(rows))
        errors = [self.layers[-1].compare(inputs[-1], targets, scored=False).errors]
        for depth in range(len(self.layers) - 1, 0, -1):
            passed = self.backward[depth].field(errors[0], exact=False)
            errors.insert(0, self.backend.sigmoid_slope(passed, inputs[depth], 1 - stage.dropout))
        return [[Factors(*pair, 1 / len(targets))] for pair in zip(inputs, errors, strict=True)]

    def _dropout(self, values: Array, share: float, noise: Noise) -> Array:
        return self.backend.dropout(values, 1 - share, noise) if share else values

    def score(self, batch: Batch, noise: Noise) -> Array:
        assert batch.targets is not None
        field = self.mlp.output_field(batch)
        return self.layers[-1].units.log_probability(field, batch.targets, batch.known_targets)


def starting_mlp(loop: Loop, loader: Loader, stack: Network, outputs: Layout, *, pretrained: bool) -> MLP:
    """The stack's upward pass or random weights, under an output layer that starts at the targets' means.

    An RBM of columns that are independent learns weights near zero, through which backpropagation would find
    nothing: the model would predict one value. So faint units get random weights added.
    """
    _, _, weights, biases, log_scale, _, whitening, *_ = stack.parameters()
    masks = [stack.architecture.mask(depth) for depth in range(len(weights))]
    if log_scale is not None:
        weights[0][-len(log_scale) :] *= np.exp(log_scale)[:, None]
    if whitening is not None:
        (centre, triangle), gaussians = whitening, weights[0][-len(whitening[0]) :]
        gaussians[...] = triangle @ gaussians
        biases[0] -= centre @ gaussians
    rows = loader.rows.take(loader.spaced(min(ROWS_FOR_BIASES, 1 + 2**21 // loader.rows.n_units)))
    means = rows.states.mean(axis=0, dtype=np.float32)
    for depth, matrix in enumerate(weights):
        spread = SIGMOID_GAIN * math.sqrt(2 / sum(matrix.shape)) / (1 if depth else 2)
        if pretrained:
            spread = np.sqrt(np.maximum((FAINTEST_START * spread) ** 2 - np.mean(matrix**2, axis=0), 0))
        added = random_weights(loop.rng, matrix.shape, spread)
        if (mask := masks[depth]) is not None:
            added *= mask
        weights[depth] = matrix + added if pretrained else added
        biases[depth] = biases[depth] * pretrained - np.einsum("v,vh->h", means, added)
        means = 0.5 + 0.5 * np.tanh((biases[depth] + np.einsum("v,vh->h", means, weights[depth])) / 2)
    output_bias = outputs.units(loader.backend).field_for(rows.targets.mean(axis=0), len(rows.states))  # type: ignore[union-attr]
    output = np.zeros((len(means), outputs.n_units), np.float32)
    parameters = MLPParameters(
        [*weights, output], [*biases, output_bias], [*masks, None], filler_of(stack) if pretrained else None
    )
    return MLP.from_parameters(loader.backend, stack.architecture.visible, outputs, parameters)
