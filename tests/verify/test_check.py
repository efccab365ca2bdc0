import math

import pytest
import sympy as sp
from support import HALF

import npnsym as ns
from npnsym.analysis import symmetry
from npnsym.cli import main
from npnsym.inputs.laws import NormalPair
from npnsym.symbolic import moments

RIGHT = "exp(-(sigma_ii + sigma_jj)/2) sinh(sigma_ij)"


@pytest.mark.slow
@pytest.mark.parametrize("f", ["sin(x)", "sinh(x)", "x^3"])
@pytest.mark.parametrize("method", ["moments", "taylor", "hermite"])
def test_each_series_agrees_to_100_digits(f, method):
    result = ns.check(f, dps=100, method=method)
    assert result and result.digits == 100 and result.counterexample is None
    assert {(row.quantity, row.method) for row in result.rows} == {
        (q, method) for q in ("tau", "kappa", "lam")
    }


def test_the_rows_show_a_series_converging():
    rows = ns.check("sin(x)", quantity="tau", cov=HALF).rows
    assert [row.order for row in rows[:3]] == [1, 3, 7]
    assert float(rows[0].value) == pytest.approx(float(sp.exp(-1)) / 2)
    assert [row.digits for row in rows] == sorted(row.digits for row in rows)


def test_the_points_vary():
    points = [row.point for row in ns.check("x^3", quantity="tau").rows]
    correlations = {
        float(p[ns.sigma_ij] / sp.sqrt(p[ns.sigma_ii] * p[ns.sigma_jj])) for p in points
    }
    assert (
        min(correlations) < -0.9 and max(correlations) > 0.9 and min(map(abs, correlations)) < 0.05
    )
    assert all(p[ns.sigma_ii] != p[ns.sigma_jj] for p in points)


@pytest.mark.parametrize(
    ("f", "formula", "arguments"),
    [
        ("sin(x)", RIGHT, {}),
        ("sin(x)", sp.sympify("exp(-(sigma_ii + sigma_jj)/2)*sinh(sigma_ij)"), {}),
        ("sin(x)", sp.latex(ns.tau("sin(x)")), {}),
        ("sin(x)", "exp(-1) sinh(rho)", {"cov": [[1, "r"], ["r", 1]]}),
        ("sin(a x)", "a^2 exp(-a^2)", {"quantity": "lam"}),
        ("x^2", "2 sigma_ij^2 + 4 mu_i mu_j sigma_ij", {}),
        ("x^2", "0", {"quantity": "lam"}),
        ("sign(x)", "-2*I/pi * log(I*rho + sqrt(1 - rho^2))", {"dps": 15}),
        ("sign(x)", "2/pi * asin(rho)", {"dps": 20}),
        ("clip(x, -1, 1)", str(ns.tau("clip(x, -1, 1)")), {"dps": 15}),
        ("tanh(x)", "0.18632441320344808611", {"cov": HALF, "dps": 18}),
    ],
)
def test_a_right_formula_passes(f, formula, arguments):
    assert ns.check(f, formula=formula, **arguments).status == "passed"


@pytest.mark.parametrize(
    "formula",
    [
        RIGHT + " + 1e-30",
        RIGHT + " (1 + 1e-45)",
        "exp(-sigma_ii) sinh(sigma_ij)",
        "exp(-(sigma_ii + sigma_jj)/2) sinh(|sigma_ij|)",
        "exp(-(sigma_ii + sigma_jj)/2) sinh(rho)",
        RIGHT + " + mu_i",
        "sqrt(-1 - rho^2)",
        "0",
    ],
)
def test_a_wrong_formula_fails_with_a_counterexample(formula):
    result = ns.check("sin(x)", formula=formula)
    assert result.status == "failed" and not result
    assert set(result.counterexample) >= {ns.sigma_ii, ns.sigma_jj, ns.sigma_ij}


def test_parameters_are_tried_at_both_signs_and_beyond_one():
    assert not ns.check("|x|", quantity="expectation", cov="a^2", formula="a sqrt(2/pi)")
    assert not ns.check("max(a, 2) x", quantity="kappa", formula="4")


def test_an_unknown_symbol_is_named():
    with pytest.raises(ns.InputError, match="sigma_12"):
        ns.check("sin(x)", formula="sinh(sigma_12)")


def test_quadrature_decides_where_the_series_is_slow():
    result = ns.check("sign(x)", quantity="kappa")
    assert result and result.rows[-1].method == "quadrature"


@pytest.mark.parametrize("f", ["tanh(x)", "floor(x)", "x + softsign(x)"])
def test_without_a_closed_form_the_two_sides_use_different_methods(f):
    result = ns.check(f, cov=HALF, dps=20)
    assert result and {row.method for row in result.rows} <= {"hermite", "gauss-legendre"}


@pytest.mark.slow
@pytest.mark.parametrize("f", ["exp(a x^2)", "exp(x^2)", "|x|^p", "step(x - t)"])
def test_points_are_chosen_where_the_moment_exists(f):
    assert ns.check(f, dps=15)


def test_a_short_truncation_is_inconclusive():
    assert ns.check("sin(x)", order=3).status == "inconclusive"
    assert ns.check("x^3", order=3).status == "passed"


def test_the_table_and_the_plot():
    result = ns.check("sin(x)", cov=HALF)
    assert result._repr_latex_() == result.latex()
    assert all(name in str(result) for name in ("order", "partial sum", "error", "digits", "kappa"))
    axes = result.plot()
    assert len(axes.lines) == 3 and axes.lines[0].get_ydata()[-1] == 50
    assert result.plot(ax=axes) is axes


@pytest.mark.parametrize(
    ("words", "status", "shown"),
    [
        (["derive", "sin(x)"], 0, "sinh σ_ij"),
        (["derive", "-x^2", "cos x", "--latex"], 0, r"\begin{align}"),
        (["check", "sin(x)", "--dps", "100", "--method", "moments"], 0, "100 of 100"),
        (["check", "x", "-x", "--formula", "-sigma_ij"], 0, "passed"),
        (["check", "x^3", "--quantity", "kappa", "--formula", "14"], 1, "failed"),
        (["check", "sin(x)", "--order", "3"], 3, "inconclusive"),
        (["derive", "1/2x"], 2, "Ambiguous"),
        (["derive", "1/x"], 2, "no variance"),
        (["check", "x", "--dps", "-3"], 2, "whole number"),
    ],
)
def test_the_command_line(words, status, shown, capsys):
    assert main(words) == status
    out, err = capsys.readouterr()
    assert shown in (err if status == 2 else out)


@pytest.mark.parametrize(
    ("f", "quantity", "formula"),
    [
        ("x", "variance", "min(sigma_ii, 3)"),
        ("x", "variance", "max(sigma_ii, 1e-7)"),
        ("x", "variance", "sigma_ii + Piecewise((1, 700 < sigma_ii < 700.01), (0, True))"),
        ("x", "variance", "sigma_ii + exp(-1000/sigma_ii^2) 1e-9"),
        ("x", "tau", "Piecewise((0, (rho < -0.999) & (sigma_jj > 50)), (sigma_ij, True))"),
        ("x", "tau", "sigma_ij + step(sigma_ii - 1e6 sigma_jj)"),
        ("a x", "kappa", "min(a^2, 1e8)"),
        ("x", "expectation", "max(mu_i, -500)"),
    ],
)
def test_a_formula_that_is_wrong_only_far_out_or_on_one_branch_fails(f, quantity, formula):
    result = ns.check(f, quantity=quantity, formula=formula)
    assert result.status == "failed" and result.counterexample


def test_the_variances_range_widely():
    variances = {row.point[ns.sigma_ii] for row in ns.check("relu(x)", quantity="tau").rows}
    assert min(variances) <= 1e-4 and max(variances) >= 1e4


@pytest.mark.parametrize(
    "arguments",
    [
        {"quantity": "kappa", "formula": "2*sigma_ii^7"},
        {"quantity": "lam", "formula": "rho"},
        {"quantity": "variance", "formula": "2 sigma_ij^2"},
        {"quantity": "expectation", "formula": "sigma_jj + mu_j"},
        {"quantity": "kappa", "cov": HALF},
        {"quantity": "lam", "mean": [1, 1]},
        {"quantity": "variance", "g": "x"},
    ],
    ids=str,
)
def test_what_has_no_meaning_for_the_quantity_is_an_error(arguments):
    with pytest.raises(ns.InputError, match="no meaning"):
        ns.check("x^2", **arguments)


@pytest.mark.parametrize("formula", [2 / math.pi * sp.asin(ns.rho), "0.6366197723675814 asin(rho)"])
def test_the_verdict_names_a_float(formula):
    result = ns.check("sign(x)", formula=formula)
    assert result.status == "inconclusive"
    assert all("0.6366197723675814" in text for text in (str(result), repr(result), result.latex()))
    assert ns.check("sign(x)", formula=formula, dps=12)
    assert ns.check("sign(x)", "sign(-x)", formula=formula).status == "failed"


@pytest.mark.parametrize("f", ["floor(4*tanh(10x))", "floor(soft_threshold(x, 1/2))"])
def test_our_own_right_formula_passes(f):
    assert ns.check(f, "x^2", cov=HALF, dps=20)


@pytest.mark.parametrize("cov", [None, HALF])
@pytest.mark.parametrize("f", ["sin(20x)", "step(x - 25)"])
def test_an_engine_that_returns_zero_is_caught(f, cov, monkeypatch, fresh_engine):
    monkeypatch.setattr(moments, "formula", lambda *_: sp.S.Zero)
    assert ns.check(f, quantity="tau", cov=cov).status == "failed"


@pytest.mark.parametrize(("f", "g"), [("floor(x)", "softplus(x)"), ("relu(x)", "elu(x)")])
def test_a_wrong_symmetry_verdict_is_caught(f, g, monkeypatch, fresh_engine):
    monkeypatch.setattr(symmetry, "_evident", lambda expr: 1 if expr.has(sp.exp) else -1)
    assert ns.tau(f, g, cov=HALF) == 0
    assert ns.check(f, g, cov=HALF, dps=15).status == "failed"


@pytest.mark.parametrize(("f", "formula"), [("sign(x)", "2/pi * asin(rho)"), ("|x|^(1/2)", None)])
def test_a_wrong_correlation_is_caught(f, formula, monkeypatch, fresh_engine):
    right = NormalPair.rho.fget
    monkeypatch.setattr(NormalPair, "rho", property(lambda law: right(law) * 9 / 10))
    assert ns.check(f, formula=formula, dps=15).status == "failed"


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        ("Piecewise((1, (x > a) & (x < 400)), (0, True))", "Phi(4) - Phi(a/100)"),
        ("min(a, 400) + x", "a"),
        ("a + x", "4 - sqrt(16 - 8a + a^2)"),
    ],
)
def test_a_formula_that_fails_only_for_a_large_parameter(f, formula):
    assert ns.check(f, quantity="expectation", cov=10**4, formula=formula).status == "failed"


@pytest.mark.parametrize(("factor", "status"), [(2, "passed"), (3, "failed")])
def test_a_formula_written_as_a_sum_or_an_integral(factor, status):
    k, t = sp.Symbol("k", integer=True), sp.Symbol("t")
    series = sp.Sum(
        sp.binomial(2 * k, k) * ns.rho ** (2 * k + 1) / 4**k / (2 * k + 1), (k, 0, sp.oo)
    )
    for arcsine in (series, sp.Integral(1 / sp.sqrt(1 - t**2), (t, 0, ns.rho))):
        assert ns.check("sign(x)", formula=factor / sp.pi * arcsine, dps=20).status == status
    weight = sp.exp(-(t**2) / (2 * ns.sigma_ii)) / sp.sqrt(factor * sp.pi * ns.sigma_ii)
    mean = sp.Integral(abs(t - 1) * weight, (t, -sp.oo, sp.oo))
    assert ns.check("abs(x - 1)", quantity="expectation", formula=mean, dps=20).status == status
