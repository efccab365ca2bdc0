import mpmath
import numpy as np
import pytest
import sympy as sp
from support import MEANS, ROWS, SIGMAS, assert_digits, row_id, substitution

import npnsym as ns


@pytest.mark.parametrize("row", ROWS, ids=row_id)
def test_reference_values(row):
    formula = ns.tau(row["f"], row["g"], mean=MEANS)
    points = [list(substitution(point).values()) for point in row["points"]]
    values = ns.lambdify([*SIGMAS, *MEANS], formula)(*np.array(points, dtype=float).T)
    assert values == pytest.approx(
        [float(point["tau"]) for point in row["points"]], rel=1e-12, abs=0
    )
    with mpmath.workdps(26):
        value = ns.lambdify([*SIGMAS, *MEANS], formula, "mpmath")(*points[1])
    assert_digits(value, row["points"][1]["tau"], 24)


@pytest.mark.parametrize("f", ["relu(x)", "clip(x, -1, 1)", "elu(x)", "exp(x)"])
def test_a_gram_matrix_keeps_its_diagonal_its_zeros_and_its_small_entries(f):
    vectors = np.random.default_rng(1).normal(size=(12, 5)) / 2
    gram = np.kron(np.eye(2), vectors @ vectors.T)
    gram[0, -1] = 1e-15
    variances = np.diag(gram)
    values = ns.lambdify(SIGMAS, ns.tau(f))(variances[:, None], variances, gram)
    assert np.all(values[gram == 0] == 0)
    for i, j in ((0, -1), (3, 3), (2, 5)):
        cov = [
            [mpmath.mpf(v) for v in row]
            for row in ((gram[i, i], gram[i, j]), (gram[i, j], gram[j, j]))
        ]
        assert values[i, j] == pytest.approx(
            float(ns.evaluate(f, cov=cov, method="quadrature")), rel=1e-10, abs=0
        )


@pytest.mark.parametrize("f", ["sign(x)", "tanh(x)", "|x|^1.5"])
def test_rounding_may_put_a_correlation_past_one(f):
    expected = float(ns.evaluate(f, cov=[[1, "sqrt(2)"], ["sqrt(2)", 2]]))
    assert ns.lambdify(SIGMAS, ns.tau(f))(1, 2, np.sqrt(2)) == pytest.approx(expected, rel=1e-12)


def test_overflow_inside_a_formula_is_harmless_and_outside_it_is_an_error():
    assert ns.lambdify(SIGMAS, ns.tau("sin(x)"))(1000, 1000, 1000) == 0.5
    with pytest.raises(ns.PrecisionError, match="12681"):
        ns.lambdify([ns.sigma_ii], ns.expectation("exp(x)", mean=400))(240**2)


@pytest.mark.parametrize("f", ["cbrt(x)", "|x|^1.5", "log|x|"])
def test_powers(f):
    covariances = [-1, -1e-7, 0.3, 0.999999]
    expected = [
        float(ns.evaluate(f, cov=[[1, c], [c, 1]], method="quadrature", dps=15))
        for c in covariances
    ]
    assert ns.lambdify(SIGMAS, ns.tau(f))(1, 1, covariances) == pytest.approx(
        expected, rel=1e-12, abs=0
    )


def test_a_constant_broadcasts():
    assert ns.lambdify([ns.x], 3)(np.zeros((2, 3))).tolist() == [[3] * 3] * 2


def test_symbols_match_by_name_and_are_never_source_text():
    odd = sp.Symbol("import os; x")
    assert ns.lambdify([sp.Symbol("sigma_ii"), odd], ns.sigma_ii * odd)(2, 3) == 6


@pytest.mark.parametrize(
    "values", [(1, 1, 2), (1, np.nan, 0), (1, 1), ([1, 2], [1, 2, 3], 0), ("a", 1, 0)]
)
def test_bad_values(values):
    with pytest.raises(ns.InputError):
        ns.lambdify(SIGMAS, ns.tau("sign(x)"))(*values)


def test_a_missing_argument_is_named():
    with pytest.raises(ns.InputError, match="sigma_jj"):
        ns.lambdify([ns.sigma_ii, ns.sigma_ij], ns.tau("sin(x)"))
