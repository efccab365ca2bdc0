"""E[x^powers exp(quadratic) gates], in any number of variables, by three rules.

1. Tilt: the exponential moves into the Gaussian, changing its mean and covariance.
2. Stein: E[X_i h] = mean_i E[h] + sum_j cov_ij E[dh/dX_j] lowers a power. A gate's derivative is a
   normal density, which conditions the Gaussian on the gate's threshold and removes that gate.
3. Orthant: what is left is the probability that the open gates are all open.

Values are kept as multiples of a few `Orthant`s, with weights in one field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from npnsym.inputs.laws import MultiNormal
from npnsym.special.multivariate import orthant_parts
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.special.parts import ImNormalCDF, ReNormalCDF
from npnsym.symbolic.algebra.complex import Complex, inverse_root, times, turn
from npnsym.symbolic.algebra.laws import FieldLaw, Tilted, tilted
from npnsym.symbolic.algebra.ratios import HALF, Ratio
from npnsym.symbolic.algebra.sums import Product, Sum, square_root
from npnsym.symbolic.algebra.writing import Writer
from npnsym.symbolic.gates import Gate, Gates, Outside, in_order
from npnsym.symbolic.goals import Rule
from npnsym.symbolic.normal_form import Kernel, Powers

_MOST_LIMITS = 4
_DENSITY = 1 / sp.sqrt(2 * sp.pi)


class TermGoal(NamedTuple):
    """The mean of x^powers, times the kernel, times the derivative of each gate that is `given`."""

    powers: Powers
    kernel: Kernel
    given: Gates
    law: MultiNormal


@dataclass(frozen=True, eq=False)
class TermRule(Rule):
    goal: TermGoal
    integrator: "Integrator"

    @property
    def weights(self) -> dict["Orthant", Ratio]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Stein(TermRule):
    """On the first variable that has a power, under the conditioned and tilted law."""

    children: tuple[TermRule, ...]
    coefficients: tuple[Ratio, ...]

    @cached_property
    def weights(self) -> dict["Orthant", Ratio]:
        return weighted(self.coefficients, self.children)

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return sp.Add(*map(sp.Mul, map(self.integrator.written, self.coefficients), values))


def weighted(coefficients: Sequence[Ratio], rules: Sequence[TermRule]) -> dict["Orthant", Ratio]:
    total: dict[Orthant, Ratio] = {}
    for coefficient, rule in zip(coefficients, rules):
        for orthant, weight in rule.weights.items():
            term = coefficient * weight
            total[orthant] = total[orthant] + term if orthant in total else term
    return {orthant: weight for orthant, weight in total.items() if weight}


@dataclass(frozen=True, eq=False)
class Orthant(TermRule):
    """With no powers: a density at the thresholds, the weight of the tilt, and a probability."""

    @cached_property
    def weights(self) -> dict["Orthant", Ratio]:
        return {self: self.integrator.field.one}

    @cached_property
    def tilt(self) -> Tilted:
        return self.integrator.tilt(self.goal.kernel, self.goal.given)

    @cached_property
    def probability(self) -> Complex:
        return self.integrator.orthant(self.goal.kernel.gates, self.tilt.law)

    @cached_property
    def size(self) -> Product:
        """The real factor."""
        return self.integrator.conditioned(self.goal.given)[1].times(self.tilt.size)

    def add_to(self, total: Sum, weight: Ratio, angles: Sequence[sp.Expr] = ()) -> None:
        """The real part of its multiple. `angles` add up to its phase, if they are given."""
        angles = angles or [self.tilt.angle(self.integrator.writer)]
        real, imaginary = times(self.probability, turn(*angles))
        for part, rest in zip(weight.parts(), (real, -imaginary)):
            for piece in sp.Add.make_args(rest) if part and rest != 0 else ():
                total.add(self.size.times(Product(part, total.field.zero, rest=piece)))

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        writer = self.integrator.writer
        size = writer.ratio(writer.field.one, self.size) * sp.exp(writer.ratio(self.size.exponent))
        real, imaginary = self.probability
        probability = real + sp.I * imaginary
        if isinstance(real, ReNormalCDF):
            u, w, v = real.args
            probability = NormalCDF(u + sp.I * w * imaginary.as_coeff_Mul()[0], v)
        value = size * sp.exp(sp.I * self.tilt.angle(writer)) * probability
        return value.xreplace(self.integrator.entries)


class Integrator:
    """The three rules for one law, which `inside` holds in the writer's field.

    `entries` leads from the symbols that stand in for its entries to the entries themselves.
    """

    def __init__(
        self, law: MultiNormal, inside: MultiNormal, writer: Writer, entries: dict
    ) -> None:
        self.law, self.writer, self.field, self.entries = law, writer, writer.field, entries
        start = FieldLaw.of(inside, self.field), Product(self.field.one, self.field.zero)
        self._conditioned: dict[Gates, tuple[FieldLaw, Product]] = {(): start}
        self._tilts: dict[tuple[Kernel, Gates], Tilted] = {}
        self._rules: dict[tuple[Powers, Kernel, Gates], TermRule] = {}

    def written(self, value: Ratio) -> sp.Expr:
        real, imaginary = map(self.writer.ratio, value.parts())
        return (real + sp.I * imaginary).xreplace(self.entries)

    def moment(self, powers: Powers, kernel: Kernel, given: Gates = ()) -> TermRule:
        if (rule := self._rules.get(key := (powers, kernel, given))) is None:
            goal = TermGoal(*key, self.law)
            rule = self._rules[key] = self._stein(goal) if any(powers) else Orthant(goal, (), self)
        return rule

    def _stein(self, goal: TermGoal) -> Stein:
        kernel, given = goal.kernel, goal.given
        law = self.tilt(kernel, given).law
        i = next(i for i, n in enumerate(goal.powers) if n)
        powers = _lowered(goal.powers, i)
        parts = [(law.mean(i), powers, kernel, given)]
        parts += [
            (law.cov(i, j) * n, _lowered(powers, j), kernel, given)
            for j, n in enumerate(powers)
            if n
        ]
        for gate in dict.fromkeys(kernel.gates):
            place = kernel.gates.index(gate)
            others = kernel._replace(gates=kernel.gates[:place] + kernel.gates[place + 1 :])
            gain = law.gain(i, self._slopes(gate)) * kernel.gates.count(gate)
            parts.append((gain, powers, others, in_order((*given, gate))))
        kept = [part for part in parts if part[0]]
        self.field.spend(10 * len(parts))
        children = tuple(self.moment(*part[1:]) for part in kept)
        return Stein(goal, children, self, tuple(part[0] for part in kept))

    def _slopes(self, gate: Gate) -> dict[int, Ratio]:
        return {j: self.field(slope) for j, slope in enumerate(gate.slopes) if slope != 0}

    def _gap_and_spread(self, gate: Gate, law: FieldLaw) -> tuple[Ratio, Ratio]:
        """The mean and the variance of what the gate compares with 0."""
        slopes = self._slopes(gate)
        gap = law.mean_along(slopes) + self.field(gate.offset)
        return gap.reduced(), (law.cov_along(slopes, slopes) + self.field(gate.noise)).reduced()

    def conditioned(self, given: Gates) -> tuple[FieldLaw, Product]:
        """The law on the thresholds of these gates, and the density there."""
        if given not in self._conditioned:
            (law, density), field = self.conditioned(given[:-1]), self.field
            gap, spread = self._gap_and_spread(given[-1], law)
            precision = spread.inverse()
            if gap and self._is_corner(given):
                # The spread is 0 at a correlation of 1, but Stein's rule always multiplies by it.
                bell = NormalSpread(self.writer.ratio(gap), self.writer.ratio(spread))
                factor = Product(precision, field.zero, rest=bell)
            else:
                exponent = (gap * gap * precision * -HALF).reduced()
                factor = square_root(precision).times(Product(field.one, exponent, rest=_DENSITY))
            law = law.updated(self._slopes(given[-1]), -gap * precision, -precision)
            self._conditioned[given] = law, density.times(factor)
        return self._conditioned[given]

    def _is_corner(self, given: Gates) -> bool:
        """Whether these are a step in each variable of a pair."""
        along_axes = all(gate.is_step and len(self._slopes(gate)) == 1 for gate in given)
        return len(given) == len(self.law.variables) == 2 and along_axes

    def tilt(self, kernel: Kernel, given: Gates = ()) -> Tilted:
        if (key := (kernel.bare, given)) not in self._tilts:
            self._tilts[key] = tilted(self.conditioned(given)[0], dict(kernel.exponent))
        return self._tilts[key]

    def orthant(self, gates: Gates, law: FieldLaw) -> Complex:
        """The probability that the gates are open, continued to a complex law."""
        write, zero = self.writer.ratio, sp.S.Zero
        if not gates:
            return sp.S.One, zero
        gaps, spreads = zip(*(self._gap_and_spread(gate, law) for gate in gates))
        is_chirp = any(spread.parts()[1] for spread in spreads)
        if len(gates) > _MOST_LIMITS:
            raise Outside
        if len(gates) == 1 and not is_chirp:
            arguments = *map(write, gaps[0].parts()), write(spreads[0].parts()[0])
            if arguments[1] == 0:
                return NormalCDF(arguments[0], arguments[2]), zero
            return ReNormalCDF(*arguments), ImNormalCDF(*arguments)

        def standardised(value: Ratio, *places: int) -> Complex:
            if is_chirp:
                roots = (inverse_root(*map(write, spreads[k].parts())) for k in places)
                return times(tuple(map(write, value.parts())), *roots)
            scale = Product(self.field.one, self.field.zero)
            for k in places if value else ():
                scale = scale.times(square_root(spreads[k].parts()[0].inverse()))
            real, imaginary = (write(part, scale) for part in value.parts())
            return real, imaginary

        limits = [standardised(gap, k) for k, gap in enumerate(gaps)]
        correlations = [
            standardised(law.cov_along(self._slopes(gates[j]), self._slopes(gates[k])), j, k)
            for j, k in combinations(range(len(gates)), 2)
        ]
        if len(gates) == _MOST_LIMITS and any(imaginary != 0 for _, imaginary in correlations):
            raise Outside
        return orthant_parts(limits, correlations)


def _lowered(powers: Powers, i: int) -> Powers:
    return (*powers[:i], powers[i] - 1, *powers[i + 1 :])
