"""Complex expressions as their real and imaginary parts, so that formulas stay real."""

from functools import reduce

import sympy as sp

Complex = tuple[sp.Expr, ...]


def times(*factors: Complex) -> Complex:
    """Multiplied out."""
    return reduce(_product, factors)


def _product(u: Complex, v: Complex) -> Complex:
    def spread(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return sp.Add(*(p * q for p in sp.Add.make_args(a) for q in sp.Add.make_args(b)))

    if v == (1, 0):
        return u
    return spread(u[0], v[0]) - spread(u[1], v[1]), spread(u[0], v[1]) + spread(u[1], v[0])


def turn(*angles: sp.Expr) -> Complex:
    """exp(I times their sum)."""
    turns = ((sp.cos(angle), sp.sin(angle)) for angle in angles if angle != 0)
    return times((sp.S.One, sp.S.Zero), *turns)


def inverse_root(real: sp.Expr, imaginary: sp.Expr) -> Complex:
    """Of a number whose real part is positive."""
    if imaginary == 0:
        return 1 / sp.sqrt(real), sp.S.Zero
    size = (real**2 + imaginary**2) ** sp.Rational(-1, 4)
    return tuple(size * part for part in turn(-sp.atan(imaginary / real) / 2))
