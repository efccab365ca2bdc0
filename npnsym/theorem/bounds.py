"""What each lemma promises. docs/mathematics.md derives those that the paper leaves as O(.)."""

from collections.abc import Iterator
from math import cosh, exp, inf, perm

import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.symbolic.normal_form import normal_form, terms

_MOST_ORDERS = 5000

MEANINGS = {
    "Lemma 3.1": "X's covariance is near I - B",
    "Lemma 3.2": "each covariance of Y is near a multiple of X's",
    "Lemma 3.3": "each variance of Y is near kappa times X's",
    "Lemma 3.4": "each covariance of Y is near lambda times X's",
    "Theorem 3.5": "Y's covariance is near kappa I - lambda B",
    "Prediction": "Y's precision is near the predicted one",
}


def derivative_bound(f: Transform) -> float:
    """N, for an f whose derivatives at 0 are bounded. Infinite where they have no formula."""
    if f.parameters or (form := normal_form(f.expr)) is None:
        return inf
    rows = [
        (
            abs(complex(weight * sp.exp(kernel.coefficient(0)))),
            n,
            min(1, abs(complex(kernel.coefficient(1)))),
        )
        for kernel, (n,), weight in terms(form)
    ]
    # The k-th derivative of x^n e^(bx) at 0 falls in size from k = n/(1 - |b|) on.
    last = max((n / (1 - rate) for _, n, rate in rows if n), default=0) + 2
    if last > _MOST_ORDERS:
        return inf
    sizes = (
        sum(c * perm(k, n) * rate ** (k - n) for c, n, rate in rows if k >= n)
        for k in range(1, int(last) + 1)
    )
    return float(max(sizes))


def bounds(
    delta: float, size: int, most: float, kappa: float, lam: float
) -> Iterator[tuple[str, float]]:
    """`most` is N; infinite where f fails a hypothesis. Lemma 3.1 needs only delta < 1."""
    epsilon, drift = delta / (1 - delta), delta**2 / (1 - delta)
    yield "Lemma 3.1", drift
    if most < inf and epsilon < 100:
        cubic = most**2 * exp(1 + epsilon) * epsilon**3 * cosh(epsilon) / 6
        diagonal = drift * (most**2 * exp(2 + 2 * drift) + kappa)
        linear = cubic + epsilon * drift * most**2 * exp(1 + drift)
        yield from {"Lemma 3.2": cubic, "Lemma 3.3": diagonal, "Lemma 3.4": linear}.items()
        yield "Theorem 3.5", diagonal + (size - 1) * linear + drift * (abs(kappa - lam) + lam)
