"""Expectation-maximisation: one loop, and the variants that replace its parts."""
