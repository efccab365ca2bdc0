"""What `check` returns, and how it shows itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor, log10
from typing import Any, NamedTuple

import sympy as sp
from mpmath import libmp

from npnsym.analysis.balls import Raw
from npnsym.digits.routes import as_mpf
from npnsym.display import plots, tables
from npnsym.display.printer import latex, number
from npnsym.errors import brief
from npnsym.precise.outcome import Outcome
from npnsym.verify.points import Point

_TEX = {
    "tau": r"\tau_{ij}",
    "product_moment": r"\mathbb{E}[Y_i Y_j]",
    "kappa": r"\kappa",
    "lam": r"\lambda",
    "expectation": r"\mathbb{E}[Y_i]",
    "variance": r"\tau_{ii}",
}
_HEADER = ("method", "order", "partial sum", "error", "digits")
_SHOWN_DIGITS = 20


class Row(NamedTuple):
    """One partial sum, or one quadrature, beside the formula."""

    quantity: str
    point: Point
    method: str
    order: int | None
    value: Any
    difference: Any
    digits: int


class Trial(NamedTuple):
    """One quantity at one point. Without an outcome, `note` says what went wrong."""

    quantity: str
    point: Point
    status: str
    expected: Raw = libmp.fzero
    outcome: Outcome | None = None
    note: str = ""


@dataclass(frozen=True, repr=False)
class Check:
    """A formula beside numbers found without it. True when it passed."""

    trials: Sequence[Trial]
    dps: int

    @property
    def status(self) -> str:
        statuses = {trial.status for trial in self.trials}
        return next((s for s in ("failed", "inconclusive") if s in statuses), "passed")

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
        difference = libmp.mpf_abs(libmp.mpf_sub(value, trial.expected, 53))
        if not difference[1] or not trial.expected[1]:
            is_last = trial.outcome is not None and value == trial.outcome.ball[0]
            return difference, self.dps * (
                not difference[1] or (is_last and trial.status == "passed")
            )
        ratio = libmp.mpf_div(difference, libmp.mpf_abs(trial.expected), 53)
        return difference, max(0, min(self.dps, -log10(int(ratio[1])) - ratio[2] * log10(2)))

    def _changes(self, trial: Trial) -> list[tuple[int | None, Raw]]:
        """The orders at which the partial sum moves, and the last."""
        if trial.outcome is None:
            return []
        sums = trial.outcome.partial_sums
        moving = [
            (k, total)
            for k, total in enumerate(sums[:-1])
            if total != (sums[k - 1] if k else libmp.fzero)
        ]
        return [*moving, (trial.outcome.order, trial.outcome.ball[0])]

    def _rows(self, trial: Trial) -> list[Row]:
        changes = self._changes(trial)
        places = {n for n in (0, 1, *(2**k - 1 for k in range(2, 20))) if n < len(changes)}
        rows = []
        for order, value in (changes[n] for n in sorted(places | {len(changes) - 1}) if changes):
            difference, digits = self._agreement(trial, value)
            method = trial.outcome.method if trial.outcome else ""
            rows.append(
                Row(*trial[:2], method, order, as_mpf(value), as_mpf(difference), floor(digits))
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
        return str(libmp.to_str(trial.expected, min(self.dps, _SHOWN_DIGITS)))

    def __repr__(self) -> str:
        where = f", counterexample={self.counterexample}" if self.counterexample else ""
        return f"Check({self.status}, digits={self.digits}{brief(where, 200)})"

    def __str__(self) -> str:
        sections = []
        for trial, rows in self._sections():
            point = ", ".join(
                f"{brief(symbol)} = {brief(value)}" for symbol, value in trial.point.items()
            )
            verdict = "" if trial.status == "passed" else f"  <- {trial.status}"
            value = f": {trial.note}" if trial.note else f": {self._expected(trial)}"
            sections.append((f"{trial.quantity} at {point}{value}{verdict}", rows))
        return f"{tables.as_text(_HEADER, sections)}\n{self.status}: {self._score()}"

    def _score(self) -> str:
        return f"{self.digits} of {self.dps} digits agree"

    def latex(self) -> str:
        """The table that a notebook shows."""
        sections = []
        for trial, rows in self._sections():
            point = r",\ ".join(
                f"{latex(symbol)} = {_inline(value)}" for symbol, value in trial.point.items()
            )
            verdict = "" if trial.status == "passed" else rf"\quad \textbf{{{trial.status}}}"
            value = "" if trial.note else f" = {number(self._expected(trial))}"
            heading = rf"{_TEX[trial.quantity]}{value} \quad ({point}){verdict}"
            sections.append((heading, [[rf"\text{{{r[0]}}}", *map(number, r[1:])] for r in rows]))
        caption = rf"\textbf{{{self.status}}}\text{{: {self._score()}}}"
        return tables.as_latex(caption, _HEADER, sections)

    def _repr_latex_(self) -> str:
        return self.latex()

    def plot(self, ax: Any = None) -> Any:
        """The digits in agreement as each series grows. Returns the axes."""
        curves = []
        for trial in self.trials:
            if trial.outcome is not None:
                orders, values = zip(*self._changes(trial))
                cov = next((v for s, v in trial.point.items() if s.name == "sigma_ij"), None)
                where = "" if cov is None else rf", $\sigma_{{ij}}$ = {float(cov):.3g}"
                name = "lambda" if trial.quantity == "lam" else trial.quantity
                label = f"{name}{where} ({trial.outcome.method})"
                digits = [self._agreement(trial, value)[1] for value in values]
                curves.append((label, [k for k in orders if k is not None], digits))
        return plots.convergence(curves, self.dps, ax)


def _inline(value: sp.Expr) -> str:
    return str(value) if value.is_Rational else latex(value)
