"""The nonparanormal density as a formula."""

from collections.abc import Sequence
from math import isfinite

import numpy as np
import sympy as sp

from npnsym.analysis.switches import slope
from npnsym.inputs.forms import read_expression
from npnsym.model.latent import Latent
from npnsym.model.links import Link
from npnsym.symbols import x


def formula(links: Sequence[Link], latent: Latent, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    """The Gaussian density at h(y), times each |h'(y)|, on the support."""
    exact = np.vectorize(lambda value: read_expression(value, {}, "An entry"), otypes=[object])
    cov, scores, stretches, inside = sp.Matrix(exact(latent.cov)), [], [], []
    for link, y, mean in zip(links, symbols, exact(latent.mean)):
        h, (least, most) = link.formula(x)
        h = h.replace(sp.erfcinv, lambda u: sp.erfinv(1 - u))  # SymPy cannot evaluate erfcinv
        within = sp.Dummy(real=True, nonzero=True, positive=True if least >= 0 else None)
        scores.append(h.xreplace({x: y}) - mean)
        stretch = slope(h).xreplace({x: within}).subs(abs(within) * sp.sign(within), within)
        stretches.append(abs(sp.powsimp(stretch)).xreplace({within: y}))
        ends = ((sp.Gt, least), (sp.Lt, most))
        inside += [
            side(y, sp.nsimplify(end, [sp.pi], 1e-15)) for side, end in ends if isfinite(end)
        ]
    precision = cov.inv()
    pairs = ((i, j) for i in range(len(links)) for j in range(i + 1))
    quadratic = sp.Add(
        *((1 + (i != j)) * precision[i, j] * scores[i] * scores[j] for i, j in pairs)
    )
    quadratic = quadratic.xreplace({sp.sign(y) ** 2: 1 for y in symbols})
    value = (
        sp.Mul(*stretches) * sp.exp(-quadratic / 2) / sp.sqrt((2 * sp.pi) ** len(links) * cov.det())
    )
    return sp.Piecewise((value, sp.And(*inside)), (0, True))
