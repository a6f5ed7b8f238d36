"""Component families with their priors, and models of the inputs alone."""
