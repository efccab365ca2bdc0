"""What callers pass in, read once into validated transforms and Gaussians."""

from npnsym.inputs import sympy_fix  # noqa: F401
