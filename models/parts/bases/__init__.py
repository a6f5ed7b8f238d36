"""Maps from rows to features, which are learned once from the inputs."""
