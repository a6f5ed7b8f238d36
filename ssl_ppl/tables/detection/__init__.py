"""Detect the type of each column of a training table, from its cells and its name."""
