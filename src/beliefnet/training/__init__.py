"""Learning algorithms as steps over explicit state, and the one loop that drives them."""
