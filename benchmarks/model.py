"""Sampling and densities beside SciPy's multivariate normal."""

import numpy as np
from scipy import stats

import npnsym as ns
from benchmarks.matrices import covariance, fastest
from benchmarks.timing import duration, print_table

ROWS = 1_000_000


def sampling():
    cov = covariance(10, 30)
    peer = stats.multivariate_normal(cov=cov)
    theirs = (
        fastest(peer.rvs, ROWS, np.random.default_rng(0), repeats=3),
        fastest(peer.logpdf, peer.rvs(ROWS), repeats=3),
    )
    for f in ("exp(x)", "x^3", "x + x^3"):
        model = ns.Nonparanormal(latent_cov=cov, transform=f)
        ours = (
            fastest(model.rvs, ROWS, 0, repeats=3),
            fastest(model.logpdf, model.rvs(ROWS, 0), repeats=3),
        )
        yield f"`{f}`", *(f"{duration(a)} against {duration(b)}" for a, b in zip(ours, theirs))


def main():
    print_table("A million rows at d = 10", ["f", "rvs", "logpdf"], sampling())
