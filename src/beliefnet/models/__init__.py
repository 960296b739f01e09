"""Every model is a stack of directed layers under a prior."""
