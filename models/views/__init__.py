"""Entries in which two or more views of a row, or two classifiers, must agree."""
