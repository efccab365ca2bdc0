"""The table of functions: what each one is in Arb, in floats, as a series and in text.

Every evaluator reads this table, so a new function is one row. Functions that are plain
combinations of these, such as tan, are spelt out in `analysis/spelling.py`. Gates, such as abs
and floor, are not smooth, and are in `analysis/branches.py`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy as sp
from flint import acb, arb

EVEN, NEITHER, ODD = 1, 0, -1
NOT_ANALYTIC = acb(arb.nan())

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

    def slope(self, u: sp.Expr, *parameters: sp.Expr) -> sp.Expr:
        if self.derivative:
            return self.derivative(u)
        return self.function(*parameters, u, evaluate=False).fdiff(1 + len(parameters))


def _disc(radius: arb) -> acb:
    return acb(arb(0, radius.abs_upper()), arb(0, radius.abs_upper()))


def _mills(z: acb) -> acb:
    """erfc(z) exp(z^2), where Re z > 0. One integration by parts bounds the remainder."""
    return (1 + _disc(1 / (2 * z.real.lower() ** 2))) * reciprocal(z) / arb.const_sqrt_pi()


def reciprocal(z: acb) -> acb:
    """On a wide box, the distance from 0 gives a better bound than Arb's division does."""
    inverse, largest = 1 / z, 1 / z.abs_lower()
    return inverse if inverse.rad() < largest else _disc(largest)


def erfc(u: Any) -> Any:
    """Far out, Arb's own bound on the slope is too large by many orders of magnitude."""
    if not u.real > 1000:
        return u.erfc()
    error = 2 * u.rad() * abs((-u * u).exp())
    return u.mid().erfc() + (_disc(error) if isinstance(u, acb) else _disc(error).real)


def _erfc_box(z: acb) -> acb:
    if z.real < -3:
        return 2 - _erfc_box(-z)
    return (-z * z).exp() * _mills(z) if z.real > 3 else z.erfc()


def _erf_box(z: acb) -> acb:
    return 1 - _erfc_box(z) if abs(z.real) > 3 else z.erf()


def _log_phi(u: arb) -> arb:
    w = u / arb(2).sqrt()
    return (-erfc(w) / 2).log1p() if u > 0 else (erfc(-w) / 2).log()


def _log_phi_box(z: acb) -> acb:
    w = -z / arb(2).sqrt()
    if w.real > 2:
        scaled = (1 + _disc(1 / (2 * w.real.lower() ** 2))).log(analytic=True)
        return scaled - w * w - (2 * arb.const_sqrt_pi() * w).log(analytic=True)
    return _log1p_box(-_erfc_box(-w) / 2)


def _log1p_box(z: acb) -> acb:
    return z.log1p() if z.real > -1 or not z.imag.contains(0) else NOT_ANALYTIC


def _softplus_box(z: acb) -> acb:
    """The singularities are the odd multiples of i pi."""
    value = z + _log1p_box((-z).exp()) if z.real > 0 else _log1p_box(z.exp())
    height = z.imag.abs_upper()
    if value.is_finite() or not height < arb.pi():
        return value
    least = height.max(arb.pi() / 2).sin().log()
    return acb(least.union(z.real.upper().max(0) + 1), arb(0, height))


def _between_imaginary_cuts(method: Callable[[acb], acb]) -> Callable[[acb], acb]:
    """For an odd function with cuts along the imaginary axis, beyond i and -i."""

    def box(z: acb) -> acb:
        if z.real > 0:
            return -method(-z)  # Arb is tighter on that side
        return method(z) if z.real < 0 or z.imag.abs_upper() < 1 else NOT_ANALYTIC

    return box


def _erfinv_box(z: acb) -> acb:
    """Interval Newton: a box that its own step maps into itself holds the one inverse."""
    centre = z.real.mid().erfinv().mid()
    gap = (z - centre.erf()) * arb.const_sqrt_pi() / 2
    guess = _disc(3 * gap.abs_upper() * (centre * centre).exp())
    growth = ((centre + guess) ** 2).exp()
    step = gap * growth
    return centre + step if growth.real > 0 and guess.contains_interior(step) else NOT_ANALYTIC


def _ei_box(z: acb) -> acb:
    return z.ei() if z.real > 0 else -(-z).expint(1) if z.real < 0 else NOT_ANALYTIC


def _bessel_box(method: Callable[[acb, acb], acb]) -> Callable[[acb, acb], acb]:
    """At a whole order it is entire."""
    return lambda z, n: method(z, n) if n.real.is_integer() or z.real > 0 else NOT_ANALYTIC


def _airy(k: int) -> Callable[[Any], Any]:
    return lambda u: u.airy()[k]


def _real_part(method: Callable[..., acb]) -> Callable[..., Any]:
    """For what Arb has only at complex arguments."""
    return lambda u, *rest: method(u, *rest) if isinstance(u, acb) else method(acb(u), *rest).real


def _line(u: sp.Expr) -> sp.Expr:
    return 1 + sp.Abs(u, evaluate=False)


def _exponential(u: sp.Expr) -> sp.Expr:
    return sp.exp(u) + sp.exp(-u)


def _power_3_2(u: sp.Expr) -> sp.Expr:
    return sp.exp(abs(u) ** sp.Rational(3, 2))


def _one(_: sp.Expr) -> sp.Expr:
    return sp.S.One


_ROOT_PI, _HALF_TURN = sp.sqrt(sp.pi), (-sp.pi / 2, sp.pi / 2)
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
       box=_between_imaginary_cuts(acb.atan)),
    _E(sp.asinh, "asinh", "arcsinh", "asinh arcsinh arsinh", ODD, 1, inverse=sp.sinh,
       envelope=lambda u: 1 + sp.log(1 + u**2), box=_between_imaginary_cuts(acb.asinh)),
    _E(sp.acosh, "acosh", "arccosh", "acosh arccosh arcosh", NEITHER, 1, (sp.S.One, sp.oo),
       _POSITIVE, envelope=lambda u: 1 + sp.log(u)),
    _E(sp.atanh, "atanh", "arctanh", "atanh arctanh artanh", ODD, 1, _UNIT, inverse=sp.tanh,
       envelope=lambda u: 2 - sp.log(1 - u) - sp.log(1 + u)),
    _E(sp.erf, "erf", "erf", "erf", ODD, 1, range=_UNIT, inverse=sp.erfinv, box=_erf_box,
       series=lambda s: s.erf()),
    _E(sp.erfc, erfc, "erfc", "erfc", trend=-1, range=(sp.S.Zero, sp.S(2)), inverse=sp.erfcinv,
       box=_erfc_box, series=lambda s: s.erfc()),
    _E(sp.erfi, "erfi", "erfi", "erfi", ODD, 1, envelope=lambda u: sp.exp(u**2),
       series=lambda s: s.erfi()),
    _E(sp.erfinv, "erfinv", "erfinv", "erfinv", ODD, 1, _UNIT, inverse=sp.erf, box=_erfinv_box,
       envelope=lambda u: 2 - sp.log(1 - u) - sp.log(1 + u)),
    _E(sp.erfcinv, "erfcinv", "erfcinv", "", NEITHER, -1, (sp.S.Zero, sp.S(2)),
       box=lambda z: _erfinv_box(1 - z), envelope=lambda u: 2 - sp.log(u) - sp.log(2 - u)),
    _E(sp.gamma, "gamma", "gamma", "gamma",
       envelope=lambda u: 4 * _power_3_2(u) / abs(sp.sin(sp.pi * sp.Min(u, sp.S.Half)))),
    _E(sp.loggamma, "lgamma", "gammaln", "loggamma gammaln", domain=_POSITIVE,
       envelope=lambda u: 1 + u**2 + abs(sp.log(u))),
    _E(sp.polygamma, _real_part(acb.polygamma), "polygamma", "polygamma", parameters=1),
    _E(sp.LambertW, "lambertw", lambda lib, u: lib.lambertw(u).real, "LambertW", NEITHER, 1,
       (-1 / sp.E, sp.oo), (-sp.S.One, sp.oo), envelope=_line),
    _E(sp.besselj, "bessel_j", "jv", "besselj", envelope=_one, box=_bessel_box(acb.bessel_j),
       parameters=1),
    _E(sp.besseli, "bessel_i", "iv", "besseli", envelope=_exponential,
       box=_bessel_box(acb.bessel_i), parameters=1),
    _E(sp.bessely, "bessel_y", "yv", domain=_POSITIVE, parameters=1),
    _E(sp.besselk, "bessel_k", "kv", trend=-1, domain=_POSITIVE, range=_POSITIVE, parameters=1),
    _E(sp.airyai, _airy(0), lambda lib, u: lib.airy(u)[0], "airyai", range=_UNIT),
    _E(sp.airyaiprime, _airy(1), lambda lib, u: lib.airy(u)[1], envelope=_line),
    _E(sp.airybi, _airy(2), lambda lib, u: lib.airy(u)[2],
       envelope=_power_3_2),
    _E(sp.airybiprime, _airy(3), lambda lib, u: lib.airy(u)[3],
       envelope=lambda u: _line(u) * _power_3_2(u)),
    _E(sp.Si, "si", lambda lib, u: lib.sici(u)[0], "Si", ODD, range=(sp.S(-2), sp.S(2))),
    _E(sp.Ci, "ci", lambda lib, u: lib.sici(u)[1], domain=_POSITIVE,
       envelope=lambda u: 1 + abs(sp.log(u))),
    _E(sp.Shi, "shi", lambda lib, u: lib.shichi(u)[0], "Shi", ODD, 1, envelope=_exponential),
    _E(sp.Ei, "ei", "expi", box=_ei_box, envelope=lambda u: 1 + sp.exp(u) + abs(sp.log(u**2))),
    _E(sp.expint, "expint", trend=-1, domain=_POSITIVE, range=_POSITIVE, parameters=1),
    _E(sp.uppergamma, "gamma_upper", trend=-1, domain=_POSITIVE, range=_POSITIVE, parameters=1),
    _E(sp.lowergamma, "gamma_lower", trend=1, domain=_POSITIVE, parameters=1),
    _E(sp.fresnels, "fresnel_s", lambda lib, u: lib.fresnel(u)[0], "fresnels", ODD, range=_UNIT),
    _E(sp.fresnelc, "fresnel_c", lambda lib, u: lib.fresnel(u)[1], "fresnelc", ODD, range=_UNIT),
    _E(sp.polylog, _real_part(acb.polylog), domain=(-sp.oo, sp.S.One), parameters=1),
    _E(sp.elliptic_k, _real_part(acb.elliptic_k), "ellipk", "", NEITHER, 1, (-sp.oo, sp.S.One),
       _POSITIVE),
    _E(sp.elliptic_e, _real_part(acb.elliptic_e), "ellipe", "", NEITHER, -1, (-sp.oo, sp.S.One),
       _POSITIVE, envelope=lambda u: 2 + abs(u)),
    _E(Erfc, erfc, "erfc", trend=-1, range=(sp.S.Zero, sp.S(2)), box=_erfc_box,
       derivative=lambda u: -2 * sp.exp(-(u**2)) / _ROOT_PI),
    _E(Expm1, "expm1", "expm1", trend=1, range=(-sp.S.One, sp.oo), derivative=sp.exp),
    _E(Log1p, "log1p", "log1p", trend=1, domain=(-sp.S.One, sp.oo),
       derivative=lambda u: 1 / (1 + u)),
    _E(Softplus, lambda u: u.exp().log1p(), "softplus",
       trend=1, range=_POSITIVE, envelope=_line, box=_softplus_box,
       derivative=lambda u: 1 / (1 + sp.exp(-u))),
    _E(LogPhi, _log_phi, "log_ndtr", trend=1, range=(-sp.oo, sp.S.Zero), box=_log_phi_box,
       envelope=lambda u: 2 + u**2,
       derivative=lambda u: sp.exp(-(u**2) / 2 - LogPhi(u)) / (sp.sqrt(2) * _ROOT_PI)),
)
# fmt: on
TABLE: dict[type, Elementary] = {row.function: row for row in _ROWS}


def row_of(expr: sp.Basic) -> Elementary | None:
    row = TABLE.get(type(expr))
    return row if row and len(expr.args) == 1 + row.parameters else None
