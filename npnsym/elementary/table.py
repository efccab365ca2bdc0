"""The table of functions: what each one is in Arb, in floats, as a series and in text.

Every evaluator reads this table, so a new function is one row. Functions that are plain
combinations of these, such as tan, are spelt out in `analysis/spelling.py`. Gates, such as abs
and floor, are not smooth, and are in `analysis/branches.py`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp
from flint import acb

from npnsym.elementary import enclosures

EVEN, NEITHER, ODD = 1, 0, -1

_ROOT_PI = sp.sqrt(sp.pi)
_LINE, _POSITIVE, _UNIT = (-sp.oo, sp.oo), (sp.S.Zero, sp.oo), (-sp.S.One, sp.S.One)


class Stable(sp.Function):
    """A combination that cancels when it is written out. SymPy must leave it whole."""

    is_real = True

    @staticmethod
    def written_out(u: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    @classmethod
    def eval(cls, u: sp.Expr) -> sp.Expr | None:
        return cls.written_out(u) if u in (0, sp.oo, -sp.oo, sp.zoo, sp.nan) else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return TABLE[type(self)].slope(self.args[0])

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.written_out(self.args[0]))})"


class Erfc(Stable):
    """SymPy's own erfc turns into 2 - erfc(-u), which loses one tail."""

    written_out = staticmethod(sp.erfc)


class Expm1(Stable):
    written_out = staticmethod(lambda u: sp.exp(u) - 1)


class Log1p(Stable):
    written_out = staticmethod(lambda u: sp.log(1 + u))


class Softplus(Stable):
    written_out = staticmethod(lambda u: sp.log(1 + sp.exp(u)))


class LogPhi(Stable):
    written_out = staticmethod(lambda u: sp.log(sp.erfc(-u / sp.sqrt(2)) / 2))


class Erfcx(Stable):
    """Mills' ratio, up to scale."""

    written_out = staticmethod(lambda u: sp.exp(u**2) * sp.erfc(u))


class ErfcxFall(Stable):
    """Minus its slope."""

    written_out = staticmethod(lambda u: 2 / _ROOT_PI - 2 * u * Erfcx.written_out(u))


class Rgamma(Stable):
    """Unlike gamma, it is entire."""

    written_out = staticmethod(lambda u: 1 / sp.gamma(u))

    @classmethod
    def eval(cls, u: sp.Expr) -> sp.Expr | None:
        return cls.written_out(u) if u.is_Integer else None


class Elementary(NamedTuple):
    """A function of its last argument, analytic on the inside of `domain` but for poles.

    Earlier arguments, such as a Bessel function's order, are `parameters`.
    """

    function: Any
    ball: Any  # the name of Arb's method, or a function of the argument and the parameters
    floats: Any = None  # a name in scipy.special or NumPy, or a function of those and the argument
    text: str = ""  # its names, if text may use it
    parity: int = NEITHER
    trend: int = 0  # 1 where it rises on all of its domain, and -1 where it falls
    domain: tuple[Any, Any] = _LINE
    range: tuple[Any, Any] = _LINE
    inverse: Any = None
    envelope: Callable[[sp.Expr], sp.Expr] | None = None  # a simpler bound on its size
    box: Callable[..., acb] | None = None  # where Arb's method is loose, or ignores a branch cut
    series: Callable[[Any], Any] | None = None  # of an entire function, on Arb's power series
    derivative: Callable[[sp.Expr], sp.Expr] | None = None  # where SymPy's cancels
    parameters: int = 0
    by_parameters: Callable[..., dict[str, Any]] | None = None  # the fields that depend on them
    settles: tuple[int, int] | None = None  # past which argument it keeps a trend, and that trend

    def slope(self, u: sp.Expr, *parameters: sp.Expr) -> sp.Expr:
        if self.derivative:
            return self.derivative(u)
        return self.function(*parameters, u, evaluate=False).fdiff(1 + len(parameters))


def _line(u: sp.Expr) -> sp.Expr:
    return 1 + sp.Abs(u, evaluate=False)


def _exponential(u: sp.Expr) -> sp.Expr:
    return sp.exp(u) + sp.exp(-u)


def _power_3_2(u: sp.Expr) -> sp.Expr:
    return sp.exp(abs(u) ** sp.Rational(3, 2))


def _poles(u: sp.Expr) -> sp.Expr:
    """At least the reciprocal of the distance from 0, -1, -2, ..."""
    return sp.pi / abs(sp.sin(sp.pi * sp.Min(u, sp.S.Half)))


def _polygamma(n: sp.Expr) -> dict[str, Any]:
    if not (n.is_Integer and n >= 0):
        return {}
    return {
        "settles": (0, (-1) ** int(n)),
        "envelope": lambda u: 8 * sp.factorial(n) * _poles(u) ** (n + 1) + _line(u),
    }


def _bessel_j(n: sp.Expr) -> dict[str, Any]:
    if n.is_Integer:
        return {"parity": ODD if n % 2 else EVEN, "range": _UNIT}
    return {"range": _UNIT, "domain": _POSITIVE} if n.is_positive else {}


def _bessel_i(n: sp.Expr) -> dict[str, Any]:
    if not n.is_Integer:
        rising = {"trend": 1, "range": _POSITIVE, "envelope": _exponential}
        return {"domain": _POSITIVE, **(rising if n.is_positive else {})}
    even = {"parity": EVEN, "range": (sp.S(int(n == 0)), sp.oo)}
    shape = {"parity": ODD, "trend": 1} if n % 2 else even
    return {**shape, "envelope": _exponential, "box": enclosures.whole_bessel_i_box}


def _bessel_k(n: sp.Expr) -> dict[str, Any]:
    order = sp.Max(abs(n), sp.Rational(1, 256))
    return {"envelope": lambda u: sp.gamma(order) / 2 * (2 / u) ** order}


_HALF_TURN = (-sp.pi / 2, sp.pi / 2)
_E = Elementary
# fmt: off
_ROWS = (
    _E(sp.exp, "exp", "exp", "exp", trend=1, range=_POSITIVE, inverse=sp.log,
       series=lambda s: s.exp()),
    _E(sp.log, "log", "log", "log ln", trend=1, domain=_POSITIVE, inverse=sp.exp),
    _E(sp.sin, "sin", "sin", "sin", ODD, range=_UNIT, series=lambda s: s.sin()),
    _E(sp.cos, "cos", "cos", "cos", EVEN, range=_UNIT, series=lambda s: s.cos()),
    _E(sp.sinc, "sinc", lambda lib, u: lib.sinc(u / lib.pi), "sinc", EVEN, range=_UNIT,
       derivative=lambda u: (sp.cos(u) - sp.sinc(u)) / u),
    _E(sp.sinh, "sinh", "sinh", "sinh", ODD, 1, inverse=sp.asinh,
       series=lambda s: (s.exp() - (-s).exp()) / 2),
    _E(sp.cosh, "cosh", "cosh", "cosh", EVEN, range=(sp.S.One, sp.oo),
       series=lambda s: (s.exp() + (-s).exp()) / 2),
    _E(sp.tanh, "tanh", "tanh", "tanh", ODD, 1, range=_UNIT, inverse=sp.atanh,
       derivative=lambda u: sp.cosh(u) ** -2),
    _E(sp.asin, "asin", "arcsin", "asin arcsin", ODD, 1, _UNIT, _HALF_TURN, sp.sin),
    _E(sp.acos, "acos", "arccos", "acos arccos", NEITHER, -1, _UNIT, (sp.S.Zero, sp.pi), sp.cos),
    _E(sp.atan, "atan", "arctan", "atan arctan", ODD, 1, range=_HALF_TURN, inverse=sp.tan,
       box=enclosures.between_imaginary_cuts(acb.atan)),
    _E(sp.asinh, "asinh", "arcsinh", "asinh arcsinh arsinh", ODD, 1, inverse=sp.sinh,
       envelope=lambda u: 1 + sp.log(1 + u**2), box=enclosures.between_imaginary_cuts(acb.asinh)),
    _E(sp.acosh, "acosh", "arccosh", "acosh arccosh arcosh", NEITHER, 1, (sp.S.One, sp.oo),
       _POSITIVE, envelope=lambda u: 1 + sp.log(u)),
    _E(sp.atanh, "atanh", "arctanh", "atanh arctanh artanh", ODD, 1, _UNIT, inverse=sp.tanh,
       envelope=lambda u: 2 - sp.log(1 - u) - sp.log(1 + u)),
    _E(sp.erf, "erf", "erf", "erf", ODD, 1, range=_UNIT, inverse=sp.erfinv, box=enclosures.erf_box,
       series=lambda s: s.erf()),
    _E(sp.erfc, enclosures.erfc, "erfc", "erfc", trend=-1, range=(sp.S.Zero, sp.S(2)),
       inverse=sp.erfcinv, box=enclosures.erfc_box, series=lambda s: s.erfc()),
    _E(sp.erfi, "erfi", "erfi", "erfi", ODD, 1, envelope=lambda u: sp.exp(u**2),
       series=lambda s: s.erfi()),
    _E(sp.erfinv, "erfinv", "erfinv", "erfinv", ODD, 1, _UNIT, inverse=sp.erf,
       box=enclosures.erfinv_box, envelope=lambda u: 2 - sp.log(1 - u) - sp.log(1 + u)),
    _E(sp.erfcinv, "erfcinv", "erfcinv", "", NEITHER, -1, (sp.S.Zero, sp.S(2)),
       box=lambda z: enclosures.erfinv_box(1 - z),
       envelope=lambda u: 2 - sp.log(u) - sp.log(2 - u)),
    _E(sp.gamma, "gamma", "gamma", "gamma", settles=(2, 1),
       envelope=lambda u: 4 * _power_3_2(u) * _poles(u)),
    _E(Rgamma, "rgamma", "rgamma", settles=(2, -1), envelope=lambda u: 2 * _power_3_2(u),
       derivative=lambda u: -sp.polygamma(0, u) * Rgamma(u)),
    _E(sp.loggamma, "lgamma", "gammaln", "loggamma gammaln", domain=_POSITIVE, settles=(2, 1),
       envelope=lambda u: 1 + u**2 + abs(sp.log(u))),
    _E(sp.polygamma, enclosures.real_part(acb.polygamma), "polygamma", "polygamma", parameters=1,
       by_parameters=_polygamma),
    _E(sp.LambertW, "lambertw", lambda lib, u: lib.lambertw(u).real, "LambertW", NEITHER, 1,
       (-1 / sp.E, sp.oo), (-sp.S.One, sp.oo), envelope=_line),
    _E(sp.besselj, "bessel_j", "jv", "besselj", box=enclosures.bessel_box(acb.bessel_j),
       parameters=1, by_parameters=_bessel_j),
    _E(sp.besseli, enclosures.bessel_i_ball, "iv", "besseli",
       box=enclosures.bessel_box(acb.bessel_i), parameters=1, by_parameters=_bessel_i),
    _E(sp.bessely, "bessel_y", "yv", domain=_POSITIVE, parameters=1),
    _E(sp.besselk, "bessel_k", "kv", trend=-1, domain=_POSITIVE, range=_POSITIVE,
       parameters=1, by_parameters=_bessel_k),
    _E(sp.airyai, enclosures.airy(0), lambda lib, u: lib.airy(u)[0], "airyai", range=_UNIT),
    _E(sp.airyaiprime, enclosures.airy(1), lambda lib, u: lib.airy(u)[1], envelope=_line),
    _E(sp.airybi, enclosures.airy(2), lambda lib, u: lib.airy(u)[2],
       envelope=_power_3_2),
    _E(sp.airybiprime, enclosures.airy(3), lambda lib, u: lib.airy(u)[3],
       envelope=lambda u: _line(u) * _power_3_2(u)),
    _E(sp.Si, "si", lambda lib, u: lib.sici(u)[0], "Si", ODD, range=(sp.S(-2), sp.S(2))),
    _E(sp.Ci, "ci", lambda lib, u: lib.sici(u)[1], domain=_POSITIVE,
       envelope=lambda u: 1 + abs(sp.log(u))),
    _E(sp.Shi, "shi", lambda lib, u: lib.shichi(u)[0], "Shi", ODD, 1, envelope=_exponential),
    _E(sp.Ei, "ei", "expi", box=enclosures.ei_box,
       envelope=lambda u: 1 + sp.exp(u) + abs(sp.log(u**2))),
    _E(sp.expint, "expint", trend=-1, domain=_POSITIVE, range=_POSITIVE, parameters=1),
    _E(sp.uppergamma, "gamma_upper", trend=-1, domain=_POSITIVE, range=_POSITIVE, parameters=1),
    _E(sp.lowergamma, "gamma_lower", trend=1, domain=_POSITIVE, parameters=1),
    _E(sp.fresnels, "fresnel_s", lambda lib, u: lib.fresnel(u)[0], "fresnels", ODD, range=_UNIT),
    _E(sp.fresnelc, "fresnel_c", lambda lib, u: lib.fresnel(u)[1], "fresnelc", ODD, range=_UNIT),
    _E(sp.polylog, enclosures.real_part(acb.polylog), domain=(-sp.oo, sp.S.One), parameters=1),
    _E(sp.elliptic_k, enclosures.real_part(acb.elliptic_k), "ellipk", "", NEITHER, 1,
       (-sp.oo, sp.S.One), _POSITIVE),
    _E(sp.elliptic_e, enclosures.real_part(acb.elliptic_e), "ellipe", "", NEITHER, -1,
       (-sp.oo, sp.S.One), _POSITIVE, envelope=lambda u: 2 + abs(u)),
    _E(Erfc, enclosures.erfc, "erfc", trend=-1, range=(sp.S.Zero, sp.S(2)), box=enclosures.erfc_box,
       derivative=lambda u: -2 * sp.exp(-(u**2)) / _ROOT_PI),
    _E(Erfcx, enclosures.erfcx, "erfcx", trend=-1, range=_POSITIVE, box=enclosures.erfcx_box,
       derivative=lambda u: -ErfcxFall(u)),
    _E(ErfcxFall, enclosures.erfcx_fall, enclosures.erfcx_fall_in_floats, trend=-1, range=_POSITIVE,
       box=enclosures.erfcx_fall_box, derivative=lambda u: 2 * u * ErfcxFall(u) - 2 * Erfcx(u)),
    _E(Expm1, "expm1", "expm1", trend=1, range=(-sp.S.One, sp.oo), derivative=sp.exp),
    _E(Log1p, "log1p", "log1p", trend=1, domain=(-sp.S.One, sp.oo),
       derivative=lambda u: 1 / (1 + u)),
    _E(Softplus, lambda u: u.exp().log1p(), "softplus",
       trend=1, range=_POSITIVE, envelope=_line, box=enclosures.softplus_box,
       derivative=lambda u: 1 / (1 + sp.exp(-u))),
    _E(LogPhi, enclosures.log_phi, "log_ndtr", trend=1, range=(-sp.oo, sp.S.Zero),
       box=enclosures.log_phi_box, envelope=lambda u: 2 + u**2,
       derivative=lambda u: sp.exp(-(u**2) / 2 - LogPhi(u)) / (sp.sqrt(2) * _ROOT_PI)),
)
# fmt: on
TABLE: dict[type, Elementary] = {row.function: row for row in _ROWS}


def row_of(expr: sp.Basic) -> Elementary | None:
    row = TABLE.get(type(expr))
    if not row or len(expr.args) != 1 + row.parameters:
        return None
    return _at_parameters(row, expr.args[:-1]) if row.by_parameters else row


@lru_cache(maxsize=256)
def _at_parameters(row: Any, parameters: tuple[sp.Expr, ...]) -> Any:
    return row._replace(**row.by_parameters(*parameters))
