"""The paper's route: f's derivatives, F_k, G_kij, and the series in sigma_ij."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.problem import Problem
from npnsym.derivation import undefined
from npnsym.derivation.smoothed import HALF_VARIANCE, Side, is_entire, is_hypergeometric
from npnsym.derivation.step import Line, Reason
from npnsym.display.layout import inline
from npnsym.display.printer import bracketed, latex
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.quantity import Quantity
from npnsym.special.sums import fresh_index
from npnsym.symbolic.normal_form import normal_form, terms
from npnsym.symbolic.parts import Kind, only
from npnsym.symbolic.rules.patterns import Hermite, Pattern
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.symbols import sigma_ij, x
from npnsym.writing.notation import Named, Series, ShownSum, rounded
from npnsym.writing.survey import in_plain_functions

_HALF = sp.S.Half
_MOST_LISTED = 8
_FIRST_FEW = 3
_HIGHEST_RANK = 8


class _Run(NamedTuple):
    """The orders k, as the `index` goes from `first` to `last`."""

    k: sp.Expr
    index: sp.Symbol
    first: sp.Expr
    last: sp.Expr


class PaperRoute:
    """The lines that lead up to one quantity, which is shown as `label` and equals `value`."""

    def __init__(
        self,
        problem: Problem,
        names: Mapping[sp.Expr, str],
        quantity: Quantity,
        label: sp.Expr,
        value: sp.Expr,
    ) -> None:
        law, f, g = problem.gaussian, problem.f, problem.g
        self._law, self._quantity, self._label, self._value = law, quantity, label, value
        is_alike = f == g and law.mean_i == law.mean_j
        self.sides = [
            Side(names[own.expr], own, mean, "" if is_alike else f"^{place}")
            for own, mean, place in zip((f, g), law.means, "ij")
        ]
        self._distinct = self.sides[: 2 - is_alike]
        self._k, self._m, self._u = (fresh_index(c, f.expr, g.expr, *law) for c in "kmu")
        self._is_abstract = is_abstract(f.expr) or is_abstract(g.expr)
        self._is_entire = self._is_abstract or (is_entire(f) and is_entire(g))
        self._least = int(quantity is not Quantity.PRODUCT_MOMENT)
        self._degree = sp.Min(*(side.degree for side in self.sides))
        self._listed, self._runs = self._orders()

    def _orders(self) -> tuple[list[sp.Expr], list[_Run]]:
        """Those that are listed one by one, and the runs that have a formula. None gives a 0."""
        if self._quantity in (Quantity.EXPECTATION, Quantity.LAM):
            return [sp.Integer(self._quantity is Quantity.LAM)], []
        if self._is_abstract:
            return [], []
        is_bare = all(len(sp.Add.make_args(s.f.expr)) == 1 and s.mean == 0 for s in self.sides)
        if self._degree.is_Integer and (self._degree <= _MOST_LISTED or not is_bare):
            return list(self._nonzero(self._degree + 1)), []
        patterns = [side.rule(self._k) for side in self.sides]
        if not all(isinstance(p, Pattern) and not p.general.has(Moment) for p in patterns):
            return list(islice(self._nonzero(_HIGHEST_RANK), _FIRST_FEW)), []
        start = max(self._least, *(p.start for p in patterns if isinstance(p, Pattern)))
        k, m = self._k, self._m
        runs = [_Run(k, k, sp.Integer(start), self._degree)]
        if _alternates(self._product(k), k) and not _alternates(self._product(2 * m + 1), m):
            ends = [sp.floor((self._degree - odd) / 2) for odd in (0, 1)]
            runs = [_Run(2 * m + n, m, sp.Integer((start + 1 - n) // 2), ends[n]) for n in (0, 1)]
        return list(self._nonzero(start)), [run for run in runs if self._product(run.k) != 0]

    def _nonzero(self, stop: int) -> Iterator[sp.Expr]:
        orders = map(sp.Integer, range(self._least, stop))
        return (k for k in orders if all(side.rule(k).value != 0 for side in self.sides))

    def _smoothed(self, side: Side, k: sp.Expr) -> sp.Expr:
        """F_k at `HALF_VARIANCE`."""
        rule = side.rule(k)
        value = rule.general if isinstance(rule, Pattern) else rule.value
        if k.free_symbols and side.degree.is_Integer and side.degree > _MOST_LISTED:
            whole = sp.factorial(side.degree)
            value *= Named(f"{side.degree}!", whole) / whole
        return _tidied(value) if k.free_symbols else value

    def _product(self, k: sp.Expr, at: sp.Expr = HALF_VARIANCE) -> sp.Expr:
        """G_kij."""
        pairs = zip(self.sides, self._law[:2])
        factors = (
            self._smoothed(side, k).xreplace({HALF_VARIANCE: var * at}) for side, var in pairs
        )
        return _tidied(sp.expand_power_base(sp.Mul(*factors)))

    def _G(self, k: sp.Expr, at: sp.Expr) -> Named:
        index = latex(k, True) + ("" if k.is_Symbol else ",")
        places = "ij" if self._quantity.is_of_pair else "ii"
        value = sp.Mul(*(side.F(k, var * at) for side, var in zip(self.sides, self._law[:2])))
        return Named(f"G_{{{index}{places}}}{bracketed(latex(at, True))}", value)

    def lines(self) -> Iterator[Line]:
        if self._is_abstract:
            yield from undefined.lines(
                self.sides[0], self.sides[1], self._law, self._quantity.is_of_pair
            )
        elif self._is_entire:
            yield from self._derivatives()
        yield from self._smoothing()
        if self._quantity is Quantity.EXPECTATION:
            value = self.sides[0].F(sp.S.Zero, self._law.var_i / 2)
            yield Line(Reason("The mean", "It is the case $k = 0$."), self._label, value)
        elif self._quantity is Quantity.LAM:
            yield Line(Reason("The slope", "It is the case $k = 1$."), self._label, self.slope())
        else:
            yield from self._series()

    def slope(self) -> sp.Expr:
        return sp.Mul(*(side.F(sp.S.One, _HALF) for side in self.sides))

    def unit_variance(self, kappa: sp.Expr) -> sp.Expr:
        term = self.sides[0].F(self._k, _HALF) ** 2 / sp.factorial(self._k)
        return Series(term, self._k, sp.S.One, sp.oo, kappa)

    def taylor_series(self, f: sp.Expr) -> sp.Expr:
        side, k = next(side for side in self.sides if side.f.expr == f), self._k
        term = side.taylor(k) * (x - side.mean) ** k / sp.factorial(k)
        return Series(term, k, sp.S.Zero, sp.oo, f)

    @property
    def summing(self) -> str:
        """How the series comes to the result."""
        if not self._quantity.power > 1:
            return "Substitute from the steps above."
        if self._degree.is_finite:
            return "Add up the terms."
        if self._is_entire:
            forms = (normal_form(side.f.expr) or {} for side in self.sides)
            if any(any(n) for form in forms for kernel, n, _ in terms(form) if kernel.exponent):
                return "The exponential series and its derivatives sum it."
            return "The exponential series sums it."
        if all(is_hypergeometric(side.f) for side in self.sides):
            return (
                "Split the factorial into its even and its odd factors. The sum is then Gauss's "
                "hypergeometric series in the squared correlation."
            )
        return "Stein's lemma and the orthant probabilities give its sum."

    def _shown_orders(self, side: Side) -> list[sp.Expr]:
        """One formula for every k, if it is plain."""
        whole = self._smoothed(side, self._k) if self._runs else sp.S.Zero
        is_plain = self._runs and not whole.has(sp.Piecewise, sp.factorial, Hermite)
        return [
            *self._listed[:_MOST_LISTED],
            *([self._k] if is_plain else (r.k for r in self._runs)),
        ]

    def _from_start(self, k: sp.Expr) -> sp.Expr:
        """A formula that holds only from some order on is shown with its index moved that far."""
        if not k.free_symbols:
            return k
        start = max(getattr(side.rule(self._k), "start", 0) for side in self.sides)
        (index,) = k.free_symbols
        return k.subs(index, index + next(n for n in range(start + 1) if k.subs(index, n) >= start))

    def _derivatives(self) -> Iterator[Line]:
        for side in self._distinct:
            poly = only(Kind.POLYNOMIAL, side.f.expr)
            if poly is not None or not side.degree.is_finite:
                rule = side.rule(self._k)
                start = max(poly, default=0) + 1 if poly is not None else getattr(rule, "start", 0)
                listed = (sp.Integer(n) for n in range(min(self._least, *self._listed, 1), start))
                rows = [(k, side.rule(k).value.xreplace({HALF_VARIANCE: 0})) for k in listed]
                if poly is None:
                    k = self._k + start
                    rows.append((k, self._smoothed(side, k).xreplace({HALF_VARIANCE: 0})))
                else:
                    rows = [row for row in rows if row[1] != 0]
            elif side.mean == 0 and only(Kind.MONOMIAL, side.f.expr).offset == 0:
                weight, slope, _, n = only(Kind.MONOMIAL, side.f.expr)
                rows = [(n, weight * slope**n * sp.factorial(n))]
            else:
                rows = []
            words = f"Differentiate ${side.letter}$ at {inline(side.mean)}."
            words += " Those of other positive orders vanish." if side.degree.is_finite else ""
            reason = Reason("Derivatives", words)
            yield from (Line(reason, side.taylor(k), value) for k, value in rows)

    def _smoothing(self) -> Iterator[Line]:
        k, u = self._k, self._u
        for side in self._distinct:
            name, centre = f"F{side.mark}_{{{latex(k)}}}(x)", inline(side.mean)
            words = (
                f"${name}$ is the mean of ${side.letter}^{{({latex(k)})}}$ under a normal law "
                f"with mean {centre} and variance $2x$"
            )
            if self._is_entire:
                words += ". Taylor's series and Isserlis' theorem give it as a sum."
            else:
                words += ", with jumps included."
                words += " Integration by parts moves the derivatives onto the density."
                if is_hypergeometric(side.f):
                    words += " Euler's integral gives the first, and then $F_{k+2} = F_k'$."
                elif not self._is_numerical:
                    words += " Stein's lemma then gives each in closed form."
            orders = [] if self._is_numerical else self._shown_orders(side)
            if more := self._listed[_MOST_LISTED:]:
                words += f" Another {len(more)} orders go the same way."
            reason = Reason("Smoothed derivatives", words)
            if self._is_entire:
                term = side.taylor(2 * u + k) * x**u / sp.factorial(u)
                yield Line(reason, side.F(k, x), Series(term, u, sp.S.Zero, sp.oo, side.F(k, x)))
            else:
                yield Line(reason, side.F(k, x), self._integral(side))
            for order in (self._from_start(order) for order in orders):
                value = self._smoothed(side, order).xreplace({HALF_VARIANCE: x})
                yield Line(reason, side.F(order, x), value)

    @property
    def _is_numerical(self) -> bool:
        return any(side.rule(k).value.has(Moment) for side in self.sides for k in self._listed)

    def _integral(self, side: Side) -> sp.Expr:
        z = sp.Dummy("Z", real=True)
        point = side.mean + sp.sqrt(2 * x) * z
        k = latex(self._k)
        inside = rf"\operatorname{{He}}_{{{k}}}(Z)\, {side.letter}{bracketed(latex(point, True))}"
        label = rf"(2 x)^{{-{k}/2}}\, \mathbb{{E}}\left[{inside}\right]"
        return Named(label, side.F(self._k, x))

    def _series(self) -> Iterator[Line]:
        k, cov = self._k, self._law.cov
        reason = Reason("Products", "Each term of the series needs one factor for each variable.")
        if self._runs and self._runs[0].k != k and len(self._runs) == 1:
            past = " past those listed" if self._listed else ""
            order = inline(self._from_start(self._runs[0].k))
            reason = reason.plus(f"Only the orders {order} remain{past}.")
        yield Line(reason, self._G(k, x), self._G(k, x).meaning())
        is_whole = bool(self._runs) or (self._degree.is_Integer and not self._is_numerical)
        orders = [*self._listed[:_MOST_LISTED], *(self._from_start(run.k) for run in self._runs)]
        for order in orders if is_whole else ():
            yield Line(reason, self._G(order, x), self._product(order).xreplace({HALF_VARIANCE: x}))
        reason = Reason("The series", "Mehler's formula expands it in powers of the covariance.")
        term = self._G(k, _HALF) * cov**k / sp.factorial(k)
        yield Line(
            reason,
            self._label,
            _sum(term, _Run(k, k, sp.Integer(self._least), self._degree), self._label),
        )
        if self._runs:
            listed = sp.Add(*map(self._term, self._listed))
            yield Line(reason, self._label, listed + self._explicit(self._value - listed))
        elif self._is_numerical:
            yield from self._coefficients()

    def _term(self, k: sp.Expr) -> sp.Expr:
        return _tidied(self._product(k, _HALF) * self._law.cov**k / sp.factorial(k))

    def _explicit(self, total: sp.Expr) -> sp.Expr:
        """The sums over the runs, with what is free of the index in front."""
        runs = self._runs
        if len(runs) == 2 and runs[0].last == sp.oo:
            first = min(run.first for run in runs)
            term = sp.Add(*(self._term(run.k + 2 * (run.first - first)) for run in runs))
            parts = [(sp.factor_terms(term, fraction=False), runs[0]._replace(first=first))]
        else:
            parts = [(self._term(run.k), run) for run in runs]
        split = ((*_without_index(term, run.index), run) for term, run in parts)
        return sp.Add(*(scale * _sum(term, run, total / scale) for scale, term, run in split))

    def _coefficients(self) -> Iterator[Line]:
        law = self._law
        is_given = not sp.Tuple(law.var_i, law.var_j).free_symbols
        variances = law[:2] if is_given else (sp.S.One,) * 2
        where = "these" if is_given else "unit"
        rows = []
        for k in self._listed:
            factors = [side.F(k, var / 2) for side, var in zip(self.sides, variances)]
            if not (coefficient := sp.Mul(*factors) / sp.factorial(k)).free_symbols:
                rows.append((k, coefficient, rounded(coefficient)))
        terms = (
            rf"$+ {latex(number)}\, {latex(sigma_ij**k) if k else ''}$" for k, _, number in rows
        )
        series = " ".join(terms).replace("+ -", "- ").replace("$+ ", "$", 1)
        words = rf"By quadrature, at {where} variances the series is {series} $+ \cdots$."
        yield from (Line(Reason("Its coefficients", words), *sides) for _, *sides in rows)


def _sum(term: sp.Expr, run: _Run, total: sp.Expr) -> sp.Expr:
    limits = run.index, run.first, run.last
    return Series(term, *limits, total) if run.last == sp.oo else ShownSum(term, *limits)


def _without_index(term: sp.Expr, index: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """The factor that is free of the index, and the rest."""
    free, rest = term.as_independent(index, as_Add=False)
    kept: list[sp.Expr] = []
    for factor in sp.Mul.make_args(rest):
        base, power = factor.as_base_exp()
        fixed, moving = power.as_independent(index, as_Add=True)
        is_split = (
            factor.is_Pow and base.is_positive and not base.has(index) and not fixed.is_Integer
        )
        free, kept = (
            (free * base**fixed, [*kept, base**moving]) if is_split else (free, [*kept, factor])
        )
    return free, sp.Mul(*kept)


def _alternates(expr: sp.Expr, k: sp.Symbol) -> bool:
    """Whether the parity of k shows in it."""
    inside = [total for total in expr.atoms(sp.Add) if total.has(sp.Pow)]
    signs = (power for power in sp.Tuple(*inside).atoms(sp.Pow) if power.base.is_negative)
    return any(part.has(k) for part in (*expr.atoms(sp.sin, sp.cos, sp.Mod), *signs))


def _tidied(expr: sp.Expr) -> sp.Expr:
    """With signs drawn out of powers, and like powers joined."""
    expr = expr.replace(sp.sin, lambda u: sp.sin(sp.expand(u))).replace(
        sp.cos, lambda u: sp.cos(sp.expand(u))
    )
    return in_plain_functions(sp.factor_terms(in_plain_functions(expr), fraction=False))
