"""The one Laplace solver: it chooses a program's strengths, and gives its evidence."""
