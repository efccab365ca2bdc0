"""The points at which `check` tries a formula whose variances or parameters are symbols."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import sympy as sp

from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import allowed_value
from npnsym.errors import DivergenceError, InputError

Point = dict[sp.Symbol, sp.Expr]

# Two variances and a correlation. No product, ratio or sum among them is 1.
_TARGETS = (
    ("5/4", "3/5", 0.58),
    ("2/5", "7/3", -0.72),
    ("7/4", "8/7", 0.014),
    ("6/7", "13/10", -0.94),
    ("9/4", "5/3", 0.97),
)
_VALUES = ("3/4", "-2/5", "17/5", "-8/7", "3/11", "9/5", "-23/8")
_TRIES = 24


def points(
    problem: Problem, is_fit: Callable[[Problem, Point], bool]
) -> Iterator[tuple[Point, Problem]]:
    """Up to five points, each with the problem there.

    A point that `is_fit` rejects, or where the moment does not exist, gives way to a smaller one.
    """
    if not problem.free_symbols:
        yield {}, problem
        return
    seen: list[Point] = []
    failure: Exception | None = None
    for index in range(len(_TARGETS)):
        for attempt in range(_TRIES):
            point = _point(problem, index, attempt)
            try:
                there = problem.at(point)
                fits = is_fit(there, point) or attempt >= _TRIES // 2
            except (InputError, DivergenceError) as error:
                failure, fits = failure or error, False
            if fits:
                if point not in seen:
                    seen.append(point)
                    yield point, there
                break
    if failure and not seen:
        raise failure


def _point(problem: Problem, index: int, attempt: int) -> Point:
    gaussian, shrink = problem.gaussian, sp.S.Half**attempt
    ordered = sorted(problem.free_symbols, key=lambda symbol: symbol.name)
    values = {
        symbol: sp.Rational(_VALUES[(index + 2 * place + attempt) % len(_VALUES)])
        * (1 + place // len(_VALUES))
        for place, symbol in enumerate(ordered)
    }
    if attempt >= _TRIES // 2:  # some conditions ask for larger values, not smaller
        shrink = sp.Integer(2) ** (attempt - _TRIES // 2)
    # Parameters keep their size for a few tries, while the variances give way.
    point = {s: allowed_value(s, v * (shrink if attempt > 5 else 1)) for s, v in values.items()}
    *variances, correlation = _TARGETS[index]
    for entry, value in zip(gaussian[1::-1], variances[::-1]):
        for symbol in entry.free_symbols:
            size = sp.Rational(value) if entry.is_Symbol else values[symbol]
            point[symbol] = allowed_value(symbol, size * shrink)
    for symbol in sorted(
        gaussian.cov.free_symbols - (gaussian.var_i * gaussian.var_j).free_symbols, key=str
    )[:1]:
        others = {s: v for s, v in point.items() if s != symbol}
        slope, spread = (
            gaussian.cov.diff(symbol).xreplace(others),
            (gaussian.var_i * gaussian.var_j).xreplace(others),
        )
        if slope.is_number and slope != 0 and spread.is_positive:
            wanted = (
                correlation * sp.sqrt(spread) - gaussian.cov.xreplace({**others, symbol: 0})
            ) / slope
            point[symbol] = allowed_value(symbol, sp.Rational(Fraction(f"{float(wanted):.2g}")))
    return point
