"""Functions as people pass them. The oracle is the function itself, on numbers."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy import special, stats

import npnsym as ns

POINTS = np.array([-2.5, -0.75, 0.25, 0.625, 3.5])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.tanh(x),
        lambda x: np.maximum(x, 0) ** 2 / 2,
        lambda x: np.where(x > 0, x, 0.1 * np.sin(x)),
        lambda x: x * (x > 0) - np.sinc(x),
        lambda x: np.clip(x, 0, None) + x.clip(-1, 1),
        lambda x: np.sign(x) * np.abs(x) ** (1 / 3),
        lambda x: ((x > 0) & (x < 1)).astype(float),
        lambda x: 2 ** np.cos(x) * special.ndtr(x),
        lambda x: special.huber(1.5, x),
        lambda x: (x > 0) & (x < 1),
        lambda x: x * stats.norm.cdf(x, 1, scale=2) + stats.logistic(0, 2).pdf(x),
        lambda x: jax.numpy.tanh(2 * x) * jax.nn.gelu(x),
        lambda x: np.copysign(np.hypot(x, 1), x),
        stats.norm(1, 2).sf,
        stats.norm.logpdf,
        special.erfcx,
        special.expit,
        stats.norm.cdf,
        jax.nn.gelu,
        jax.nn.hard_swish,
        jax.numpy.tanh,
        partial(jax.nn.leaky_relu, negative_slope=0.2),
    ],
)
def test_a_function_of_arrays(f):
    values = [float(ns.expectation(f, var=0, mean=point)) for point in POINTS]
    assert values == pytest.approx(np.asarray(f(POINTS), dtype=float), rel=1e-5)


@pytest.mark.parametrize("name", ["step", "phi", "relu", "erfcx"])
def test_a_bare_name(name):
    assert ns.expectation(name, var=0.25) == ns.expectation(f"{name}(x)", var=0.25)


@pytest.mark.parametrize(
    "f",
    [
        jax.grad(jax.nn.relu),
        special.zetac,
        lambda x: max(np.tanh(x), 0),
        lambda x: np.max(x, 0),
        lambda x: x - np.mean(x),
        lambda x: (x > 0) + (x > 1),
        "h_swish",
        "k0",
    ],
)
def test_what_cannot_be_followed_is_refused(f):
    with pytest.raises(ns.InputError):
        ns.tau(f)


@pytest.mark.parametrize("name", ["rrelu", "glu", "erfix", "softmax", "hardmish", "sinhc"])
def test_a_hint_never_names_another_function(name):
    with pytest.raises(ns.InputError, match="Unknown function") as error:
        ns.tau(f"{name}(x)")
    assert "Did you mean" not in str(error.value)
