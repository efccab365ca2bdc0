"""Deriving tau with symbolic variances, beside SymPy's `integrate` and Maxima."""

import re
import shutil
import subprocess
from statistics import geometric_mean, median

import sympy as sp

import npnsym as ns
from benchmarks.timing import REFERENCE, duration, print_table, timed

FUNCTIONS = ["sin(x)", "sinh(x)", "x^3", "x^7 - 3*x^2", "exp(x)", "exp(-x^2)", "x*cos(2*x)"]
POINT = {"a": sp.Rational(5, 4), "b": sp.Rational(3, 5), "c": sp.Rational(4, 5)}
MAXIMA = """display2d: false$ assume(a > 0, c > 0)$ f(x) := {f}$
mean(h, z) := integrate(expand(h * exp(-z^2/2)), z, minf, inf) / sqrt(2 * %pi)$
run() := block([p: exponentialize(f(a*u)), q: exponentialize(f(b*u + c*v)), inner],
  inner: mean(q, v), mean(p * inner, u) - mean(p, u) * mean(inner, u))$
mean(exp(u), u)$ start: elapsed_run_time()$ for n thru 10 do answer: run()$
seconds: (elapsed_run_time() - start) / 10$
print("RESULT", seconds, realpart(float(subst([a=5/4, b=3/5, c=4/5], answer))))$
"""


def by_sympy(f):
    """Its best formulation: X = a u and Y = b u + c v, with f as exponentials."""
    u, v, b = sp.symbols("u v b", real=True)
    a, c = sp.symbols("a c", positive=True)

    def mean(h, z):
        terms = sp.Add.make_args(sp.expand(h * sp.exp(-(z**2) / 2)))
        return sum(
            sp.integrate(sp.powsimp(t), (z, -sp.oo, sp.oo), conds="none") for t in terms
        ) / sp.sqrt(2 * sp.pi)

    first, second = (f.rewrite(sp.exp).subs(ns.x, z) for z in (a * u, b * u + c * v))
    inner = mean(second, v)
    return mean(first * inner, u) - mean(first, u) * mean(inner, u)


def by_maxima(text):
    """The same formulation. Maxima's clock is coarse, so it times ten runs, after a warm-up."""
    command = ["maxima", "--very-quiet", "--batch-string", MAXIMA.format(f=text)]
    outputs = (
        subprocess.run(command, capture_output=True, text=True, timeout=60).stdout for _ in range(3)
    )
    return min(
        tuple(map(float, re.findall(r"^RESULT (\S+) (\S+)", out, re.M)[0])) for out in outputs
    )


def peers():
    var, cov = POINT["a"] ** 2, POINT["a"] * POINT["b"]
    at = {ns.sigma_ii: var, ns.sigma_jj: POINT["b"] ** 2 + POINT["c"] ** 2, ns.sigma_ij: cov}
    ratios = [[], []]
    for text in FUNCTIONS:
        ours, formula = timed(ns.tau, text)
        expected = float(formula.subs(at))
        theirs, answer = timed(by_sympy, ns.parse(text), repeats=1)
        results = [(theirs, complex(answer.subs({s: POINT[s.name] for s in answer.free_symbols})))]
        results += [by_maxima(text)] if shutil.which("maxima") else []
        cells = []
        for (seconds, value), column in zip(results, ratios):
            column.append(seconds / ours)
            wrong = "" if abs(value / expected - 1) < 1e-9 else ", wrong"
            cells.append(f"{duration(seconds)} ({column[-1]:.0f}x{wrong})")
        yield f"`{text}`", duration(ours), *cells
    yield "geometric mean", "", *(f"{geometric_mean(column):.0f}x" for column in ratios if column)


def quantiser(levels):
    thresholds = [sp.Rational(2 * k + 1, 7) - 2 for k in range(levels - 1)]
    return ns.transforms.quantize(ns.x, thresholds, [k * k for k in range(levels)])


def reference_rows():
    rows = [row for row in REFERENCE if row["closed_form"] != "no"]
    for name, mean in (("zero means", None), ("symbolic means", [ns.mu_i, ns.mu_j])):
        times = [timed(ns.tau, row["f"], row["g"], mean=mean)[0] for row in rows]
        yield f"{len(rows)} pairs, {name}", duration(median(times)), duration(max(times))
    times = [timed(lambda row: ns.derive(row["f"], row["g"]).latex(), row)[0] for row in REFERENCE]
    yield (
        f"`derive(f, g).latex()`, all {len(times)} pairs",
        duration(median(times)),
        duration(max(times)),
    )


def growth():
    cases = [(f"`x^{n}`", ns.x**n) for n in (50, 100, 200)]
    cases += [(f"{n}-level quantiser", quantiser(n)) for n in (8, 16, 32)]
    cases += [(f"`relu(x)^{n}`", ns.transforms.relu(ns.x) ** n) for n in (4, 8, 16)]
    for name, f in cases:
        seconds, formula = timed(ns.tau, f, repeats=2)
        size = sp.count_ops(formula)
        yield name, duration(seconds), size, f"{seconds / size * 1e6:.0f}"


def main():
    print_table("Deriving tau", ["f", "npnsym", "SymPy", "Maxima"], peers())
    print_table("Deriving the reference pairs", ["Set", "Median", "Slowest"], reference_rows())
    print_table("Cost against size", ["f", "Time", "Operations", "Microseconds each"], growth())
