"""Repairs to SymPy 1.14, for faults that show in a caller's own use of our results.

SymPy writes some functions in Python, R and Mathematica by names that nothing defines.

It splits the root in a correlation, c / sqrt(a b). In floats, that then passes 1 on the diagonal.

The square root of a product of two long numbers that are close, such as two variances in a deep
network's kernel, raises ValueError: factorint offers its cache a factor that is not prime. SymPy's
next release mends that (sympy/sympy#28624).
"""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import sympy as sp
from sympy import factor_cache, isprime
from sympy.printing.codeprinter import PrintMethodNotImplementedError

_IN_PYTHON = "_pythoncode", "_numpycode", "_jaxcode"
_IN_JAX = "hyp1f1", "hyp2f1", "erfinv"
_IN_SCIPY = *_IN_JAX, "hyp0f1", "erfi", "erfcinv"
_add = factor_cache.add


def _add_primes(n: int, factors: Iterable[int]) -> None:
    _add(n, [factor for factor in factors if isprime(factor)])


factor_cache.add = _add_primes


def _scipy_call(printer: Any, name: str, arguments: Iterable[sp.Expr]) -> str:
    """JAX's copy of SciPy has only some of these."""
    is_jax = printer.printmethod == "_jaxcode"
    if name not in (_IN_JAX if is_jax else _IN_SCIPY):
        raise PrintMethodNotImplementedError(f"This library has no {name}. Use npnsym.lambdify.")
    function = printer._module_format(f"{'jax.' * is_jax}scipy.special.{name}")
    return f"{function}({', '.join(map(printer._print, arguments))})"


def _in_scipy(call: sp.Expr, printer: Any) -> str:
    if isinstance(call, sp.hyper):
        name = f"hyp{len(call.ap)}f{len(call.bq)}"
        return _scipy_call(printer, name, (*call.ap, *call.bq, call.argument))
    return _scipy_call(printer, type(call).__name__, call.args)


def under_one_root(ratio: sp.Expr) -> sp.Expr:
    """For code alone: sqrt(a a) is exactly a in floats, and sqrt(a) sqrt(a) is not."""
    roots = [p for p in sp.Mul.make_args(ratio) if p.is_Pow and p.exp == -sp.S.Half]
    if len(roots) != 2 or not all(root.base.is_positive for root in roots):
        return ratio
    joined = sp.Pow(roots[0].base * roots[1].base, -sp.S.Half, evaluate=False)
    return sp.Mul(*(factor for factor in ratio.args if factor not in roots), joined, evaluate=False)


@property  # type: ignore[misc]
def _arc_code(arc: sp.Expr) -> Callable[[Any], str]:
    """A printer that finds no such attribute goes its usual way."""
    if (joined := under_one_root(arc.args[0])) is arc.args[0]:
        raise AttributeError
    return lambda printer: printer._print(arc.func(joined, evaluate=False))


for _method in (*_IN_PYTHON, "_ccode", "_cxxcode", "_fcode", "_julia", "_octave", "_rcode"):
    for _kind in (sp.asin, sp.acos):
        setattr(_kind, _method, _arc_code)
for _method, _kind in product(_IN_PYTHON, (sp.hyper, sp.erfi, sp.erfinv, sp.erfcinv)):
    setattr(_kind, _method, _in_scipy)
sp.sign._mcode = lambda call, printer: f"Sign[{printer._print(call.args[0])}]"
sp.erf._rcode = lambda call, printer: f"(2*pnorm({printer._print(sp.sqrt(2) * call.args[0])}) - 1)"
sp.erfc._rcode = lambda call, printer: f"(2*pnorm({printer._print(-sp.sqrt(2) * call.args[0])}))"
