"""Which parts of a formula get a name: its correlations, variances and standardised thresholds."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations

import sympy as sp

from npnsym.display.printer import is_negative, ordered_terms
from npnsym.special.normal import NormalCDF
from npnsym.symbolic.algebra.writing import size
from npnsym.writing import terms as flat
from npnsym.writing.abbreviations import Abbreviations, index_of
from npnsym.writing.notation import Notation
from npnsym.writing.rewriting import Angle, Rewriter, Scale
from npnsym.writing.survey import (
    JOINT_CDFS,
    Survey,
    in_plain_functions,
    unsigned,
)
from npnsym.writing.terms import Terms

_HALF = sp.S.Half
_WORTH_A_NAME = 3  # operations
_LETTERS = "habcdegpq"


class Writer(Rewriter):
    """The `results` decide the style. It also serves the `others`, which lead up to them."""

    def __init__(self, results: Sequence[sp.Basic], others: Sequence[sp.Basic] = ()) -> None:
        main = Survey(map(in_plain_functions, results))
        self._survey = Survey(map(in_plain_functions, [*results, *others])) if others else main
        taken, has_cdf = (
            sp.Tuple(*results, *others).atoms(sp.Symbol),
            main.has(NormalCDF, *JOINT_CDFS),
        )
        super().__init__(Abbreviations(taken), self._survey.pairs, has_cdf)
        self._name_pairs(deviations=has_cdf)
        self._name_variances(main)
        self._name_correlations(main)
        self._name_thresholds()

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
                self._scale = Scale(named(sp.Mul(*both), "squared scale", "S", positive=True), both)
        recurring = [
            own for own in sorted(survey.radicands, key=size) if self._is_worth_a_name(own)
        ]
        values = {total: self._plainly(total) for total in recurring}
        kinds = Counter(map(_is_determinant, recurring))
        for total, value in values.items():
            letter, meaning = (
                ("Delta", "determinant") if _is_determinant(total) else ("v", "variance")
            )
            letter = (
                letter
                if kinds[_is_determinant(total)] == 1
                else self.abbreviations.numbered(letter)
            )
            self._names[total] = named(value, meaning, letter, positive=True)
        self._terms.cache_clear()

    def _is_worth_a_name(self, radicand: sp.Expr) -> bool:
        """1 - rho^2 is not."""
        if self._survey.parts[radicand] < 2 or self._is_transcendental(radicand):
            return False
        least = _WORTH_A_NAME + (radicand.has(*self._rhos) and _is_determinant(radicand))
        return size(self._factor(radicand, _HALF)[1]) >= least

    def _name_correlations(self, main: Survey) -> None:
        named = self.abbreviations.named
        if (
            len(self._survey.correlations) == 1
            and main.has(sp.acos)
            and not main.has(NormalCDF, *JOINT_CDFS)
        ):
            (raw,) = self._survey.correlations
            cosine = self._plainly(raw)
            self._angle = Angle(named(sp.acos(cosine), "angle", "theta", "vartheta"), cosine)
            self._terms.cache_clear()
            return
        values = {raw: self._plainly(raw) for raw in self._survey.correlations}
        partials = self._partial_correlations()
        others = [
            raw
            for raw, value in values.items()
            if size(value) >= _WORTH_A_NAME
            and (self._survey.correlations[raw] > 1 or len(values) > 2)
        ]
        for raw in others:
            sign, value = unsigned(values[raw])
            if known := next(
                ((s, n) for s in (1, -1) if (n := partials.get(_key(s * value)))), None
            ):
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
            for below, group in flat.by_denominator(self._expanded(limit)).items():
                place = next((k for k, own in enumerate(found) if flat.multiple(group, own)), None)
                if place is not None:
                    uses[place] += count
                elif len(below) == 1 and not flat.as_expr(group).has(
                    Notation, *self._rhos.values()
                ):
                    is_turned = is_negative(ordered_terms(flat.as_expr(group))[0])
                    found.append(flat.scaled(group, -1) if is_turned else group)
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
            self._thresholds[
                self.abbreviations.named(value, "standardised threshold", *letters)
            ] = own

    def _has_bell(self, threshold: Terms) -> bool:
        exponents = (part.args[0] for part in self._survey.parts if isinstance(part, sp.exp))
        return any(flat.less_square(self._expanded(e), threshold) is not None for e in exponents)


def _key(value: sp.Expr) -> sp.Expr:
    return sp.expand_mul(value)


def _is_determinant(total: sp.Expr) -> bool:
    """It takes away a square, or takes something from 1."""
    has_number = any(term.is_Number for term in total.args)
    return any(is_negative(term) and (has_number or term.has(sp.Pow)) for term in total.args)
