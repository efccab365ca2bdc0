"""A Gaussian vector, and the moments of functions of it."""

from collections.abc import Iterable
from typing import Any

import sympy as sp

from npnsym.analysis.joint import validated_vector
from npnsym.derivation.joint import JointDerivation
from npnsym.display.printer import latex
from npnsym.errors import brief
from npnsym.inputs import limits
from npnsym.inputs.arguments import symbols_by_name
from npnsym.inputs.forms import read_integer
from npnsym.inputs.vectors import in_private_symbols, read_event, read_quantity, read_vector
from npnsym.kinds import Event, Function, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.symbolic import vector
from npnsym.verify.evaluation import Estimate
from npnsym.verify.joint import checked, estimate
from npnsym.verify.report import Check


class Gaussian:
    """Jointly normal variables.

    Parameters
    ----------
    variables : names in one string, SymPy symbols, or a count n for ``x1`` to ``xn``
    cov : matrix
        It may be singular. By default it has the symbols ``sigma_11``, ``sigma_12``, ...
    mean : numbers or symbols
        Zero by default.

    Examples
    --------
    >>> X = Gaussian("x y", cov=[[1, "rho"], ["rho", 1]])
    >>> X.probability("x > 0 and y > 0")
    acos(-rho)/(2*pi)
    >>> Gaussian(3).expect("x1 x2 relu(x3)^2") == Gaussian(3).expect("x1 x2 x3^2") / 2
    True
    """

    @exclusive
    def __init__(
        self,
        variables: int | str | sp.Symbol | Iterable[sp.Symbol | str],
        *,
        cov: Matrix | None = None,
        mean: Number | Vector | None = None,
    ) -> None:
        given, rounded = read_vector(variables, cov, mean)
        law, _, callers = in_private_symbols(given)
        self._law = validated_vector(law, rounded).at(callers)

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return self._law.variables

    @property
    def cov(self) -> sp.ImmutableMatrix:
        return sp.ImmutableMatrix(self._law.cov)

    @property
    def mean(self) -> sp.ImmutableMatrix:
        return sp.ImmutableMatrix(self._law.mean)

    def _read(self, functions: dict[str, Any], **events: Any) -> Any:
        """The law, the functions and then the events, in private symbols; and the way back."""
        known = symbols_by_name([*self._law.free_symbols, *functions.values(), *events.values()])
        read = [read_quantity(h, self._law, name, known) for name, h in functions.items()]
        read += [
            read_event(True if e is None else e, self._law, name, known)
            for name, e in events.items()
        ]
        return in_private_symbols(self._law, *read)

    @exclusive
    def expect(self, h: Function, *, given: Event | None = None) -> sp.Expr:
        """E h, or its mean given an event. Symbols other than the variables are parameters.

        >>> Gaussian("x", cov=1).expect("x", given="x > 0")
        sqrt(2)/sqrt(pi)
        """
        law, read, callers = self._read({"h": h}, given=given)
        return vector.expectation(law, *read).xreplace(callers)

    @exclusive
    def covariance(
        self, h: Function, k: Function | None = None, *, given: Event | None = None
    ) -> sp.Expr:
        """Cov(h, k); with no `k`, the variance of h.

        >>> Gaussian("x y", cov=[[1, 0], [0, 1]]).covariance("min(x, y)", "max(x, y)")
        1/pi
        """
        law, read, callers = self._read({"h": h, "k": h if k is None else k}, given=given)
        return vector.covariance(law, *read).xreplace(callers)

    @exclusive
    def cumulant(self, h: Function, *, order: int) -> sp.Expr:
        """The first is the mean, and the second the variance.

        >>> Gaussian("x", cov=1).cumulant("x^2", order=4)
        48
        """
        order = read_integer(order, "order", 1, limits.CUMULANT_ORDER)
        law, (expr,), callers = self._read({"h": h})
        return vector.cumulant(law, expr, order).xreplace(callers)

    @exclusive
    def probability(self, event: Event, *, given: Event | None = None) -> sp.Expr:
        """An event is inequalities joined by and, or and not: as text, or in SymPy."""
        law, read, callers = self._read({}, event="None" if event is None else event, given=given)
        return vector.probability(law, *read).xreplace(callers)

    @exclusive
    def derive(self, h: Function) -> JointDerivation:
        """The worked derivation of E h. Jupyter typesets it."""
        law, (expr,), callers = self._read({"h": h})
        return JointDerivation(law, expr, callers)

    @exclusive
    def evaluate(self, h: Function, *, dps: int = 30) -> Estimate:
        """E h to `dps` significant digits, or a `PrecisionError`."""
        law, (expr,), _ = self._read({"h": h})
        return estimate(law, expr, dps)

    @exclusive
    def check(self, h: Function, *, formula: Number | None = None, dps: int | None = None) -> Check:
        """Set a formula for E h, ours by default, beside numbers that were found without it.

        By default that is to 30 digits where Mehler's series serves, and otherwise to 10.
        """
        law, (expr,), callers = self._read({"h": h})
        return checked(law, expr, callers, formula, dps)

    def __repr__(self) -> str:
        names = " ".join(symbol.name for symbol in self.symbols)
        mean = f", mean={brief(list(self.mean), 200)}" if any(self.mean) else ""
        return f"Gaussian({names!r}, cov={brief(self.cov.tolist(), 400)}{mean})"

    def _repr_latex_(self) -> str:
        variables = ", ".join(map(latex, self.symbols))
        mean = latex(self.mean) if any(self.mean) else "0"
        return rf"$({variables}) \sim N\left({mean}, {latex(self.cov)}\right)$"
