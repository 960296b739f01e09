"""What "auto" chooses: rules by the size of the data, and trials on held-out rows."""
