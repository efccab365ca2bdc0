"""The paper's two series, both from f's derivatives at the mean.

"moments" is the double series in Gaussian moments, summed by total degree. "taylor" is the series
in the covariance, with each F_k summed from the derivatives. No formula bounds their tails. The
error of a partial sum is its distance from the ball that quadrature proves.
"""

from cmath import sqrt as complex_sqrt
from collections.abc import Callable
from itertools import accumulate
from math import ceil
from operator import mul

from flint import arb, arb_poly

from npnsym.analysis.precision import ONE, ZERO, from_mpf, precision
from npnsym.precise.outcome import Method, Outcome, partial_sums
from npnsym.precise.power_series import PowerSeries, diverges
from npnsym.precise.rules import dot
from npnsym.precise.work import Work, cost

_FIRST_DEGREE = 24


def series(
    method: Method,
    sides: list[PowerSeries],
    rho: Callable[[], arb],
    centred: bool,
    order: int | None,
    proved: Callable[[], arb],
    bits: int,
    work: Work,
) -> Outcome:
    """The degree is doubled until the sum is within the `proved` ball's radius of it."""
    with precision(64):
        _require_convergence(method, sides, float(rho()))
    # Terms rise to about exp(slope^2 / 2) before they fall, and the sum cancels by as much.
    hump = sum(side.growth.slope**2 for side in sides) / 2
    work.require(hump**2)
    truth = proved()
    degree = ceil(_FIRST_DEGREE + bits / 4 + 4 * hump + sum(side.growth.degree for side in sides))
    prec = bits + 32 + 1.5 * hump
    while True:
        with precision(prec + degree / 2):
            work.spend(degree**2 * cost(prec + degree) / (1 if method is Method.MOMENTS else 8))
            f, g = (side.coefficients(degree) for side in sides)
            terms = (_by_degree if method is Method.MOMENTS else _by_power)(f, g, rho(), centred)
            sums = partial_sums(terms)
            gaps = [(from_mpf(total) - truth).abs_upper() for total in sums]
            close = 3 * truth.rad() + 2 * sum(terms, ZERO).rad()
        if gaps[-1] <= close and len(sums) > (order or 0) // 2:
            break
        degree = ceil(1.6 * degree)
    if order is None:
        order = max((k + 1 for k, gap in enumerate(gaps) if not gap <= close), default=0)
    kept = (sums + sums[-1:] * order)[: order + 1]
    return Outcome(
        arb(from_mpf(kept[-1]), gaps[min(order, len(gaps) - 1)]), method, kept, close.upper()
    )


def _require_convergence(method: Method, sides: list[PowerSeries], rho: float) -> None:
    """Far along the series, terms shrink by a fixed ratio for each two degrees."""
    for side in sides:
        if (ratio := 2 * max(map(abs, side.growth.rates))) >= 1 - 1e-12:
            limit = float(side.normal.var) / ratio
            raise diverges(side.f, f"it needs a variance below {limit:.6g}")
    # The singularities of E f(tX) g(tY) are the roots of a determinant in t^2.
    for a, b in ((a, b) for a in sides[0].growth.rates for b in sides[1].growth.rates):
        root = complex_sqrt((a - b) ** 2 + 4 * a * b * rho**2)
        if method is Method.MOMENTS and max(abs(a + b + root), abs(a + b - root)) >= 1 - 1e-12:
            raise diverges(sides[0].f, "the double series needs a smaller variance or correlation")


def _by_degree(f: list[arb], g: list[arb], rho: arb, centred: bool) -> list[arb]:
    """Isserlis' theorem, as a recurrence from the moments of one total degree to the next."""
    joint = apart = [ONE]  # E X^p Y^(n - p) for each p: at this correlation, and at none
    terms = []
    for n in range(0, len(f), 2):
        if n:
            joint, apart = _next_moments(joint, rho), _next_moments(apart, ZERO)
        # The ends are moments of one variable, which cancel exactly.
        moments = [ZERO, *(u - v for u, v in zip(joint[1:-1], apart[1:-1]))] if centred else joint
        terms += [dot(list(map(mul, f, g[n::-1])), moments), ZERO]
    return terms


def _next_moments(row: list[arb], rho: arb) -> list[arb]:
    n, padded = len(row) + 1, [ZERO, *row, ZERO]
    steps = [(p - 1) * padded[p - 1] + (n - p) * rho * padded[p] for p in range(1, n + 1)]
    return [(n - 1) * row[0], *steps]


def _by_power(f: list[arb], g: list[arb], rho: arb, centred: bool) -> list[arb]:
    """The later F_k are short of derivatives, but by then the powers of rho have ended the sum."""
    weights = accumulate(range(1, len(f)), lambda w, k: w * rho / k, initial=ONE)
    terms = [a * b * weight for a, b, weight in zip(_smoothed(f), _smoothed(g), weights)]
    return [ZERO, *terms[1:]] if centred else terms


def _smoothed(f: list[arb]) -> list[arb]:
    """F_k = the sum over u of f^(k + 2u) / (2^u u!), for every k at once."""
    derivatives = list(map(mul, f, accumulate(range(1, len(f)), mul, initial=ONE)))
    weights = accumulate(range(2, len(f) + 1, 2), lambda w, k: w / k, initial=ONE)
    heat = [entry for weight in weights for entry in (weight, ZERO)][: len(f)]
    product = arb_poly(derivatives[::-1]) * arb_poly(heat)
    return [product[k] for k in range(len(f) - 1, -1, -1)]
