"""Entries that learn from coaching variables, related tasks or related images."""
