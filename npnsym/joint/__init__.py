"""Expectations of any function of a Gaussian vector."""
