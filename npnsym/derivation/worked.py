"""A worked derivation: its lines put in abbreviations, shown, and checked."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import sympy as sp

from npnsym.derivation import checking, setting
from npnsym.derivation.step import Line, Reason, Step
from npnsym.display import layout
from npnsym.display.layout import Block, Chain, Listing, Prose
from npnsym.display.printer import latex
from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import is_abstract, read_integer
from npnsym.inputs.laws import MultiNormal
from npnsym.locking import exclusive
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.verify.report import Check, Status, Trial
from npnsym.writing.abbreviations import Abbreviation
from npnsym.writing.notation import Series
from npnsym.writing.writer import Writer


class _Group(NamedTuple):
    """Lines with one reason, and the abbreviations that they are the first to use."""

    reason: Reason
    introduced: list[Abbreviation]
    lines: list[Line]


def _without_repeats(lines: list[Line]) -> list[Line]:
    """A rule may give the result at once, and then that line is the result."""
    kept = lines[:1]
    for line in lines[1:]:
        if (line.left, line.right) == (kept[-1].left, kept[-1].right):
            kept[-1] = line._replace(reason=kept[-1].reason._replace(title=line.reason.title))
        elif line.left != line.right:
            kept.append(line)
    return kept


class Derivation:
    """What `derive` and `Gaussian.derive` return. Each part is worked out when first asked for."""

    _law: MultiNormal
    _functions: Sequence[sp.Expr]  # of the law's variables
    _callers: Mapping[sp.Symbol, sp.Symbol]

    @property
    def value(self) -> sp.Expr:
        """What it derives."""
        raise NotImplementedError

    @property
    def _conditions(self) -> Sequence[sp.Basic]:
        raise NotImplementedError

    def _lines(self) -> Iterator[Line]:
        """The first gives the setting."""
        raise NotImplementedError

    @property
    def is_closed_form(self) -> bool:
        return is_closed_form(self.value)

    @property
    @exclusive
    def conditions(self) -> tuple[sp.Basic, ...]:
        return tuple(condition.xreplace(self._callers) for condition in self._conditions)

    @cached_property
    @exclusive
    def _groups(self) -> list[_Group]:
        lines = list(self._lines())
        main = next((line for line in lines if line.is_result), lines[-1])
        given = [line for line in lines if line.reason.title in setting.AS_GIVEN]
        others = (line.right for line in lines if line is not main and line not in given)
        writer = Writer([main.right], [*others, *(line.left for line in lines)])
        lines = [
            line if line in given else line._replace(right=writer.written(line.right))
            for line in lines
        ]
        lines = _without_repeats(lines)
        tex = " ".join(f"{own.reason.words} {latex(own.left)} {latex(own.right)}" for own in lines)
        groups, known = list[_Group](), list[Abbreviation]()
        for reason, own in groupby(lines, lambda line: line.reason):
            members = list(own)
            used = writer.abbreviations.used_by(*(line.right for line in members))
            new = [abbreviation for abbreviation in used if abbreviation not in known]
            if not groups:
                reason = reason.plus(setting.assumed(self._conditions), setting.glossary(tex))
            groups, known = [*groups, _Group(reason, new, members)], known + new
        return groups

    @cached_property
    @exclusive
    def steps(self) -> tuple[Step, ...]:
        def equation(line: Line) -> sp.Eq:
            sides = (side.xreplace(self._callers) for side in (line.left, line.right))
            return sp.Eq(*sides, evaluate=False)

        return tuple(
            Step(*own.reason, equation(line)) for own in self._groups for line in own.lines
        )

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        """Each abbreviation's expression. A later one may use an earlier one."""
        own = (abbreviation for group in self._groups for abbreviation in group.introduced)
        return {symbol: value.xreplace(self._callers) for symbol, value, _ in own}

    def _blocks(self) -> Iterator[Block]:
        for number, (reason, new, lines) in enumerate(self._groups, 1):
            yield Prose(reason.plus(setting.naming(new)).words, f"{number}. {reason.title}.")
            if new:
                yield Listing([(symbol, value) for symbol, value, _ in new])
            for left, equal in groupby(lines, lambda line: line.left):
                chain = list(equal)
                yield Chain([left, *(line.right for line in chain)], chain[-1].is_result)

    @exclusive
    def latex(self, standalone: bool = False) -> str:
        """An `align` block (it needs amsmath and amssymb), or a whole document."""
        block = layout.aligned(list(self._blocks()))
        return layout.document(block) if standalone else block

    def _repr_latex_(self) -> str:
        return self.latex()

    @exclusive
    def __str__(self) -> str:
        return layout.as_text(list(self._blocks()))

    def __repr__(self) -> str:
        return f"Derivation({brief(self.value, 200)})"

    @exclusive
    def check(self, dps: int = 20) -> Check:
        """Both sides of every step, with each mean in them integrated and each series added up."""
        dps = read_integer(dps, "dps", 1, limits.DPS)
        if any(map(is_abstract, self._functions)):
            raise InputError("A check needs numbers, and f is undefined. Give a particular f.")
        trials = []
        for trial in self._trials(dps):
            trials.append(
                trial._replace(point={self._callers.get(s, s): v for s, v in trial.point.items()})
            )
            if trial.status == Status.FAILED:
                break
        if not trials:
            raise InputError("No point was found at which the conditions hold. Give numbers.")
        return Check(trials, dps)

    def _trials(self, dps: int) -> Iterator[Trial]:
        degree = max(map(limits.degree, self._functions))
        checker, meanings = checking.StepChecker(dps, int(degree)), dict[sp.Symbol, sp.Expr]()
        for symbol, value, _ in (own for group in self._groups for own in group.introduced):
            meanings[symbol] = value.xreplace(meanings)
        lines = [line for group in self._groups for line in group.lines]
        conditions = [*self._conditions, *(c for line in lines for c in line.needs)]
        has_series = any(line.right.has(Series) for line in lines)
        for point in checking.points(self._law, self._functions, conditions, has_series):
            for place, line in enumerate(lines):
                equation = sp.Eq(line.left, line.right.xreplace(meanings), evaluate=False)
                yield from checker.trials(f"steps[{place}], {line.reason.title}", equation, point)
