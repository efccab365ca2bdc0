from itertools import pairwise

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import npnsym as ns

NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)


def rule(cuts):
    """Gauss-Legendre panels between the cuts, weighted by the normal density."""
    cuts = np.unique(np.clip(cuts, -12, 12))
    points = np.concatenate([(a + b) / 2 + (b - a) / 2 * NODES for a, b in pairwise(cuts)])
    return points, np.outer(np.diff(cuts) / 2, WEIGHTS).ravel() * stats.norm.pdf(points)


def is_discrete(law):
    return hasattr(law, "pmf")


def jumps(law):
    if not is_discrete(law):
        return np.array([])
    found = stats.norm.isf(law.sf(np.arange(200)))
    return found[abs(found) < 12]


def quantile(law, z):
    if is_discrete(law):
        return np.searchsorted(jumps(law), z)
    return np.where(z < 0, law.ppf(special.ndtr(z)), law.isf(special.ndtr(-z)))


def pearson(first, second, rho):
    """By conditioning on the first variable, with no Hermite series."""
    first, second = sorted((first, second), key=is_discrete)
    spread = np.sqrt(1 - rho**2)
    near = (jumps(second)[:, None] + spread * np.array([-8, -3, 0, 3, 8])).ravel() / rho
    z, weights = rule([*np.arange(-12, 13, 1.5), *jumps(first), *near])
    if is_discrete(second):
        inner = special.ndtr((rho * z[:, None] - jumps(second)) / spread).sum(axis=1)
    else:
        w, masses = rule(np.arange(-12, 13, 4))
        inner = quantile(second, rho * z[:, None] + spread * w) @ masses
    product = (quantile(first, z) - first.mean()) * (inner - second.mean())
    return product @ weights / (first.std() * second.std())


def random_law(rng, kind):
    u, v = rng.uniform(size=2)
    return [
        stats.gamma(0.5 + 5 * u),
        stats.beta(0.7 + 4 * u, 0.7 + 4 * v),
        stats.weibull_min(0.7 + 3 * u),
        stats.t(5 + 10 * u),
        stats.lognorm(0.2 + u),
        stats.uniform(-u, 1 + v),
        stats.poisson(0.3 + 12 * u),
        stats.binom(1 + int(15 * u), 0.1 + 0.8 * v),
    ][kind % 8]


@pytest.mark.parametrize("seed", range(16))
def test_an_independent_integral_returns_the_target(seed):
    rng = np.random.default_rng(seed)
    laws = random_law(rng, seed), random_law(rng, rng.integers(8))
    f, g = map(ns.to_marginal, laws)
    least, most = ns.correlation_range(f, g)
    for target in (0.999 * least, rng.uniform(least, most), 0.999 * most):
        assert pearson(*laws, ns.latent_rho(f, g, target=target)) == pytest.approx(
            target, abs=1e-10
        )


@pytest.mark.parametrize(
    ("f", "g", "target"), [("tanh(x)", None, "0.6"), ("relu(x)", "exp(x)", "-0.3")]
)
def test_forty_digits(f, g, target):
    rho = ns.latent_rho(f, g, target=target, dps=40)
    options = {"dps": 45, "method": "quadrature"}
    tau = ns.evaluate(f, g, cov=[[1, rho], [rho, 1]], **options).value
    first, second = (ns.evaluate(h, quantity="kappa", **options).value for h in (f, g or f))
    with mpmath.workdps(50):
        assert abs(tau / mpmath.sqrt(first * second) - mpmath.mpf(target)) < 1e-40


def test_uniform_and_lognormal_reference_values():
    assert ns.latent_rho("Phi(x)", target=0.99988973605855611594) == pytest.approx(
        0.9999, abs=1e-13
    )
    assert ns.latent_rho("exp(4x/5)", target=0.7) == pytest.approx(
        0.76104311384196405984, abs=1e-13
    )


def test_bounds_are_attained_and_not_passed():
    pair = "exp(x)", "exp(2x)"
    bounds = ns.correlation_range(*pair)
    assert bounds == pytest.approx((-0.090100175929924606953, 0.66575525446973398689), abs=1e-14)
    assert [ns.latent_rho(*pair, target=bound) for bound in bounds] == pytest.approx([-1, 1])
    with pytest.raises(ns.UnattainableError) as caught:
        ns.latent_correlation(["x", *pair], [[1, 0, 0], [0, 1, 0.7], [0, 0.7, 1]])
    assert caught.value.pair == (1, 2)
    assert caught.value.bounds == pytest.approx(bounds)


def test_bernoulli_bounds():
    f, g = (ns.to_marginal(stats.bernoulli(p)) for p in (0.2, 0.7))
    expected = -0.76376261582597333443, 0.3273268353539885719
    assert ns.correlation_range(f, g) == pytest.approx(expected, abs=1e-13)


def test_of_several_solutions_the_nearest_zero_and_then_the_positive():
    assert ns.latent_rho("x^2", target=0.25) == pytest.approx(0.5)
    assert ns.correlation_range("x^2") == pytest.approx((0, 1), abs=1e-14)
    # The correlation is (rho + 2 rho^2) / 3, least at rho = -1/4.
    assert ns.correlation_range("x + x^2") == pytest.approx((-1 / 24, 1))
    assert ns.latent_rho("x + x^2", target=-0.08 / 3) == pytest.approx(-0.1)


def test_an_indefinite_latent_matrix_raises_or_is_repaired():
    target = np.where(np.eye(3), 1, -0.49)
    assert ns.latent_rho("Phi(x)", target=-0.49) == pytest.approx(-0.50751588916961125893)
    with pytest.raises(ns.UnattainableError) as caught:
        ns.latent_correlation("Phi(x)", target)
    assert caught.value.eigenvalue == pytest.approx(-0.01503, abs=1e-5)
    with pytest.warns(ns.RepairWarning) as warned:
        repaired = ns.latent_correlation("Phi(x)", target, repair=True)
    assert repaired == pytest.approx(np.where(np.eye(3), 1, -0.5), abs=1e-7)
    uniform = stats.uniform()
    assert warned[0].message.achieved[0, 1] == pytest.approx(pearson(uniform, uniform, -0.5))


def test_labels_are_kept_and_zeros_stay_zero():
    names = ["load", "count", "size"]
    target = pd.DataFrame([[1, 0.4, 0], [0.4, 1, -0.2], [0, -0.2, 1]], names, names)
    laws = stats.gamma(2), stats.poisson(3), stats.lognorm(0.5)
    latent = ns.latent_correlation([ns.to_marginal(law) for law in laws], target)
    assert latent.loc["load", "size"] == 0
    assert pearson(*laws[:2], latent.loc["load", "count"]) == pytest.approx(0.4, abs=1e-10)


@pytest.mark.parametrize("f", ["exp(x)", "sinh(x)", "x^3", "relu(x)"])
def test_latent_covariance_undoes_transform_covariance(f):
    cov = np.array([[0.5, 0.3, -0.2], [0.3, 1.5, 0.1], [-0.2, 0.1, 0.8]])
    assert ns.latent_covariance(f, ns.transform_covariance(f, cov)) == pytest.approx(cov, abs=1e-10)


@pytest.mark.parametrize(
    ("f", "g"),
    [(f, None) for f in ("exp(x)", "sin(x)", "sinh(x)", "sign(x)", "erf(x)", "Phi(x)")]
    + [("x", "relu(x)")],
)
def test_inverse_tau_undoes_the_backend(f, g):
    formula = ns.inverse_tau(f, g, target="t", var=(2, 0.5))
    (t,) = formula.free_symbols
    value = ns.evaluate(f, g, cov=[[2, -0.4], [-0.4, 0.5]], method="quadrature").value
    assert float(formula.subs(t, value)) == pytest.approx(-0.4, abs=1e-13)


def test_without_a_formula_the_error_points_to_latent_rho():
    with pytest.raises(ns.InputError, match="latent_rho"):
        ns.inverse_tau("relu(x)", target="t")


def test_a_marginal_is_accurate_in_both_tails():
    f = ns.to_marginal(stats.expon())
    with mpmath.workdps(150):
        expected = [float(-mpmath.log(mpmath.ncdf(-z))) for z in (-20, 20)]
    assert f(np.array([-20.0, 20.0])) == pytest.approx(expected, rel=1e-12, abs=0)


def test_new_style_and_frozen_distributions_agree():
    new, frozen = stats.make_distribution(stats.gamma)(a=2), stats.gamma(2)
    rho = ns.latent_rho(ns.to_marginal(new), target=0.5)
    assert pearson(frozen, frozen, rho) == pytest.approx(0.5, abs=1e-10)


def test_what_a_marginal_cannot_do():
    gamma = ns.to_marginal(stats.gamma(2))
    with pytest.raises(ns.NpnsymError, match="float64"):
        ns.latent_rho(gamma, target=0.5, dps=30)
    with pytest.raises(ns.NpnsymError, match="float64"):
        ns.tau(gamma)
    with pytest.raises(ns.DivergenceError):
        ns.latent_rho(ns.to_marginal(stats.t(2)), target=0.5)


def test_a_far_location_costs_no_digits():
    far, near = stats.gamma(2, loc=1e9), stats.gamma(2)
    rho = ns.latent_rho(ns.to_marginal(far), ns.to_marginal(stats.poisson(2)), target=0.9)
    assert pearson(near, stats.poisson(2), rho) == pytest.approx(0.9, abs=1e-10)
