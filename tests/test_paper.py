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
