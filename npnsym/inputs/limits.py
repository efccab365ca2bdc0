"""The limits on what a caller may pass, and the checks that refuse at once past them."""

from functools import lru_cache

import sympy as sp

from npnsym.errors import WorkLimit

LENGTH = 50_000  # characters of text
NESTING = 50  # brackets and functions inside one another
SIZE = 8_000  # parts in the argument of a named transform, written out in full
DEGREE = 200  # total power of x and the parameters
DIGITS = 2_000  # of an exact number, counting its exponent
TERMS = 50_000  # products of terms in one expansion
WORK = 4_000_000  # in one derivation, in units of about a microsecond
VARIABLES = 32  # of a Gaussian
CELLS = 2_000  # pieces tried, of a function of several variables
CUMULANT_ORDER = 12
PRIMES = 4  # on a function in text
ORDER = 200  # of a symbolic series or derivative
DPS = 5_000
NODES = 20_000  # of a graph
EXPANSION_ORDER = 12  # of a precision matrix


def require(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise WorkLimit(f"{what} is past the limit of {limit:,}. Use a smaller one.")


def digits(number: sp.Rational) -> float:
    return int(max(abs(number.p), number.q).bit_length() - 1) * 0.30103


@lru_cache(maxsize=4096)
def degree(expr: sp.Basic) -> float:
    """A bound on the total power of the symbols and functions in any part of `expr`."""
    if expr.is_Pow and expr.exp.is_Rational:
        return degree(expr.base) * float(min(abs(expr.exp), 10**9))
    parts = [degree(argument) for argument in expr.args]
    if expr.is_Mul:
        return sum(parts)
    if not any(parts):
        return int(expr.is_Symbol)
    return max(1, *parts)


@lru_cache(maxsize=4096)
def size(expr: sp.Basic) -> int:
    """A named function uses its argument more than once, so nesting multiplies this."""
    return 1 + sum(map(size, expr.args))


def require_small(expr: sp.Basic) -> None:
    """Check an expression that SymPy has already built."""
    level, depth = {expr}, 0
    while level:
        depth += 1
        # One bracket of text holds up to a function, a sum, a product and a power.
        require(depth / 4, NESTING, "The nesting")
        for part in level:
            if part.is_Rational:
                require(digits(part), DIGITS, "The number of digits in a number")
        level = {argument for part in level for argument in part.args}
