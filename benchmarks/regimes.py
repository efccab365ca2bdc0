"""Floats over a grid of functions, regimes and interfaces. Each row gives its worst cell."""

import time
from unittest import mock

import numpy as np
import sympy as sp
from threadpoolctl import threadpool_limits

import npnsym as ns
from benchmarks.matrices import SIZE, erf, fastest, gelu, relu, tanh_rule, unvalidated
from benchmarks.timing import duration, print_table

SIGMAS = ns.sigma_ii, ns.sigma_jj, ns.sigma_ij
SMALL = 100
# The distance of the correlations from 1 and -1, or the length of random vectors; the variance.
REGIMES = {
    "weak": (3000, 1),
    "strong": (12, 1),
    "1e-2": (1e-2, 1),
    "1e-6": (1e-6, 1),
    "1e-12": (1e-12, 1),
    "variance 1e-8": (12, 1e-8),
    "variance 1e9": (12, 1e9),
    "variance 1e9 at 1e-6": (1e-6, 1e9),
    "far means": (12, 0.01),
}


def absolute(cov):
    scales = np.outer(*[np.sqrt(np.diag(cov))] * 2)
    rho = np.clip(cov / scales, -1, 1)
    return 2 / np.pi * scales * (np.sqrt(1 - rho**2) + rho * np.arcsin(rho) - 1)


def cosine(cov):
    return np.outer(*[np.exp(-np.diag(cov) / 2)] * 2) * (np.cosh(cov) - 1)


PEERS = {
    "relu(x)": relu,
    "abs(x)": absolute,
    "cos(x)": cosine,
    "gelu(x)": gelu,
    "erf(x)": erf,
    **dict.fromkeys(["clip(x, -1, 1)", "elu(x)", "hardswish(x)"], relu),
    **dict.fromkeys(["tanh(x)", "silu(x)", "softsign(x)", "log(cosh(x))"], tanh_rule),
}


def law(regime, size):
    (shape, scale), rng = REGIMES[regime], np.random.default_rng(0)
    vectors = rng.normal(size=(size, max(int(shape), 12)))
    if shape < 1:
        vectors *= np.sqrt(shape / 12)
        vectors[:, 0] = np.resize([1, -1], size)
    vectors *= np.sqrt(scale * rng.uniform(0.5, 2, size) / (vectors**2).sum(axis=1))[:, None]
    return vectors @ vectors.T, rng.normal(size=size) if regime == "far means" else None


def seconds(call):
    """The least of three calls, or of one that is slow."""
    first = fastest(call, repeats=1)
    return first if first > 2 else fastest(call, repeats=2)


def as_matrix(f, cov, mean):
    return lambda: unvalidated(f, cov, mean=mean)


def as_block(f, cov, mean):
    half = len(cov) // 2
    var, mean = ((v[:half, None], v[half:]) for v in (cov.diagonal(), means(cov, mean)))
    return lambda: ns.transform_pairs(f, cov=cov[:half, half:], var=var, mean=mean)


def as_callable(f, cov, mean):
    half = len(cov) // 2
    var, both = ((v[:half, None], v[half:]) for v in (cov.diagonal(), means(cov, mean)))
    formula = ns.tau(f, mean=None if mean is None else [ns.mu_i, ns.mu_j])
    function = ns.lambdify([*SIGMAS, ns.mu_i, ns.mu_j], formula)
    return lambda: function(*var, cov[:half, half:], *both)


def means(cov, mean):
    return np.zeros(len(cov)) if mean is None else mean


def beside(ours, theirs):
    return f"{duration(ours)} ({float(f'{theirs / ours:.2g}'):,g}x)"


def large():
    laws = {regime: law(regime, SIZE) for regime in REGIMES}
    for f, peer in PEERS.items():
        cells = {}
        for regime, (cov, mean) in laws.items():
            with np.errstate(all="ignore"):
                theirs = fastest(peer, cov, repeats=3)
            theirs *= SIZE * (SIZE + 1) / 1000 if peer is tanh_rule else 1
            ours = seconds(as_matrix(f, cov, mean))
            cells[regime] = theirs / ours, beside(ours, theirs)
        far = cells.pop("far means")
        worst = min(cells, key=cells.get)
        shown = (cells[regime][1] for regime in ("weak", "strong", "1e-6"))
        yield f"`{f}`", *shown, f"{cells[worst][1]}, {worst}", far[1]


def on_one_thread():
    cov, _ = law("strong", SIZE)
    with threadpool_limits(1), mock.patch("os.cpu_count", lambda: 1):
        for f in list(PEERS)[:5]:
            ours, theirs = seconds(as_matrix(f, cov, None)), fastest(PEERS[f], cov, repeats=3)
            yield f"`{f}`", beside(ours, theirs)


def small():
    laws = {regime: law(regime, SMALL) for regime in REGIMES}
    for f in PEERS:
        cells = []
        for interface in (as_matrix, as_block, as_callable):
            times = {regime: seconds(interface(f, *own)) for regime, own in laws.items()}
            worst = max(times, key=times.get)
            cells.append(f"{duration(times['strong'])}; {duration(times[worst])}, {worst}")
        yield f"`{f}`", *cells


def recursions():
    inputs = np.random.default_rng(0).normal(size=(500, 20))
    for f, w, b in (
        *(("relu(x)", 1.5, 0.1), ("elu(x)", 1, 0.3), ("clip(x, -1, 1)", 1, 0.3)),
        *(("softsign(x)", 2, 0.3), ("silu(x)", 2.5, 0.1), ("gelu(x)", 2.5, 0.1)),
    ):
        kernel, start = inputs @ inputs.T / 20, time.perf_counter()
        for _ in range(100):
            last, moments = kernel, ns.transform_product_moment(f, kernel, validate=False)
            kernel = w * moments + b
        taken, errors = time.perf_counter() - start, []
        for pair in ([0, 1], [5, 77], [200, 499]):
            (a, c), (_, d) = (map(sp.Rational, row) for row in last[np.ix_(pair, pair)])
            c = min(c, sp.sqrt(a * d))
            exact = ns.evaluate(f, quantity="product_moment", cov=[[a, c], [c, d]], dps=17)
            errors.append(abs(moments[*pair] / float(exact) - 1))
        yield f"`{f}`, {w}, {b}", duration(taken), f"{max(errors):.0e}"


def quantiser(bits):
    half, step = 2 ** (bits - 1), sp.Rational(8, 2**bits)
    levels = [(k + sp.S.Half) * step for k in range(-half, half)]
    return ns.transforms.quantize(ns.x, [k * step for k in range(1 - half, half)], levels)


def lags():
    k = np.arange(10**6)
    decaying = 0.999 * np.cos(k / 100) * np.exp(-k / 2e5)
    for name, f, rho in (
        ("tanh", "tanh(x)", decaying),
        ("4 bits", quantiser(4), decaying),
        ("8 bits", quantiser(8), decaying),
        ("8 bits, all from 0.99 to 0.999", quantiser(8), np.linspace(0.99, 0.999, len(k))),
    ):
        target = ns.transform_pairs(f, cov=rho) / ns.transform_pairs(f, cov=1)
        calls = (
            lambda f=f, rho=rho: ns.transform_pairs(f, cov=rho),
            lambda f=f, target=target: ns.latent_rho(f, target=target),
        )
        yield name, *(duration(seconds(call)) for call in calls)


def main():
    header = ["f", "Weak", "Strong", "Within 1e-6", "Worst at zero means", "Far means"]
    print_table(f"Dense covariance, d = {SIZE}", header, large())
    print_table("On one thread", ["f", "Strong"], on_one_thread())
    header = ["f", "`transform_covariance`", "`transform_pairs`", "`lambdify`"]
    print_table(f"Each interface, d = {SMALL}", header, small())
    print_table("100 layers on 500 points", ["f, w, b", "Time", "Error"], recursions())
    print_table("A million lags", ["f", "`transform_pairs`", "`latent_rho`"], lags())
