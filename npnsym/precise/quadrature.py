"""Means and product moments by the defining integral, each as a ball that holds the true value."""

from functools import cached_property
from math import log2, sqrt
from typing import NamedTuple

import sympy as sp
from flint import arb

from npnsym.analysis.balls import constant, sign_of
from npnsym.analysis.precision import ZERO, precision, size, within
from npnsym.errors import PrecisionError
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.precise import gauss, narrow, pairs, trapezoid
from npnsym.precise.integrand import Integrand
from npnsym.precise.rules import Rule, bell, dot
from npnsym.precise.work import Work
from npnsym.symbols import x

_HALF = arb(0.5)
_NARROWEST_BITS = 400
_WIDEST_NARROW_KERNEL = 0.3  # its reach, in deviations


class Correlation(NamedTuple):
    """rho, and 1 - rho^2 with digits of its own. They come from the raw entries of the law."""

    value: arb
    complement: arb

    @classmethod
    def of(cls, law: NormalPair, bits: int) -> "Correlation":
        product = law.var_i * law.var_j
        gap = product - law.cov * law.cov
        if not sign_of(gap):
            return cls(arb(sign_of(law.cov)), ZERO)
        with precision(bits):
            scale = constant(product, bits)
            return cls(constant(law.cov, bits) / scale.sqrt(), constant(gap, bits) / scale)


class Quadrature:
    """To about `bits` bits of the integral of the integrand's size."""

    def __init__(self, bits: int, work: Work, uniform: bool = True) -> None:
        self.bits, self.work = bits, work
        self._uniform = uniform  # whether the trapezoid rule may be used

    @cached_property
    def _density(self) -> arb:
        with precision(self.bits + 24):
            return (2 * arb.pi()).rsqrt()

    def rule(self, integrand: Integrand, sharpness: arb = ZERO) -> Rule:
        uniform = trapezoid.rule(integrand, sharpness) if self._uniform else None
        return uniform or gauss.gauss_rule(integrand, sharpness)

    def mean(self, expr: sp.Expr, normal: Normal) -> arb:
        rule = self.rule(Integrand(expr, normal, _HALF, self.bits, self.work))
        with precision(self.bits + 24):
            return sum(rule.masses, within(rule.error)) * self._density

    def moment(self, f: sp.Expr, g: sp.Expr, law: NormalPair, less_means: bool) -> arb:
        """E f(X_i) g(X_j), where both variances are positive."""
        rho = Correlation.of(law, self.bits + 2 * _NARROWEST_BITS)
        first, second, means = law.first, law.second, None
        if rho.complement.is_zero():
            tied = law.mean_j + law.cov / law.var_i * (x - law.mean_i)
            joint = self.mean(f * g.xreplace({x: tied}), first)
        else:
            if rho.value < 0:
                g, second = g.xreplace({x: -x}), second._replace(mean=-second.mean)
            joint, means = self._pair((f, first), (g, second), rho)
        if not less_means:
            return joint
        with precision(self.bits + 24):
            if means is None:
                mean = self.mean(f, first)
                means = mean * (mean if (f, first) == (g, second) else self.mean(g, second))
            return joint - means

    def _pair(
        self, first: tuple[sp.Expr, Normal], second: tuple[sp.Expr, Normal], rho: Correlation
    ) -> tuple[arb, arb | None]:
        """The product moment at |rho|; and the product of the means, where that comes free."""
        narrowness = int(-size(rho.complement) / 2) + 1
        if narrowness > _NARROWEST_BITS:
            raise PrecisionError(
                "The correlation is within 1e-240 of 1 in size. Give exactly 1 or -1."
            )
        bits = self.bits + narrowness
        with precision(bits + 160):
            strength = abs(rho.value)
            decay, sharpness = 1 / (2 + 2 * strength), strength / (2 * rho.complement)
        f = Integrand(*first, decay, bits, self.work)
        g = f if second == first else Integrand(*second, decay, bits, self.work)
        with precision(bits + 2 * narrowness + 2 * log2(bits) + 4):
            scale = rho.complement.rsqrt() * self._density**2
            if self._uniform and (gridded := trapezoid.on_one_grid(f, g, sharpness)):
                rules, error = gridded
                joint = pairs.by_convolution(rules[0], rules[-1], sharpness, bits, self.work)
                joint += within(error)
            elif sqrt(0.7 * bits / float(sharpness)) < _WIDEST_NARROW_KERNEL:
                return narrow.product(f, g, sharpness) * scale, None
            else:
                rules = [self.rule(own, sharpness) for own in dict.fromkeys((f, g))]
                joint = pairs.by_spreading(rules[0], rules[-1], sharpness, bits, self.work)
            means = [self._reweighted(rule, _HALF - decay) for rule in rules]
            return joint * scale, means[0] * means[-1]

    def _reweighted(self, rule: Rule, decay: arb) -> arb:
        """The mean. The rest of its weight is a kernel that is less sharp than the pair's."""
        if rule.step is None:
            weights = [(-decay * z * z).exp() for z in rule.nodes]
        else:
            weights = bell(decay * rule.step**2, len(rule.nodes) // 2)
        return (dot(rule.masses, weights) + within(rule.error)) * self._density
