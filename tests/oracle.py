"""Random composed functions with an oracle that shares no code with the product.

Each function is built with its breakpoints in closed form. A staircase's moments are sums over its
levels, and the rest go to `acb.integral`, piece by piece.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import mpmath
from flint import acb, arb, ctx

BITS = 320
REACH = 17  # deviations; the mass past them is below 1e-60


def number(value):
    value = Fraction(value)
    return arb(value.numerator) / value.denominator


class Inner(NamedTuple):
    """A smooth u in text and on balls; its range; and where it takes a level, between two ends."""

    text: str
    at: Callable
    bounds: tuple
    solve: Callable


def one_root(inverse):
    return lambda level, *_: [inverse(level)]


def two_roots(size):
    return lambda level, *_: [-size(level), size(level)]


def sine_roots(level, lower, upper):
    turns = range(int(float(lower) / 6.28) - 2, int(float(upper) / 6.28) + 3)
    angles = (level.asin(), arb.pi() - level.asin())
    return [angle + 2 * k * arb.pi() for k in turns for angle in angles]


def root2():
    return arb(2).sqrt()


CORES = [
    Inner("tanh(U)", acb.tanh, (-1, 1), one_root(arb.atanh)),
    Inner("erf(U)", lambda t: 1 - 2 * tail(t * root2()), (-1, 1), one_root(arb.erfinv)),
    Inner(
        "sigmoid(U)",
        lambda t: (1 + (t / 2).tanh()) / 2,
        (0, 1),
        one_root(lambda y: (y / (1 - y)).log()),
    ),
    Inner(
        "Phi(U)",
        lambda t: tail(-t),
        (0, 1),
        one_root(lambda y: root2() * (2 * y - 1).erfinv()),
    ),
    Inner("tanh(U)^2", lambda t: t.tanh() ** 2, (0, 1), two_roots(lambda y: y.sqrt().atanh())),
    Inner("exp(-(U)^2)", lambda t: (-t * t).exp(), (0, 1), two_roots(lambda y: (-y.log()).sqrt())),
    Inner(
        "1/(1 + (U)^2)", lambda t: 1 / (1 + t * t), (0, 1), two_roots(lambda y: (1 / y - 1).sqrt())
    ),
    Inner(
        "sech(U)",
        lambda t: 2 * (w := (t if t.real < 0 else -t).exp()) / (1 + w * w),
        (0, 1),
        two_roots(lambda y: (1 / y).acosh()),
    ),
    Inner(
        "(tanh(U + 1) - tanh(U - 1))/2",
        lambda t: ((t + 1).tanh() - (t - 1).tanh()) / 2,
        (0, Fraction(7615941559557649, 10**16)),
        two_roots(lambda y: (arb(2).sinh() / y - arb(2).cosh()).acosh() / 2),
    ),
    Inner("sin(U)", acb.sin, (-1, 1), sine_roots),
]


class Composed(NamedTuple):
    """`branch(point)` is f on the piece that holds that point: a number, or a function on balls."""

    text: str
    cuts: list
    branch: Callable
    landmarks: list  # where the integrator must look closely


def composed(rng, mean, deviation, staircase=False):
    core = rng.choice(CORES)
    wave = core.text.startswith("sin")
    steep = ["1", "2", "1/3", "-1"] + ([] if wave else ["10", "-50", "1000"])
    slope, centre = Fraction(rng.choice(steep)), Fraction(rng.randint(-6, 6), rng.choice([1, 3, 4]))
    slope /= max(1, int(deviation) // 3) if wave else 1
    scale, offset = (
        Fraction(rng.choice(own))
        for own in (["1", "2", "4", "-3", "5/2"], ["0", "0", "1/3", "-1/2", "1"])
    )
    gate = rng.choice(
        ["floor", "floor", "ceil", "sign", "step"] + ([] if staircase else ["abs", "relu"])
    )
    u = f"({scale})*{core.text} + ({offset})".replace("U", f"({slope})*(x - ({centre}))")

    least, most = sorted(scale * end + offset for end in core.bounds)
    levels = range(-9, 10) if gate in ("floor", "ceil") else [0]
    window = sorted(
        number(slope * (mean + side * 3 * REACH * deviation - centre)) for side in (-1, 1)
    )
    roots = [
        root
        for level in levels
        if least < level < most
        for root in core.solve(number((level - offset) / scale), *window)
    ]
    cuts = sorted((number(centre) + root / number(slope) for root in roots), key=arb.mid)

    def inner(z):
        return number(scale) * core.at(number(slope) * (z - number(centre))) + number(offset)

    def gated(piece):
        """From a point just inside the piece, where nothing has saturated."""
        nudge = 1e-6 / abs(number(slope))
        point = (
            cuts[piece - 1] + nudge
            if piece
            else cuts[0] - nudge
            if cuts
            else number(centre) + 1000 * nudge
        )
        value = inner(acb(point)).real
        side = 1 if value > 0 else -1
        if gate in ("abs", "relu"):
            return (lambda z: side * inner(z)) if side > 0 or gate == "abs" else arb(0)
        return {
            "floor": value.floor(),
            "ceil": value.ceil(),
            "sign": arb(side),
            "step": arb(side > 0),
        }[gate]

    text, landmarks = f"{gate}({u})", [number(centre)]
    extra = None if staircase else rng.choice([None, None, "times", "bump", "bump"])
    if extra is None:
        return Composed(text, cuts, gated, landmarks)
    place, sharpness = (
        mean + deviation * Fraction(rng.randint(-20, 20), 7),
        10 ** rng.randint(2, 12),
    )

    def with_extra(piece):
        own = gated(piece)
        plain = own if callable(own) else lambda _: acb(own)
        if extra == "times":
            return lambda z: z * plain(z)
        return lambda z: plain(z) + (-sharpness * (z - number(place)) * (z - number(place))).exp()

    if extra == "times":
        return Composed(f"x*{text}", cuts, with_extra, landmarks)
    near = [number(place) + k / arb(sharpness).sqrt() for k in (-13, 0, 13)]
    return Composed(
        f"{text} + exp(-{sharpness}*(x - ({place}))^2)", cuts, with_extra, landmarks + near
    )


def tail(z):
    """Arb gives up on a wide box far out, where the answer is plain."""
    if isinstance(z, acb) and abs(z.real) > 30 + 2 * abs(z.imag):
        return acb(arb(int(z.real < 0), 1e-140), arb(0, 1e-140))
    return (z / root2()).erfc() / 2


def mass(lower, upper):
    """Of a standard normal, from the side that does not cancel. None stands for infinity."""
    if upper is not None and (lower is None or lower + upper < 0):
        return tail(-upper) - (0 if lower is None else tail(-lower))
    return (1 if lower is None else tail(lower)) - (0 if upper is None else tail(upper))


def mean_of(h, f, mean, deviation, smooth=False):
    """E h(f(X), Z). Unless `smooth`, h does not depend on Z, and a level's share is its mass."""
    mean, deviation, total = number(mean), number(deviation), arb(0)
    ends = [None, *((cut - mean) / deviation for cut in f.cuts), None]
    for piece, (lower, upper) in enumerate(pairwise(ends)):
        branch = f.branch(piece)
        if not callable(branch) and not smooth:
            total += h(acb(branch), None).real * mass(lower, upper)
            continue
        start = arb(-REACH) if lower is None or lower < -REACH else lower
        end = arb(REACH) if upper is None or upper > REACH else upper
        inside = [((point - mean) / deviation).mid() for point in f.landmarks]

        def integrand(z, _, branch=branch):
            value = branch(mean + deviation * z) if callable(branch) else acb(branch)
            return h(value, z) * (-z * z / 2).exp()

        points = [start, *sorted(z for z in inside if start < z < end), end]
        for a, b in pairwise(points) if start < end else ():
            part = acb.integral(
                integrand,
                a,
                b,
                rel_tol=2.0**-170,
                abs_tol=2.0**-170,
                eval_limit=10**6,
                depth_limit=10**4,
            )
            total += part.real / (2 * arb.pi()).sqrt()
        total += arb(0, 1e-55) * (1 + abs(mean) + deviation) ** 2
    return total


class Case(NamedTuple):
    """The arguments of `evaluate`, and a ball that holds the true value."""

    arguments: dict
    truth: arb


def case(rng):
    with ctx.workprec(BITS):
        deviation = Fraction(rng.choice(["1", "1", "1/2", "3", "20", "100", "1/100"]))
        mean = Fraction(rng.choice([0, 0, 0, "1/2", -2, 8, -30, 200])) * rng.choice([1, deviation])
        f = composed(rng, mean, deviation)
        quantity = rng.choice(["expectation", "variance", "variance", "tau"])
        arguments = {"f": f.text, "quantity": quantity, "cov": deviation**2, "mean": mean}
        here = f.branch(sum(cut < number(mean) for cut in f.cuts))
        centre = 0 if callable(here) else here
        shift = mean_of(lambda y, _: y - centre, f, mean, deviation)
        if quantity == "expectation":
            return Case(arguments, shift + centre)
        if quantity == "variance":
            square = mean_of(lambda y, _: (y - centre) * (y - centre), f, mean, deviation)
            return Case(arguments, square - shift * shift)
        rho = Fraction(rng.choice(["1/2", "-3/4", "99/100", "-999999/1000000", "1/1000"]))
        while len((g := composed(rng, Fraction(0), Fraction(1), staircase=True)).cuts) > 12:
            pass  # the oracle would be slow
        levels, spread = [g.branch(k) for k in range(len(g.cuts) + 1)], number(1 - rho**2).sqrt()
        steps = [(t, b - a) for t, (a, b) in zip(g.cuts, pairwise(levels)) if abs(t) < 2 * REACH]

        def given(z):
            """E g(Y) given Z, less E g(Y)."""
            return sum(jump * (tail((t - number(rho) * z) / spread) - tail(t)) for t, jump in steps)

        f = f._replace(
            landmarks=f.landmarks
            + [number(mean) + number(deviation) * t / number(rho) for t, _ in steps]
        )
        truth = mean_of(lambda y, z: (y - centre) * given(z), f, mean, deviation, smooth=True)
        cov = [[deviation**2, rho * deviation], [rho * deviation, 1]]
        return Case(arguments | {"g": g.text, "cov": cov, "mean": [mean, 0]}, truth)


def as_ball(value):
    mantissa, exponent = mpmath.libmp.to_man_exp(value._mpf_) if value else (0, 0)
    return arb((int(mantissa) * (-1 if value < 0 else 1), int(exponent)))


def covers(estimate, truth):
    """Whether the value and its error are consistent with the oracle's ball."""
    with ctx.workprec(BITS):
        return (as_ball(estimate.value) + arb(0, as_ball(estimate.error))).overlaps(truth)
