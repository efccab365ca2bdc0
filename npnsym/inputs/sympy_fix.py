"""A repair to SymPy 1.14, which is in its next release (sympy/sympy#28624).

The square root of a product of two long numbers that are close, such as two variances in a deep
network's kernel, raises ValueError: factorint offers its cache a factor that is not prime. That
also happens in the caller's own `subs`, where no guard of ours could reach.
"""

from collections.abc import Iterable

from sympy import factor_cache, isprime

_add = factor_cache.add


def _add_primes(n: int, factors: Iterable[int]) -> None:
    _add(n, [factor for factor in factors if isprime(factor)])


factor_cache.add = _add_primes
