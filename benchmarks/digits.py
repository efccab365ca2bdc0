"""tau to many digits, beside mpmath's quadrature and a hand-tuned grid."""

from fractions import Fraction

import gmpy2
import mpmath

import npnsym as ns
from benchmarks.timing import REFERENCE, duration, print_table, timed

VAR_I, VAR_J, COV = Fraction(5, 4), Fraction(4, 5), Fraction(3, 5)
PAIR = [[VAR_I, COV], [COV, VAR_J]]
DPS = 50
NEAR_ONE = 1 - Fraction(1, 10**12)
# Each function for a library of numbers, and the distance from the real axis to its singularity.
FUNCTIONS = {
    "tanh(x)": (lambda lib, t: lib.tanh(t), 1.5707),
    "atan(x)": (lambda lib, t: lib.atan(t), 1.0),
    "softplus(x)": (lambda lib, t: lib.log1p(lib.exp(t)), 3.1415),
}


def nested(f):
    """Gauss-Legendre inside Gauss-Legendre, conditioning on the first variable."""
    ctx = mpmath.MPContext()
    ctx.dps = DPS
    var_i, var_j, cov = (ctx.mpf(v.numerator) / v.denominator for v in (VAR_I, VAR_J, COV))
    a, b, c = ctx.sqrt(var_i), cov / ctx.sqrt(var_i), ctx.sqrt(var_j - cov**2 / var_i)

    def mean(h):
        cuts = [-16, -4, 0, 4, 16]
        return ctx.quad(
            lambda z: h(z) * ctx.exp(-z * z / 2), cuts, method="gauss-legendre"
        ) / ctx.sqrt(2 * ctx.pi)

    joint = mean(lambda u: f(ctx, a * u) * mean(lambda v: f(ctx, b * u + c * v)))
    return joint - mean(lambda z: f(ctx, a * z)) * mean(lambda z: f(ctx, ctx.sqrt(var_j) * z))


def tuned_grid(f, distance):
    """The trapezoid rule on gmpy2, with its step from the singularity, and no error estimate."""
    with gmpy2.context(precision=int(3.33 * DPS) + 12):
        var_i, var_j, cov = map(gmpy2.mpfr, (VAR_I, VAR_J, COV))
        a, b, nats = gmpy2.sqrt(var_i), gmpy2.sqrt(var_j), 2.303 * (DPS + 2)
        rho, reach = cov / (a * b), distance / max(a, b)
        h = 2 * gmpy2.const_pi() * reach / (nats + reach**2 / (2 * (1 - rho**2)))
        n = int(gmpy2.sqrt(2 * nats) / h) + 1
        zs = [k * h for k in range(-n, n + 1)]
        values = [[f(gmpy2, scale * z) for z in zs] for scale in (a, b)]
        # The density is w(x) w(y) t(x - y), so no exponential is left in the double sum.
        w = [gmpy2.exp(-z * z / (2 + 2 * rho)) for z in zs]
        t = [gmpy2.exp(-rho * (k * h) ** 2 / (2 - 2 * rho**2)) for k in range(2 * n + 1)]
        t = t[:0:-1] + t
        u, v = ([p * q for p, q in zip(column, w)] for column in values)
        joint = sum(p * gmpy2.fsum(map(gmpy2.mul, v, t[2 * n - k :])) for k, p in enumerate(u))
        bell = [gmpy2.exp(-z * z / 2) for z in zs]
        first, second = (gmpy2.fsum(map(gmpy2.mul, column, bell)) for column in values)
        return (joint / gmpy2.sqrt(1 - rho**2) - first * second) * h * h / (2 * gmpy2.const_pi())


def peers():
    for text, (f, distance) in FUNCTIONS.items():
        ours, estimate = timed(ns.evaluate, text, cov=PAIR, dps=DPS, repeats=20)
        cells = []
        for seconds, value in (
            timed(nested, f, repeats=1),
            timed(tuned_grid, f, distance, repeats=20),
        ):
            with mpmath.workdps(DPS + 10):
                digits = int(
                    -mpmath.log10(abs(mpmath.mpf(str(value)) / estimate.value - 1) + 1e-50)
                )
            cells.append(f"{duration(seconds)} ({seconds / ours:.3g}x, {digits} digits)")
        yield f"`{text}`", duration(ours), *cells


def growth():
    for text in ("tanh(x)", "softsign(x)", "|x - 1|^(-1/4)"):
        times = (
            timed(ns.evaluate, text, cov=PAIR, dps=n, repeats=2)[0] for n in (25, 50, 100, 200, 400)
        )
        yield f"`{text.replace('|', chr(92) + '|')}`", *map(duration, times)


HARD = {
    "A saturating staircase": ("floor(4 tanh(50x))", PAIR, 0),
    "A kink at 1 - rho = 1e-12": ("softsign(x - 1/3)", [[1, NEAR_ONE], [NEAR_ONE, 1]], 0),
    "A far mean": ("mish(x)", PAIR, -300),
    "A huge variance": ("silu(x)", [[10**8, 10**8 // 2], [10**8 // 2, 10**8]], 0),
    "2,600 jumps": ("floor(100x)", PAIR, 0),
    "A bump of width 1e-6": ("tanh(x) + exp(-1e12 (x - 0.7)^2)", PAIR, 0),
    "A bump with ripples": ("tanh(x) + sinc(1000(x - 0.7))^40", PAIR, 0),
}


def hard_cases():
    for name, (text, cov, mean) in HARD.items():
        seconds = timed(ns.evaluate, text, cov=cov, mean=[mean, mean], repeats=1)[0]
        yield name, f"`{text}`", duration(seconds)


def reference_points():
    for method in ("auto", "quadrature", "hermite"):
        times = []
        for row, p in ((r, point) for r in REFERENCE for point in r["points"]):
            var_i, var_j, cov = (Fraction(p[f"sigma_{ij}"]) for ij in ("ii", "jj", "ij"))
            if method != "hermite" or cov**2 <= Fraction(16, 25) * var_i * var_j:
                law = {"cov": [[var_i, cov], [cov, var_j]], "mean": [p["mu_i"], p["mu_j"]]}
                times.append(
                    timed(ns.evaluate, row["f"], row["g"], dps=25, method=method, repeats=1, **law)[
                        0
                    ]
                )
        yield method, len(times), duration(sorted(times)[len(times) // 2]), duration(max(times))


def checks():
    for text in ("sin(x)", "sinh(x)", "x^3"):
        methods = ("moments", "taylor", "hermite")
        yield (
            f"`{text}`",
            *(duration(timed(ns.check, text, dps=100, method=m, repeats=2)[0]) for m in methods),
        )


def main():
    print_table(
        "tau to 50 digits", ["f", "npnsym", "Nested `mpmath.quad`", "Hand-tuned grid"], peers()
    )
    print_table("Time against digits", ["f", "25", "50", "100", "200", "400"], growth())
    print_table("Hard cases at 30 digits", ["Case", "f", "Time"], hard_cases())
    print_table(
        "Reference points at 25 digits",
        ["Method", "Points", "Median", "Slowest"],
        reference_points(),
    )
    print_table("A whole check at 100 digits", ["f", "moments", "taylor", "hermite"], checks())
