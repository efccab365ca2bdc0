"""The moments of Y entry by entry: as formulas for a SymPy matrix, or to `dps` digits."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from npnsym.analysis.precision import Undefined, good_bits, to_mpf
from npnsym.analysis.problem import Problem, read_pair, validated
from npnsym.analysis.transform import Transform
from npnsym.digits import routes
from npnsym.digits.formula import value_at
from npnsym.digits.routes import Options
from npnsym.display.progress import Progress
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats import formulas
from npnsym.floats.validation import Checker
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import NormalPair
from npnsym.inputs.matrices import Array, InputMatrix, spread
from npnsym.inputs.quantity import Quantity
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.symbolic.moments import closed_form


def exact_entries(given: InputMatrix) -> Array:
    """SymPy entries, symmetric. Rounding may leave floats asymmetric, or a correlation past 1."""
    source = given.dense()
    entries = np.empty(source.shape, dtype=object)
    for i, j in np.ndindex(source.shape):
        with given.naming(i, j):
            entries[i, j] = read_expression(source[i, j], {}, "The entry")
    if source.dtype.kind == "f":
        for i, j, _ in zip(*Checker(given).pairs()):
            middle, product = (entries[i, j] + entries[j, i]) / 2, entries[i, i] * entries[j, j]
            too_large = middle**2 > product
            entries[i, j] = entries[j, i] = (
                sp.sign(middle) * sp.sqrt(product) if too_large else middle
            )
    for i, j in zip(*np.nonzero(entries != entries.T)):
        if sp.simplify(entries[i, j] - entries[j, i]) != 0:
            raise InputError(
                f"{given.place(i, j)} is {brief(entries[i, j])}, but {given.place(j, i)} is "
                f"{brief(entries[j, i])}. The matrix must be symmetric."
            )
        entries[j, i] = entries[i, j]
    return entries


def require_valid_pairs(given: InputMatrix, entries: Array) -> None:
    for i, j in combinations_with_replacement(range(given.size), 2):
        with given.naming(i, j):
            validated(NormalPair(entries[i, i], entries[j, j], entries[i, j], sp.S.Zero, sp.S.Zero))


def solver(dps: int | None) -> Callable[[Quantity, Problem], Any]:
    """A quantity as a formula or as an mpf, found once for each distinct problem."""

    @cache
    def solve(quantity: Quantity, f: Transform, g: Transform, gaussian: NormalPair) -> Any:
        problem = Problem(f, g, gaussian, {})
        if dps is None:
            return closed_form(quantity, problem)
        problem.require_numbers()
        options = Options(dps)
        if quantity is Quantity.TAU and (value := _by_formula(problem, options.bits)) is not None:
            return value
        return to_mpf(routes.value(quantity, problem, dps))

    def solved(quantity: Quantity, problem: Problem) -> Any:
        part = problem.restricted(quantity)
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
    with suppress(Undefined, PrecisionError):
        ball = value_at(formula, formulas.PAIR, law, bits)
        return to_mpf(ball) if good_bits(ball) >= bits else None
    return None


def moments(
    quantity: Quantity, f: Any, given: InputMatrix, cov: Array, mean: Any, dps: int | None
) -> Array:
    """A matrix; or for the expectation, a vector."""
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
                if i == j or quantity is not Quantity.EXPECTATION:
                    own = Quantity.VARIANCE if i == j and quantity is Quantity.TAU else quantity
                    result[i, j] = result[j, i] = solve(own, problem)
            progress.advance(1)
    return result.diagonal() if quantity is Quantity.EXPECTATION else result
