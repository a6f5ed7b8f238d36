"""The fit of one model, and the `Posterior` that predicts with it."""
