"""What a model is written against: `Model`, the observation sites and the mixture kernel."""
