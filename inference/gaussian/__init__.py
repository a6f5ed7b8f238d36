"""The posterior's modes, and the back ends that stop at one: MAP and the Laplace approximation."""
