"""Entries that model how the labels came about."""
