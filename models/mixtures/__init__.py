"""Entries that explain the rows by a mixture, or that build a classifier on one."""
