"""Detect the type of each column of a training table, from its cells and its name."""

NUMBERS, LEFT_OUT = ("real", "count"), ("identifier", "ignored")
#: The types that a column may be declared to have.
KINDS = (*NUMBERS, "date", "category", "text", "vector", *LEFT_OUT)
