"""The tables that the command line reads from files and writes back with predictions."""
