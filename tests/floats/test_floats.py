"""Float results where a value of f rounds away, and matrices that no Gaussian has."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import sparse, special, stats
from support import SIGMAS, assert_digits, normal_mean

import npnsym as ns

C = np.array([[1, 0.5], [0.5, 1]])
INDEFINITE = [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]
CALLS = (ns.transform_mean, ns.transform_covariance, ns.transform_product_moment)
CLOSE = [[0.4000083465730211, 0.4000065137427402], [0.4000065137427402, 0.4000087300176909]]


def near(value, digits=12):
    return pytest.approx(value, rel=10.0**-digits, abs=0)


def test_two_long_variances_that_are_close():
    assert ns.transform_product_moment("relu", CLOSE)[0, 1] == near(0.2000032575548141)
    assert float(ns.product_moment("relu", cov=CLOSE)) == near(0.2000032575548141)
    # The same fault of SymPy's, in the caller's own substitution.
    point = dict(
        zip(SIGMAS, (sp.Rational(n, 10**18) for n in (989034254522489566, 989034254830458946, 0)))
    )
    assert float(ns.product_moment("relu").subs(point)) == near(0.98903425467647 / (2 * np.pi))


def test_a_staircase_whose_argument_rounds_to_its_limit():
    assert ns.transform_covariance("floor(4*Phi(x))", 25 * C)[0] == near(
        [2.0353851207368296, 0.7400578414353334]
    )
    for f, levels in (
        ("floor(4*Phi(x))", {0, 1, 2, 3}),
        ("ceil(tanh(9x) - 1)", {-1, 0}),
        ("sign(1 - erf(x))", {1}),
    ):
        sample = ns.Nonparanormal(latent_cov=25 * C, transform=f).rvs(20_000, rng=0)
        assert set(sample.reshape(-1)) == levels


@pytest.mark.parametrize(
    ("f", "var", "mean", "expected"),
    [
        ("log(sigmoid(x))", 1, 45, 3.8272383336054421e-39),
        ("1 - tanh(x)^2", 1, 30, 16 * np.exp(-120) * (np.exp(8) - np.exp(4))),
        ("x^2+log(cosh(x))", 1e-18, 0, 4.5e-36),
        ("tanh(x) - x", 1e-14, 0, 15 / 9 * 1e-42),
        ("sqrt(1 + x^2) - 1", 1e-20, 0, 0.5e-40),
    ],
)
def test_a_variance_whose_values_cancel(f, var, mean, expected):
    assert ns.transform_covariance(f, [[var]], mean=mean)[0, 0] == near(expected)


@pytest.mark.parametrize(
    ("f", "h", "cuts"),
    [
        (
            "tanh(x) + sinc(300(x - 0.7))^40",
            lambda z: mpmath.tanh(z) + mpmath.sinc(300 * (z - mpmath.mpf("0.7"))) ** 40,
            np.linspace(0.67, 0.73, 13),
        ),
        (
            "tanh(x) + 1/cosh(1e5 (x - 2))",
            lambda z: mpmath.tanh(z) + mpmath.sech(10**5 * (z - 2)),
            2 + np.linspace(-6e-4, 6e-4, 25),
        ),
        (
            "atan(x) + 1e40 step(x - 13.2) step(13.3 - x) tanh(x)",
            lambda z: mpmath.atan(z) + 10**40 * mpmath.tanh(z) * (132 < 10 * z < 133),
            ["13.2", "13.3"],
        ),
    ],
)
def test_a_feature_between_the_nodes_or_past_them(f, h, cuts):
    expected = normal_mean(h, list(map(mpmath.mpf, cuts)), 14)
    assert ns.transform_mean(f, [[1]])[0] == near(float(expected))


@pytest.mark.parametrize(
    ("f", "mean", "var", "exact"),
    [
        ("1 - sigmoid(x)", 40, 4, lambda t: special.expit(-t)),
        ("1 - tanh(x)^2", 25, 9, lambda t: np.cosh(t) ** -2),
        ("x - softplus(x)", 0, 900, lambda t: -np.logaddexp(0, -t)),
        ("1 - cos(x)", 0, 1e-12, lambda t: 2 * np.sin(t / 2) ** 2),
        ("log(cosh(x))", 0, 1e6, lambda t: np.logaddexp(t, -t) - np.log(2)),
    ],
)
def test_samples_keep_their_digits(f, mean, var, exact):
    law = {"latent_cov": [[var]], "latent_mean": mean}
    latent, sample = (ns.Nonparanormal(transform=own, **law).rvs(3000, rng=1) for own in ("x", f))
    assert sample == near(exact(latent), 11)


@pytest.mark.parametrize(
    ("f", "mean"),
    [
        ("relu(x+tanh(x))", 0),
        ("Piecewise((x,x<2000),(0.9x,True))", 2000),
        ("x-4tanh(x-2000)", 2000),
        ("x + 1e-3 exp(-1e10 (x - 0.123)^2)", 0),
        ("x + (1 + 1e-20) sin(x)", 0),
        ("x - floor(x)/1000", 0),
        ("max(x, min(x + 1e-9, 7))", 0),
    ],
)
def test_a_transform_that_is_not_one_to_one_has_no_density(f, mean):
    with pytest.raises(ns.InputError, match="one to one"):
        ns.Nonparanormal(latent_cov=[[1]], latent_mean=mean, transform=f).pdf([1])


@pytest.mark.parametrize(
    ("f", "points", "values", "slopes"),
    [
        ("max(x,x^3)", [-2, -0.5, 0.5, 2], [-2, -0.125, 0.5, 8], [1, 0.75, 1, 12]),
        ("x + floor(x)", [-0.5, 2.25], [-1.5, 4.25], [1, 1]),
        ("x + sin(x)", [1, 7], [1 + np.sin(1), 7 + np.sin(7)], 1 + np.cos([1, 7])),
        ("softsign(x)", [-3, 0, 1], [-0.75, 0, 0.5], [1 / 16, 1, 1 / 4]),
        ("x/sqrt(1 + x^2)", [0.75], [0.6], [0.8**3]),
        ("elu(x)", [-2, 3], [np.expm1(-2), 3], [np.exp(-2), 1]),
        ("1 - sigmoid(x)", [38], [special.expit(-38)], [special.expit(-38)]),
    ],
)
def test_the_density_under_a_monotone_transform(f, points, values, slopes):
    model = ns.Nonparanormal(latent_cov=[[1]], transform=f)
    expected = stats.norm.logpdf(points) - np.log(slopes)
    assert model.logpdf(np.array(values)[:, None]) == near(expected, 10)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sp.Matrix, mpmath.matrix])
def test_an_indefinite_matrix_is_refused_unless_told_not_to(call, container):
    with pytest.raises(ns.InputError, match=r"indefinite.*validate=False"):
        call("erf(x)", container(INDEFINITE))
    assert call("erf(x)", container(INDEFINITE), validate=False) is not None


def test_an_exact_matrix_has_no_allowance_for_rounding():
    edge = sp.Matrix(3, 3, lambda i, j: 1 if i == j else -sp.S.Half)
    assert ns.transform_covariance("x", edge) == edge
    with pytest.raises(ns.InputError, match="indefinite"):
        ns.transform_covariance("x", edge - sp.eye(3) / 10**30)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_singular_matrix_is_valid_and_so_is_its_kernel(dtype):
    vectors = np.random.default_rng(0).normal(size=(300, 2)) * np.geomspace(1e-3, 1e3, 300)[:, None]
    gram = vectors.astype(dtype) @ vectors.astype(dtype).T
    kernel = ns.transform_product_moment("x^2", gram)
    assert ns.transform_mean("x^2", kernel.astype(dtype)) == near(kernel.diagonal(), 6)


@pytest.mark.parametrize("links", ["grid", "random"])
def test_a_large_sparse_matrix_is_validated_without_being_filled(links):
    if links == "grid":
        chain = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(120, 120))
        pattern = sparse.kronsum(chain, chain) + sparse.kron(chain, chain)
        valid, invalid = 0.249, 0.251  # its least eigenvalue is just above -4
    else:
        ends = np.random.default_rng(0).integers(20_000, size=(2, 100_000))
        pattern = sparse.coo_array((np.ones(100_000), ends), (20_000, 20_000)).tocsr()
        pattern = (sparse.triu(pattern + pattern.T, 1) > 0) * 1.0
        pattern, valid, invalid = pattern + pattern.T, 0.1, 0.2
    identity = sparse.eye_array(pattern.shape[0])
    result = ns.transform_covariance("2x", sparse.csr_array(identity + valid * pattern))
    assert sparse.issparse(result) and result.max() == near(4)
    with pytest.raises(ns.InputError, match="indefinite"):
        ns.transform_covariance("2x", sparse.csr_array(identity + invalid * pattern))


@pytest.mark.parametrize("dps", [None, 30])
def test_a_correlation_just_below_one_is_not_one(dps):
    r = 0.999999999999999
    exact = mpmath.mpf(str(r)) if dps else mpmath.mpf(r)
    result = ns.transform_covariance("sign(x)", [[1, r], [r, 1]], dps=dps)
    assert_digits(result[0, 1], 2 / mpmath.pi * mpmath.asin(exact), dps or 13)


@pytest.mark.parametrize("condition", [1e2, 1e5, 1e8, 1e11])
def test_an_ill_conditioned_precision_keeps_its_digits_or_is_refused(condition):
    def precision(size):
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
        matrix = turn * np.geomspace(1, condition, size) @ turn.T
        return (matrix + matrix.T) / 2

    small = precision(6)
    assert ns.transform_precision("x", small) == pytest.approx(small, abs=1e-12 * condition / 6)
    if condition > 1e6:
        with pytest.raises(ns.PrecisionError, match="dps"):
            ns.transform_precision("x", precision(60))


def test_a_slope_at_a_correlation_of_one():
    def slope(f, backend="numpy"):
        return ns.lambdify(SIGMAS, ns.product_moment(f).diff(ns.sigma_ij), backend)

    assert slope("clip(x,-1,1)")(1, 1, 1) == near(0.68268949213708590, 14)
    assert slope("clip(x,-1,1)")(1, 1, -1) == near(0.68268949213708590, 14)
    assert slope("clip(x,-1,1)")(2, 3, np.nextafter(6**0.5, 9)) == near(special.erf(6**-0.5), 14)
    with mpmath.workdps(30):
        assert_digits(slope("relu(x - 1)", "mpmath")(1, 1, 1), mpmath.ncdf(-1), 28)
    for point in ((1, 1, 1), (3, 3, 3), (1, 2, 2**0.5)):
        with pytest.raises(ns.PrecisionError, match="infinite"):
            slope("step(x)")(*point)


@pytest.mark.parametrize(
    ("f", "expected", "digits"),
    [
        ("step(x-1)", "0.03734260510960871562314084426265598757426", 38),
        ("tanh(x)", "0.18632441320344808611", 19),
    ],
)
def test_sympys_lambdify_keeps_every_digit(f, expected, digits):
    formula = ns.tau(f, cov=[[1, ns.rho], [ns.rho, 1]])
    with mpmath.workdps(40):
        assert_digits(sp.lambdify(ns.rho, formula, "mpmath")(mpmath.mpf(0.5)), expected, digits)
    assert sp.lambdify(ns.rho, formula)(np.array([0.5, 0.5])) == near([float(expected)] * 2)


@pytest.mark.parametrize("share", [sp.S.Half, sp.Symbol("r", real=True)])
def test_a_formula_prints_as_what_it_is(share):
    s = sp.Symbol("s", positive=True)
    square = sp.expand(ns.tau("abs(x)", cov=[[s, share * s], [share * s, s]]) ** 2)
    expected = (4 / np.pi * (0.75**0.5 + 0.5 * np.arcsin(0.5) - 1)) ** 2
    assert sp.lambdify([s, sp.Symbol("r", real=True)], square)(2, 0.5) == near(expected, 10)
    assert ns.lambdify(["s", "r"], str(square))(2, 0.5) == near(expected)


def model(f, var=1, mean=0):
    return ns.Nonparanormal(latent_cov=[[var]], latent_mean=[mean], transform=f)


def test_a_factor_that_underflows_beside_a_huge_one():
    for var, cov in ((740, 700), (750, 700)):
        expected = float(mpmath.exp(-var) * mpmath.sinh(cov))
        assert ns.transform_covariance("sin(x)", [[var, cov], [cov, var]])[0, 1] == near(
            expected, 9
        )
        assert ns.lambdify(SIGMAS, ns.tau("sin(x)"))(var, var, cov) == near(expected)
    expected = float(mpmath.exp(-750) * mpmath.mpf(750) ** 100)
    assert model("exp(-x) x^100", 1e-40, 750).rvs(1, rng=0)[0, 0] == near(expected, 11)
    with pytest.raises(ns.PrecisionError, match="below the range"):
        ns.transform_covariance("exp(x)", C, mean=[-750, 300])


def test_a_root_on_a_curve_that_spans_many_orders_of_magnitude():
    expected = float(mpmath.asinh(1e-60 * mpmath.sinh(784)) / 784)
    assert ns.latent_rho("sin(28x)", target=1e-60) == near(expected, 10)


@pytest.mark.parametrize(
    ("h", "inverse"),
    [
        ("log(x/(1-x))", special.expit),
        ("log(1/x - 1)", lambda z: special.expit(-z)),
        ("log((x-2)/(5-x))", lambda z: 2 + 3 * special.expit(z)),
    ],
)
def test_a_gaussianizer_with_a_pole_at_each_end(h, inverse):
    sample = ns.Nonparanormal(latent_cov=[[1]], gaussianizer=h).rvs(5, rng=0)
    assert sample == near(inverse(model("x").rvs(5, rng=0)))


@pytest.mark.parametrize(
    ("f", "h", "point"),
    [
        ("x/(1 - exp(-x))", lambda z: -z / mpmath.expm1(-z), 1e-3),
        ("1/tanh(x) - 1/x", lambda z: mpmath.coth(z) - 1 / z, -0.7),
        ("phi(x)/Phi(x)", lambda z: mpmath.npdf(z) / mpmath.ncdf(z), -30),
        ("tan(pi (Phi(x) - 1/2))", lambda z: mpmath.tan(mpmath.pi * (mpmath.ncdf(z) - 0.5)), 6),
        ("x + sin(x)^2", lambda z: z + mpmath.sin(z) ** 2, 0.3),
        ("2x - sinc(x)", lambda z: 2 * z - mpmath.sinc(z), 1e-5),
        (
            "phi(x)/Phi(x) - (exp(x) - 1)/x",
            lambda z: mpmath.npdf(z) / mpmath.ncdf(z) - mpmath.expm1(z) / z,
            0.3,
        ),
        ("x + floor(x)", lambda z: z + mpmath.floor(z), 40.5),
    ],
)
def test_the_density_where_the_slope_cancels_or_the_point_is_far(f, h, point):
    with mpmath.workdps(50):
        y, slope = float(h(mpmath.mpf(point))), abs(mpmath.diff(h, point))
        expected = float(mpmath.log(mpmath.npdf(point) / slope))
    assert model(f).logpdf([y]) == near(expected, 10)


def test_poles_without_end_are_refused():
    with pytest.raises(ns.InputError, match="not monotone"):
        model("tan(x)").pdf([0.3])
    with pytest.raises(ns.InputError, match="not monotone"):
        ns.Nonparanormal(latent_cov=[[1]], gaussianizer="tan(x)")


def test_a_small_variance_at_a_removable_singularity():
    # The function is 1/2 - x^2/24 + ..., and x^2 has the variance 2 v^2.
    assert ns.transform_covariance("(1 - cos(x))/x^2", [[1e-14]])[0, 0] == near(2e-28 / 24**2)


def test_slopes_that_vanish_or_only_look_as_if_they_jump_at_a_correlation_of_one():
    def slope(f, order):
        return ns.lambdify(ns.rho, ns.tau(f, cov=[[1, ns.rho], [ns.rho, 1]]).diff(ns.rho, order))

    assert slope("relu(x)^2", 1)(-1) == slope("relu(x - 1)", 1)(-1) == 0
    expected = normal_mean(lambda z: 4 / (1 + abs(z)) ** 6)
    assert slope("softsign(x)", 2)(1) == near(float(expected))


@pytest.mark.parametrize(
    "call",
    [
        lambda: model("x").pdf(np.array([1 + 1j])),
        lambda: ns.lambdify(SIGMAS, ns.tau("relu"))(-1, -1, 0.5),
        lambda: ns.parse("np.clip(x, None, 1)"),
        lambda: ns.tau(lambda u: u if sp.sign(u) == 1 else 0),
        lambda: ns.Nonparanormal(latent_cov=C, transform="x").density(["u", "u"]),
    ],
)
def test_input_that_would_be_misread_is_refused(call):
    with pytest.raises(ns.InputError):
        call()


@pytest.mark.parametrize("f", ["(1 - cos(x))/x^2", "tanh(x)/x"])
def test_a_turn_at_a_removable_singularity_leaves_no_density(f):
    with pytest.raises(ns.InputError, match="not monotone"):
        model(f).logpdf([0.3])
