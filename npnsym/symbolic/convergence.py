"""When the mean of a product of normal forms is finite.

A term that grows as exp(X'AX) needs I - 2 Sigma A to have positive eigenvalues. That is a condition
on the whole law, and weaker than one on each variance.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import pairwise, product

import sympy as sp

from npnsym.analysis import existence
from npnsym.analysis.balls import sign_of
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.goals import Goal
from npnsym.symbolic.normal_form import (
    Exponent,
    Form,
    Kernel,
    exponent_sum,
    most_gates,
    polynomial_expr,
    split_complex,
)
from npnsym.symbols import undummied, x


def convergence(goal: Goal, forms: Sequence[Form], law: MultiNormal) -> list[sp.Basic] | None:
    """The conditions left on the symbols. None where one fails, but a gate may make up for that."""
    found = [p.base > 0 for f in goal.factors for p in f.expr.atoms(sp.Pow) if _is_rate(p, goal)]
    for row in product(*(dict.fromkeys(map(_growth, form)) for form in forms)):
        growth = reduce(exponent_sum, row)
        for margin in _margins(growth, law) if growth else ():
            if (side := sign_of(margin)) in (-1, 0):
                if any(map(most_gates, forms)):
                    return None
                raise _too_fast(goal, growth, law)
            found += [] if side or _is_plainly_positive(margin) else [_positive(margin)]
    return [condition for condition in dict.fromkeys(found) if condition is not sp.true]


def _is_plainly_positive(margin: sp.Expr) -> bool:
    """As 1 + 1/w^2 is, wherever it has a value."""
    below = (p.base for p in margin.atoms(sp.Pow) if p.base.is_Symbol and p.exp.is_negative)
    nonzero = {own: sp.Dummy(nonzero=True) for own in below if own.is_zero is None}
    return bool(nonzero and margin.xreplace(nonzero).is_positive)


def _is_rate(power: sp.Pow, goal: Goal) -> bool:
    """As in a^x, which is real only for a positive a."""
    variables = goal.law.variables if None in goal.places else (x,)
    moves = [part.has_free(*variables) for part in power.args]
    return moves == [False, True] and bool(power.base.free_symbols)


def _growth(kernel: Kernel) -> Exponent:
    parts = ((n, split_complex(c)[0]) for n, c in kernel.exponent if sum(n) == 2)
    return tuple((n, c) for n, c in parts if c != 0)


@lru_cache(maxsize=256)
def _margins(growth: Exponent, law: MultiNormal) -> list[sp.Expr]:
    """What must be positive. The eigenvalues are real, since Sigma is semidefinite."""
    if all(max(n) == 2 and c.is_nonpositive for n, c in growth):
        return []
    places = sorted({j for n, _ in growth for j, power in enumerate(n) if power})
    twice = sp.zeros(len(places))
    for n, c in growth:
        i, j = (places.index(k) for k, power in enumerate(n) for _ in range(power))
        twice[i, j] += c
        twice[j, i] += c
    matrix = sp.eye(len(places)) - sp.Matrix(law.marginal(places).cov) * twice
    rising = _rising_directions(twice)
    if (
        rising > 1
        and twice.is_diagonal()
        and all((a / twice[0]).is_positive for a in twice.diagonal())
    ):
        return [sp.expand(matrix[:k, :k].det("berkowitz")) for k in range(1, len(places) + 1)]
    sums = list(_eigenvalue_sums(matrix))
    return sums if rising > 1 else sums[-1:] * rising


def _eigenvalue_sums(matrix: sp.Matrix) -> Iterator[sp.Expr]:
    """Their elementary symmetric functions, from the trace to the determinant."""
    coefficients = matrix.charpoly(sp.Dummy(), simplify=sp.expand).all_coeffs()
    return ((-1) ** k * sp.expand(c) for k, c in enumerate(coefficients) if k)


def _rising_directions(matrix: sp.Matrix) -> int:
    """At least as many as a symmetric matrix has positive eigenvalues, by Descartes' rule."""
    lead = next(entry for entry in matrix if entry != 0)
    unit = matrix / lead if lead.free_symbols else matrix
    sides = [1] if not lead.free_symbols else [known] if (known := sign_of(lead)) else [-1, 1]
    signs = [1, *map(sign_of, _eigenvalue_sums(unit))]
    if None in signs:
        return int(matrix.rows)
    rows = ([s * (-side) ** k for k, s in enumerate(signs) if s] for side in sides)
    return max(sum(a != b for a, b in pairwise(row)) for row in rows)


def _positive(margin: sp.Expr) -> sp.Basic:
    """1 - u > 0 reads better as u < 1."""
    number, rest = (margin := margin.primitive()[1]).as_coeff_Add()
    if rest.is_Add:
        return sp.Gt(margin, 0)
    return sp.Lt(-rest, number) if rest.could_extract_minus_sign() else sp.Gt(margin, 0)


def _too_fast(goal: Goal, growth: Exponent, law: MultiNormal) -> DivergenceError:
    first = goal.factors[0]
    if len(set(goal.places)) == 1 and first.place is not None:
        power = len(goal.factors) if len(set(goal.factors)) == 1 else 1
        expr = first.expr if power > 1 else sp.Mul(*(factor.expr for factor in goal.factors))
        normal = goal.law.normal(first.place)
        return existence.too_fast(expr, power, normal, growth[0][1] / power)
    rate = undummied(polynomial_expr(dict(growth), law.variables))
    return DivergenceError(
        f"{brief(undummied(goal.integrand))} has no mean: it grows as exp({brief(rate)}), "
        "and the density falls no faster. Use smaller variances."
    )
