"""Pages that teach these models from nothing. Every probability that they show comes from the library."""
