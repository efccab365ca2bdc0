"""The options that `evaluate` and `check` share."""

from typing import Any

from npnsym.analysis.problem import Problem, read_pair, read_single
from npnsym.digits.routes import Options
from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import read_integer
from npnsym.inputs.quantity import Quantity
from npnsym.precise.outcome import SERIES, Method

METHODS = (Method.AUTO, Method.CLOSED, *SERIES, Method.QUADRATURE)
_MOST_ORDER = 100_000


def read_options(dps: Any, method: Any, order: Any) -> Options:
    method = Method(one_of(method, METHODS, "method"))
    if order is not None:
        if method in (Method.CLOSED, Method.QUADRATURE):
            raise InputError(f"method='{method}' has no order. Choose one of {', '.join(SERIES)}.")
        order, method = (
            read_integer(order, "order", 0, _MOST_ORDER),
            Method.SERIES if method is Method.AUTO else method,
        )
    return Options(read_integer(dps, "dps", 1, limits.DPS), method, order)


def read_quantity(quantity: Any) -> Quantity:
    return Quantity(one_of("lam" if quantity == "lambda" else quantity, (*Quantity,), "quantity"))


def require_meaning(quantity: Quantity, g: Any, cov: Any, mean: Any) -> None:
    if quantity.is_constant and not (cov is None and mean is None):
        raise InputError(
            f"cov and mean have no meaning for {quantity}, which is taken at a standard normal. "
            "Leave them out, or ask for the variance or tau."
        )
    if not quantity.takes_g and g is not None:
        raise InputError(f"g has no meaning for {quantity}, which is of f alone. Leave it out.")


def read_problem(f: Any, g: Any, cov: Any, mean: Any, quantity: Quantity | None) -> Problem:
    """A quantity of one variable also takes one variance and one mean."""
    if quantity is not None and not quantity.is_of_pair:
        if cov is not None and not _is_array(cov):
            return read_single(f, cov, mean, g)
        if mean is not None and not _is_array(mean):
            mean = [mean, mean]
    return read_pair(f, g, cov, mean)


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def one_of(value: Any, choices: tuple[str, ...], name: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise InputError(f"{name} is {brief(repr(value))}. Choose one of {', '.join(choices)}.")
    return value.lower()
