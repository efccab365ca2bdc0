"""The float pair map in each regime and through each interface."""

import jax
import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import special
from support import SIGMAS, normal_mean

import npnsym as ns
from npnsym.floats import entries

jax.config.update("jax_enable_x64", True)

FUNCTIONS = "relu(x)", "abs(x)", "cos(x)", "gelu(x)", "clip(x,-1,1)", "elu(x)", "softsign(x)"
REGIMES = {
    "strong": (0.5, 1.0, 0.0),
    "1e-2": (1e-2, 1.0, 0.0),
    "1e-6": (1e-6, 1.0, 0.0),
    "1e-12": (1e-12, 1.0, 0.0),
    "narrow": (1e-4, 1e-8, 0.0),
    "means": (1e-6, 1.0, 1.0),
}


def kernel(size, gap, scale):
    """Half of the correlations are within about `gap` of 1, and half of -1."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(size, 12)) * np.sqrt(gap / 12)
    vectors[:, 0] = np.resize([1, -1], size)
    vectors *= np.sqrt(scale * rng.uniform(0.5, 2, size) / (vectors**2).sum(axis=1))[:, None]
    return vectors @ vectors.T


def precisely(f, cov, i, j, mean=(0, 0), quantity="tau"):
    exact = [[sp.Rational(cov[a, b]) for b in (i, j)] for a in (i, j)]
    law = {"cov": exact, "mean": [sp.Rational(own) for own in mean]}
    return float(ns.evaluate(f, quantity=quantity, method="quadrature", dps=15, **law))


@pytest.fixture
def no_backend(monkeypatch):
    monkeypatch.setattr(entries._Entries, "_one", lambda *_: pytest.fail("an entry left floats"))


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("f", FUNCTIONS)
def test_each_regime_has_a_float_route(f, regime, no_backend):
    gap, scale, spread = REGIMES[regime]
    cov, mean = kernel(12, gap, scale), spread * np.linspace(-1, 2, 12)
    result = ns.transform_covariance(f, cov, mean=mean)
    for i, j in ((0, 1), (3, 9)):
        error = abs(result[i, j] - (expected := precisely(f, cov, i, j, mean[[i, j]])))
        assert error <= min(1e-12 * np.sqrt(result[i, i] * result[j, j]), 1e-9 * abs(expected))


@pytest.mark.parametrize(
    ("f", "gap", "scale"),
    [("relu(x)", 1e-6, 1), ("elu(x)", 1e-4, 1), ("silu(x)", 0.3, 1e6), ("tanh(x)", 1e-9, 1)],
)
def test_a_large_kernel_near_one(f, gap, scale, no_backend):
    cov = kernel(150, gap, scale)
    result = ns.transform_covariance(f, cov)
    for i, j in ((0, 1), (7, 149)):
        assert result[i, j] == pytest.approx(precisely(f, cov, i, j), rel=2e-12)


@pytest.mark.parametrize(("f", "w", "b"), [("relu(x)", 1.5, 0.1), ("softsign(x)", 2, 0.3)])
def test_a_deep_recursion(f, w, b, no_backend):
    cov = kernel(8, 1, 1)
    for _ in range(50):
        cov = w * ns.transform_product_moment(f, cov) + b
    expected = precisely(f, cov, 0, 1, quantity="product_moment")
    assert ns.transform_product_moment(f, cov)[0, 1] == pytest.approx(expected, rel=1e-12)


def test_a_tiny_variance_keeps_its_digits():
    result = ns.transform_covariance("exp(x)", cov := kernel(100, 1, 1e-8))
    var = cov.diagonal()
    expected = np.exp((var[:, None] + var) / 2) * np.expm1(cov)
    assert abs(result - expected).max() < 1e-12 * var.min()


def test_values_of_f_whose_exponential_overflows():
    for f, expected in (("sigmoid(x)", [0, 1]), ("softplus(x)", [0, 1e4]), ("1/cosh(x)", [0, 0])):
        assert ns.transform_mean(f, np.eye(2), mean=[-1e4, 1e4]) == pytest.approx(expected)
    found = ns.transform_mean("(1 + exp(x))^(-1/10)", [[1]], mean=800)
    assert found == pytest.approx([np.exp(-80 + 1 / 200)], rel=1e-12, abs=0)


def test_a_block_is_part_of_the_matrix():
    cov, mean = kernel(90, 0.3, 1), np.linspace(-1, 1, 90)
    var = cov.diagonal()
    law = {"cov": cov[:40, 40:], "var": (var[:40, None], var[40:])}
    law["mean"] = (mean[:40, None], mean[40:])
    block = ns.transform_pairs("mish(x)", quantity="product_moment", **law)
    expected = precisely("mish(x)", cov, 3, 45, mean[[3, 45]], "product_moment")
    assert block.shape == (40, 50) and block[3, 5] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("count", [7, 20_001])
def test_lags_follow_the_classical_laws(count):
    lags = np.linspace(-1, 1, count)
    arcsine = 2 / np.pi * np.arcsin(lags)
    assert ns.transform_pairs("sign(x)", cov=lags) == pytest.approx(arcsine, abs=1e-12)
    slopes = ns.transform_pairs("relu(x)", cov=lags, quantity="slope")
    assert slopes == pytest.approx((1 + arcsine) / 4, abs=1e-12)
    slopes = ns.transform_pairs("sign(x)", cov=lags[1:-1], quantity="slope")
    assert slopes == pytest.approx(2 / np.pi / np.sqrt(1 - lags[1:-1] ** 2), rel=1e-9)
    bussgang = float(normal_mean(lambda z: z * mpmath.tanh(z)))
    assert ns.transform_pairs("x", "tanh(x)", cov=lags) == pytest.approx(bussgang * lags, abs=1e-12)


def test_an_8_bit_quantiser_near_one():
    thresholds = [sp.Rational(k, 32) for k in range(-127, 128)]
    f = ns.transforms.quantize(ns.x, thresholds, [sp.Rational(k, 32) for k in range(256)])
    assert ns.transform_pairs(f, cov=0.999) == pytest.approx(0.998871489817957, rel=1e-13)


def test_very_many_targets_go_back():
    targets = np.linspace(1e-6, 1, 10_000)
    assert ns.latent_rho("x^2", target=targets) == pytest.approx(np.sqrt(targets), rel=1e-12)
    with pytest.raises(ns.UnattainableError):
        ns.latent_rho("x^2", target=targets - 2e-6)


def test_labels_empty_input_and_refusals():
    lags = pd.Series([0.5, 0], index=["a", "b"])
    assert ns.transform_pairs("x^2", cov=lags).to_dict() == pytest.approx({"a": 0.5, "b": 0})
    assert ns.transform_pairs("x", cov=[]).shape == (0,)
    for bad in ({"cov": 1.1}, {"cov": np.nan}, {"cov": [0, 0, 0], "var": ([1, 2], 1)}):
        with pytest.raises(ns.InputError):
            ns.transform_pairs("relu(x)", **bad)


def test_a_zero_variance_among_others():
    function = ns.lambdify(SIGMAS, ns.product_moment("relu(x) + 1"))
    expected = [1 + (2 * np.pi) ** -0.5, 1, 1.5 + (2 / np.pi) ** 0.5]
    assert function([0, 0, 1], [1, 0, 1], [0, 0, 1]) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("f", ["relu(x)", "gelu(x)", "erf(x)", "clip(x, -1, 1)", "elu(x)"])
def test_jax_values_and_gradients(f):
    """By Price's theorem the gradient in the covariance is the slope."""
    function = ns.lambdify(SIGMAS, ns.product_moment(f), backend="jax")
    a, b, c = np.array([[1.3, 0.7, 0.4], [2, 2, 2], [0.5, 0.5, -0.5], [1, 2, 0], [0, 1, 0]]).T
    law = {"cov": c, "var": (a, b)}
    expected = ns.transform_pairs(f, quantity="product_moment", **law)
    assert np.asarray(jax.jit(function)(a, b, c)) == pytest.approx(expected, abs=1e-12)
    gradient = jax.grad(lambda c: function(a, b, c).sum())(c)
    expected = ns.transform_pairs(f, quantity="slope", **law)
    assert np.asarray(gradient) == pytest.approx(expected, abs=1e-7)


def test_a_jax_gradient_along_the_diagonal():
    function = ns.lambdify(SIGMAS, ns.product_moment("relu(x)"), backend="jax")
    for var in (0.3, 7.0):
        assert jax.grad(lambda v: function(v, v, v))(var) == pytest.approx(0.5)
    with pytest.raises(ns.InputError, match="closed form"):
        ns.lambdify(SIGMAS, ns.tau("tanh(x)"), backend="jax")


ACTIVATIONS = {
    "selu(x)": jax.nn.selu,
    "F.celu(x, alpha=2)": lambda z: jax.nn.celu(z, 2),
    "relu6(x)": jax.nn.relu6,
    "hard_tanh(x)": jax.nn.hard_tanh,
    "hardtanh(x, min_val=-2, max_val=3)": lambda z: z.clip(-2, 3),
    "hardsigmoid(x)": jax.nn.hard_sigmoid,
    "log_sigmoid(x)": jax.nn.log_sigmoid,
    "jax.nn.gelu(x)": jax.nn.gelu,
    "gelu(x, approximate='tanh')": jax.nn.gelu,
    "squareplus(x)": jax.nn.squareplus,
    "leaky_relu(x, negative_slope=0.2)": lambda z: jax.nn.leaky_relu(z, 0.2),
    "prelu(x)": lambda z: jax.nn.leaky_relu(z, 0.25),
    "hardshrink(x)": lambda z: np.where(abs(z) > 0.5, z, 0),
    "softshrink(x, lambd=1)": lambda z: z - z.clip(-1, 1),
    "tanhshrink(x)": lambda z: z - np.tanh(z),
    "quick_gelu(x)": lambda z: z * special.expit(1.702 * z),
    "squared_relu(x)": lambda z: z.clip(0) ** 2,
    "snake(x, 2)": lambda z: z + (1 - np.cos(4 * z)) / 4,
    "torch.sinc(x)": np.sinc,
    "torch.frac(x)": lambda z: np.modf(z)[0],
    "torch.clamp(x, min=0)": jax.nn.relu,
    "np.where(x > 0, x, 0.1*x)": lambda z: jax.nn.leaky_relu(z, 0.1),
    "identity(x)": lambda z: z,
    "gelu'(x)": jax.vmap(jax.grad(lambda z: jax.nn.gelu(z, approximate=False))),
    "silu'(x)": jax.vmap(jax.grad(jax.nn.silu)),
}


@pytest.mark.parametrize("text", ACTIVATIONS)
def test_named_activations(text):
    points = np.array([-7, -2.5, -0.7, -0.2, 0.3, 0.9, 3.5, 8])
    values = [float(ns.parse(text).subs(ns.x, point)) for point in points]
    assert values == pytest.approx(np.asarray(ACTIVATIONS[text](points)), abs=1e-13)


@pytest.mark.parametrize(
    ("f", "rho"),
    [("step(x-2)", -0.9), ("relu(x-1)", -0.97), ("relu(x)", -0.999999), ("sigmoid(10x-20)", -0.9)],
)
def test_a_product_moment_far_below_that_of_the_means(f, rho, no_backend):
    cov = np.array([[1, rho], [rho, 1]])
    expected = pytest.approx(precisely(f, cov, 0, 1, quantity="product_moment"), rel=1e-9, abs=0)
    assert ns.transform_product_moment(f, cov)[1, 0] == expected
    lags = np.linspace(rho, rho * 0.9999, 600)
    assert ns.transform_pairs(f, cov=lags, quantity="product_moment")[0] == expected


def test_rounding_with_no_clip(no_backend):
    for f in ("round(x)", "(frac(x + 1/3) - 1/2)^2"):
        expected = precisely(f, np.array([[1, 0.9995], [0.9995, 1]]), 0, 1)
        assert ns.transform_pairs(f, cov=0.9995) == pytest.approx(expected, rel=1e-11)


def test_variances_that_were_summed_apart():
    one = np.float32([1])
    assert ns.transform_pairs("x^2", cov=one + 2e-7, var=(one, one)) == pytest.approx([2])
    assert ns.transform_pairs("x^2", cov=1 + 1e-14) == pytest.approx(2)


@pytest.mark.slow
@pytest.mark.parametrize(("f", "var"), [("selu(x)", 1), ("sin(30x)", 1), ("elu(x)", 400)])
def test_factors_that_overflow_in_float32(f, var):
    function = ns.lambdify(SIGMAS, ns.product_moment(f), backend="jax")
    expected = ns.transform_pairs(f, cov=var, var=(var, var), quantity="product_moment")
    assert float(function(*np.float32([var] * 3))) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("f", ["relu(x)", "sign(x)", "clip(x, -1, 1)"])
@pytest.mark.parametrize("rho", [0.1, 0.53])
def test_a_threshold_many_deviations_out(f, rho):
    cov = np.array([[1, rho], [rho, 1]]) / 100
    for mean in ([0.99, -0.915], [-1.975, -0.3], [-2.975, -2.37], [2.59, -1.2]):
        found = ns.transform_covariance(f, cov, mean=mean)[0, 1]
        assert found == pytest.approx(precisely(f, cov, 0, 1, mean), rel=1e-9, abs=0)


def test_countless_entries_whose_formula_cancels(no_backend):
    cov = kernel(1050, 1e-6, 1e9)
    result = ns.transform_covariance("clip(x, -1, 1)", cov, validate=False)
    for i, j in ((0, 1), (7, 1049), (600, 802)):
        assert result[i, j] == pytest.approx(precisely("clip(x, -1, 1)", cov, i, j), abs=1e-12)


@pytest.mark.parametrize(("f", "quantity"), [("mish(x)", "tau"), ("softplus(x)", "product_moment")])
def test_pairs_that_each_have_their_own_variances(f, quantity, no_backend):
    var = np.random.default_rng(0).uniform(1, 3, (2, 12_000))
    cov = np.linspace(1e-6, 0.9, 12_000)
    result = ns.transform_pairs(f, cov=cov, var=tuple(var), quantity=quantity)
    for k in (0, 11_000):
        law = np.array([[var[0, k], cov[k]], [cov[k], var[1, k]]])
        assert result[k] == pytest.approx(precisely(f, law, 0, 1, quantity=quantity), rel=1e-11)


@pytest.mark.parametrize("f", ["softsign(x)", "silu(x)"])
def test_a_huge_variance_near_one(f, no_backend):
    result = ns.transform_covariance(f, cov := kernel(8, 1e-6, 1e9))
    for i, j in ((0, 1), (2, 6)):
        assert result[i, j] == pytest.approx(precisely(f, cov, i, j), rel=1e-12)


def test_an_exponential_inside_a_sum_does_not_overflow():
    function = ns.lambdify([ns.sigma_ii], ns.variance("elu(x)"), "jax")
    assert function(np.float32(200)) == pytest.approx(float(ns.variance("elu", var=200)), rel=1e-4)


@pytest.mark.parametrize(
    ("pair", "cov", "mean"),
    [
        (["logsigmoid(x)", "selu(x)"], [[145, -127.4], [-127.4, 112]], [-71, -3]),
        (["x + exp(-x^2) tanh(x)", "gelu(x)"], [[872, 593.53], [593.53, 404]], [35, 114]),
    ],
)
def test_a_faint_bend_inside_a_panel(pair, cov, mean):
    found = ns.transform_covariance(pair, cov, mean=mean)[0, 1]
    expected = ns.evaluate(*pair, cov=cov, mean=mean, dps=17)
    assert found == pytest.approx(float(expected), rel=1e-12)


def test_a_wave_near_one_stays_in_floats(no_backend):
    result = ns.transform_covariance(f := "tanh(3 sin x) + |x|", cov := kernel(2, 1e-6, 1))
    assert result[0, 1] == pytest.approx(precisely(f, cov, 0, 1), abs=1e-12)
