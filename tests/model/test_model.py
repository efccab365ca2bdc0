import pickle
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import integrate, stats

import npnsym as ns

COV = np.array([[0.5, 0.3], [0.3, 0.8]])
MEAN = np.array([0.2, -0.4])
POINTS = np.array([[0.5, 1.5], [2.0, 0.1], [0.9, 0.7]])
LINKS = [
    {"transform": "exp(x)"},
    {"transform": "exp(-x)"},
    {"transform": "x + x^3"},
    {"transform": "x + tanh(x)"},
    {"transform": "Phi(x)"},
    {"transform": "elu(x)"},
    {"transform": "x/sqrt(1 + x^2)"},
    {"transform": "leaky_relu(x, 1/5)"},
    {"transform": ["sinh(x)", "sigmoid(x)"]},
    {"gaussianizer": "log(y)"},
    {"gaussianizer": "y + y^3"},
    {"gaussianizer": "signed_power(y, 2)"},
    {"gaussianizer": "-log(y/(1 - y))"},
    {"gaussianizer": "log(y) - log(1 - y)"},
    {"gaussianizer": "y + log(y)"},
]


def model_of(**link):
    return ns.Nonparanormal(latent_cov=COV, latent_mean=MEAN, **link)


def assert_moments_match(model, count=200_000):
    sample = np.asarray(model.rvs(count, rng=1))
    centred = sample - np.asarray(model.mean())
    assert (abs(centred.mean(axis=0)) < 5 * centred.std(axis=0) / count**0.5).all()
    products = centred[:, :, None] * centred[:, None, :]
    gap = abs(products.mean(axis=0) - np.asarray(model.cov()))
    assert (gap < 5 * products.std(axis=0) / count**0.5).all()


def assert_sample_matches_density(single, sample):
    cuts = np.quantile(sample, [0.05, 0.35, 0.65, 0.95])
    grids = np.linspace(cuts[:-1], cuts[1:], 2001)
    masses = integrate.trapezoid(single.pdf(grids[..., None]), grids, axis=0)
    assert masses == pytest.approx(0.3, abs=3 / len(sample) ** 0.5)


def test_normal_and_lognormal_densities_are_scipys():
    normal = stats.multivariate_normal(MEAN, COV)
    assert model_of(transform="x").logpdf(POINTS) == pytest.approx(normal.logpdf(POINTS))
    expected = normal.pdf(np.log(POINTS)) / POINTS.prod(axis=1)
    assert model_of(transform="exp(x)").pdf(POINTS) == pytest.approx(expected)
    assert model_of(gaussianizer="log(y)").pdf(POINTS) == pytest.approx(expected)
    first = model_of(transform="exp(x)").marginal([0]).pdf(POINTS[:, :1])
    assert first == pytest.approx(stats.lognorm(0.5**0.5, scale=np.exp(0.2)).pdf(POINTS[:, 0]))


@pytest.mark.parametrize("f", ["x + x^3", "x + tanh(x)", "-sinh(x)", "asinh(x)"])
def test_the_density_integrates_to_one(f):
    t = np.linspace(-6, 6, 801)
    points = np.stack(np.meshgrid(np.sinh(t), np.sinh(t)), axis=-1)
    total = np.cosh(t) @ model_of(transform=f).pdf(points) @ np.cosh(t) * (t[1] - t[0]) ** 2
    assert total == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_samples_match_the_moments_and_the_density(link):
    model = model_of(**link)
    assert_moments_match(model)
    assert_sample_matches_density(model.marginal([1]), model.rvs(100_000, rng=2)[:, 1])


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_conditioning_divides_the_joint_density_by_the_marginal(link):
    model = model_of(**link)
    given, values = model.condition({0: 0.6}), np.array([[0.2], [0.5], [0.9]])
    joint = model.pdf(np.column_stack([np.full(3, 0.6), values]))
    assert given.pdf(values) == pytest.approx(joint / model.marginal([0]).pdf([0.6]))
    assert_sample_matches_density(given, given.rvs(100_000, rng=3)[:, 0])


@pytest.mark.parametrize(
    "link",
    [
        {"transform": "exp(x)"},
        {"transform": "x^3"},
        {"transform": "Phi(x)"},
        {"transform": "-sinh(x)"},
        {"gaussianizer": "log(y)"},
        {"gaussianizer": "y + y^3"},
        {"gaussianizer": "signed_power(y, 1/2)"},
    ],
    ids=str,
)
def test_the_symbolic_density_is_the_numeric_one(link):
    model, symbols = model_of(**link), sp.symbols("u v", real=True)
    formula = model.density(symbols)
    for point in ([0.3, 0.8], [-0.3, 0.8], [2.0, -1.5]):
        assert float(formula.subs(dict(zip(symbols, point)))) == pytest.approx(model.pdf(point))


def test_the_density_is_zero_outside_the_support():
    outside = [[-1, 0.5], [0, 0.5], [0.5, 1], [0.5, 2], [np.inf, 0.5]]
    assert model_of(transform="Phi(x)").pdf(outside).tolist() == [0] * 5


def test_a_function_that_is_not_monotone_has_moments_but_no_density():
    model = model_of(transform="abs(x)")
    assert_moments_match(model)
    for call in (lambda: model.pdf([1, 1]), lambda: model.condition({0: 1}), model.density):
        with pytest.raises(ns.InputError, match="not monotone"):
            call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (model_of, "exactly one"),
        (lambda: model_of(transform="x", gaussianizer="y"), "exactly one"),
        (lambda: model_of(gaussianizer="tanh(y)"), "onto the real line"),
        (lambda: model_of(gaussianizer="asin(y)"), "onto the real line"),
        (lambda: model_of(gaussianizer="y + sign(y)"), "jumps over"),
        (lambda: model_of(transform="x").marginal([True, False]), "True or False"),
        (lambda: model_of(transform="relu(x)").pdf([1, 1]), "constant on an interval"),
        (lambda: model_of(transform="exp(x)").condition({0: -1}), "outside the support"),
        (lambda: model_of(transform="x").marginal([2]), "no variable 2"),
        (
            lambda: ns.Nonparanormal(latent_cov=np.ones((2, 2)), transform="x").pdf([0, 0]),
            "singular",
        ),
    ],
)
def test_refusals_name_the_cause(call, cause):
    with pytest.raises(ns.InputError, match=cause):
        call()


def test_marginals_and_a_pearson_matrix():
    target = np.array([[1, 0.5, -0.3], [0.5, 1, 0], [-0.3, 0, 1]])
    laws = [stats.gamma(2), stats.poisson(3), stats.lognorm(0.5)]
    model = ns.Nonparanormal.from_marginals(laws, correlation=target)
    deviations = [law.std() for law in laws]
    assert model.cov() == pytest.approx(target * np.outer(deviations, deviations), abs=1e-10)
    assert_moments_match(model)
    assert model.marginal([0]).pdf([1.5]) == pytest.approx(laws[0].pdf(1.5))
    assert_moments_match(model.condition({0: 4}))
    with pytest.raises(ns.InputError, match="discrete"):
        model.pdf([1, 1, 1])


def test_a_multimodal_marginal():
    modes = stats.Mixture([stats.Normal(mu=-3), stats.Normal(mu=2, sigma=0.5)], weights=[0.4, 0.6])
    model = ns.Nonparanormal.from_marginals(
        [modes, stats.norm()], latent_precision=[[2, 1], [1, 2]]
    )
    assert model.latent_cov == pytest.approx(np.array([[1, -0.5], [-0.5, 1]]))
    assert model.marginal([0]).pdf([[-3], [0], [2]]) == pytest.approx(modes.pdf([-3, 0, 2]))
    assert_moments_match(model, 20_000)


def test_labels_name_the_variables():
    model = ns.Nonparanormal(latent_cov=pd.DataFrame(COV, ["a", "b"], ["a", "b"]), transform="x^3")
    assert model.condition({"a": 1}).rvs(2, rng=0).columns.tolist() == ["b"]
    assert model.pdf(pd.DataFrame({"b": [2.0], "a": [1.0]})) == pytest.approx([model.pdf([1, 2])])


def test_the_plot_has_contours_a_marginal_and_a_transformation():
    contours, marginal, link, _ = model_of(transform="exp(x)").plot().axes
    assert contours.collections
    y, height = marginal.lines[0].get_data()
    assert height == pytest.approx(stats.lognorm(0.5**0.5, scale=np.exp(0.2)).pdf(y))
    assert link.lines[0].get_ydata() == pytest.approx(np.log(y))


def single(law):
    return ns.Nonparanormal.from_marginals([law], latent_correlation=[[1]])


@pytest.mark.parametrize(
    "law",
    [
        stats.rv_discrete(values=([-1.3, 0.2, 0.7, 2.9], [0.2, 0.3, 0.4, 0.1])),
        stats.rv_discrete(values=([0.1, 0.2, 0.7], [0.2, 0.3, 0.5]))(loc=1),
        stats.poisson(3, loc=0.3),
        stats.bernoulli(0.3, loc=0.4),
        stats.bernoulli(1e-8),
        stats.mielke(10.4, 4.6),
        stats.fisk(3),
        stats.burr(5, 2),
        stats.rice(2),
        stats.f(5, 9),
        stats.invgauss(0.4),
        stats.t(2.5),
        stats.pearson3(-2),
    ],
)
def test_awkward_marginals_keep_their_moments(law):
    model = single(law)
    assert [model.mean()[0], model.cov()[0, 0]] == pytest.approx([law.mean(), law.var()], rel=1e-9)


@pytest.mark.parametrize(
    ("law", "y"),
    [
        (stats.rice(2), 11),
        (stats.fisk(10), 50),
        (stats.triang(0.3), 1 - 1e-9),
        (stats.gamma(2), 1e-200),
        (stats.norm(), 40),
        (stats.weibull_min(5), 4),
    ],
)
def test_a_far_tail_keeps_its_density(law, y):
    assert single(law).logpdf([y]) == pytest.approx(law.logpdf(y))


def test_a_far_tail_keeps_its_normal_score():
    laws = [stats.fisk(10), stats.norm()]
    model = ns.Nonparanormal.from_marginals(laws, latent_correlation=[[1, 0.5], [0.5, 1]])
    score = stats.norm.isf(stats.logistic.sf(10 * np.log(50)))
    assert model.condition({0: 50}).mean() == pytest.approx([score / 2], rel=1e-12)


@pytest.mark.parametrize("link", [{"transform": "softplus(x)"}, {"gaussianizer": "log(e^y - 1)"}])
def test_softplus_is_the_identity_on_the_right_and_exp_on_the_left(link):
    def logpdf(mean, y):
        return ns.Nonparanormal(latent_cov=[[1]], latent_mean=[mean], **link).logpdf([y])

    assert logpdf(1000, 1001) == pytest.approx(stats.norm.logpdf(1))
    assert logpdf(-39, 1e-17) == pytest.approx(stats.lognorm(1, scale=np.exp(-39)).logpdf(1e-17))


def test_overflows_mended_in_threads_leave_the_callers_precision_alone():
    model = ns.Nonparanormal(latent_cov=[[1]], latent_mean=[800], gaussianizer="log(sinh(y))")
    y = np.ones(460_000)
    y[::300] = np.linspace(800, 801, len(y[::300]))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with mpmath.workprec(53):
            values = model.logpdf(y)
            assert mpmath.mp.prec == 53
    finally:
        sys.setswitchinterval(interval)
    assert values[::300] == pytest.approx(stats.norm(800 + np.log(2)).logpdf(y[::300]))


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_the_distribution_function_is_the_normal_one(size):
    cov, y = 0.6 ** abs(np.subtract.outer(range(size), range(size))), np.linspace(0.5, 2, size)
    expected = stats.multivariate_normal.cdf(np.log(y), cov=cov, abseps=1e-6, releps=1e-6)
    for way in (
        {"transform": "exp(x)"},
        {"gaussianizer": "log(x)"},
        {"transform": stats.lognorm(1)},
    ):
        model = ns.Nonparanormal(latent_cov=cov, **way)
        assert model.cdf([y, -y, y + np.inf]) == pytest.approx([expected, 0, 1], abs=5e-5)


def test_a_distribution_function_with_flat_falling_and_discrete_parts():
    model = ns.Nonparanormal(
        latent_cov=[[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]],
        transform=["relu(x)", "-x^3", stats.poisson(3)],
    )
    model = pickle.loads(pickle.dumps(model))
    assert model.cdf([0, 0, 2]) == pytest.approx(stats.poisson(3).cdf(2) / 6, rel=1e-8)
    with pytest.raises(ns.InputError, match="monotone"):
        ns.Nonparanormal(latent_cov=[[1]], transform="x^2").cdf(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "variance"),
    [
        (stats.make_distribution(stats.uniform)(), 1 / 12),
        (stats.make_distribution(stats.triang)(c=0.5), 1 / 24),
        (stats.make_distribution(stats.rice)(b=0.8), stats.rice(0.8).var()),
        (stats.truncnorm(30, 45), 1 / 30**2 - 6 / 30**4 + 50 / 30**6),
        (stats.vonmises(2), stats.vonmises(2).expect(np.square)),
    ],
)
def test_marginals_that_scipy_serves_badly(law, variance):
    assert ns.transform_covariance(law, [[1]])[0, 0] == pytest.approx(variance, rel=2e-6)


def test_a_repaired_matrix_has_a_cholesky_factor():
    with pytest.warns(ns.RepairWarning):
        latent = ns.latent_correlation("exp(x)", 1.33 * np.eye(4) - 0.33, repair=True)
    factor = np.linalg.cholesky(latent)
    assert factor @ factor.T == pytest.approx(np.eye(4) * 4 / 3 - 1 / 3, abs=1e-6)
