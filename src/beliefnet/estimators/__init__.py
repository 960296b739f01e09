"""The scikit-learn shells around the networks."""
