"""The delta rule for a graph of units that are all visible, but for the gaps in the rows."""

from beliefnet.backends.primitives import Array, Noise
from beliefnet.models.batch import Batch, shares_of
from beliefnet.models.graph import Graph
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage

PARTICLES_TO_WATCH = 20


class DeltaRule:
    """A row with gaps is completed in several ways, each weighted by how well it explains the known cells."""

    name, measure = "delta rule", "bound"
    chains = learned_units = None

    def __init__(self, graph: Graph) -> None:
        self.graph, self.optimizer = graph, Optimizer(graph.backend, graph.layers)

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        xp, n_rows = self.graph.backend.xp, len(batch.states)
        if batch.known is None:
            return [[term.gradient(1 / n_rows)] for term in self.graph.compare(batch.states)]
        states, log_weights = self.graph.draw(batch.states, batch.known, noise, stage.n_particles)
        weights = xp.asarray(shares_of(log_weights.reshape(n_rows, -1), xp) / n_rows, dtype=xp.float32).reshape(-1)
        return [[term.gradient(weights)] for term in self.graph.compare(states)]

    def score(self, batch: Batch, noise: Noise) -> Array:
        if batch.known is None:
            return self.graph.log_probability(batch.states)
        log_weights = self.graph.draw(batch.states, batch.known, noise, PARTICLES_TO_WATCH)[1]
        return log_weights.reshape(len(batch.states), -1).mean(axis=1)
