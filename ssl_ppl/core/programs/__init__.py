"""Running a NumPyro program, and reading its structure from the trace."""
