"""Random transforms and Gaussians. Each function takes a seeded `random.Random`."""

from fractions import Fraction


def number(rng, low=-2, high=2):
    """A nonzero fraction, as text."""
    while True:
        q = rng.choice([1, 2, 3, 4, 5])
        value = Fraction(rng.randint(int(low * q), int(high * q)), q)
        if value:
            return f"({value})"


def line(rng):
    return rng.choice(
        ["x", f"{number(rng)}*x", f"x + {number(rng)}", f"{number(rng)}*x + {number(rng)}"]
    )


def ungated(rng):
    def factor():
        return rng.choice(
            [
                f"x^{rng.randint(1, 3)}",
                f"({line(rng)})^{rng.randint(1, 2)}",
                f"{rng.choice(['exp', 'sin', 'cos', 'sinh', 'cosh'])}({line(rng)})",
                f"{rng.choice(['sin', 'cos'])}({line(rng)})",
                f"{rng.choice([2, 3, '(1/2)'])}^x",
                f"exp(-({line(rng)})^2/{rng.randint(1, 4)})",
            ]
        )

    terms = ("*".join(factor() for _ in range(rng.randint(1, 2))) for _ in range(rng.randint(1, 2)))
    return " + ".join(f"{number(rng)}*{term}" for term in terms)


def gated(rng):
    u, t, c = line(rng), number(rng), number(rng, 0, 2)
    hard = [
        *(f"{name}({u})" for name in ("sign", "abs", "step", "relu", "elu", "hardswish")),
        f"relu({u})^{rng.randint(2, 3)}",
        f"leaky_relu({u}, {t})",
        f"clip({u}, -{c}, {number(rng, 0, 2)})",
        f"soft_threshold({u}, {c})",
        f"huber({u}, {c})",
        f"quantize(x, [{t}, {t} + {c}], [{number(rng)}, 3, {number(rng)}])",
        f"abs(abs({u}) - {c})",
        f"max(x^2, {c})",
        f"min(exp(x), {c})",
        f"Piecewise((sin({u}), x < {t}), ({number(rng)}, True))",
    ]
    soft = [f"{name}({u})" for name in ("erf", "erfc", "Phi", "gelu")]
    gate = rng.choice(hard + soft + soft)
    smooth = rng.choice(["x", f"cos({line(rng)})", f"exp({number(rng)}*x)", "exp(-x^2/2)"])
    return rng.choice([gate, gate, gate, f"{gate}*{smooth}", f"{gate} + {smooth}"])


def power(rng):
    p = rng.choice(["1/2", "1/3", "3/2", "5/2", "-1/4", "7/5", "1", "3"])
    positive = p.lstrip("-")
    return rng.choice(
        [
            f"|x|^({p})",
            f"signed_power(x, {p})",
            f"relu(x)^({positive})",
            f"x*|x|^({p}) + x^2",
            "log|x|",
        ]
    )


def unsolvable(rng):
    u = line(rng)
    return rng.choice(
        [
            *(f"{name}({u})" for name in ("tanh", "atan", "softplus", "silu", "mish", "softsign")),
            f"|tanh({u})|",
            f"floor({u})",
            f"sign(sin({u}))",
            f"|{u}|^(-1/4)",
            f"log|{u}|",
            f"1/(1 + ({u})^2)",
            f"max(cos(x), {u})",
        ]
    )


def gaussian(rng, correlations=None, means=True):
    """Keyword arguments for a pair. The deviations are rational, so the correlation is exact."""
    first, second = (Fraction(rng.randint(4, 16), 10) for _ in "ij")
    rho = Fraction(rng.choice(correlations or [Fraction(rng.randint(-95, 95) or 1, 100)]))
    cov = rho * first * second
    mean = [number(rng, -1, 1) for _ in "ij"] if means and rng.random() < 0.6 else [0, 0]
    return {"cov": [[first**2, cov], [cov, second**2]], "mean": mean}


EXTREME = ["1", "-1", "999999/1000000", "-999999/1000000", "1/1000000"]


def hard_case(rng):
    """A transform with a closed form, in one of the regimes that defeat plain quadrature."""
    regime = rng.randrange(7)
    f, law = rng.choice([gated, gated, ungated])(rng), gaussian(rng)
    if regime == 0:
        law = gaussian(rng, [*EXTREME, 1 - Fraction(1, 10**20), Fraction(1, 10**40)])
    elif regime == 1:
        scale = Fraction(10) ** rng.choice([-8, -4, 2, 4])
        law["cov"] = [[entry * scale for entry in row] for row in law["cov"]]
        name = rng.choice(["relu", "abs", "sign", "erf", "gelu", "huber", "hardswish"])
        f = f"{name}(x + {number(rng)}*{min(scale, 1)})"
    elif regime == 2:
        f = rng.choice(["relu(x)", "x^2", "exp(x)", "abs(x)", "elu(x)", "gelu(x)", "sin(x)"])
        law["mean"] = [rng.choice([-12, 10, 30, 100]) for _ in "ij"]
    elif regime == 3:
        f = f"{rng.choice(['sin', 'cos', 'x*sin'])}({rng.randint(5, 12)}*x)"
    elif regime == 4:
        bump = f"exp(-{10 ** rng.randint(3, 8)}*(x - {number(rng, -3, 3)})^2)"
        f = rng.choice([bump, f"{bump} + x/100"])
    elif regime == 5:
        f = f"{rng.choice(['step', 'relu'])}(x - {rng.randint(4, 9)})"
    return f, law


def joint(rng, most=3):
    """Variables, a law that may be singular, and a member of the family."""
    names = ["x", "y", "z", "w"][: rng.randint(2, most)]
    rank = len(names) - (rng.random() < 0.25)
    factor = [[Fraction(rng.randint(-6, 6) or 1, 6) for _ in range(rank)] for _ in names]
    cov = [[sum(a * b for a, b in zip(p, q)) for q in factor] for p in factor]
    centred = rng.random() < 0.4

    def form():
        terms = [f"{rng.choice([1, 1, -1, 2])}*{v}" for v in rng.sample(names, rng.randint(1, 2))]
        terms += [] if centred or rng.random() < 0.5 else [number(rng, -1, 1)]
        return f"({' + '.join(terms)})"

    def gate():
        one = [f"{name}{form()}" for name in ("relu", "abs", "sign", "step", "Phi", "gelu", "elu")]
        return rng.choice([*one, f"max({form()}, {form()})", f"({form()} > {form()})"])

    u, v = rng.choice(names), rng.choice(names)
    smooth = ["1", u, f"{u}*{v}", f"exp({form()}/2)", f"cos{form()}", f"exp(-{form()}^2/3)"]
    smooth += [f"exp({u}*{v}/12)", f"sin({u}*{v}/3 + 1)"]
    h = "*".join([rng.choice(smooth), *(gate() for _ in range(rng.randint(1, 3)))])
    return names, {"cov": cov, "mean": [0 if centred else number(rng, -1, 1) for _ in names]}, h
