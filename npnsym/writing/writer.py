"""The writer: a formula in the abbreviations that its parts call for, rearranged to be short.

Each expression is taken apart into monomials, with a covariance as its correlation times both
deviations. They are put together again with their common scale in front. Only structure is used,
so any expression may be given, and its value never changes.
"""

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from itertools import combinations, permutations

import sympy as sp

from npnsym.display.printer import is_negative, ordered_terms
from npnsym.special.normal import NormalCDF
from npnsym.symbolic.algebra.writing import Monomial, collect, size
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.writing import terms as flat
from npnsym.writing.abbreviations import Abbreviations, index_of
from npnsym.writing.notation import Bell, Mirrored, Notation
from npnsym.writing.survey import (
    JOINT_CDFS,
    Survey,
    in_plain_functions,
    is_opaque,
    limits_and_correlations,
    unsigned,
)
from npnsym.writing.terms import ONE, Terms, atom

_HALF = sp.S.Half
_WORTH_A_NAME = 3  # operations
_WORTH_MIRRORING = 7
_MOST_EXPANDED = 60  # operations in a polynomial
_ROOT_OF_TWO_PI = Monomial(sp.S.One, {sp.Integer(2): _HALF, sp.pi: _HALF})
_LETTERS = "habcdegpq"


class Writer:
    """The `results` decide the style. It also serves the `others`, which lead up to them."""

    def __init__(self, results: Sequence[sp.Basic], others: Sequence[sp.Basic] = ()) -> None:
        main = Survey(map(in_plain_functions, results))
        self._survey = Survey(map(in_plain_functions, [*results, *others])) if others else main
        self.abbreviations = Abbreviations(sp.Tuple(*results, *others).atoms(sp.Symbol))
        self._terms, self._call = cache(self._terms_of), cache(self._call_of)
        self._has_both_cdfs = main.has(sp.erf, sp.erfc) and main.has(NormalCDF, *JOINT_CDFS)
        self._names: dict[sp.Expr, sp.Symbol] = {}
        self._scale: tuple[sp.Symbol, list[sp.Expr]] | None = None
        self._angle: tuple[sp.Expr, sp.Symbol] | None = None
        self._thresholds: dict[sp.Symbol, Terms] = {}
        self._deviations: dict[sp.Expr, sp.Symbol] = {}
        self._rhos: dict[sp.Symbol, sp.Symbol] = {}
        self._name_pairs(deviations=main.has(NormalCDF, *JOINT_CDFS))
        self._name_variances(main)
        self._name_correlations(main)
        self._name_thresholds()

    def written(self, expr: sp.Basic) -> sp.Basic:
        is_polynomial = not any(not n.exp.is_Integer or n.exp < 0 for n in expr.atoms(sp.Pow))
        if is_polynomial and not expr.has(sp.Function, Notation):
            return expr
        return self._written(in_plain_functions(expr), mirror=True)

    # What gets a name.

    def _name_pairs(self, deviations: bool) -> None:
        named, pairs = self.abbreviations.named, self._survey.pairs
        for var in dict.fromkeys(v for pair in pairs.values() for v in pair.variances):
            if deviations:
                letters = (f"{letter}_{index_of(var)}" for letter in ("sigma", "s"))
                self._deviations[var] = named(sp.sqrt(var), "deviation", *letters, positive=True)
        for cov, (_, variances) in sorted(pairs.items(), key=lambda item: item[0].name):
            roots = sp.Mul(*(self._deviations.get(var, sp.sqrt(var)) for var in variances))
            letter = "rho" if len(pairs) == 1 else f"rho_{''.join(map(index_of, variances))}"
            self._rhos[cov] = named(cov / roots, "correlation", letter, "r")

    def _name_variances(self, main: Survey) -> None:
        """A product of two that scales the one correlation, and any that recurs under a root."""
        survey, named = self._survey, self.abbreviations.named
        if len(main.correlations) == 1:
            powers = next(iter(main.correlations)).as_powers_dict().items()
            both = [base for base, n in powers if base.is_Add and n == -_HALF]
            if len(both) == 2 and min(main.parts[base] for base in both) > 1:
                self._scale = named(sp.Mul(*both), "squared scale", "S", positive=True), both
        recurring = [
            total
            for total in sorted(survey.radicands, key=size)
            if survey.parts[total] > 1
            and size(total) >= _WORTH_A_NAME
            and not self._is_transcendental(total)
        ]
        values = {total: self._sum(self._terms(total)) for total in recurring}
        self._terms.cache_clear()
        values = {t: v for t, v in values.items() if size(self._factor(t, _HALF)[1]) >= _WORTH_A_NAME + t.has(*self._rhos) * _is_determinant(t)}
        kinds = {total: _is_determinant(total) for total in values}
        for total, value in values.items():
            letter, meaning = ("Delta", "determinant") if kinds[total] else ("v", "variance")
            is_only = list(kinds.values()).count(kinds[total]) == 1
            letter = letter if is_only else self.abbreviations.numbered(letter)
            self._names[total] = named(value, meaning, letter, positive=True)
        self._terms.cache_clear()

    def _name_correlations(self, main: Survey) -> None:
        named = self.abbreviations.named
        if len(self._survey.correlations) == 1 and main.has(sp.acos) and not main.has(NormalCDF, *JOINT_CDFS):
            (raw,) = self._survey.correlations
            cosine = self._plainly(raw)
            self._angle = cosine, named(sp.acos(cosine), "angle", "theta", "vartheta")
            self._terms.cache_clear()
            return
        values = {raw: self._plainly(raw) for raw in self._survey.correlations}
        partials = self._partial_correlations()
        others = [
            raw
            for raw, value in values.items()
            if size(value) >= _WORTH_A_NAME and (self._survey.correlations[raw] > 1 or len(values) > 2)
        ]
        for raw in others:
            sign, value = unsigned(values[raw])
            if known := next(((s, n) for s in (1, -1) if (n := partials.get(_key(s * value)))), None):
                symbol = known[0] * named(known[0] * value, "partial correlation", known[1])
            else:
                letter = "r" if len(others) == 1 else self.abbreviations.numbered("r")
                symbol = named(value, "correlation", letter)
            self._names[raw] = sign * symbol

    def _partial_correlations(self) -> dict[sp.Expr, str]:
        rho = {frozenset(p.variances): self._rhos[cov] for cov, p in self._survey.pairs.items()}
        found = {}
        for a, b, c in permutations(sorted({v for key in rho for v in key}, key=str), 3):
            ab, ac, bc = (rho.get(frozenset(key)) for key in ((a, b), (a, c), (b, c)))
            if ab and ac and bc and a.name < b.name:
                value = (ab - ac * bc) / sp.sqrt(1 - ac**2) / sp.sqrt(1 - bc**2)
                found[_key(value)] = f"rho_{index_of(a)}{index_of(b)},{index_of(c)}"
        return found

    def _name_thresholds(self) -> None:
        """A threshold is the part of a limit that stands over one deviation."""
        found: list[Terms] = []
        uses: list[int] = []
        for limit, count in self._survey.limits.items():
            for below, group in _by_denominator(self._expanded(limit)).items():
                place = next((k for k, own in enumerate(found) if _multiple(group, own)), None)
                if place is not None:
                    uses[place] += count
                elif len(below) == 1 and not flat.as_expr(group).has(Notation, *self._rhos.values()):
                    found.append(flat.scaled(group, -1) if is_negative(ordered_terms(flat.as_expr(group))[0]) else group)
                    uses.append(count)
        kept = [own for own, count in zip(found, uses) if count > 1 or self._has_bell(own)]
        values = [self._sum(own) for own in kept]
        sides = list(map(self.abbreviations.side, values))
        for own, value, side in sorted(zip(kept, values, sides), key=lambda row: str(row[1])):
            if not side:
                letters = ["h" if len(kept) == 1 else self.abbreviations.numbered("h")]
            else:
                choices = _LETTERS[:1] if sides.count(side) == 1 else _LETTERS[1:]
                letters = [f"{letter}_{side}" for letter in choices]
            self._thresholds[self.abbreviations.named(value, "standardised threshold", *letters)] = own

    def _has_bell(self, threshold: Terms) -> bool:
        exponents = (part.args[0] for part in self._survey.parts if isinstance(part, sp.exp))
        return any(_less_square(self._expanded(e), threshold) is not None for e in exponents)

    # Taking apart.

    def _is_transcendental(self, total: sp.Expr) -> bool:
        roots = (power for power in total.atoms(sp.Pow) if not power.exp.is_Integer)
        return total.has(sp.Function, Notation, Moment) or any(
            power.base.is_Add or power.base.is_number for power in roots
        ) or any(power.exp.is_negative and power.base.is_Add for power in total.atoms(sp.Pow))

    def _terms_of(self, expr: sp.Expr) -> Terms:
        """A product is multiplied out over one sum of functions, but never over two."""
        if expr.is_Rational:
            return flat.scaled([ONE], expr) if expr else []
        if expr.is_Add:
            return flat.merged(term for part in expr.args for term in self._terms(part))
        if expr in self._rhos:
            roots = dict.fromkeys(self._survey.pairs[expr].variances, _HALF)
            return [Monomial(sp.S.One, {self._rhos[expr]: sp.S.One, **roots})]
        if expr.is_Mul and len(powers := [f for f in expr.args if isinstance(f, sp.exp)]) > 1:
            whole = sp.exp(sp.Add(*(power.args[0] for power in powers)))
            return self._terms(sp.Mul(whole, *(f for f in expr.args if f not in powers)))
        if expr.is_Mul:
            sums = [f for f in expr.args if f.is_Add and self._is_transcendental(f)]
            spread = sums if len(sums) == 1 else []
            parts = (self._terms(f) if f in spread or not f.is_Add else self._power(f, sp.S.One) for f in expr.args)
            return reduce(flat.product, parts)
        if expr.is_Pow and expr.exp.is_Rational:
            return self._power(*expr.args)
        return atom(expr) if expr.is_Atom or expr.is_Pow or is_opaque(expr) else self._call(expr)

    def _power(self, base: sp.Expr, n: sp.Rational) -> Terms:
        if base in self._names:
            return atom(self._names[base], n)
        if not base.is_Add and not n.is_Integer:
            return [ONE.times(atom(base if base.is_Atom else self._plainly(base), n)[0])]
        scale, rest = self._factor(base, n)
        powers = {own: power * n for own, power in scale.powers.items()}
        if self._angle and rest == 1 - self._angle[0] ** 2:
            powers[sp.sin(self._angle[1])] = 2 * n
        elif rest != 1:
            powers[rest] = powers.get(rest, 0) + n
        return [ONE.times(Monomial(scale.number**n, powers))]

    def _factor(self, base: sp.Expr, n: sp.Rational) -> tuple[Monomial, sp.Expr]:
        """As a monomial that may be raised to the power n, times the rest."""
        is_scaled = base.has(*self._rhos) and size(base) < _MOST_EXPANDED and not base.has(*self._names)
        terms = self._terms(base)
        if is_scaled and not self._is_transcendental(base):
            expanded = self._expanded(base)
            terms = expanded if expanded and len(flat.common_factor(expanded)) > len(flat.common_factor(terms)) else terms
        if not terms:
            return ONE, sp.S.Zero
        if len(terms) == 1 and n.is_Integer:
            return terms[0], sp.S.One
        shared = {b: k for b, k in flat.common_factor(terms).items() if n.is_Integer or b.is_positive}
        scale = Monomial(sp.S.One, shared)
        rest = self._sum(flat.product([flat.inverse(scale)], terms))
        is_reversed = any(rest == rho**2 - 1 for rho in self._rhos.values())
        if n.is_Integer and rest.is_Add and (is_reversed or all(map(is_negative, rest.args))):
            return scale._replace(number=sp.S.NegativeOne), -rest
        return scale, rest

    def _expanded(self, expr: sp.Expr) -> Terms:
        """With every polynomial above the line multiplied out."""
        if expr in self._names or size(expr) > 4 * _MOST_EXPANDED:
            return self._power(expr, sp.S.One)
        if expr.is_Add:
            return flat.merged(term for part in expr.args for term in self._expanded(part))
        if expr.is_Mul or (expr.is_Pow and expr.exp == 2):
            factors = expr.args if expr.is_Mul else [expr.base] * 2
            return reduce(flat.product, map(self._expanded, factors))
        return self._terms(expr)

    def _call_of(self, call: sp.Expr) -> Terms:
        if isinstance(call, sp.exp):
            return self._exponential(call.args[0])
        if isinstance(call, sp.erf | sp.erfc) and self._has_both_cdfs:
            cdf = NormalCDF(-sp.sqrt(2) * call.args[0])
            return self._terms(2 * cdf if isinstance(call, sp.erfc) else 1 - 2 * cdf)
        if isinstance(call, sp.asin | sp.acos) and self._angle and call.free_symbols:
            sign, _ = unsigned(call.args[0])
            sine = sign * (sp.pi / 2 - self._angle[1])
            return self._terms(sine if isinstance(call, sp.asin) else sp.pi / 2 - sine)
        limits, correlations = limits_and_correlations(call)

        def argument(value: sp.Basic) -> sp.Basic:
            if value in correlations and unsigned(value)[1] in self._names:
                return unsigned(value)[0] * self._names[unsigned(value)[1]]
            return self._limit(value) if value in limits else self._written(value)

        if isinstance(call, sp.hyper):
            return atom(sp.hyper(call.ap, call.bq, self._written(call.argument)))
        if isinstance(call, sp.Piecewise):
            cases = ((self._written(value, True), condition) for value, condition in call.args)
            return atom(sp.Piecewise(*cases, evaluate=False))
        arguments = tuple(map(argument, call.args))
        rebuilt = call if arguments == call.args else call.func(*arguments)
        sign, rebuilt = rebuilt.as_coeff_Mul(rational=True)
        return flat.scaled(atom(rebuilt), sign)

    def _limit(self, limit: sp.Expr) -> sp.Expr:
        terms: Terms = []
        for group in _by_denominator(self._expanded(limit)).values():
            named = (
                [q.times(atom(symbol)[0])]
                for symbol, own in self._thresholds.items()
                if (q := _multiple(group, own))
            )
            terms += next(named, group)
        return min(self._sum(terms), self._plainly(limit), key=size)

    def _exponential(self, exponent: sp.Expr) -> Terms:
        """The square of a threshold in it makes a normal density."""
        left, bells = self._expanded(exponent) if self._thresholds else [], [ONE]
        for pair in combinations(self._thresholds.values(), 2) if len(left) < 8 else ():
            apart = flat.scaled(flat.merged(t for h in pair for t in flat.product(h, h)), -_HALF)
            if _denominators(apart) == _denominators(left) and len(_by_denominator(left)) == 1:
                left = apart if sp.cancel(flat.as_expr(left) - flat.as_expr(apart)) == 0 else left
        for symbol, threshold in self._thresholds.items():
            if (fewer := _less_square(left, threshold)) is not None:
                left, bells = fewer, flat.product(bells, [_ROOT_OF_TWO_PI.times(atom(Bell(symbol))[0])])
        value = self._plainly(exponent) if bells == [ONE] else self._sum(left)
        return flat.product(bells, atom(sp.exp(value, evaluate=False))) if value != 0 else bells

    # Putting together.

    def _plainly(self, expr: sp.Expr) -> sp.Expr:
        return self._sum(self._terms(expr))

    def _written(self, expr: sp.Basic, mirror: bool = False) -> sp.Basic:
        if not isinstance(expr, sp.Expr) or expr.is_Atom:
            return expr
        terms = self._terms(expr)
        is_linear = any(getattr(base, "is_call", False) for term in terms for base in term.powers)
        value = self._sum(terms, mirror and not is_linear, drawn_out=not is_linear)
        if mirror and self._angle and self._angle[0].is_Symbol:
            return value.xreplace({self._angle[0]: sp.cos(self._angle[1])})
        return value

    def _sum(self, terms: Terms, mirror: bool = False, drawn_out: bool = True) -> sp.Expr:
        terms = self._with_supplements(terms) if self._angle else terms
        shared = flat.common_factor(terms) if len(terms) > 1 and drawn_out else {}
        kept = {c for c, pair in self._survey.pairs.items() if set(pair.variances) <= set(shared)}
        terms = flat.merged(self._finished(term, kept) for term in terms)
        if not drawn_out:
            return flat.as_expr(terms)
        return collect(self._mirrored(terms) if mirror else terms, 1)

    def _finished(self, term: Monomial, kept: set[sp.Symbol]) -> Monomial:
        """A correlation times both deviations is a covariance again, unless it is to be `kept`."""
        powers = dict(term.powers)
        for cov, rho in self._rhos.items():
            variances, n = self._survey.pairs[cov].variances, powers.get(rho, 0)
            left = {var: powers.get(var, 0) - n * _HALF for var in variances}
            if n > 0 and cov not in kept and all(k >= 0 and (2 * k).is_Integer for k in left.values()):
                powers |= {rho: 0, cov: n, **left}
        for var, deviation in self._deviations.items():
            if (twice := 2 * powers.get(var, sp.S.Zero)).is_odd:
                powers |= {var: 0, deviation: twice}
        if self._scale and len(both := {powers.get(base, 0) for base in self._scale[1]}) == 1:
            powers |= {**dict.fromkeys(self._scale[1], 0), self._scale[0]: powers.get(self._scale[0], 0) + both.pop()}
        return Monomial(term.number, {base: n for base, n in powers.items() if n})

    def _with_supplements(self, terms: Terms) -> Terms:
        """pi - theta, as one factor."""
        theta = self._angle[1] if self._angle else None
        for term in [term for term in terms if term.powers.get(theta) == 1]:
            partner = term.times(Monomial(sp.S.NegativeOne, {theta: -1, sp.pi: 1}))
            if partner in terms:
                whole = partner.times(Monomial(sp.S.One, {sp.pi: -1, sp.pi - theta: 1}))
                terms = [*(own for own in terms if own not in (term, partner)), whole]
        return terms

    def _mirrored(self, terms: Terms) -> Terms:
        exchange = self.abbreviations.exchange()
        exprs = {term.as_expr(): term for term in terms}
        images = {expr: expr.xreplace(exchange) for expr in exprs}
        paired = [expr for expr, image in images.items() if image != expr and image in exprs]
        first = [expr for expr in paired if _leaning(expr) > _leaning(images[expr])]
        if sum(map(size, first)) < _WORTH_MIRRORING or 2 * len(first) != len(paired):
            return terms
        shared = Monomial(sp.S.One, flat.common_factor(terms))
        if shared.as_expr().xreplace(exchange) != shared.as_expr():
            shared = ONE
        half = collect(flat.product([flat.inverse(shared)], [exprs[expr] for expr in first]), 1)
        both = shared.times(atom(Mirrored(half, half.xreplace(exchange)))[0])
        return [*(term for expr, term in exprs.items() if expr not in paired), both]


def _leaning(expr: sp.Expr) -> tuple[int, str]:
    """Of two mirror images, the one that is shown has more of i than of j."""
    text = sp.srepr(expr)
    ends = [text.count(f"{letter}'") - text.count("ij'") * (letter == "j") for letter in "ij"]
    return ends[0] - ends[1], text.translate(str.maketrans("ij", "ji"))


def _key(value: sp.Expr) -> sp.Expr:
    return sp.expand_mul(value)


def _is_determinant(total: sp.Expr) -> bool:
    """It takes away a square."""
    return any(is_negative(term) and term.has(sp.Pow) for term in total.args)


def _by_denominator(terms: Iterable[Monomial]) -> dict[frozenset, Terms]:
    groups: dict[frozenset, Terms] = {}
    for term in terms:
        below = frozenset(b for b, n in term.powers.items() if n < 0 and b.free_symbols)
        groups.setdefault(below, []).append(term)
    return groups


def _denominators(terms: Terms) -> frozenset:
    return frozenset().union(*_by_denominator(terms))


def _multiple(group: Terms, threshold: Terms) -> Monomial | None:
    """The factor, if it has nothing to do with the threshold."""
    q = flat.quotient(group, threshold)
    own = {base for term in threshold for base in term.powers if base.free_symbols}
    return q if q and not own & set(q.powers) else None


def _less_square(exponent: Terms, threshold: Terms) -> Terms | None:
    """The exponent less -h^2/2, where that shortens it."""
    square = flat.scaled(flat.product(threshold, threshold), _HALF)
    left = flat.merged(exponent + square)
    return left if len(left) <= len(exponent) - len(square) else None
