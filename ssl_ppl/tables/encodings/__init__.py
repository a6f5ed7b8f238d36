"""Fitted encodings of columns. They hold only text, numbers and arrays, so they save as data."""
