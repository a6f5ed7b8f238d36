"""Classifiers on features, which several entries have in common."""
