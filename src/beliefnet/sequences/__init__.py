"""Alignments of proteins, RNA or DNA: the weights of their sequences, and what a model of them says of their sites."""

from beliefnet.sequences.couplings import contacts, labelled_weights
from beliefnet.sequences.mutations import mutation_effects
from beliefnet.sequences.similarity import clusters, weights

__all__ = ["clusters", "contacts", "labelled_weights", "mutation_effects", "weights"]
