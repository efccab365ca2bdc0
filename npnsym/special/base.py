"""What the special functions share: evaluation, through the method `_ball`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import mpmath
import sympy as sp

from npnsym.analysis import balls
from npnsym.analysis.balls import Ball
from npnsym.analysis.program import constant
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs.forms import read_expression

_MOST_BITS = 2_000_000


class Special(sp.Function):
    """A function that evaluates to any precision, with relative accuracy."""

    def _ball(self, arguments: Sequence[Ball], prec: int) -> Ball:
        raise NotImplementedError

    @classmethod
    def _should_evalf(cls, argument: sp.Expr) -> int:
        return int(argument._prec) if argument.is_Float else -1

    def _eval_is_real(self) -> bool | None:
        return True if all(argument.is_real for argument in self.args) else None

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        if prec > _MOST_BITS:  # SymPy asks for this much where 1 - 1 stands beside a tiny term
            raise PrecisionError(
                "The formula cancels by more digits than evalf can follow. Pass the numbers to "
                "evaluate, or use lambdify(..., 'mpmath')."
            )
        if self.has(sp.I):
            real, imaginary = (part._eval_evalf(prec) for part in self.as_real_imag())
            return real + sp.I * imaginary
        # SymPy asks for a few bits over and over, to sort terms and to decide signs.
        return sp.Float._new(_value(self, max(prec, 64)), prec)

    @classmethod
    def _imp_(cls, *arguments: Any) -> Any:
        """For `sympy.lambdify`. `npnsym.lambdify` is much faster."""

        def value(*numbers: Any) -> sp.Expr:
            return cls(*(read_expression(number, {}, "An argument") for number in numbers))

        if any(isinstance(argument, mpmath.mpf) for argument in arguments):
            return value(*arguments)._to_mpmath(mpmath.mp.prec)
        import numpy as np

        return np.vectorize(lambda *numbers: float(value(*numbers)), otypes=[float])(*arguments)[()]


@lru_cache(maxsize=4096)
def _value(expr: Special, prec: int) -> balls.Raw:
    try:
        ball = constant(expr, prec, most=4 * prec + 2000)
    except balls.Undefined:
        raise InputError(
            f"{brief(expr)} is not defined: it needs a variance >= 0 and |correlation| <= 1."
        ) from None
    return balls.ZERO[0] if balls.may_be_zero(ball) else ball[0]


def called(name: str, arguments: Sequence[str], exp: str | None) -> str:
    """LaTeX for a function call, raised to `exp`."""
    power = "" if exp is None else f"^{{{exp}}}"
    return rf"{name}{power}\left({', '.join(arguments)}\right)"


def standardised(printer: Any, u: sp.Expr, v: sp.Expr) -> str:
    """LaTeX for u / sqrt(v)."""
    above, below = sp.fraction(v)
    return str(printer._print(u * sp.sqrt(below) / sp.sqrt(above)))
