"""What `check` returns, and how it shows itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import floor, log10
from typing import TYPE_CHECKING, Any, NamedTuple

import mpmath
import sympy as sp
from mpmath import libmp

from npnsym.display import plots, tables
from npnsym.display.layout import LINE, Chain, chain_lines
from npnsym.display.lines import Piece, packed, separated, within
from npnsym.display.names import text
from npnsym.display.plain import plain
from npnsym.display.printer import latex, number
from npnsym.errors import brief
from npnsym.symbolic.algebra.writing import size
from npnsym.verify.points import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEX = {
    "tau": r"\tau_{ij}",
    "product_moment": r"\mathbb{E}[Y_i Y_j]",
    "kappa": r"\kappa",
    "lam": r"\lambda",
    "expectation": r"\mathbb{E}[Y_i]",
    "variance": r"\tau_{ii}",
    "mean": r"\mathbb{E}[h]",
}
_WORDS = {"tau": "τ (tau)", "kappa": "κ (kappa)", "lam": "λ (lambda)"}
Raw = tuple[int, Any, int, int]  # inside an mpf, whose own arithmetic would use `mp.dps`
_HEADER = ("method", "order", "partial sum", "error", "digits")
_SHOWN_DIGITS = 17
_LONGEST_DIFFERENCE = 40  # operations
_PROVED = "Algebra proves it equal to the derived formula."
_DIFFERENCE = "This formula less the derived one is"


class Row(NamedTuple):
    """One partial sum, or one quadrature, beside the formula."""

    quantity: str
    point: Point
    method: str
    order: int | None
    value: Any
    difference: Any
    digits: int


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


class Trial(NamedTuple):
    """One quantity at one point: the formula's value, and what a method found. Numbers are mpf."""

    quantity: str
    point: Point
    status: str
    expected: Any = None
    method: str = ""
    value: Any = None
    partial_sums: Sequence[Any] = ()
    note: str = ""


@dataclass(frozen=True, repr=False)
class Check:
    """A formula beside numbers found without it. True when it passed.

    `difference` is what algebra leaves of a caller's formula less ours.
    """

    trials: Sequence[Trial]
    dps: int
    difference: sp.Expr | None = None

    @property
    def proved(self) -> bool:
        """Whether algebra showed the caller's formula equal to ours, for all valid values."""
        return self.difference == 0 and self.status != Status.FAILED

    @property
    def _remainder(self) -> sp.Expr | None:
        """A difference that is short enough to help."""
        is_short = self.difference is not None and size(self.difference) <= _LONGEST_DIFFERENCE
        return self.difference if is_short and self.difference != 0 else None

    @property
    def status(self) -> str:
        statuses = {trial.status for trial in self.trials}
        worst = (status for status in (Status.FAILED, Status.INCONCLUSIVE) if status in statuses)
        return str(next(worst, Status.PASSED))

    @property
    def ok(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.ok

    @property
    def digits(self) -> int:
        """The fewest digits in agreement, over every quantity and point."""
        return min(rows[-1].digits if (rows := self._rows(t)) else 0 for t in self.trials)

    @property
    def counterexample(self) -> Point | None:
        """A point at which the formula is wrong, ready for `subs`."""
        return next((trial.point for trial in self.trials if trial.status == "failed"), None)

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(row for trial in self.trials for row in self._rows(trial))

    def _agreement(self, trial: Trial, value: Raw) -> tuple[Raw, float]:
        difference = libmp.mpf_abs(libmp.mpf_sub(value, expected := trial.expected._mpf_, 53))
        if not difference[1] or not expected[1]:
            is_last = value == trial.value._mpf_
            return difference, self.dps * (
                not difference[1] or (is_last and trial.status == "passed")
            )
        ratio = libmp.mpf_div(difference, libmp.mpf_abs(expected), 53)
        return difference, max(0, min(self.dps, -log10(int(ratio[1])) - ratio[2] * log10(2)))

    def _changes(self, trial: Trial) -> list[tuple[int | None, Raw]]:
        """The orders at which the partial sum moves, and the last."""
        if trial.value is None:
            return []
        sums = [total._mpf_ for total in trial.partial_sums]
        moving = [
            (k, total)
            for k, total in enumerate(sums[:-1])
            if total != (sums[k - 1] if k else libmp.fzero)
        ]
        return [*moving, (len(sums) - 1 if sums else None, trial.value._mpf_)]

    def _rows(self, trial: Trial) -> list[Row]:
        changes = self._changes(trial)
        places = {n for n in (0, 1, *(2**k - 1 for k in range(2, 20))) if n < len(changes)}
        rows = []
        for order, value in (changes[n] for n in sorted(places | {len(changes) - 1}) if changes):
            difference, digits = self._agreement(trial, value)
            total, error = map(mpmath.mp.make_mpf, (value, difference))
            rows.append(
                Row(trial.quantity, trial.point, trial.method, order, total, error, floor(digits))
            )
        return rows

    def _sections(self) -> Iterator[tuple[Trial, list[list[str]]]]:
        """The whole series at each quantity's first point, and the last row at the others."""
        seen = set()
        for trial in self.trials:
            rows = self._rows(trial)[-1 if trial.quantity in seen else 0 :]
            seen.add(trial.quantity)
            yield (
                trial,
                [
                    [
                        row.method,
                        "" if row.order is None else str(row.order),
                        libmp.to_str(row.value._mpf_, min(self.dps, _SHOWN_DIGITS)),
                        libmp.to_str(row.difference._mpf_, 2, min_fixed=-3, max_fixed=3),
                        str(row.digits),
                    ]
                    for row in rows
                ],
            )

    def _expected(self, trial: Trial) -> str:
        return str(libmp.to_str(trial.expected._mpf_, min(self.dps, _SHOWN_DIGITS)))

    def __repr__(self) -> str:
        where = f", counterexample={self.counterexample}" if self.counterexample else ""
        where += ", proved=True" * self.proved
        return f"Check({self.status}, digits={self.digits}{brief(where, 200)}{self._reason(', ')})"

    def _reason(self, lead: str) -> str:
        """The first note that goes with the verdict."""
        notes = (trial.note for trial in self.trials if trial.note and trial.status == self.status)
        return next((lead + note for note in notes), "")

    def __str__(self) -> str:
        sections = []
        for trial, rows in self._sections():
            point = ", ".join(
                f"{brief(symbol)} = {brief(value)}" for symbol, value in trial.point.items()
            )
            verdict = "" if trial.status == "passed" else f"  <- {trial.status}"
            value = f": {trial.note}" if trial.value is None else f": {self._expected(trial)}"
            name = _WORDS.get(trial.quantity, trial.quantity)
            sections.append((f"{name}{point and ' at '}{point}{value}{verdict}", rows))
        verdict = f"{self.status}: {self._score()}{self._reason('; ')}"
        algebra = f"{_PROVED}\n" if self.proved else ""
        if self._remainder is not None:
            algebra = f"{_DIFFERENCE} {plain(latex(self._remainder))}\n"
        return f"{tables.as_text(_HEADER, sections)}\n{algebra}{verdict}"

    def _score(self) -> str:
        return f"{self.digits} of {self.dps} digits agree"

    def latex(self) -> str:
        """The table that a notebook shows."""
        sections = []
        for trial, rows in self._sections():
            name = _TEX.get(trial.quantity) or text(trial.quantity + ": value")
            value = "" if trial.value is None else f" = {number(self._expected(trial))}"
            point = [
                Piece(f"{latex(s)} = {latex(v, slashed=True)}") for s, v in trial.point.items()
            ]
            pieces = [
                Piece(name + value + r"\quad"),
                *(within("(", separated(point), ")") if point else []),
            ]
            pieces += (
                [] if trial.status == "passed" else [Piece(rf"\quad \textbf{{{trial.status}}}")]
            )
            heading = r" \\ &".join(packed(pieces, LINE))
            sections.append((heading, [[rf"\text{{{r[0]}}}", *map(number, r[1:])] for r in rows]))
        caption = rf"\textbf{{{self.status}}}\text{{: {self._score()}}}"
        caption += text(brief(self._reason("; "), 70)) if self._reason("") else ""
        algebra = [text(_PROVED)] if self.proved else []
        if self._remainder is not None:
            algebra = [text(_DIFFERENCE), *chain_lines(Chain([self._remainder]), LINE)]
        caption = r" \\ &".join([caption, *algebra])
        return tables.as_latex(caption, _HEADER, sections)

    def _repr_latex_(self) -> str:
        return self.latex()

    def plot(self, ax: "Axes | None" = None) -> Any:
        """The digits in agreement as each series grows. Returns the axes."""
        curves = []
        for trial in self.trials:
            if trial.value is not None:
                orders, values = zip(*self._changes(trial))
                cov = next((v for s, v in trial.point.items() if s.name == "sigma_ij"), None)
                where = "" if cov is None else rf", $\sigma_{{ij}}$ = {float(cov):.3g}"
                name = _WORDS.get(trial.quantity, trial.quantity)
                label = f"{name}{where} ({trial.method})"
                digits = [self._agreement(trial, value)[1] for value in values]
                curves.append((label, [k for k in orders if k is not None], digits))
        return plots.convergence(curves, self.dps, ax)
