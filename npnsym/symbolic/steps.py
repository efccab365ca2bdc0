"""The steps that a derivation takes for one f: its normal form, and the rules that then apply."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sympy as sp

from npnsym.analysis.problem import Problem
from npnsym.display.printer import Notation
from npnsym.symbolic import family, normal_form, powers
from npnsym.symbolic.normal_form import PLAIN, Shape
from npnsym.symbolic.parts import Parts
from npnsym.symbols import x

Sides = Callable[[], tuple[sp.Expr, sp.Expr]]

X_I, X_J = sp.Symbol("X_i", real=True), sp.Symbol("X_j", real=True)
TAU = Notation(r"\tau_{ij}", "tau_ij")


class Mean(sp.Function):
    """E[...], for display."""

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\mathbb{{E}}\left[{printer._print(self.args[0])}\right]"

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0])}]"


def written_out(parts: Parts) -> sp.Expr:
    """The sum of terms to which the rules are applied."""
    form = {**parts.family, PLAIN: parts.polynomial} if parts.polynomial else parts.family
    power_terms = (weight * power.as_expr() for power, weight in parts.powers.items())
    return sp.Add(normal_form.as_expr(form), *power_terms, parts.rest)


def rules(problem: Problem, f: Parts, g: Parts) -> Iterator[tuple[str, Sides]]:
    """Each rule that this pair needs, shown on one pair of its own terms."""
    gaussian = problem.gaussian
    if gaussian.cov == 0:
        return
    unsolved = f.rest != 0 and g.rest != 0
    if not unsolved and (f.polynomial.keys() | g.polynomial.keys()) - {0}:
        last = max(f.polynomial, default=0)
        only = not (f.family or f.powers or f.rest != 0)
        yield (
            "Mehler's series, which ends for a polynomial",
            partial(_mehler, gaussian.cov, last if only else sp.oo),
        )
    if f.family and g.family:
        tilts = [next((s.bare for s in p.family if s.bare != PLAIN), PLAIN) for p in (f, g)]
        gates = [next((Shape(gate=s.gate) for s in p.family if s.gate), PLAIN) for p in (f, g)]
        if tilts != [PLAIN, PLAIN]:
            yield (
                "Tilt: an exponential moves into the Gaussian",
                partial(_of_shapes, tilts, problem),
            )
        if any(max(poly) for p in (f, g) for poly in p.family.values()):
            yield "Stein's rule lowers each power", partial(_stein, problem)
        if gates != [PLAIN, PLAIN]:
            yield "Orthant: gates leave a probability", partial(_of_shapes, gates, problem)
    if f.powers or g.powers:
        pair = [next(iter(p.powers or f.powers or g.powers)) for p in (f, g)]
        if (value := powers.pair_moment({pair[0]: 1}, {pair[1]: 1}, gaussian, False)) is not None:
            yield (
                "Powers give a hypergeometric function",
                lambda: (_mean_of(*(p.as_expr() for p in pair)), value),
            )
    if unsolved:
        yield (
            "No closed form is known; Mehler's series holds",
            partial(_mehler, gaussian.cov, sp.oo),
        )


def _mean_of(first: sp.Expr, second: sp.Expr) -> sp.Expr:
    return Mean(first.xreplace({x: X_I}) * second.xreplace({x: X_J}))


def _mehler(cov: sp.Expr, last: Any) -> tuple[sp.Expr, sp.Expr]:
    k = sp.Symbol("k", integer=True)
    both = Notation(
        r"\mathbb{E}\bigl[f^{(k)}(X_i)\bigr]\, \mathbb{E}\bigl[g^{(k)}(X_j)\bigr]",
        "E[f^(k)(X_i)]*E[g^(k)(X_j)]",
    )
    return TAU, sp.Sum(both * cov**k / sp.factorial(k), (k, 1, last))


def _of_shapes(shapes: list[Shape], problem: Problem) -> tuple[sp.Expr, sp.Expr]:
    first, second = ({shape: {0: sp.S.One}} for shape in shapes)
    left = _mean_of(normal_form.as_expr(first), normal_form.as_expr(second))
    if not left.has(sp.I):
        return left, family.pair_moment(first, second, problem.gaussian, False)
    var_i, var_j, cov, mean_i, mean_j = problem.gaussian
    b, c = shapes[0].b, shapes[1].b
    exponent = b * mean_i + c * mean_j + (b**2 * var_i + c**2 * var_j) / 2 + b * c * cov
    return _mean_of(sp.exp(b * x), sp.exp(c * x)), sp.exp(sp.expand(exponent))


def _stein(problem: Problem) -> tuple[sp.Expr, sp.Expr]:
    h = Notation("h", "h")
    by_i, by_j = (Mean(Notation(rf"\partial_{n} h", f"dh/dX_{n}")) for n in "ij")
    gaussian = problem.gaussian
    return Mean(X_I * h), gaussian.mean_i * Mean(h) + gaussian.var_i * by_i + gaussian.cov * by_j
