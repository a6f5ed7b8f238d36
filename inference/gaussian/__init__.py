"""The posterior mode, the Laplace approximation about it, and the evidence."""
