"""Entries in which terms on the pool move the boundary between the classes."""
