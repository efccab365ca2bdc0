"""Moments of functions in normal form: the rules applied to each pair of terms, and summed."""

from collections.abc import Iterator
from math import comb, factorial, prod

import sympy as sp

from npnsym.inputs.laws import Normal, NormalPair
from npnsym.symbolic.normal_form import PLAIN, Form, Polynomial, Shape, split_complex, terms
from npnsym.symbolic.ratios import Field, Ratio
from npnsym.symbolic.rules import Complex, Law, Stage
from npnsym.symbolic.sums import Product, Sum
from npnsym.symbolic.tidy import tidy
from npnsym.symbolic.writing import SYMPY_WORK, Writer, size

Weights = dict[int, Ratio]

_STAND_INS = (sp.Dummy("s", positive=True), sp.Dummy("t", positive=True), sp.Dummy("c", real=True))
_FEW_TERMS = 8
_STAGE_WORK = 300  # for one pair of terms, in products of polynomial terms
_MOST_EXPANDED_DEGREE = 4  # of an ungated pair; past it, products of sums are far shorter


def pair_moment(f: Form, g: Form, gaussian: NormalPair, centred: bool) -> sp.Expr:
    """E f(X_i) g(X_j), less the product of the means if `centred`."""
    if centred:
        f, g = _without_constant(f), _without_constant(g)
    algebra = _Algebra([f, g], gaussian)
    joint = algebra.joint(f, g)
    if not centred:
        return algebra.written(joint)
    return algebra.written_less(joint, algebra.derivative(f, 0), algebra.derivative(g, 0, side=1))


def derivatives(f: Form, normal: Normal, orders: range) -> list[sp.Expr]:
    """E f^(k)(X) for each k, jumps included."""
    algebra = _Algebra([f], NormalPair(normal.var, sp.S.One, sp.S.Zero, normal.mean, sp.S.Zero))
    return [algebra.written(algebra.derivative(f, k)) for k in orders]


def variance(f: Form, square: Form, normal: Normal) -> sp.Expr:
    algebra = _Algebra(
        [f, square], NormalPair(normal.var, sp.S.One, sp.S.Zero, normal.mean, sp.S.Zero)
    )
    mean = algebra.derivative(f, 0)
    return algebra.written_less(algebra.derivative(square, 0), mean, mean)


def _without_constant(form: Form) -> Form:
    plain = {n: weight for n, weight in form.get(PLAIN, {}).items() if n}
    return {shape: poly for shape, poly in {**form, PLAIN: plain}.items() if poly}


class _Algebra:
    """One derivation's field. The covariance is symbolic in it, so that nothing divides by 0."""

    def __init__(self, forms: list[Form], gaussian: NormalPair) -> None:
        parts = [*gaussian.means]
        for shape, _, weight in (term for form in forms for term in terms(form)):
            parts += [weight, *shape[:3], *(shape.gate or ())]
        taken = set().union(*(part.free_symbols for part in parts))
        entries = []
        self._values: dict[sp.Symbol, sp.Expr] = {}
        for entry, stand_in in zip(gaussian, _STAND_INS):
            fits = (
                entry.is_Symbol
                and entry not in taken
                and (entry.is_positive or stand_in is _STAND_INS[2])
            )
            taken.add(entry)
            entries.append(entry if fits else stand_in)
            self._values |= {} if fits else {stand_in: entry}
        self._cov, self._means = entries[2], gaussian.means
        self._field = field = Field([*entries, *parts])
        self._writer = Writer(field, entries[0] * entries[1], entries[2])
        var_i, var_j, cov, mean_i, mean_j = map(field, (*entries, *self._means))
        self._law = Law((mean_i, mean_j), (var_i, var_j), cov)
        self._singles: dict[tuple[Shape, int], Stage] = {}
        self._weighted: dict[tuple[int, Shape, int], list[Weights]] = {}

    def written(self, total: Sum) -> sp.Expr:
        result = tidy(total, self._writer, self._cov, self._means).xreplace(self._values)
        # Numbers merge once they are multiplied out.
        short = self._values and len(total) <= _FEW_TERMS and result.is_number
        return min(sp.expand_mul(result), result, key=size) if short else result

    def written_less(self, total: Sum, first: Sum, second: Sum) -> sp.Expr:
        """The product of the means is multiplied out only where its terms merge with the rest."""
        sizes = len(first), len(second)
        if prod(sizes) <= 4 * len(total) + 4:
            merged = total.less_product(first, second)
            if len(merged) <= len(total) + sum(sizes):
                return self.written(merged)
        return self.written(total) - self.written(first) * self.written(second)

    def _weights(self, poly: Polynomial, scale: int = 1) -> Weights:
        return {n: self._field(weight) * scale for n, weight in poly.items()}

    def joint(self, f: Form, g: Form) -> Sum:
        self._field.spend(_STAGE_WORK * len(f) * len(g))
        total = Sum(self._field)
        for first, p, scale in _one_of_each_conjugate(f):
            for second, q in g.items():
                stage = Stage.of(self._writer, (first, second), self._law)
                left, right = self._weights(p, scale), self._weights(q)
                if max(p) + max(q) > _MOST_EXPANDED_DEGREE and not (first.gate or second.gate):
                    self._add_factored(total, stage, left, right)
                else:
                    pairs = {(m, n): u * v for m, u in left.items() for n, v in right.items()}
                    self._add_expanded(total, stage, pairs, (first, second))
        return total

    def derivative(self, f: Form, k: int, side: int = 0) -> Sum:
        """By Stein's rule, E f^(k)(X) is the mean of f times a Hermite polynomial."""
        total = Sum(self._field)
        for shape, poly, scale in _one_of_each_conjugate(f):
            shapes = (PLAIN, shape) if side else (shape, PLAIN)
            if (shape, side) not in self._singles:
                self._singles[shape, side] = Stage.of(self._writer, shapes, self._law)
            rows = self._weighted.setdefault((id(f), shape, side), [{}, self._weights(poly, scale)])
            while len(rows) < k + 2:
                rows.append(self._next_hermite(rows[-1], rows[-2], len(rows) - 2, side))
            pairs = {(0, n) if side else (n, 0): weight for n, weight in rows[k + 1].items()}
            self._add_expanded(total, self._singles[shape, side], pairs, shapes)
        return total

    def _next_hermite(self, row: Weights, below: Weights, k: int, side: int) -> Weights:
        zero, mean, precision = (
            self._field.zero,
            self._law.mean[side],
            self._law.var[side].inverse(),
        )
        weights = (
            (
                n,
                (row.get(n - 1, zero) - row.get(n, zero) * mean - below.get(n, zero) * k)
                * precision,
            )
            for n in range(max(row) + 2)
        )
        return {n: weight for n, weight in weights if weight}

    def _add_expanded(
        self,
        total: Sum,
        root: Stage,
        pairs: dict[tuple[int, int], Ratio],
        shapes: tuple[Shape, Shape],
    ) -> None:
        weights: dict[Stage, Ratio] = {}
        for powers, weight in sorted(pairs.items(), key=lambda pair: pair[0]):
            for stage, value in root.moment(powers).items():
                weights[stage] = weights.get(stage, self._field.zero) + weight * value
        for stage, weight in weights.items():
            if weight:
                factor, phase, orthant = stage.base
                turned = _complex_product(orthant, self._turn(phase, shapes))
                for part, rest in zip(weight.parts(), (turned[0], -turned[1])):
                    for piece in sp.Add.make_args(rest) if part and rest != 0 else ():
                        total.add(factor.times(Product(part, self._field.zero, rest=piece)))

    def _turn(self, phase: Ratio, shapes: tuple[Shape, Shape] | None = None) -> Complex:
        """exp(I phase). Two plain waves keep a phase each, as their means do."""
        if not phase:
            return sp.S.One, sp.S.Zero
        phases = [phase]
        if shapes and all(not s.gate and s.a == 0 and split_complex(s.b)[0] == 0 for s in shapes):
            own = [
                self._field(s.c) + self._field(s.b) * mean
                for s, mean in zip(shapes, self._law.mean)
            ]
            phases = [value.parts()[1] for value in own]
        angles = [self._writer.ratio(value) for value in phases] + [sp.S.Zero]
        return _complex_product(*((sp.cos(angle), sp.sin(angle)) for angle in angles[:2]))

    def _add_factored(self, total: Sum, stage: Stage, p: Weights, q: Weights) -> None:
        """Under the tilted law, Mehler's series for two polynomials is a finite sum."""
        law, write = stage.tilted, self._writer.ratio
        count = min(max(p), max(q)) + 1
        left, right = (
            self._smoothed(w, law.mean[i], law.var[i], count) for i, w in enumerate((p, q))
        )
        steps = [write(law.cov) ** k / factorial(k) for k in range(count)]
        real = sp.Add(*(s * a[0] * b[0] - s * a[1] * b[1] for s, a, b in zip(steps, left, right)))
        imaginary = sp.Add(
            *(s * a[0] * b[1] + s * a[1] * b[0] for s, a, b in zip(steps, left, right))
        )
        factor, phase, _ = stage.base
        cosine, sine = self._turn(phase)
        for weight, wave in ((real, cosine), (imaginary, -sine)):
            if weight != 0 and wave != 0:
                total.add(factor._replace(rest=factor.rest * wave * weight))

    def _smoothed(self, poly: Weights, mean: Ratio, var: Ratio, count: int) -> list[Complex]:
        """The mean of each derivative of a polynomial, with the law's entries left unexpanded."""
        write = self._writer.ratio
        (real, imaginary), spread = map(write, mean.parts()), write(var)
        weights = {n: tuple(map(write, weight.parts())) for n, weight in poly.items()}
        rows = []
        spans = [(n - k) // 2 + 1 for n in weights for k in range(min(count, n + 1))]
        self._field.spend(
            SYMPY_WORK * sum(s * s if real != 0 and imaginary != 0 else s for s in spans)
        )
        for k in range(count):
            parts: tuple[list[sp.Expr], list[sp.Expr]] = ([], [])
            for n, weight in weights.items():
                for pairs in range((n - k) // 2 + 1):
                    m = n - k - 2 * pairs
                    ways = factorial(n) // (factorial(m) * factorial(pairs) * 2**pairs)
                    for j in range(m + 1) if real != 0 and imaginary != 0 else [m * (real == 0)]:
                        value = sp.Mul(
                            ways * comb(m, j), spread**pairs, real ** (m - j), imaginary**j
                        )
                        for turns, part in enumerate(weight, j):
                            parts[turns % 2].append((-1) ** (turns // 2) * part * value)
            rows.append((sp.Add(*parts[0]), sp.Add(*parts[1])))
        return rows


def _complex_product(u: Complex, v: Complex) -> Complex:
    def spread(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return sp.Add(*(p * q for p in sp.Add.make_args(a) for q in sp.Add.make_args(b)))

    if v == (1, 0):
        return u
    return spread(u[0], v[0]) - spread(u[1], v[1]), spread(u[0], v[1]) + spread(u[1], v[0])


def _one_of_each_conjugate(form: Form) -> Iterator[tuple[Shape, Polynomial, int]]:
    """The result is real, so a term stands for its conjugate too, at twice the weight."""
    for shape, poly in form.items():
        frequency = split_complex(shape.b)[1]
        if not frequency.could_extract_minus_sign():
            yield shape, poly, 1 if frequency == 0 else 2
