"""Proofs by algebra: of what was published, and of nothing that is false."""

import random

import pytest
import sympy as sp
from hypothesis import given, strategies as st
from support import PUBLISHED, SIGMAS, row_id

import npnsym as ns
from npnsym.symbolic.algebra.equality import difference

S, T, C = SIGMAS
A = sp.Symbol("a", real=True)
BOUNDS = {C: sp.sqrt(S * T)}


def published(row):
    formula = sp.sympify(row["formula"], {s.name: s for s in SIGMAS})
    return formula, (ns.tau if row["quantity"] == "covariance" else ns.product_moment)(
        row["f"], row["g"]
    )


@pytest.mark.parametrize("row", PUBLISHED, ids=row_id)
def test_a_published_formula_is_proved_and_an_altered_one_is_not(row):
    formula, ours = published(row)
    assert difference(formula, ours, BOUNDS) == 0
    altered = (
        formula * (1 + sp.S(10) ** -70),
        formula.subs(C, C * sp.S(999) / 1000),
        formula + abs(C) - C,
    )
    assert all(difference(own, ours, BOUNDS) != 0 for own in altered)


def test_through_check_as_typed():
    (row,) = (row for row in PUBLISHED if row["f"].startswith("Heaviside(x-"))
    result = ns.check(row["f"], row["g"], formula=row["formula"], dps=10)
    assert result.proved and result.ok and "proves" in str(result)
    assert not ns.check(row["f"], row["g"], dps=10).proved
    assert ns.Gaussian("x y").check("x y^3", formula="3 sigma_22 sigma_12").proved


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sp.sqrt(C**2), C),
        (sp.sqrt(A**2 * S), A * sp.sqrt(S)),
        (sp.sqrt(S**2 - 2 * S * T + T**2), S - T),
        (sp.sqrt((S - 1) * (T - 1)), sp.sqrt(S - 1) * sp.sqrt(T - 1)),
        (sp.atan(sp.sqrt(S * T - C**2) / C), sp.acos(C / sp.sqrt(S * T))),
        (sp.asin(sp.sqrt(1 - C**2 / (S * T))), sp.acos(C / sp.sqrt(S * T))),
        (sp.asin(sp.sin(A)), A),
        (sp.sqrt(1 - sp.cos(A) ** 2), sp.sin(A)),
        (sp.sqrt(sp.cos(2 * A) + sp.I * sp.sin(2 * A)), sp.cos(A) + sp.I * sp.sin(A)),
        ((C**2) ** A, C ** (2 * A)),
        (sp.log(A**2), 2 * sp.log(A)),
    ],
    ids=str,
)
def test_what_holds_only_on_part_of_the_domain_is_not_proved(first, second):
    assert difference(first, second, BOUNDS) != 0


def random_formula(rng, depth):
    if not depth:
        return rng.choice([S, T, C, A, sp.Integer(rng.randint(1, 3)), sp.sqrt(S * T) - C])
    u, v = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    plain = [u + v, u - v, u * v, u / (v**2 + 1), sp.sqrt(sp.expand(u**2)), sp.sqrt(u**2 + S)]
    return rng.choice(
        [*plain, sp.atan(u), sp.cos(u) * v, sp.erfc(u), sp.sinh(u / 9), (u**2 + 1) ** (A / 2)]
    )


@pytest.mark.slow
@given(st.integers(0, 2**32).map(random.Random))
def test_the_normal_form_has_the_value_of_the_formula(rng):
    for _ in range(4):
        formula = random_formula(rng, 3)
        normal = difference(formula, sp.S.Zero, BOUNDS)
        for values in (("1/3", "2", "-3/4", "-5/7"), ("3", "1/2", "1", "2/3")):
            point = dict(zip((*SIGMAS, A), map(sp.Rational, values)))
            found, expected = (complex(e.subs(point).evalf(30)) for e in (normal, formula))
            assert found == pytest.approx(expected, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("fault", ["exp(-10^6 (sigma_ij - 0.3)^2)", "exp(-10^7/sigma_ii)"])
def test_the_difference_leads_to_a_fault_that_hides(fault):
    result = ns.check("x^2", formula=f"2 sigma_ij^2 + {fault}", dps=20)
    assert result.status == "failed" and not result.proved
    assert (result.difference - ns.parse(fault, positive=["sigma_ii"])).subs(
        result.counterexample
    ).evalf(chop=True) == 0
    assert result.difference.subs(result.counterexample) > 1e-20 and "less the derived one" in str(
        result
    )


def test_a_sum_that_diverges_fails():
    formula = "2 Sum(sigma_ij^k, (k, 2, oo)) (1 - sigma_ij)"
    assert ns.check("x^2", formula=formula, dps=10).status == "failed"
