import json
from pathlib import Path

import mpmath
import sympy as sp

import npnsym as ns

DATA = Path(__file__).parent / "data"
ROWS = json.loads((DATA / "covariances.json").read_text())
PUBLISHED = json.loads((DATA / "published.json").read_text())
HALF = [[1, "1/2"], ["1/2", 1]]
SIGMAS = (ns.sigma_ii, ns.sigma_jj, ns.sigma_ij)
MEANS = [ns.mu_i, ns.mu_j]


def row_id(row):
    return f"{row['f']};{row['g']}"


def law(point):
    """A reference point as keyword arguments."""
    var_i, var_j, cov = (point[symbol.name] for symbol in SIGMAS)
    return {"cov": [[var_i, cov], [cov, var_j]], "mean": [point["mu_i"], point["mu_j"]]}


def substitution(point):
    return {s: sp.Rational(point[s.name]) for s in (*SIGMAS, *MEANS) if s.name in point}


def number(value, digits=30):
    return mpmath.mpf(value.evalf(digits + 5) if isinstance(value, sp.Expr) else value)


def assert_digits(actual, expected, digits):
    actual, expected = number(actual, digits), number(expected, digits)
    assert abs(actual - expected) <= abs(expected) / mpmath.mpf(10) ** digits


def normal_mean(h, cuts=(0,), digits=30):
    """E h(Z) by mpmath alone, with its convergence checked."""
    with mpmath.workdps(digits + 10):
        ends = [-mpmath.inf, *sorted({*cuts, -8, -3, 3, 8}), mpmath.inf]
        value, error = mpmath.quad(lambda z: h(z) * mpmath.npdf(z), ends, error=True)
        assert error < mpmath.mpf(10) ** -digits
        return value
