"""Float covariance matrices beside hand-written NumPy. Wall-clock, with formulas derived."""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse

import npnsym as ns
from benchmarks.timing import duration, print_table, timed

SIZE = 2000
# The peers do not factorise their input either.
unvalidated = partial(ns.transform_covariance, validate=False)


def fastest(function, *args, repeats=7):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def covariance(size, length):
    """Correlations of random vectors, with variances from 0.5 to 2."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(size, length))
    vectors *= np.sqrt(rng.uniform(0.5, 2, size) / (vectors**2).sum(axis=1))[:, None]
    return vectors @ vectors.T


def relu(cov):
    scales = np.outer(*[np.sqrt(np.diag(cov))] * 2)
    rho = np.clip(cov / scales, -1, 1)
    return scales * (np.sqrt(1 - rho**2) + rho * (np.pi - np.arccos(rho)) - 1) / (2 * np.pi)


def gelu(cov):
    var = np.diag(cov)
    lifted, mean = np.outer(1 + var, 1 + var), var / np.sqrt(2 * np.pi * (1 + var))
    root = np.sqrt(lifted - cov**2)
    ratio = (cov**2 + np.outer(var, var) * root**2) / (lifted * root)
    return cov / 4 + (ratio + cov * np.arctan(cov / root)) / (2 * np.pi) - np.outer(mean, mean)


def erf(cov):
    """In place, with one new array."""
    scale = np.sqrt(2 / (1 + 2 * np.diag(cov)))
    result = cov * scale
    result *= scale[:, None]
    np.arcsin(result, out=result)
    result *= 2 / np.pi
    return result


def tanh_rule(cov, pairs=500):
    """A 101-node tensor Gauss-Hermite rule, on the first entries of one row."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(101)
    weights /= weights.sum()
    a, b = np.sqrt(cov[0, 0]), cov[0, 1 : pairs + 1] / np.sqrt(cov[0, 0])
    c = np.sqrt(np.diag(cov)[1 : pairs + 1] - b**2)
    inner = np.tanh(b[:, None, None] * nodes[:, None] + c[:, None, None] * nodes) @ weights
    return inner @ (weights * np.tanh(a * nodes))


def random_sparse(size=100_000):
    rng = np.random.default_rng(0)
    links = sparse.coo_array(
        (rng.uniform(-0.2, 0.2, 450_000), rng.integers(size, size=(2, 450_000))), (size, size)
    )
    return (links + links.T + sparse.diags(rng.uniform(1, 2, size))).tocsr()


def validation():
    for name, cov in (
        ("Dense, d = 2000", covariance(SIZE, 12)),
        ("Sparse, d = 100,000", random_sparse()),
    ):
        times = (
            fastest(call, "relu(x)", cov, repeats=3)
            for call in (ns.transform_covariance, unvalidated)
        )
        yield name, *map(duration, times)


def other_sizes():
    small = covariance(8, 12)
    thin = random_sparse()
    large = covariance(10_000, 100)
    for f in ("relu(x)", "gelu(x)", "tanh(x)", "clip(x, -1, 1)"):
        first = timed(ns.transform_covariance, f, small, repeats=2)[0]
        again = fastest(ns.transform_covariance, f, small, repeats=200)
        seconds = [fastest(unvalidated, f, cov, repeats=1) for cov in (thin, large)]
        tracemalloc.start()
        unvalidated(f, large)
        extra = tracemalloc.get_traced_memory()[1] / large.nbytes - 1
        tracemalloc.stop()
        yield f"`{f}`", *map(duration, (first, again, *seconds)), f"{extra:.1%}"


def main():
    header = [
        "f",
        "8 x 8, cold",
        "8 x 8, repeated",
        "Sparse, d = 100,000",
        "d = 10,000",
        "Memory beyond the output",
    ]
    print_table("Other sizes", header, other_sizes())
    print_table("Validation", ["ReLU", "By default", "`validate=False`"], validation())
