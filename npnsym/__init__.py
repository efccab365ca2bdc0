"""Closed forms, checked to any precision, for the covariance of a transformed Gaussian vector.

>>> import npnsym as ns
>>> ns.tau("sin(x)")
exp(-sigma_ii/2 - sigma_jj/2)*sinh(sigma_ij)
>>> ns.check("sin(x)", dps=100).ok
True
"""

from importlib import import_module

import lazy_loader

# Names load on first use, so that a derivation never pays for NumPy or matplotlib.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name):
    if name == "__version__":
        return import_module("importlib.metadata").version("npnsym")
    value = globals()[name] = _load(name)
    return value
