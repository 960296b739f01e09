"""Pictures of models. Each function draws on the `ax` that it is given, or on a new one, and returns that."""

from beliefnet.plots.alignments import contact_map, logos, mutation_map
from beliefnet.plots.charts import description_length, learning_curves, marginals, principal_components
from beliefnet.plots.diagrams import diagram
from beliefnet.plots.findings import calibration, errors_by_size
from beliefnet.plots.images import reconstructions, samples, weights

__all__ = [
    "calibration",
    "contact_map",
    "description_length",
    "diagram",
    "errors_by_size",
    "learning_curves",
    "logos",
    "marginals",
    "mutation_map",
    "principal_components",
    "reconstructions",
    "samples",
    "weights",
]
