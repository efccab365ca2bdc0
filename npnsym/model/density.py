"""The nonparanormal density as a formula."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from npnsym.analysis.joint import validated_vector
from npnsym.analysis.solving import solved_for
from npnsym.analysis.switches import slope
from npnsym.analysis.transform import allowed_value
from npnsym.errors import InputError, NpnsymError, brief
from npnsym.floats.marginal import is_distribution
from npnsym.inputs.arguments import private_symbols, read_function
from npnsym.inputs.forms import is_abstract, read_expression
from npnsym.inputs.laws import MultiNormal
from npnsym.model.empirical import ByData
from npnsym.model.links import read_link
from npnsym.symbols import x

Score = tuple[sp.Expr, tuple[float, float]]  # X in terms of Y, which is `ns.x`; and Y's support

_TRIALS = sp.Rational(9, 7), sp.Rational(3, 7), sp.Rational(-5, 7)


class Symbolic(NamedTuple):
    """A model with symbols in it. It has a density, and no numbers."""

    scores: Sequence[Score]
    cov: sp.Matrix
    mean: Sequence[sp.Expr]

    @classmethod
    def of(cls, functions: Sequence[Any], is_gaussianizer: bool, cov: Any, mean: Any) -> "Symbolic":
        matrix, means = sp.Matrix(exact(cov)), list(exact(mean))
        if not matrix.is_symmetric():
            raise InputError(
                "latent_cov is not symmetric. Give the same covariance in both places."
            )
        variables = tuple(sp.Dummy() for _ in means)
        validated_vector(MultiNormal(variables, tuple(map(tuple, matrix.tolist())), tuple(means)))
        if sp.expand(matrix.det()) == 0:
            raise InputError(
                "latent_cov is singular, so there is no density. Leave out a variable."
            )
        return cls([_score(function, is_gaussianizer) for function in functions], matrix, means)


exact = np.vectorize(lambda value: read_expression(value, {}, "An entry"), otypes=[object])


def has_parameters(function: Any) -> bool:
    if is_distribution(function) or isinstance(function, ByData):
        return False
    expr = read_function(function)
    return bool(expr.free_symbols - {x}) or is_abstract(expr)


def _score(function: Any, is_gaussianizer: bool) -> Score:
    """The support is proved at a few values of the parameters, and must be the same at each."""

    def numeric(value: Any) -> Score:
        link = read_link(value, is_gaussianizer)
        if flaw := link.flaw(-inf, inf):
            raise InputError(f"There is no density: {flaw}.")
        return link.formula(x)

    if not has_parameters(function):
        return numeric(function)
    expr = read_function(function)
    h = expr if is_gaussianizer else solved_for(expr, x, x)
    if h is None:
        raise InputError(f"No formula inverts {brief(expr)}. Give a gaussianizer, or numbers.")
    if is_abstract(expr):
        return h, (-inf, inf)
    points = [{s: allowed_value(s, near) for s in expr.free_symbols - {x}} for near in _TRIALS]
    supports = {numeric(expr.xreplace(point))[1] for point in points[:2]}
    with suppress(NpnsymError):  # a negative value may give no model at all
        supports.add(numeric(expr.xreplace(points[2]))[1])
    if len(supports) > 1:
        raise InputError(
            f"The support under {brief(expr)} depends on its parameters. Declare their signs, or "
            "give numbers."
        )
    return h, supports.pop()


def formula(model: Symbolic, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    """The Gaussian density at h(y), times each |h'(y)|, on the support."""
    cov, scores, stretches, inside = model.cov, [], [], []
    for (h, (least, most)), y, mean in zip(model.scores, symbols, model.mean):
        real = private_symbols(h.free_symbols - {x}, set())
        h, back = h.xreplace(real), {own: symbol for symbol, own in real.items()}
        h = h.replace(sp.erfcinv, lambda u: sp.erfinv(1 - u))  # SymPy cannot evaluate erfcinv
        within = sp.Dummy(real=True, nonzero=True, positive=True if least >= 0 else None)
        scores.append(h.xreplace({x: y} | back) - mean)
        stretch = slope(h).xreplace({x: within}).subs(abs(within) * sp.sign(within), within)
        stretch = sp.powsimp(stretch.xreplace({sp.sign(within) ** 2: 1}))
        size = abs(stretch).replace(sp.im, lambda _: 0).replace(sp.re, lambda u: u)  # h is real
        stretches.append(size.xreplace({within: y} | back))
        ends = ((sp.Gt, least), (sp.Lt, most))
        inside += [
            side(y, sp.nsimplify(end, [sp.pi], 1e-15)) for side, end in ends if isfinite(end)
        ]
    determinant = sp.expand(cov.det())
    precision, below = (cov.adjugate(), determinant) if cov.free_symbols else (cov.inv(), 1)
    pairs = ((i, j) for i in range(len(symbols)) for j in range(i + 1))
    quadratic = sp.Add(
        *((1 + (i != j)) * precision[i, j] * scores[i] * scores[j] for i, j in pairs)
    )
    quadratic = quadratic.xreplace({sp.sign(y) ** 2: 1 for y in symbols})
    value = (
        sp.Mul(*stretches)
        * sp.exp(-quadratic / (2 * below))
        / sp.sqrt((2 * sp.pi) ** len(symbols) * determinant)
    )
    return sp.Piecewise((value, sp.And(*inside)), (0, True))
