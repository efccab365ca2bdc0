"""Exact arithmetic for the rules, and the writing of its results as short expressions."""
