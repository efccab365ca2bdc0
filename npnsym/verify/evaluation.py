"""One quantity, to a given number of digits."""

from dataclasses import dataclass, field
from typing import Any

from mpmath import libmp

from npnsym.analysis.precision import from_mpf, to_float, to_mpf
from npnsym.digits.routes import solve
from npnsym.display.printer import number
from npnsym.kinds import Function, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.verify.options import read_options, read_problem, read_quantity


@dataclass(frozen=True)
class Estimate:
    """A `value`, a bound on its absolute `error`, and the `method` and `order` that gave it.

    The bound is `proved`, unless the sliver beside a singularity of f had to be estimated.
    """

    value: Any
    error: Any
    method: str
    order: int | None
    dps: int = field(default=15, compare=False)
    proved: bool = True

    def _texts(self) -> tuple[str, str]:
        return libmp.to_str(self.value._mpf_, self.dps), libmp.to_str(self.error._mpf_, 2)

    def __float__(self) -> float:
        return to_float(from_mpf(self.value), "Use .value.")

    def __repr__(self) -> str:
        value, error = self._texts()
        how = f"method={self.method!r}, order={self.order}{'' if self.proved else ', proved=False'}"
        return f"Estimate({value}, error={error}, {how})"

    def _repr_latex_(self) -> str:
        return "${} \\pm {}$".format(*map(number, self._texts()))


@exclusive
def evaluate(
    f: Function,
    g: Function | None = None,
    *,
    quantity: str = "tau",
    cov: Matrix | Number | None = None,
    mean: Number | Vector | None = None,
    dps: int = 30,
    method: str = "auto",
    order: int | None = None,
) -> Estimate:
    """A quantity to `dps` correct significant digits, or a `PrecisionError`.

    Parameters
    ----------
    quantity : "tau", "product_moment", "kappa", "lam", "expectation" or "variance"
    cov, mean : numbers
        Needed for all but kappa and lam, which are taken at a standard normal.
    method : "auto", "closed", "moments", "taylor", "hermite" or "quadrature"
    order : int, optional
        Cut a series there. The error then covers its tail.

    Examples
    --------
    >>> print(evaluate("tanh(x)", cov=[[1, 0.5], [0.5, 1]]).value)
    0.186324413203448
    >>> evaluate("x^3", cov=[[1, 0.5], [0.5, 1]], method="taylor", order=1, dps=5)
    Estimate(4.5, error=0.75, method='taylor', order=1)
    """
    asked, options = read_quantity(quantity), read_options(dps, method, order)
    problem = read_problem(f, g, cov, mean, asked).restricted(asked)
    problem.require_numbers()
    found = solve(asked, problem, options)
    value, error = to_mpf(found.ball), to_mpf(found.ball.rad())
    return Estimate(value, error, str(found.method), found.order, options.dps, found.proved)
