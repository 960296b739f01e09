"""The figures in a record of the history."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.arrays import Array
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import seeded_noise
from beliefnet.inference.likelihood import QUICK, Likelihood
from beliefnet.models.network import Network
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Data, Loader
from beliefnet.training.recipe import ROWS_TO_WATCH, Stage


class Monitor:
    """It takes the same rows and noise at every epoch: a smooth curve, and no effect on training."""

    def __init__(self, learner: Learner, stage: Stage, data: Data, seed: int, network: Callable[[], Network]) -> None:
        self.learner, self.seed, self.keys, self.network = learner, seed, seeded_noise(seed).keys, network
        self.anneals = stage.monitor == "likelihood"
        parts = ("train", data.training, ROWS_TO_WATCH), ("validation", data.validation, stage.rows_to_validate)
        self.watched = {name: (loader, loader.spaced(most)) for name, loader, most in parts if loader}

    def scores(self) -> dict[str, Any]:
        score = self._likelihoods() if self.anneals else self._cheap_scores
        figures: dict[str, Any] = {
            "measure": "log-likelihood" if self.anneals else self.learner.measure,
            "train": None,
            "validation": None,
        }
        for name, (loader, rows) in self.watched.items():
            weights = None if loader.weights is None else loader.weights[rows]
            figures[name] = float(np.average(score(loader, rows), weights=weights))
        return figures

    def _cheap_scores(self, loader: Loader, rows: Array) -> Array:
        return np.concat(loader.blocks(rows, lambda batch: self.learner.score(batch, Noise(self.keys))))

    def _likelihoods(self) -> Callable[[Loader, Array], Array]:
        network, chains = self.network(), self.learner.chains
        if chains and network.prior.rbm:
            network = replace(network, prior=replace(network.prior.rbm, reservoir=chains.of_all_ranks()))
        likelihood = Likelihood(network, self.seed, QUICK)
        return lambda loader, rows: likelihood.score(loader.rows.at(rows))
