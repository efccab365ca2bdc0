"""Closed forms, checked to any precision, for the covariance of a transformed Gaussian vector.

>>> import npnsym as ns
>>> ns.tau("sin(x)")
exp(-sigma_ii/2 - sigma_jj/2)*sinh(sigma_ij)
>>> ns.check("sin(x)", dps=100).ok
True
"""

from importlib import import_module
from typing import Any

# Names load on first use, so that a derivation never pays for NumPy or matplotlib.
_HOMES = {
    "export.lambdify": "lambdify",
    "errors": "DivergenceError InputError NpnsymError PrecisionError RepairWarning "
    "UnattainableError",
    "floats.marginal": "to_marginal",
    "inputs.parser": "parse",
    "inverse.correlation": "correlation_range latent_rho",
    "inverse.formula": "inverse_tau",
    "inverse.matrices": "latent_correlation latent_covariance",
    "theorem.expansion": "precision_expansion",
    "theorem.report": "Structure",
    "theorem.measuring": "structure",
    "matrices.transforming": "transform_covariance transform_mean transform_precision "
    "transform_product_moment",
    "matrices.pairs": "transform_pairs",
    "model.data": "normal_scores",
    "model.distribution": "Nonparanormal",
    "model.estimation": "estimate_correlation",
    "model.learning": "LearnedGraph learn_graph",
    "special.bivariate": "BivariateNormalCDF",
    "special.multivariate": "ImMultivariateNormalCDF MultivariateNormalCDF ReMultivariateNormalCDF",
    "joint.gaussian": "Gaussian",
    "joint.stats": "expect",
    "special.gram": "GramRoot",
    "special.normal": "NormalCDF NormalSpread",
    "special.parts": "ImBivariateNormalCDF ImNormalCDF ReBivariateNormalCDF ReNormalCDF",
    "symbolic.closed_forms": "F G expectation expected_derivative gaussian_moment kappa lam "
    "product_moment tau tau_series variance",
    "derivation.pair": "derive",
    "derivation.worked": "Derivation",
    "symbolic.unevaluated.moment": "is_closed_form",
    "symbols": "mu_i mu_j rho sigma_ii sigma_ij sigma_jj x",
    "verify.checking": "check",
    "verify.evaluation": "Estimate evaluate",
    "verify.report": "Check",
    "writing.formula": "latex",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = [*_MODULE_OF, "graphs", "transforms"]


def __getattr__(name: str) -> Any:
    if name in ("graphs", "transforms"):
        return import_module(f"npnsym.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("npnsym")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'npnsym' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"npnsym.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
