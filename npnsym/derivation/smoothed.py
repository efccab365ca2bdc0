"""One function's smoothed derivatives: F_k(x) is the mean of f^(k) under the variance 2x."""

from dataclasses import dataclass

import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.derivation.means import mean_derivative, primed
from npnsym.display.printer import bracketed, latex
from npnsym.inputs.laws import Normal
from npnsym.symbolic import moments
from npnsym.symbolic.goals import Rule
from npnsym.symbolic.parts import Kind, only, parts_of
from npnsym.writing.notation import Named

HALF_VARIANCE = sp.Dummy("x", positive=True)


def is_entire(f: Transform) -> bool:
    """Whether its derivatives grow at most geometrically, so that the paper's sums converge."""
    return all(
        part.kind in (Kind.POLYNOMIAL, Kind.MONOMIAL)
        or (part.kind is Kind.FAMILY and not any(k.gates or k.of_degree(2) for k in part.form))
        for part in parts_of(f.expr)
    )


def is_hypergeometric(f: Transform) -> bool:
    form = only(Kind.POWERS, f.expr)
    return bool(form) and form.centre == 0 and [power.logs for power in form.weights] == [0]


@dataclass(frozen=True)
class Side:
    """One function, about its mean. `mark` tells its F from the other side's."""

    letter: str
    f: Transform
    mean: sp.Expr
    mark: str

    def rule(self, k: sp.Expr) -> Rule:
        return moments.derivative(self.f, Normal(2 * HALF_VARIANCE, self.mean), k)

    def F(self, k: sp.Expr, at: sp.Expr) -> Named:
        label = f"F{self.mark}_{{{latex(k, True)}}}{bracketed(latex(at, True))}"
        return mean_derivative(label, self.f.expr, k, Normal(2 * at, self.mean))

    def taylor(self, k: sp.Expr) -> Named:
        label = primed(self.letter, k) + bracketed(latex(self.mean, True))
        return mean_derivative(label, self.f.expr, k, Normal(sp.S.Zero, self.mean))

    @property
    def degree(self) -> sp.Expr:
        if (poly := only(Kind.POLYNOMIAL, self.f.expr)) is not None:
            return sp.Integer(max(poly, default=0))
        return form.degree if (form := only(Kind.MONOMIAL, self.f.expr)) else sp.oo
