import matplotlib
import mpmath
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")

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
