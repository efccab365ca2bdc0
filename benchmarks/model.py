"""Sampling and densities beside SciPy's multivariate normal; and graph recovery."""

import time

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


def edge_f1(edges, size):
    hits = sum(j == i + 1 for i, j in edges)
    return 2 * hits / (len(edges) + size - 1)


def recovery():
    for size, samples in ((50, 500), (200, 100)):
        cov = np.linalg.inv(ns.graphs.chain(size, 0.4))
        for f in ("x^3", "exp(x)"):
            model, cells = ns.Nonparanormal(latent_cov=cov, transform=f), []
            for method in ("ranks", "scores", "gaussian"):
                scores, times = [], []
                for seed in range(10):
                    data, start = model.rvs(samples, seed), time.perf_counter()
                    scores.append(edge_f1(ns.learn_graph(data, method=method).edges, size))
                    times.append(time.perf_counter() - start)
                cells.append(f"{np.mean(scores):.3f} ({duration(max(times))})")
            yield f"p = {size}, n = {samples}, `{f}`", *cells


def main():
    print_table("A million rows at d = 10", ["f", "rvs", "logpdf"], sampling())
    print_table(
        "Mean edge F1 on a chain, and the slowest fit",
        ["Data", "ranks", "scores", "gaussian"],
        recovery(),
    )
