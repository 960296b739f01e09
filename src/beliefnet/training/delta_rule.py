"""The delta rule for a graph of units that are all visible, but for the missing cells."""

from beliefnet.backends.primitives import Array, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.graph import Graph
from beliefnet.training.learner import Learner
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.recipe import Stage

PARTICLES_TO_WATCH = 20


class DeltaRule(Learner):
    """A row with missing cells is completed in several ways, each weighted by how well it explains the known cells."""

    name, measure = "delta rule", "bound"

    def __init__(self, graph: Graph) -> None:
        self.graph, self.optimizer = graph, Optimizer(None, [graph.layer])

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        states, n_rows = batch.states, len(batch.states)
        weights: Array | float = 1 / n_rows
        if batch.known is not None:
            states, log_weights = self._completions(batch, noise, stage.n_particles)
            weights = self.graph.backend.particle_weights([log_weights.reshape(-1)], [], n_rows)
        return [[self.graph.layer.compare(states, states, scored=False).gradient(weights)]]

    def score(self, batch: Batch, noise: Noise) -> Array:
        if batch.known is None:
            return self.graph.log_probability(batch.states, exact=False)
        return self._completions(batch, noise, PARTICLES_TO_WATCH)[1].mean(axis=1)

    def _completions(self, batch: Batch, noise: Noise, n_particles: int) -> tuple[Array, Array]:
        """Likelihood weighting, with log p(known | drawn) in the shape (n_rows, n_particles)."""
        states = self.graph.draw(batch.states, batch.known, noise, n_particles)  # type: ignore[arg-type]
        return states, self.graph.log_probability(states, batch.known, exact=False).reshape(-1, n_particles)
