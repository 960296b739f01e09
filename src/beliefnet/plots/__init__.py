"""Pictures of models. Each function draws on the `ax` that it is given, or on a new one, and returns that."""

from beliefnet.plots.charts import description_length, learning_curves, marginals
from beliefnet.plots.diagrams import diagram
from beliefnet.plots.images import reconstructions, samples, weights

__all__ = ["description_length", "diagram", "learning_curves", "marginals", "reconstructions", "samples", "weights"]
