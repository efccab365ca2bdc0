"""The transformed precision as a power series in B = precision - I."""

from collections.abc import Callable
from functools import cache, reduce
from math import comb, factorial
from operator import add
from typing import Any

import numpy as np
import sympy as sp
from sympy.polys.rings import sring

from npnsym.analysis.problem import Problem, read_single
from npnsym.analysis.transform import Transform
from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import read_integer
from npnsym.inputs.laws import STANDARD
from npnsym.inputs.matrices import Array, InputMatrix, once_each, read_matrix, spread
from npnsym.kinds import Functions, Matrix
from npnsym.locking import exclusive
from npnsym.matrices.exact import exact_entries
from npnsym.symbolic import moments

Series = dict[int, Array]  # by power of B; a missing one is 0
# From a name and an order, that constant of each variable at unit variance.
Constants = Callable[[str, int], Array]


def constant_of(problem: Problem, name: str, k: int) -> sp.Expr:
    """E f^(k) for "a"; the k-th derivative of Var f in the variance for "kappa"; or "1/kappa"."""
    f = problem.f
    if name == "a":
        return problem.restore(moments.derivative(f, STANDARD, sp.Integer(k)).value)
    kappa = problem.restore(moments.variance(f, STANDARD).value)
    if kappa == 0:
        raise InputError(f"{brief(f.expr)} is constant, so it has no precision. Leave it out.")
    if not k:
        return kappa if name == "kappa" else 1 / kappa
    # By the heat equation, a derivative in the variance is half of two in x.
    square = problem.restore(
        moments.derivative(Transform(f.expr**2), STANDARD, sp.Integer(2 * k)).value
    )
    means = [constant_of(problem, "a", 2 * m) for m in range(k + 1)]
    return (square - sum(comb(k, m) * means[m] * means[k - m] for m in range(k + 1))) / 2**k


def predicted(b: Array, constants: Constants, order: int, fraction: Callable[[int], Any]) -> Array:
    """In any arithmetic that NumPy's arrays hold; `fraction(n)` is 1/n in it."""

    def times(u: Series, v: Series) -> Series:
        return _sum([{m + n: p * q for m, p in u.items() if m + n <= order} for n, q in v.items()])

    off_diagonal = ~np.eye(len(b), dtype=bool)
    cov: Series = {}
    for n in range(1, order + 1):
        cov[n] = -(cov[n - 1] @ b) if n > 1 else -b
    links = {n: np.where(off_diagonal, matrix, matrix * 0) for n, matrix in cov.items()}
    lift = {n: matrix.diagonal() for n, matrix in cov.items() if any(matrix.diagonal())}
    lifts = [lift]  # the powers of the variances less 1
    while lifts[-1]:
        lifts.append(times(lifts[-1], lift))

    def around_one(name: str, k: int, step: int) -> Series:
        """A constant at each variable's own variance, by Taylor's theorem."""
        terms = [{0: constants(name, k)}]
        for m, power in enumerate(lifts, 1):
            if power and min(power) + k <= order:
                weights = constants(name, k + step * m) * fraction(factorial(m) * (step**m))
                terms.append({n: vector * weights for n, vector in power.items()})
        return _sum(terms)

    terms = [
        {n: np.where(off_diagonal, b * 0, v[:, None]) for n, v in around_one("kappa", 0, 1).items()}
    ]
    power = links
    for k in range(1, order + 1):
        a = around_one("a", k, 2)
        pairs = times(
            {n: v[:, None] for n, v in a.items()},
            {n: v * fraction(factorial(k)) for n, v in a.items()},
        )
        terms.append(times(pairs, power))
        power = times(power, links)
    tau, reciprocal = _sum(terms), constants("1/kappa", 0)[:, None]
    inverse = [np.where(off_diagonal, b * 0, reciprocal)]
    for n in range(1, order + 1):
        inverse.append(
            -reciprocal * reduce(add, (tau[m] @ inverse[n - m] for m in range(1, n + 1)))
        )
    return reduce(add, inverse)


def _sum(terms: list[Series]) -> Series:
    total: Series = {}
    for term in terms:
        for n, value in term.items():
            total[n] = total[n] + value if n in total else value
    return total


def unit_problems(f: Any, given: InputMatrix) -> list[Problem]:
    """Each variable's transform, of a standard normal."""
    return once_each(lambda own: read_single(own, 1, 0), spread(f, given, "f"))


def constants_of(problems: list[Problem], name: str, k: int) -> Array:
    return np.array(once_each(lambda problem: constant_of(problem, name, k), problems))


def exactly_predicted(problems: list[Problem], precision: Array, order: int) -> Array:
    """In a polynomial ring, so that like terms are collected before the constants are put in."""
    b = precision - np.eye(len(precision), dtype=int)
    spare = [sp.Dummy() for _ in range(len({id(p) for p in problems}) * (3 * order + 2))]
    ring, elements = sring([*b.flat, *spare], domain=sp.QQ)
    names: dict[sp.Expr, sp.Symbol] = {}

    def element(value: sp.Expr) -> Any:
        if not value.is_Rational and value not in names:
            names[value] = spare.pop()
        return ring(names.get(value, value))

    @cache
    def constants(name: str, k: int) -> Array:
        return np.fromiter(map(element, constants_of(problems, name, k)), object)

    matrix = np.fromiter(elements[: b.size], object).reshape(b.shape)
    result = predicted(matrix, constants, order, lambda n: sp.QQ(1, n))
    values = {name: value for value, name in names.items()}
    return np.array([[entry.as_expr().xreplace(values) for entry in row] for row in result])


@exclusive
def precision_expansion(f: Functions, precision: Matrix, *, order: int) -> sp.Matrix:
    """The transformed precision, up to that power of B = precision - I, as a SymPy matrix.

    >>> import npnsym as ns
    >>> precision_expansion("x^3", ns.graphs.chain(3, "w"), order=2)[0, :]
    Matrix([[1/15 - 22*w**2/125, w/25, -2*w**2/125]])
    """
    order = read_integer(order, "order", 0, limits.EXPANSION_ORDER)
    given = read_matrix(precision, "precision", None)
    return sp.Matrix(
        exactly_predicted(unit_problems(f, given), exact_entries(given), order).tolist()
    )
