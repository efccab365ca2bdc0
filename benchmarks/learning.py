"""Graph recovery, and its speed beside R's huge and the Python latentcor.

huge is timed if `Rscript` has it. latentcor needs an older SciPy than we do, so it is timed if
LATENTCOR_PYTHON names an interpreter that has it.
"""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import special, stats

import npnsym as ns
from benchmarks.matrices import fastest
from benchmarks.timing import duration, print_table

KINDS = {
    "con": np.exp,
    "bin": lambda z: z > 0,
    "ter": lambda z: np.digitize(z, [-0.5, 0.8]),
    "tru": lambda z: np.maximum(z - 0.5, 0),
    "rare": lambda z: z > 1.28,
    "count": lambda z: stats.poisson(2).ppf(special.ndtr(z)),
}
LATENTCOR = """
import sys, time, numpy as np
from latentcor import latentcor
data, start = np.load(sys.argv[1]), time.perf_counter()
found = latentcor(data, tps=np.array(sys.argv[2:]))["R"]
np.save(sys.argv[1], np.asarray(found))
print(time.perf_counter() - start)
"""
HUGE = """
library(huge); data(stockdata); returns <- diff(log(stockdata$data))
write.table(returns, commandArgs(TRUE)[1], row.names = FALSE, col.names = FALSE)
cat(system.time(huge.select(
  huge(huge.npn(returns, verbose = FALSE), method = "glasso", verbose = FALSE),
  criterion = "ebic", verbose = FALSE))[3])
"""


def sample(precision, count, kinds, missing=0, seed=0):
    """And the latent correlation."""
    cov, rng = np.linalg.inv(precision), np.random.default_rng(seed)
    cov /= np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    normals = np.linalg.cholesky(cov) @ rng.normal(size=(len(cov), count))
    data = np.transpose([KINDS[kinds[k % len(kinds)]](z) for k, z in enumerate(normals)])
    return np.where(rng.random(data.shape) < missing, np.nan, data), cov


def recovered(precision, count, kinds, missing=0, method="scores"):
    """The mean F1 of ten seeds, and the mean error in the size of the edges' correlations."""
    truth = set(map(tuple, np.argwhere(np.triu(precision, 1)).tolist()))
    scores, errors = [], []
    for seed in range(10):
        data, cov = sample(precision, count, kinds, missing, seed)
        graph = ns.learn_graph(data, method=method)
        scores.append(2 * len(truth & set(graph.edges)) / (len(truth) + len(graph.edges)))
        errors += [(graph.correlation - cov)[edge] * np.sign(cov[edge]) for edge in truth]
    return np.mean(scores), np.mean(errors)


def continuous():
    for size, count in ((50, 500), (200, 100)):
        precision, methods = ns.graphs.chain(size, 0.4), ("scores", "ranks", "gaussian")
        scores = (recovered(precision, count, ["con"], method=method)[0] for method in methods)
        yield f"p = {size}, n = {count}", *(f"{score:.3f}" for score in scores)


def mixed():
    for name, precision in (
        ("Chain of 30, weight 0.4", ns.graphs.chain(30, 0.4)),
        ("5 x 5 grid, weight 0.25", ns.graphs.grid(5, 5, 0.25)),
        ("Three hubs of 10, weight 0.3", np.kron(np.eye(3), ns.graphs.star(10, 0.3))),
    ):
        found = (recovered(precision, count, list(KINDS), 0.2) for count in (500, 2000, 20_000))
        yield name, *(f"{score:.3f} ({bias:+.4f})" for score, bias in found)


def beside_peers(folder):
    kinds = list(KINDS)[:4] * 50
    data, cov = sample(ns.graphs.chain(200, 0.4), 2000, kinds)

    def cell(seconds, found):
        return f"{duration(seconds)}, RMS error {np.sqrt(((found - cov) ** 2).mean()):.4f}"

    theirs = ""
    if python := os.environ.get("LATENTCOR_PYTHON"):
        np.save(path := folder / "data.npy", data)
        seconds = subprocess.check_output([python, "-c", LATENTCOR, path, *kinds])
        theirs = "latentcor: " + cell(float(seconds.split()[-1]), np.load(path))
    ours = cell(fastest(ns.estimate_correlation, data, repeats=3), ns.estimate_correlation(data))
    yield "`estimate_correlation`, 200 mixed columns, 2,000 rows", ours, theirs
    if shutil.which("Rscript"):
        (script := folder / "fit.R").write_text(HUGE)
        run = subprocess.run(["Rscript", script, path := folder / "returns"], capture_output=True)
        if not run.returncode:
            ours = duration(fastest(ns.learn_graph, np.loadtxt(path), repeats=2))
            yield "`learn_graph`, huge's 452 stocks", ours, f"huge: {duration(float(run.stdout))}"


def main():
    header = ["Data", "scores", "ranks", "gaussian"]
    print_table("Edge F1 on a lognormal chain", header, continuous())
    header = ["Graph", "n = 500", "n = 2,000", "n = 20,000"]
    print_table("Edge F1 and bias, on mixed columns with 20% missing", header, mixed())
    with TemporaryDirectory() as folder:
        print_table("Beside other tools", ["Job", "npnsym", "Peer"], beside_peers(Path(folder)))
