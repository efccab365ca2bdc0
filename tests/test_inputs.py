import math
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy as sp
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
        *("1/x", "exp(x^2)", "tan(x)", "exp(x^2/4)", "|x|^(-1/2)", "1/(x - 1000)", "gamma(x)"),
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
