"""Formulas as callables."""
