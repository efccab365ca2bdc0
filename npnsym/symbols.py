"""The symbols in which results are written."""

import sympy as sp

x = sp.Symbol("x", real=True)
sigma_ii = sp.Symbol("sigma_ii", positive=True)
sigma_jj = sp.Symbol("sigma_jj", positive=True)
sigma_ij = sp.Symbol("sigma_ij", real=True)
mu_i = sp.Symbol("mu_i", real=True)
mu_j = sp.Symbol("mu_j", real=True)
rho = sp.Symbol("rho", real=True)

BY_NAME = {s.name: s for s in (x, sigma_ii, sigma_jj, sigma_ij, mu_i, mu_j, rho)}


def undummied(expr: sp.Basic) -> sp.Basic:
    """For display: SymPy prints a private symbol with an underscore before its name."""
    return expr.xreplace({d: sp.Symbol(d.name, **d.assumptions0) for d in expr.atoms(sp.Dummy)})
