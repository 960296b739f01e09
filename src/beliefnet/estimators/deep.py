"""What the models with directed layers add: a recognition model."""

from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.models.batch import Batch


class DeepModel(GenerativeModel):
    def recognize(self, X: Any, *, random_state: Any = None) -> list[Array]:
        """One draw of the hidden states from the recognition model: an array for each hidden layer."""
        rows, noise = self.as_rows(X), seeded_noise(self._next_seed(random_state))
        network = self.network_

        def draw_upward(batch: Batch) -> Array:
            states = [network.filled(batch)]
            for layer in network.upward:
                states.append(layer.draw(states[-1], noise))
            return network.backend.xp.hstack(states[1:])

        return np.split(self._map(rows, draw_upward), np.cumsum(network.sizes[1:-1], dtype=int), axis=1)

    @property
    def recognition_weights_(self) -> list[Array]:
        """R[l], of shape (n_l, n_l+1). The last of a DBN is its top RBM's W."""
        return self._parameters().recognition_weights

    @property
    def recognition_biases_(self) -> list[Array]:
        """c[l], which belongs to layer l + 1."""
        return self._parameters().recognition_biases
