import gc
import sys

import matplotlib
import mpmath
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
gc.set_threshold(50_000)  # SymPy's caches make each full collection slow

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def roomy_precision():
    """For the tests' own arithmetic. The library neither reads nor sets it."""
    with mpmath.workdps(120):
        yield


@pytest.fixture
def fresh_engine():
    """What was derived before a fault is put in, or while it is in, must not be reused."""

    def forget():
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("npnsym.") else ():
                getattr(value, "cache_clear", lambda: None)()

    forget()
    yield forget
    forget()
