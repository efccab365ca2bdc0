"""The results that Morrison, Baptista and Basor print."""

import pytest
import sympy as sp
from sympy import E, exp, factorial, sinh

import npnsym as ns
from npnsym import sigma_ii, sigma_ij, sigma_jj, x


@pytest.mark.parametrize(
    ("f", "first", "tau", "kappa", "lam"),
    [
        (
            "sin(x)",
            exp(-x),
            exp(-(sigma_ii + sigma_jj) / 2) * sinh(sigma_ij),
            (1 - E**-2) / 2,
            1 / E,
        ),
        ("sinh(x)", exp(x), exp((sigma_ii + sigma_jj) / 2) * sinh(sigma_ij), (E**2 - 1) / 2, E),
        ("x^3", 6 * x, 9 * sigma_ii * sigma_jj * sigma_ij + 6 * sigma_ij**3, 15, 9),
    ],
)
def test_the_examples_come_out_as_printed(f, first, tau, kappa, lam):
    assert (ns.F(f, k=1), ns.tau(f), ns.kappa(f), ns.lam(f)) == (first, tau, kappa, lam)


@pytest.mark.parametrize("n", range(6))
def test_odd_monomials(n):
    f = x ** (2 * n + 1) / factorial(2 * n + 1)
    printed = sum(
        (sigma_ii * sigma_jj / 4) ** (n - s)
        * sigma_ij ** (2 * s + 1)
        / (factorial(n - s) ** 2 * factorial(2 * s + 1))
        for s in range(n + 1)
    )
    assert ns.F(f, k=1) == x**n / factorial(n)
    assert ns.tau(f) == printed


@pytest.mark.parametrize("f", ["sin(x)", "x^5 - x", "x cos(2x)", "erf(x)"])
def test_each_odd_F_is_a_derivative_of_the_first(f):
    for s in (1, 2):
        assert sp.simplify(ns.F(f, k=2 * s + 1) - ns.F(f, k=1).diff(x, s)) == 0


@pytest.mark.parametrize("f", ["sinh(x)", "x cos(2x)", "exp(-x^2)"])
def test_G_gives_the_taylor_coefficients_of_tau(f):
    for k in (1, 2, 3):
        coefficient = ns.tau(f).diff(sigma_ij, k).subs(sigma_ij, 0)
        gap = (ns.G(f, k=k) - coefficient).subs({x: sp.S.Half, sigma_ii: 2, sigma_jj: 3})
        assert sp.expand(gap) == 0


def test_a_zero_tau_does_not_prove_independence():
    assert ns.tau("x^3 - 4x", cov=[[1, "1/sqrt(6)"], ["1/sqrt(6)", "5/3"]]) == 0


def test_the_odd_monomial_with_a_symbolic_degree():
    formula = ns.tau("x^(2l + 1)/(2l + 1)!")
    (degree,) = formula.free_symbols - {sigma_ii, sigma_jj, sigma_ij}
    assert ns.F("x^(2l + 1)/(2l + 1)!", k=1) == x**degree / factorial(degree)
    assert formula.subs(degree, 1) == sigma_ii * sigma_jj * sigma_ij / 4 + sigma_ij**3 / 6


@pytest.mark.parametrize("call", [ns.expectation, ns.variance, ns.product_moment])
def test_equations_5_6_and_8_for_an_undefined_f(call):
    f, cubic = sp.Function("f"), x**3 - 2 * x**2 + 1

    def truncated(total):
        term = total.function
        for index, *_ in total.limits:
            term = sum(term.subs(index, n) for n in range(7))
        return term

    series = call(f(x)).rewrite(sp.Sum).replace(lambda part: type(part) is sp.Sum, truncated)
    assert sp.expand(series.replace(f, sp.Lambda(x, cubic)).doit() - call(cubic)) == 0


def test_a_star_with_its_own_weights():
    b = sp.Matrix(sp.symbols("a b c", real=True))
    inverse = ns.graphs.star(4, list(b)).inv()
    assert sp.simplify(inverse[0, 1:].T + b / (1 - b.dot(b))).is_zero_matrix
    assert ns.graphs.star(3, [0.1, -0.2])[0].tolist() == [1, 0.1, -0.2]
    with pytest.raises(ns.InputError, match="each of the 3 edges"):
        ns.graphs.star(4, [0.1, 0.2])


@pytest.mark.parametrize("f", ["sin(x)", "3 sinh(x)", "x^3 - x", "x^2 sin(x/2)"])
@pytest.mark.parametrize("weight", [0.01, 0.1, -0.2])
def test_each_error_is_within_its_bound(f, weight):
    result = ns.structure(f, ns.graphs.grid(3, 3, weight))
    assert set(result.bounds) == set(result.errors) - {"Prediction"}
    assert all(result.errors[name] <= bound * (1 + 1e-9) for name, bound in result.bounds.items())
    assert str(result).count("the bound is") == 5


def test_a_failed_hypothesis_leaves_no_bound():
    assert list(ns.structure("tanh(x)", ns.graphs.chain(3, 0.1)).bounds) == ["Lemma 3.1"]


def test_millers_density_with_symbols():
    def model(rho, alpha, beta):
        powers = [f"signed_power(x, {alpha})", f"signed_power(x, {beta})"]
        return ns.Nonparanormal(latent_cov=[[2, rho], [rho, 1]], gaussianizer=powers)

    formula = (symbolic := model("rho", "alpha", "beta")).density()
    values = {"rho": -0.6, "alpha": 0.5, "beta": 3, "y_0": -0.7, "y_1": 1.1}
    found = formula.subs({symbol: values[symbol.name] for symbol in formula.free_symbols})
    assert float(found) == pytest.approx(model(-0.6, 0.5, 3).pdf([-0.7, 1.1]), rel=1e-12)
    with pytest.raises(ns.InputError, match="holds symbols"):
        symbolic.rvs(1)
    with pytest.raises(ns.InputError, match="depends on its parameters"):
        ns.Nonparanormal(latent_cov=[[1]], transform="a exp(x)")


@pytest.mark.parametrize(("f", "mean"), [("x^2", [1, 2]), ("x^2", [1, -2]), ("x^4", [0, 0])])
def test_inverse_tau_solves_a_quadratic(f, mean):
    target = ns.tau(f, cov=[[1, "1/3"], ["1/3", 1]], mean=mean)
    assert sp.simplify(ns.inverse_tau(f, target=target, mean=mean)) == sp.Rational(1, 3)


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        ("2 sin(3x/2 + 1/3)", "2 (exp(-9 (s + t - 2c)/8) - cos(2/3) exp(-9 (s + t + 2c)/8))"),
        ("3 erf(2x) + 1", "18 asin(8c/sqrt((1 + 8s) (1 + 8t)))/pi + 1"),
        ("2 exp(-x^2)/sqrt(pi)", "4/(pi sqrt((1 + 2s) (1 + 2t) - 4c^2))"),
        (
            "Phi(x) + x phi(x)",
            "(acos(-c/sqrt((1 + s) (1 + t)))"
            " + c*(1/(1 + s) + 1/(1 + t) + 1/((1 + s) (1 + t) - c^2))"
            "/sqrt((1 + s) (1 + t) - c^2))/(2 pi)",
        ),
    ],
)
def test_scaled_shifted_and_derivative_kernels_are_as_short_as_by_hand(f, formula):
    names = {"s": sigma_ii, "t": sigma_jj, "c": sigma_ij}
    by_hand = ns.parse(formula)
    by_hand = by_hand.xreplace({symbol: names[symbol.name] for symbol in by_hand.free_symbols})
    assert ns.check(f, quantity="product_moment", formula=by_hand, dps=5).proved
    assert sp.count_ops(ns.product_moment(f)) <= 1.25 * sp.count_ops(by_hand)
