"""Evaluation of SymPy expressions at any precision, with a running bound on the rounding error."""
