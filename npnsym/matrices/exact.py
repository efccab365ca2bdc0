"""The moments of Y entry by entry: as formulas for a SymPy matrix, or to `dps` digits."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from npnsym.arithmetic import balls
from npnsym.codegen.digits import value_at
from npnsym.display.progress import Progress
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats.compiled import Array
from npnsym.inputs.forms import read_expression
from npnsym.inputs.gaussian import Gaussian
from npnsym.inputs.problem import Problem, read_pair
from npnsym.inputs.transform import Transform
from npnsym.matrices import formulas
from npnsym.matrices.containers import Given, spread
from npnsym.matrices.validation import Checker
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.symbolic.closed_forms import closed_form
from npnsym.verify.evaluation import as_mpf, estimate, require_numbers, restricted
from npnsym.verify.options import Options


def exact_entries(given: Given) -> Array:
    """SymPy entries, symmetric. Floats keep their allowance for rounding."""
    source = given.dense()
    entries = np.empty(source.shape, dtype=object)
    for i, j in np.ndindex(source.shape):
        with given.naming(i, j):
            entries[i, j] = read_expression(source[i, j], {}, "The entry")
    if source.dtype.kind == "f":
        checker = Checker(given)
        for i, j, cov in zip(*checker.pairs()):
            rho = cov * checker.inverse[i] * checker.inverse[j]
            at_end = int(np.sign(rho)) * sp.sqrt(entries[i, i] * entries[j, j])
            middle = (entries[i, j] + entries[j, i]) / 2
            entries[i, j] = entries[j, i] = at_end if abs(rho) >= 1 - checker.slack else middle
    for i, j in zip(*np.nonzero(entries != entries.T)):
        if sp.simplify(entries[i, j] - entries[j, i]) != 0:
            raise InputError(
                f"{given.place(i, j)} is {brief(entries[i, j])}, but {given.place(j, i)} is "
                f"{brief(entries[j, i])}. The matrix must be symmetric."
            )
        entries[j, i] = entries[i, j]
    return entries


def solver(dps: int | None) -> Callable[[str, Problem], Any]:
    """A quantity as a formula or as an mpf, found once for each distinct problem."""

    @cache
    def solve(quantity: str, f: Transform, g: Transform, gaussian: Gaussian) -> Any:
        problem = Problem(f, g, gaussian, {})
        if dps is None:
            return closed_form(quantity, problem)
        require_numbers(problem)
        options = Options(dps, "auto", None)
        if quantity == "tau" and (value := _by_formula(problem, options.bits)) is not None:
            return value
        return estimate(quantity, problem, options).value

    def solved(quantity: str, problem: Problem) -> Any:
        part = restricted(problem, quantity)
        value = solve(quantity, part.f, part.g, part.gaussian)
        return problem.restore(value) if dps is None else value

    return solved


def _by_formula(problem: Problem, bits: int) -> Any:
    """One derivation serves every entry. None where it does not give the digits."""
    law = problem.gaussian
    if law.cov == 0 or law.cov**2 == law.var_i * law.var_j:
        return None
    shifted = (law.mean_i, law.mean_j) != (0, 0)
    formula = formulas.covariance(problem.f, problem.g, shifted)
    if formula is None or formula.has(BivariateNormalCDF):  # many of those lose to quadrature
        return None
    with suppress(balls.Undefined, PrecisionError):
        ball = value_at(formula, formulas.PAIR, law, bits)
        return as_mpf(ball[0]) if balls.good_bits(ball) >= bits else None
    return None


def moments(quantity: str, f: Any, given: Given, cov: Array, mean: Any, dps: int | None) -> Array:
    """The matrix of "tau" or "product_moment", or the vector of "expectation"."""
    transforms, means = spread(f, given, "f"), spread(0 if mean is None else mean, given, "mean")
    solve, size = solver(dps), given.size
    result = np.empty((size, size), dtype=object)
    with Progress(size * (size + 1) / 2, "entries") as progress:
        for i, j in sorted(
            combinations_with_replacement(range(size), 2), key=lambda ij: ij[0] != ij[1]
        ):
            with given.naming(i, j):
                pair = [[cov[i, i], cov[i, j]], [cov[i, j], cov[j, j]]]
                problem = read_pair(transforms[i], transforms[j], pair, [means[i], means[j]])
                if i == j or quantity != "expectation":
                    own = "variance" if i == j and quantity == "tau" else quantity
                    result[i, j] = result[j, i] = solve(own, problem)
            progress.advance(1)
    return result.diagonal() if quantity == "expectation" else result
