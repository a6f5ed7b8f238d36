"""Markov chain Monte Carlo: NUTS and Gibbs sampling."""
