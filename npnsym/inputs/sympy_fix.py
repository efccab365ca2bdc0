"""Repairs to SymPy 1.14, for faults that show in a caller's own use of our results.

SymPy writes `hyper` and `erfi` in Python, and `erf` and `erfc` in R, by names that nothing defines.

The square root of a product of two long numbers that are close, such as two variances in a deep
network's kernel, raises ValueError: factorint offers its cache a factor that is not prime. SymPy's
next release mends that (sympy/sympy#28624).
"""

from collections.abc import Iterable
from typing import Any

from sympy import erf, erfc, erfi, factor_cache, hyper, isprime, sqrt
from sympy.printing.codeprinter import PrintMethodNotImplementedError

_add = factor_cache.add


def _add_primes(n: int, factors: Iterable[int]) -> None:
    _add(n, [factor for factor in factors if isprime(factor)])


factor_cache.add = _add_primes


def _hyper_in_scipy(call: hyper, printer: Any) -> str:
    kind = f"{len(call.ap)}f{len(call.bq)}"
    if kind not in ("0f1", "1f1", "2f1"):
        raise PrintMethodNotImplementedError(f"SciPy has no hyp{kind}. Use mpmath.")
    arguments = ", ".join(map(printer._print, (*call.ap, *call.bq, call.argument)))
    return f"{printer._module_format(f'scipy.special.hyp{kind}')}({arguments})"


def _erfi_in_scipy(call: erfi, printer: Any) -> str:
    return f"{printer._module_format('scipy.special.erfi')}({printer._print(call.args[0])})"


hyper._pythoncode = hyper._numpycode = _hyper_in_scipy
erfi._pythoncode = erfi._numpycode = _erfi_in_scipy
erf._rcode = lambda call, printer: f"(2*pnorm({printer._print(sqrt(2) * call.args[0])}) - 1)"
erfc._rcode = lambda call, printer: f"(2*pnorm({printer._print(-sqrt(2) * call.args[0])}))"
