"""The derivation of a mean in several variables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from npnsym.analysis.joint import dependent_variables
from npnsym.analysis.transform import as_plain_function
from npnsym.derivation import ends, setting
from npnsym.derivation.by_rules import Narrator
from npnsym.derivation.letters import Letters
from npnsym.derivation.means import Mean
from npnsym.derivation.step import Line, Reason
from npnsym.derivation.worked import Derivation
from npnsym.inputs.laws import MultiNormal
from npnsym.locking import exclusive
from npnsym.symbolic import vector
from npnsym.symbolic.moments import formula
from npnsym.symbolic.rules.family import Terms
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.writing.notation import Named


class JointDerivation(Derivation):
    def __init__(self, law: MultiNormal, h: sp.Expr, callers: Mapping) -> None:
        self._law, self._functions, self._callers = law.seen_by(h), [as_plain_function(h)], callers
        self._h, self._rule = h, vector.rule_for(law, h)

    def __reduce__(self) -> tuple[Any, ...]:
        return JointDerivation, (self._law, self._h, self._callers)

    @cached_property
    @exclusive
    def value(self) -> sp.Expr:
        return formula(self._rule).xreplace(self._callers)

    @property
    def _conditions(self) -> Sequence[sp.Basic]:
        return self._rule.conditions

    def _lines(self) -> Iterator[Line]:
        law, rule = self._law, self._rule
        letters = Letters(self._h, *law.free_symbols)
        h = Named(letter := letters.own("h"), self._h)
        opening = Reason(setting.SETTING, setting.of_vector(law))
        yield Line(
            opening.plus(setting.singular(law), f"We want the mean of ${letter}$."), h, self._h
        )
        if isinstance(rule, Terms) and not dependent_variables(law):
            yield Line(ends.GATES, h, ends.in_gates(self._functions[0], law.variables))
        narrator = Narrator(law, letters, {}, list(setting.symmetries(law, is_exchangeable=False)))
        label = narrator.labels[rule.goal] = Named(
            rf"\mathbb{{E}}[{letter}]", Mean.of(self._h, law)
        )
        yield from () if isinstance(rule, Unevaluated) else narrator.lines(rule)
        yield ends.result(ends.after([rule]), label, rule.value)
