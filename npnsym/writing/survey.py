"""A formula's correlations, variances and limits, known by where they stand in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import sympy as sp

from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.special.multivariate import MultivariateNormalCDF
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.special.parts import ImBivariateNormalCDF, ReBivariateNormalCDF
from npnsym.symbolic.rules.patterns import Hermite
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.writing.notation import Bell, Notation, RealPart, ShownSum

JOINT_CDFS = BivariateNormalCDF, MultivariateNormalCDF
_OPAQUE = Moment, Notation, sp.Sum, sp.Integral, sp.Derivative, sp.Subs


class Pair(NamedTuple):
    """Three symbols that stand together as a covariance and two variances do."""

    cov: sp.Symbol
    variances: tuple[sp.Symbol, ...]


def is_opaque(expr: sp.Basic) -> bool:
    """The writer leaves it as it is."""
    return isinstance(expr, _OPAQUE) and type(expr) not in (Bell, RealPart, ShownSum)


@lru_cache(maxsize=4096)
def in_plain_functions(expr: sp.Basic) -> sp.Basic:
    """Our special functions carry a variance, where a paper has a standardised argument."""
    if expr.is_Atom or is_opaque(expr):
        return expr
    arguments = tuple(map(in_plain_functions, expr.args))
    if isinstance(expr, GramRoot):
        return sp.sqrt(arguments[1] - arguments[0] ** 2)
    if isinstance(expr, NormalCDF | NormalSpread):
        above, below = sp.fraction(arguments[1])
        root = sp.sqrt(above) / sp.sqrt(below)
        z = arguments[0] / root
        return NormalCDF(z, evaluate=False) if isinstance(expr, NormalCDF) else root * Bell(z)
    if isinstance(expr, Hermite) and arguments[1] == 0:
        n = arguments[0]
        half = sp.expand(n / 2)
        sign = (-1) ** half if half.is_integer else sp.cos(sp.pi * half)
        return sign * sp.factorial(n) / (2**half * sp.factorial(half))
    expr = expr if arguments == expr.args else expr.func(*arguments)
    if expr.is_Mul and any(f.is_Pow and f.exp.free_symbols for f in expr.args):
        return _with_joined_powers(expr)
    return expr


def _with_joined_powers(product: sp.Expr) -> sp.Expr:
    """2^a (2x)^b sqrt(x) has two bases."""
    exponents: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    number, product = product.as_coeff_Mul()
    for factor in sp.Mul.make_args(product):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        size, rest = base.as_coeff_Mul(rational=True)
        for own, n in sp.factorrat(abs(size), limit=100).items() if size else ():
            exponents[sp.Integer(own)] += n * power
        exponents[rest * sp.sign(size)] += power
    powers = {base: sp.expand_mul(n) for base, n in exponents.items()}
    for base in [base for base, n in powers.items() if base.is_Integer and n.free_symbols]:
        while base > 1 and number.is_Rational and (number.p * number.q) % base == 0:
            step = 1 if number.p % base == 0 else -1
            number, powers[base] = number / base**step, powers[base] + step
    return sp.Mul(number, *(base**n for base, n in powers.items()))


def limits_and_correlations(call: sp.Basic) -> tuple[tuple[sp.Expr, ...], tuple[sp.Expr, ...]]:
    if isinstance(call, JOINT_CDFS):
        size = isqrt(2 * len(call.args))
        return call.args[:size], call.args[size:]
    if isinstance(call, NormalCDF | Bell):
        return call.args[:1], ()
    if isinstance(call, ReBivariateNormalCDF | ImBivariateNormalCDF):
        return (), call.args[-1:]
    return (), call.args if isinstance(call, sp.asin | sp.acos) else ()


def unsigned(expr: sp.Expr) -> tuple[int, sp.Expr]:
    return (-1, -expr) if expr.could_extract_minus_sign() else (1, expr)


def _parts(expr: sp.Basic) -> Iterator[sp.Basic]:
    yield expr
    for argument in () if is_opaque(expr) else expr.args:
        yield from _parts(argument)


class Survey:
    """How often each stands in the expressions. Numbers alone are never counted."""

    def __init__(self, exprs: Iterable[sp.Basic]) -> None:
        self.parts = Counter(part for expr in exprs for part in _parts(expr) if not part.is_Atom)
        self.limits, self.correlations = Counter[sp.Expr](), Counter[sp.Expr]()
        self.radicands: list[sp.Expr] = []
        self.pairs: dict[sp.Symbol, Pair] = {}
        for part, count in self.parts.items():
            if part.is_Pow and part.base.is_Add and part.exp.is_Rational and part.exp.q == 2:
                self._radicand(part.base)
            elif isinstance(part, sp.hyper):
                self._pair(part.argument, 2)
            elif part.is_Function:
                limits, correlations = limits_and_correlations(part)
                weight = count * (1 + isinstance(part, JOINT_CDFS))
                for counter, own in ((self.limits, limits), (self.correlations, correlations)):
                    for value in filter(lambda value: value.free_symbols, own):
                        counter[unsigned(value)[1]] += weight
        for correlation in self.correlations:
            self._pair(correlation, 1)

    def has(self, *kinds: type) -> bool:
        return any(isinstance(part, kinds) for part in self.parts)

    def _radicand(self, total: sp.Expr) -> None:
        if total.free_symbols and total not in self.radicands:
            self.radicands.append(total)
            if len(total.args) == 2:
                for first, second in (total.args, total.args[::-1]):
                    self._pair(-first / second, 2)

    def _pair(self, value: sp.Expr, power: int) -> None:
        """Where `value` is that power of c / sqrt(a b)."""
        powers = value.as_powers_dict()
        if len(powers) == 3 and all(base.is_Symbol for base in powers):
            variances = [base for base, n in powers.items() if 2 * n == -power and base.is_positive]
            covs = [base for base, n in powers.items() if n == power and not base.is_positive]
            if len(variances) == 2 and covs:
                self.pairs.setdefault(covs[0], Pair(covs[0], tuple(sorted(variances, key=str))))
