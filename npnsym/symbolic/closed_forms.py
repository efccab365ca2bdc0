"""The public closed forms. X is Gaussian, and each result is a SymPy expression."""

from typing import Any

import sympy as sp

from npnsym import symbols
from npnsym.analysis.problem import Problem, read_pair, read_single
from npnsym.analysis.transform import Transform
from npnsym.inputs import limits
from npnsym.inputs.forms import read_expression, read_integer
from npnsym.inputs.laws import Normal
from npnsym.inputs.quantity import Quantity
from npnsym.kinds import Function, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.symbolic import moments
from npnsym.symbolic.engine import series
from npnsym.symbolic.goals import Rule, guarded
from npnsym.symbolic.moments import closed_form, formula
from npnsym.symbolic.origins import Origin, remember

_HALF_VARIANCE = sp.Dummy("x", positive=True)


def _solved(quantity: Quantity, problem: Problem) -> sp.Expr:
    result = problem.restore(closed_form(quantity, problem))
    return (
        remember(result, Origin(problem, quantity is Quantity.TAU))
        if quantity.is_of_pair
        else result
    )


@exclusive
def tau(
    f: Function,
    g: Function | None = None,
    *,
    cov: Matrix | None = None,
    mean: Number | Vector | None = None,
) -> sp.Expr:
    r"""The covariance of :math:`f(X_i)` and :math:`g(X_j)`.

    Parameters
    ----------
    f, g : text, SymPy expression or function
        `g` defaults to `f`. Symbols other than x are parameters.
    cov : 2 x 2 matrix
        Variances on the diagonal. By default ``[[sigma_ii, sigma_ij], [sigma_ij, sigma_jj]]``.
    mean : two numbers or symbols
        Zero by default.

    Examples
    --------
    >>> tau("x^3")
    9*sigma_ii*sigma_ij*sigma_jj + 6*sigma_ij**3
    >>> tau("sign(x)", cov=[[1, "1/2"], ["1/2", 1]])
    1/3
    """
    return _solved(Quantity.TAU, read_pair(f, g, cov, mean))


@exclusive
def product_moment(
    f: Function,
    g: Function | None = None,
    *,
    cov: Matrix | None = None,
    mean: Number | Vector | None = None,
) -> sp.Expr:
    r""":math:`E[f(X_i) g(X_j)]`, the kernel of a wide network. The arguments are those of `tau`.

    >>> product_moment("cos(x)")
    exp(-sigma_ii/2 - sigma_jj/2)*cosh(sigma_ij)
    """
    return _solved(Quantity.PRODUCT_MOMENT, read_pair(f, g, cov, mean))


@exclusive
def expectation(f: Function, *, var: Number | None = None, mean: Number = 0) -> sp.Expr:
    """The mean of f(X), for X of that variance (by default sigma_ii) and mean.

    >>> expectation("sin(x)", var=9, mean=2)
    exp(-9/2)*sin(2)
    """
    return _solved(Quantity.EXPECTATION, read_single(f, var, mean))


@exclusive
def variance(f: Function, *, var: Number | None = None, mean: Number = 0) -> sp.Expr:
    """The variance of f(X), which is tau_ii.

    >>> variance("x^2", var=1, mean=100)
    40002
    """
    return _solved(Quantity.VARIANCE, read_single(f, var, mean))


@exclusive
def expected_derivative(
    f: Function, k: Number = 1, *, var: Number | None = None, mean: Number = 0
) -> sp.Expr:
    """The mean of the k-th derivative of f, jumps included. At k = 1 it is Bussgang's gain.

    >>> expected_derivative("clip(x, -1, 1)")
    erf(sqrt(2)/(2*sqrt(sigma_ii)))
    """
    problem = read_single(f, var, mean)
    return problem.restore(
        formula(moments.derivative(problem.f, problem.gaussian.first, _order(k)))
    )


@exclusive
def kappa(f: Function) -> sp.Expr:
    """The variance of f(Z), for a standard normal Z.

    >>> kappa("sin(x)")
    1/2 - exp(-2)/2
    """
    return _solved(Quantity.KAPPA, read_single(f, 1, 0))


@exclusive
def lam(f: Function, g: Function | None = None) -> sp.Expr:
    """E f'(Z) E g'(Z), for a standard normal Z. Derivatives include jumps.

    >>> lam("sign(x)")
    2/pi
    """
    return _solved(Quantity.LAM, read_single(f, 1, 0, g))


def smoothed(f: Transform, k: sp.Expr, scale: sp.Expr = sp.S.One) -> Rule:
    """F_k(scale x), in a positive x of its own."""
    return moments.derivative(f, Normal(2 * scale * _HALF_VARIANCE, sp.S.Zero), k)


def in_x(value: sp.Expr) -> sp.Expr:
    return value.xreplace({_HALF_VARIANCE: symbols.x})


@exclusive
def F(f: Function, *, k: Number) -> sp.Expr:
    """F_k(x) = E f^(k)(N(0, 2x)), in `ns.x`. k may be a symbol.

    >>> F("x^3", k=1)
    6*x
    >>> F("sin(x)", k="k")
    exp(-x)*sin(pi*k/2)
    """
    problem = read_single(f, 1, 0)
    return problem.restore(in_x(formula(smoothed(problem.f, _order(k)))))


@exclusive
def G(f: Function, g: Function | None = None, *, k: Number) -> sp.Expr:
    """G_kij(x) = F_k(sigma_ii x) F_k(sigma_jj x), the first for f and the second for g.

    >>> G("x^3", k=1)
    36*sigma_ii*sigma_jj*x**2
    """
    problem, order = read_single(f, 1, 0, g), _order(k)
    sides = (problem.f, symbols.sigma_ii), (problem.g, symbols.sigma_jj)
    return problem.restore(in_x(formula(*(smoothed(own, order, var) for own, var in sides))))


@exclusive
def tau_series(
    f: Function,
    g: Function | None = None,
    *,
    order: int,
    cov: Matrix | None = None,
    mean: Number | Vector | None = None,
) -> sp.Expr:
    """tau as a series in the covariance, up to and including the power `order`.

    f may be an undefined `sympy.Function`.

    >>> tau_series("exp(x)", order=2, cov=[[1, "rho"], ["rho", 1]])
    E*rho**2/2 + E*rho
    """
    problem = read_pair(f, g, cov, mean)
    order = read_integer(order, "order", 0, limits.ORDER)
    goal = moments.pair_goal(problem.f, problem.g, problem.gaussian)
    return problem.restore(formula(series(goal, range(1, 1 + order * (goal.pair.cov != 0)))))


@exclusive
def gaussian_moment(
    p: Number, q: Number, *, cov: Matrix | None = None, mean: Number | Vector | None = None
) -> sp.Expr:
    """E[X_i^p X_j^q]. A symbol in a power stands for a whole number, 0 or more.

    >>> gaussian_moment(2, 2)
    sigma_ii*sigma_jj + 2*sigma_ij**2
    >>> p = sp.Symbol("p")
    >>> gaussian_moment(p, 1).subs(p, 3)
    3*sigma_ii*sigma_ij
    """
    given = [read_expression(n, {}, name) for n, name in ((p, "p"), (q, "q"))]
    whole = {
        s: sp.Symbol(s.name, integer=True, nonnegative=True)
        for s in sp.Tuple(*given).free_symbols
        if not (s.is_integer and s.is_nonnegative)
    }
    first, second = (
        n.xreplace(whole) if n.free_symbols else read_integer(n, name, 0, limits.DEGREE)
        for n, name in zip(given, "pq")
    )
    value = product_moment(symbols.x**first, symbols.x**second, cov=cov, mean=mean)
    needs = (need for s in sp.ordered(whole) for need in (s >= 0, sp.Eq(sp.Mod(s, 1), 0)))
    conditions = tuple(need for need in needs if need is not sp.true)
    return guarded(value.xreplace({own: s for s, own in whole.items()}), conditions)


def _order(k: Any) -> sp.Expr:
    order = read_expression(k, {}, "k")
    return order if order.free_symbols else sp.Integer(read_integer(order, "k", 0, limits.ORDER))
