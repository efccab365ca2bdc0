import math
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.special
import sympy as sp
from scipy import stats
from support import HALF

import npnsym as ns

plain_x, t = sp.symbols("x t")


@pytest.mark.parametrize(
    "f",
    [sp.sin(plain_x), sp.sin(t), sp.sin(ns.x), sp.Lambda(t, sp.sin(t)), sp.sin, np.sin, math.sin],
)
def test_every_form_of_f(f):
    assert ns.tau(f) == ns.tau("sin(x)")


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (scipy.special.ndtr, "Phi(x)"),
        (scipy.special.expit, "sigmoid(x)"),
        (np.cbrt, "signed_power(x, 1/3)"),
        (np.abs, "|x|"),
        (ns.transforms.gelu, "x Phi(x)"),
        (plain_x**2.0, "x^2"),
        (lambda x: sp.exp(x + 0.5), "exp(x + 1/2)"),
        (lambda x: abs(x) ** (1 / 3), "|x|^(1/3)"),
        (lambda x: 0.1 * x * 3, "3x/10"),
        (sp.exp(sp.I * t) + sp.exp(-sp.I * t), "2 cos(x)"),
    ],
)
def test_functions_and_floats_read_as_typed(f, text):
    assert ns.tau(f) == ns.tau(text)


@pytest.mark.parametrize(
    "tenth", [0.1, "1/10", "0.1", Fraction(1, 10), Decimal("0.1"), np.float32(0.1), sp.Float(0.1)]
)
def test_numbers_are_exact(tenth):
    assert ns.tau("x", cov=[[1, tenth], [tenth, np.int64(1)]]) == sp.Rational(1, 10)


@pytest.mark.parametrize("container", [list, np.array, sp.Matrix, mpmath.matrix])
def test_containers(container):
    cov, mean = container([[1, 0.25], [0.25, 2]]), container([3, 0.5])
    assert ns.product_moment("x", cov=cov, mean=mean) == sp.Rational(7, 4)


def test_floats_may_be_asymmetric_by_rounding():
    assert float(ns.tau("x", cov=[[1, 0.3], [0.1 + 0.2, 1]])) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("f", "same"),
    [
        (sp.SingularityFunction(t, sp.Rational(7, 10), 1), "relu(x - 0.7)"),
        (sp.Piecewise((1, sp.Contains(t, sp.Interval(0, 1))), (0, True)), "step(x) - step(x - 1)"),
        (sp.jn(1, t), "(sin(x) - x cos(x))/x^2"),
        (sp.Derivative(sp.sin(t), t), "cos(x)"),
        ("acosh(cosh(x))", "|x|"),
    ],
)
def test_unusual_sympy_functions(f, same):
    values = [float(ns.evaluate(own, quantity="kappa", dps=15)) for own in (f, same)]
    assert values[0] == pytest.approx(values[1], rel=1e-14)


def test_the_callers_symbols_come_back():
    a, s = sp.symbols("a s")
    result = ns.tau(sp.exp(a * plain_x), "a x", cov=[[s, t], [t, 1]])
    assert result.free_symbols == {a, s, t}
    assert result.diff(a) != 0


def test_a_parameter_may_be_named_x():
    assert ns.tau(sp.Lambda(t, plain_x * t)) == plain_x**2 * ns.sigma_ij


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"cov": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ({"cov": [[0, t], [t, 1]]}, "positive semidefinite"),
        ({"cov": [[1, 0.2], [0.3, 1]]}, "not symmetric"),
        ({"cov": [[-1, 0], [0, 1]]}, "negative"),
        ({"cov": [[math.nan, 0], [0, 1]]}, "finite"),
        ({"cov": [["sqrt(-2)", 0], [0, 1]]}, "real"),
        ({"cov": np.eye(3)}, "shape"),
        ({"mean": [1, 2, 3]}, "shape"),
        ({"mean": [1j, 0]}, "real number"),
        ({"g": sp.sin(t * sp.Symbol("a"))}, "Name exactly one x"),
        ({"g": lambda x: max(x, 0)}, "cannot take a SymPy symbol"),
        ({"g": np.maximum}, "one variable"),
        ({"g": plain_x**1000}, "degree"),
        ({"g": "exp(I x)"}, "not real"),
        ({"g": "Piecewise((x, x > 0))"}, "default"),
        ({"g": "clip(x, -c, c)"}, r"positive=\['c'\]"),
    ],
)
def test_bad_input_names_its_cause(arguments, reason):
    with pytest.raises(ns.InputError, match=reason):
        ns.tau("x", **arguments)


@pytest.mark.parametrize(
    "f", ["sqrt(x)", "log(x)", "x^(1/3)", "x^p", "sqrt(900 - x^2)", "log(x + a)", "asin(x)"]
)
def test_f_must_be_real_on_the_whole_line(f):
    with pytest.raises(ns.InputError, match=r"not real.*signed_power"):
        ns.tau(f)


@pytest.mark.parametrize(
    "f",
    [
        *("1/x", "exp(x^2)", "tan(x)", "exp(x^2/3)", "|x|^(-1)", "1/(x - 1000)", "gamma(x)"),
        *("1/(x + exp(x))", "exp(x^3)", "exp(x^2) tanh(x)", "1/(1 - cos(x))", "cosh(x^2)"),
    ],
)
def test_a_moment_that_does_not_exist(f):
    for call in (ns.tau, ns.evaluate, ns.check, ns.derive):
        with pytest.raises(ns.DivergenceError):
            call(f, cov=HALF)


def test_a_mean_may_exist_where_the_variance_does_not():
    assert ns.expectation("exp(x^2/3)", var=1) == sp.sqrt(3)
    with pytest.raises(ns.DivergenceError):
        ns.variance("exp(x^2/3)", var=1)


def test_a_derivation_imports_no_array_library():
    code = "import sys, npnsym; npnsym.derive('gelu(x)').latex(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "scipy", "matplotlib", "tqdm"} & set(loaded.stdout.split())


def test_every_public_name_loads():
    assert all(getattr(ns, name) is not None for name in ns.__all__)


def test_a_random_variable_is_not_taken_for_a_symbol():
    from sympy.stats import Normal

    for call in (ns.expectation, ns.tau, lambda h: ns.tau("x", mean=[h, 0])):
        with pytest.raises(ns.InputError, match=r"sympy\.stats"):
            call(Normal("X", 1, 2) ** 2)


@pytest.mark.parametrize(
    "mean", [pd.Series({"b": 3, "a": 1}), {"b": 3, "a": 1}, pd.DataFrame({"b": [3], "a": [1]})]
)
def test_a_pair_is_aligned_by_label(mean):
    frame = pd.DataFrame([[1, 0.5], [0.5, 2]], ["a", "b"], ["a", "b"])
    for cov in (frame, frame[["b", "a"]]):
        assert ns.product_moment("x", "x^2", cov=cov, mean=mean) == 14
    with pytest.raises(ns.InputError, match="'c'"):
        ns.tau("x", cov=frame, mean={"a": 1, "b": 2, "c": 3})


@pytest.mark.parametrize(
    "mean",
    [
        [[1], [2], [3]],
        [[1, 2, 3]],
        np.array([[1, 2, 3]]).T,
        pd.DataFrame([[1, 2, 3]]),
        pd.DataFrame([1, 2, 3]),
    ],
    ids=str,
)
def test_a_row_or_a_column_is_a_vector(mean):
    assert ns.transform_mean("x", np.eye(3), mean=mean).tolist() == [1, 2, 3]
    assert list(ns.transform_mean("x", sp.eye(3), mean=mean)) == [1, 2, 3]
    assert ns.Nonparanormal(latent_cov=np.eye(3), latent_mean=mean, transform="x").mean()[2] == 3


MASKED = np.ma.array([0.1, 0.2], mask=[False, True])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: ns.transform_covariance({"x", "x^3"}, np.eye(2)), "set"),
        (lambda: ns.transform_covariance("x", np.eye(2), mean={1, 2}), "set"),
        (lambda: ns.Nonparanormal(latent_cov=np.eye(2), transform={"x", "x^3"}), "set"),
        (lambda: ns.tau({"x"}), "set"),
        (lambda: ns.transform_mean("x", np.eye(2), mean=np.eye(2).tolist()), "table"),
        (lambda: ns.Nonparanormal(latent_cov=np.eye(2), transform="x").logpdf(MASKED), "masked"),
        (lambda: ns.latent_rho("x", target=MASKED), "masked"),
        (lambda: ns.latent_rho("x", target=0.1, var=(MASKED, 1)), "masked"),
        (lambda: ns.lambdify([ns.x], ns.x)(MASKED), "masked"),
        (lambda: ns.transform_mean("x", np.eye(2), mean=MASKED), "masked"),
        (lambda: ns.transform_mean("x", [MASKED, MASKED]), "masked"),
        (lambda: ns.tau("x", mean=MASKED), "masked"),
        (lambda: ns.parse("sqrt(x,2)"), "sqrt"),
        (lambda: ns.parse("elu(" * 30 + "x" + ")" * 30), "limit"),
    ],
)
def test_input_that_would_be_misread_is_refused(call, reason):
    with pytest.raises(ns.InputError, match=reason):
        call()


@pytest.mark.parametrize(
    "text",
    ["x+\theta", "\nu x", "\frac{x}{2}", "\tanh x", "\alpha x", "x \beta", "2 \times x", "\rho"],
)
def test_latex_with_no_r_prefix(text):
    with pytest.raises(ns.InputError, match=r'r"\.\.\."'):
        ns.parse(text)


@pytest.mark.parametrize(
    ("f", "same"),
    [
        ("Log[2, 1+x^2]", "log(1 + x^2)/log(2)"),
        ("log(1 + x^2, 2)", "log(1 + x^2)/log(2)"),
        ("ArcTan[2, x]", "atan(x/2)"),
        ("np.sinc(x)", "sin(pi x)/(pi x)"),
        (np.sinc, "sin(pi x)/(pi x)"),
        ("x +\n\tsin(x)", "x + sin(x)"),
    ],
)
def test_other_languages_spellings(f, same):
    values = [float(ns.evaluate(own, quantity="kappa", dps=15)) for own in (f, same)]
    assert values[0] == pytest.approx(values[1], rel=1e-14)


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("elu(U)", lambda t: t if t > 0 else math.expm1(t)),
        ("leaky_relu(U, 3)", lambda t: t if t > 0 else 3 * t),
        (
            "huber(U + 1/2)",
            lambda t: (t + 0.5) ** 2 / 2 if abs(t + 0.5) < 1 else abs(t + 0.5) - 0.5,
        ),
        ("quantize(U, [0, 1], [1, -1, 0])", lambda t: 1 if t < 0 else -1 if t < 1 else 0),
    ],
)
def test_named_transforms_nest(name, plain):
    text, points = "x", [-2.5, -0.3, 0.4, 3.0]
    expected = points
    for _ in range(6 if name.startswith("elu") else 4):
        text, expected = name.replace("U", text), list(map(plain, expected))
    assert ns.lambdify([ns.x], ns.parse(text))(points) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["norm", "uniform", "lognorm"])
def test_a_law_of_ones_own_is_read_by_its_quantiles(name):
    class Ramp(stats.rv_continuous):
        def _pdf(self, y):
            return 2 * y

        def _cdf(self, y):
            return y * y

        def _ppf(self, q):
            return np.sqrt(q)

    marginal = ns.to_marginal(Ramp(a=0, b=1, name=name)())
    assert marginal.expr is None
    assert ns.transform_mean(marginal, [[1]])[0] == pytest.approx(2 / 3)
