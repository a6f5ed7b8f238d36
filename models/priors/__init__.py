"""Entries in which the pool shapes the prior of a classifier, and their labels-only baselines."""
