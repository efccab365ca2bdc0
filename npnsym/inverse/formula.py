"""The Gaussian covariance as a formula in the target."""

from collections.abc import Sequence

import sympy as sp

from npnsym.analysis.problem import read_pair
from npnsym.analysis.solving import solved_for
from npnsym.errors import InputError, UnattainableError, brief
from npnsym.inputs.arguments import two
from npnsym.inputs.forms import read_expression
from npnsym.inputs.quantity import Quantity
from npnsym.inverse.correlation import correlation_range
from npnsym.kinds import Function, Number, Numbers, SupportsArray
from npnsym.locking import exclusive
from npnsym.symbolic.goals import guarded
from npnsym.symbolic.moments import rules_for, variance
from npnsym.symbols import sigma_ij

_DPS = 20


@exclusive
def inverse_tau(
    f: Function,
    g: Function | None = None,
    *,
    target: Number,
    var: Sequence[Numbers] | SupportsArray = (1, 1),
    mean: Sequence[Numbers] | SupportsArray | None = None,
) -> sp.Expr:
    """sigma_ij as a formula in `target`, the covariance of f(X_i) and g(X_j).

    Of two solutions, it is the one nearer 0, or the positive one on a tie.

    >>> inverse_tau("sign(x)", target="t")
    sin(pi*t/2)
    >>> inverse_tau("exp(x)", target="t")
    log(t*exp(-1) + 1)
    """
    var_i, var_j = two(var, "var")
    problem = read_pair(f, g, [[var_i, sigma_ij], [sigma_ij, var_j]], mean)
    wanted = read_expression(
        target, {s.name: problem.restore(s) for s in problem.free_symbols - {sigma_ij}}, "target"
    )
    (rule,) = rules_for(Quantity.TAU, problem)
    tau = rule.value
    if not tau.has(sigma_ij):
        raise InputError(f"tau is {brief(tau)} whatever sigma_ij is, so it has no inverse.")
    slope = tau.diff(sigma_ij)
    solution = (
        solved_for(tau, sigma_ij, wanted, even=True) if slope.has(sigma_ij) else wanted / slope
    )
    if solution is None and (solution := _quadratic(tau, wanted)) is None:
        raise InputError(f"No formula inverts tau = {brief(tau)}. Use latent_rho for a number.")
    if wanted.is_number and problem.free_symbols == {sigma_ij}:
        scale = sp.sqrt(
            variance(problem.f, problem.gaussian.first).value
            * variance(problem.g, problem.gaussian.second).value
        )
        ends = correlation_range(f, g, var=var, mean=mean, dps=_DPS)
        least, most = (float(end) * float(scale) for end in ends)
        if not least * (1 + 1e-14) <= float(wanted) <= most * (1 + 1e-14):
            raise UnattainableError(
                f"The target is {brief(wanted)}, but this pair's covariance lies in "
                f"[{least:.15g}, {most:.15g}]. Choose a target within those bounds.",
                (least, most),
            )
    conditions = (c.xreplace({sigma_ij: solution}) for c in rule.conditions)
    return problem.restore(guarded(solution, tuple(c for c in conditions if c is not sp.true)))


def _quadratic(tau: sp.Expr, target: sp.Expr) -> sp.Expr | None:
    """Where tau is a u^2 + b u, and u is sigma_ij or its square."""
    terms = (
        {n: sp.factor(c) for (n,), c in sp.Poly(tau, sigma_ij).terms()}
        if tau.is_polynomial(sigma_ij)
        else {}
    )
    if set(terms) not in ({1, 2}, {2, 4}):
        return None
    a, b = terms[max(terms)], terms[min(terms)]
    half = sp.factor(b / (2 * a))
    root = sp.sqrt(half**2 + target / a)
    if max(terms) == 4:
        return sp.sqrt(root - half) if half.is_nonnegative else None
    return sp.Piecewise((root, half >= 0), (-root, True)) - half
