"""The mean of an expression in the normal variables of `sympy.stats`."""

import sympy as sp
from sympy import stats
from sympy.stats.crv_types import NormalDistribution
from sympy.stats.joint_rv_types import MultivariateNormalDistribution
from sympy.stats.rv import RandomSymbol

from npnsym.errors import InputError, brief
from npnsym.inputs.forms import read_expression
from npnsym.inputs.vocabulary import indicator
from npnsym.joint.gaussian import Gaussian
from npnsym.kinds import Number
from npnsym.locking import exclusive

_MOMENTS = stats.Expectation, stats.Probability, stats.Variance, stats.Covariance


@exclusive
def expect(expr: Number) -> sp.Expr:
    """E of an expression in `Normal` and `MultivariateNormal` variables.

    An event gives its probability. Distinct random symbols are independent, as in `sympy.stats`.

    >>> from sympy.stats import Normal
    >>> expect(sp.Max(Normal("X", 0, 1), Normal("Y", 0, 1)))
    1/sqrt(pi)
    """
    if isinstance(expr, sp.MatrixBase):
        return expr.applyfunc(expect)
    if isinstance(expr, str):
        raise InputError(
            "expect takes variables of sympy.stats. For text, use Gaussian(...).expect."
        )
    if isinstance(expr, sp.Basic):
        expr = expr.replace(lambda part: isinstance(part, _MOMENTS), _inner_moment)
    if not isinstance(expr, sp.Basic) or not expr.has(RandomSymbol):
        return read_expression(expr, {}, "expr")
    parts, means, blocks = [], [], []
    for variable in sp.ordered(expr.atoms(RandomSymbol)):
        mean, cov = _law_of(variable)
        own = (
            [variable]
            if len(mean) == 1 and not _is_indexed(expr, variable)
            else [variable[k] for k in range(len(mean))]
        )
        kept = [k for k, part in enumerate(own) if expr.has(part)]
        parts += [own[k] for k in kept]
        means += [mean[k] for k in kept]
        blocks.append(cov.extract(kept, kept))
    taken = {symbol.name for symbol in expr.atoms(sp.Symbol)}
    symbols = [sp.Dummy(_name(part, taken), real=True) for part in parts]
    h = expr.xreplace(dict(zip(parts, symbols)))
    if h.has(RandomSymbol) or h.is_Matrix:
        raise InputError(f"{brief(expr)} holds a whole vector. Use its components, as in X[0].")
    return Gaussian(symbols, cov=sp.diag(*blocks), mean=means).expect(h)


def _inner_moment(moment: sp.Expr) -> sp.Expr:
    """An unevaluated moment of `sympy.stats` is a constant, whatever variables stand in it."""
    count = 2 if isinstance(moment, stats.Covariance) else 1
    factors, given = moment.args[:count], sp.And(*moment.args[count:])

    def mean(h: sp.Basic) -> sp.Expr:
        h = h if isinstance(h, sp.Expr) else indicator(h)
        return expect(h * indicator(given)) / expect(indicator(given))

    if isinstance(moment, stats.Expectation | stats.Probability):
        return mean(factors[0])
    return mean(factors[0] * factors[-1]) - mean(factors[0]) * mean(factors[-1])


def _is_indexed(expr: sp.Basic, variable: RandomSymbol) -> bool:
    return any(part.base == variable for part in expr.atoms(sp.Indexed))


def _name(part: sp.Expr, taken: set[str]) -> str:
    """It must differ from those of the parameters, and of the other variables."""
    name = f"{part.base.symbol}[{part.indices[0]}]" if part.is_Indexed else f"{part.symbol}[]"
    while name in taken:
        name += "'"
    taken.add(name)
    return name


def _law_of(variable: RandomSymbol) -> tuple[list[sp.Expr], sp.Matrix]:
    law = getattr(variable.pspace, "distribution", None)
    if isinstance(law, NormalDistribution) and not law.has(RandomSymbol):
        return [law.mean], sp.Matrix([[law.std**2]])
    if isinstance(law, MultivariateNormalDistribution) and not law.has(RandomSymbol):
        return list(law.mu.as_explicit()), sp.Matrix(law.sigma.as_explicit())
    raise InputError(
        f"{brief(variable)} is not a Normal or a MultivariateNormal with fixed parameters. Write "
        "it as a function of those, as exp(X) for a lognormal."
    )
