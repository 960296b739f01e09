"""Likelihoods, samples and code lengths of a fixed network."""
