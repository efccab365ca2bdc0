"""The latent correlation matrix for mixed marginals, beside Pystra if it is installed."""

from importlib.util import find_spec

import numpy as np
from scipy import stats

import npnsym as ns
from benchmarks.matrices import covariance, fastest
from benchmarks.timing import duration, print_table


def marginals(size, discrete=False):
    """No two alike, so that nothing is shared between them."""
    rng = np.random.default_rng(0)
    kinds = [
        lambda u: stats.gamma(1 + 4 * u),
        lambda u: stats.beta(1 + u, 3),
        lambda u: stats.weibull_min(1 + 2 * u),
        lambda u: stats.lognorm(0.2 + 0.5 * u),
        lambda u: stats.uniform(0, 1 + u),
    ]
    kinds += [
        lambda u: stats.poisson(1 + 9 * u),
        lambda u: stats.binom(10, 0.2 + 0.6 * u),
    ] * discrete
    return [kinds[k % len(kinds)](rng.random()) for k in range(size)]


def target(size):
    cov = covariance(size, 12)
    scale = np.sqrt(cov.diagonal())
    return (cov / np.outer(scale, scale) + np.eye(size)) / 2


def ours(distributions, correlation):
    return ns.latent_correlation([ns.to_marginal(d) for d in distributions], correlation)


def by_pystra(distributions, correlation):
    """A function that does the solving alone; building Pystra's model is not timed."""
    import pystra

    model = pystra.StochasticModel()
    for k, distribution in enumerate(distributions):
        model.addVariable(pystra.ScipyDist(f"v{k}", distribution))
    model.setCorrelation(pystra.CorrelationMatrix(correlation))
    return lambda: pystra.correlation.computeModifiedCorrelationMatrix(model)


def rows():
    for size, discrete in ((20, False), (1000, False), (1000, True)):
        distributions, correlation = marginals(size, discrete), target(size)
        if size > 20:  # weak enough for the latent matrix to stay positive definite
            correlation = (correlation + 3 * np.eye(size)) / 4
        seconds, peer = (
            fastest(ours, distributions, correlation, repeats=7 if size == 20 else 2),
            "",
        )
        if size == 20 and find_spec("pystra"):
            solve = by_pystra(distributions, correlation)
            theirs, gap = (
                fastest(solve, repeats=3),
                abs(solve() - ours(distributions, correlation)).max(),
            )
            peer = f"{duration(theirs)} ({theirs / seconds:.0f}x, off by {gap:.0e})"
        yield f"{size}, {'some discrete' if discrete else 'continuous'}", duration(seconds), peer


def main():
    print_table("Latent correlation", ["Marginals", "npnsym", "Pystra"], rows())
