"""What the special functions share: evaluation, through the method `_ball`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import mpmath
import sympy as sp
from flint import arb
from sympy.printing.codeprinter import PrintMethodNotImplementedError

from npnsym.analysis.balls import constant
from npnsym.analysis.precision import Undefined, good_bits, to_mpf
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs.forms import read_expression
from npnsym.inputs.sympy_fix import under_one_root
from npnsym.locking import exclusive

_MOST_BITS = 200_000


def refuse_code(expr: sp.Expr, printer: Any) -> NoReturn:
    raise PrintMethodNotImplementedError(
        f"{type(printer).__name__} has no way to write {type(expr).__name__}. Use npnsym.lambdify."
    )


class Special(sp.Function):
    """A function that evaluates to any precision, with relative accuracy."""

    _ball: Callable[..., arb]

    @property
    def _margin(self) -> sp.Expr:
        """What is positive inside its domain: unless a class says otherwise, a variance."""
        return self.args[-1]

    @classmethod
    def _should_evalf(cls, argument: sp.Expr) -> int:
        return int(argument._prec) if argument.is_Float else -1

    def _eval_is_real(self) -> bool | None:
        return True if all(argument.is_real for argument in self.args) else None

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        if self.has(sp.I):
            real, imaginary = (part._eval_evalf(prec) for part in self.as_real_imag())
            return real + sp.I * imaginary
        return as_float(self, prec, 4 * max(prec, 56) + 2000)

    @classmethod
    def _imp_(cls, *arguments: Any) -> Any:
        """For `sympy.lambdify`. `npnsym.lambdify` is much faster."""
        return at_numbers(cls, arguments)

    def _is_regular(self, x: sp.Symbol) -> bool:
        """Whether it is inside its domain at x = 0, so that Taylor's series holds."""
        limits = [part.limit(x, 0) for part in (self._margin, *self.args)]
        return limits[0].is_positive is not False and not sp.Tuple(*limits).has(
            sp.oo, -sp.oo, sp.zoo
        )

    def _through_erfc(self) -> sp.Expr | None:
        """None where erfc cannot express it."""
        plain = self.doit(deep=False).rewrite(sp.erfc)
        return None if plain.func is self.func else plain

    def _eval_nseries(self, x: sp.Symbol, n: int, logx: Any, cdir: int = 0) -> sp.Expr:
        if self._is_regular(x):
            return super()._eval_nseries(x, n, logx, cdir)
        if (plain := self._through_erfc()) is None:
            raise sp.PoleError(f"{type(self).__name__} has no series at the edge of its domain.")
        return plain.nseries(x, n=n, logx=logx, cdir=cdir)

    def _eval_as_leading_term(self, x: sp.Symbol, logx: Any, cdir: int) -> sp.Expr:
        """SymPy would keep the leading term of each argument, which loses the size of a tail."""
        if self._is_regular(x):
            value = self.func(*(argument.limit(x, 0) for argument in self.args))
            if value != 0:
                return value
        raise sp.PoleError(f"{type(self).__name__} has no leading term there.")

    def _eval_rewrite_as_tractable(self, *_: Any, **hints: Any) -> sp.Expr | None:
        """For `sympy.limit`, which knows how erfc falls."""
        plain = self._through_erfc()
        return None if plain is None else plain.rewrite("tractable", **hints)

    def _in_sympy(self) -> sp.Expr | None:
        """The same in SymPy's own functions, for other languages. None where it has none."""
        return None

    def _code(self, printer: Any) -> str:
        if (plain := self._in_sympy()) is None:
            refuse_code(self, printer)
        return f"({printer._print(plain)})"

    _ccode = _cxxcode = _fcode = _javascript = _julia = _octave = _rust_code = _code
    _rcode = _mcode = _maple = _code

    def _pythoncode(self, printer: Any) -> str:
        """`sympy.lambdify` allows our own name, and supplies `_imp_` for it."""
        if not printer._settings.get("allow_unknown_functions"):
            return self._code(printer)
        arguments = (printer._print(under_one_root(argument)) for argument in self.args)
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _numpycode(self, printer: Any) -> str:
        return self._pythoncode(printer)

    def _mpmathcode(self, printer: Any) -> str:
        if not printer._settings.get("allow_unknown_functions"):
            return self._code(printer)
        return f"{type(self).__name__}({', '.join(as_mpmath_code(printer, self.args))})"


def as_float(expr: sp.Expr, prec: int, most: int) -> sp.Float:
    """For `evalf`: right to `prec` bits, at a cost of at most `most` more."""
    if prec > _MOST_BITS:  # SymPy asks for this much where 1 - 1 stands beside a tiny term
        raise PrecisionError(
            "The formula cancels by more digits than evalf can follow. Pass the numbers to "
            "evaluate, or use lambdify(..., 'mpmath')."
        )
    # SymPy asks for a few bits over and over, to sort terms and to decide signs.
    return sp.Float._new(_value(expr, max(prec, 56), most)._mpf_, prec)


@lru_cache(maxsize=4096)
@exclusive
def _value(expr: sp.Expr, prec: int, most: int) -> Any:
    try:
        ball = constant(expr, prec, most)
    except Undefined:
        raise InputError(
            f"{brief(expr)} is not defined: it needs a variance >= 0 and |correlation| <= 1."
        ) from None
    if good_bits(ball) < prec:
        raise PrecisionError(f"{brief(expr)} cannot be told from 0. If it is 0, leave it out.")
    return to_mpf(ball)


def as_mpmath_code(printer: Any, arguments: Sequence[sp.Expr]) -> list[str]:
    """Each as an mpf, which is how `at_numbers` knows that all of `mp.dps` is wanted."""
    convert = printer._module_format("mpmath.mpmathify")
    return [f"{convert}({printer._print(argument)})" for argument in arguments]


def at_numbers(function: Callable[..., sp.Expr], arguments: Sequence[Any]) -> Any:
    """At mpmath's precision if any argument is an mpf, and otherwise in floats."""

    def value(*numbers: Any) -> sp.Expr:
        return function(*(read_expression(number, {}, "An argument") for number in numbers))

    if any(isinstance(argument, mpmath.mpf) for argument in arguments):
        return value(*arguments)._to_mpmath(mpmath.mp.prec, allow_ints=False)
    import numpy as np

    return np.vectorize(lambda *numbers: float(value(*numbers)), otypes=[float])(*arguments)[()]


def called(name: str, arguments: Sequence[str], exp: str | None) -> str:
    """LaTeX for a function call, raised to `exp`."""
    power = "" if exp is None else f"^{{{exp}}}"
    return rf"{name}{power}\left({', '.join(arguments)}\right)"


def standardised(printer: Any, u: sp.Expr, v: sp.Expr) -> str:
    """LaTeX for u / sqrt(v)."""
    above, below = sp.fraction(v)
    return str(printer._print(u * sp.sqrt(below) / sp.sqrt(above)))
