"""Fine-tuning: the upward pass as a multilayer perceptron, trained by backpropagation with dropout."""

import math

import numpy as np

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.mixed import Layout
from beliefnet.models.network import Network
from beliefnet.models.perceptron import Perceptron, PerceptronParameters, filler_of
from beliefnet.training.feed import Feed
from beliefnet.training.greedy import ROWS_FOR_BIASES, random_weights
from beliefnet.training.loop import Loop
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage

SIGMOID_GAIN = 4  # the sigmoid's slope is a quarter, so weights must be that much larger to pass a signal on
FAINTEST_START = 0.5  # as a share of the spread of random weights


class Backprop:
    """Climbs the log-likelihood of the targets."""

    name, measure = "fine-tuning", "log-likelihood"
    chains = learned_units = None

    def __init__(self, perceptron: Perceptron, input_dropout: float, dropout: float, smoothing: float) -> None:
        self.perceptron, self.backend, self.smoothing = perceptron, perceptron.backend, smoothing
        self.layers = layers = perceptron.layers
        self.keeps = [1 - input_dropout] + [1 - dropout] * (len(layers) - 1)
        self.backward = [layer.turned(layer.units, np.zeros(layer.shape[0])) for layer in layers]
        self.even = layers[-1].units.mean(0 * layers[-1].bias[None, :])
        self.optimizer = Optimizer(self.backend, layers)

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        assert batch.targets is not None
        inputs = [self._thinned(self.perceptron.inputs(batch, exact=False), self.keeps[0], noise)]
        for layer, keep in zip(self.layers[:-1], self.keeps[1:], strict=True):
            inputs.append(self._thinned(layer.mean(inputs[-1], exact=False), keep, noise))
        targets = batch.targets + self.smoothing * (self.even - batch.targets) if self.smoothing else batch.targets
        errors = [self.layers[-1].compare(inputs[-1], targets, scored=False).errors]
        for depth in range(len(self.layers) - 1, 0, -1):
            passed = self.backward[depth].field(errors[0], exact=False)
            errors.insert(0, self.backend.sigmoid_slope(passed, inputs[depth], self.keeps[depth]))
        return [[Factors(*pair, 1 / len(targets))] for pair in zip(inputs, errors, strict=True)]

    def _thinned(self, values: Array, keep: float, noise: Noise) -> Array:
        return values if keep == 1 else self.backend.thin(values, keep, noise)

    def score(self, batch: Batch, noise: Noise) -> Array:
        assert batch.targets is not None
        field = self.perceptron.output_field(batch)
        return self.layers[-1].units.log_probability(field, batch.targets, batch.known_targets)


def starting_parameters(
    loop: Loop, feed: Feed, stack: Network, outputs: Layout, *, pretrained: bool
) -> PerceptronParameters:
    """The stack's upward pass or random weights, under an output layer that starts at the targets' means.

    An RBM of columns that are independent learns weights near zero, through which backpropagation would find
    nothing: the model would predict one value. So faint units get random weights added.
    """
    _, _, weights, biases, log_scale, *_ = stack.parameters()
    masks = [stack.architecture.mask(depth) for depth in range(len(weights))]
    if log_scale is not None:
        weights[0][-len(log_scale) :] *= np.exp(log_scale)[:, None]
    rows = feed.rows.take(feed.spaced(min(ROWS_FOR_BIASES, 1 + 2**21 // feed.rows.n_units)))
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
    output_bias = outputs.units(feed.backend).field_for(rows.targets.mean(axis=0), len(rows.states))  # type: ignore[union-attr]
    output = np.zeros((len(means), outputs.n_units), np.float32)
    return PerceptronParameters(
        [*weights, output], [*biases, output_bias], [*masks, None], filler_of(stack) if pretrained else None
    )
