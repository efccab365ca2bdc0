"""Expectations in several variables, beside `sympy.stats`."""

import json
import multiprocessing
import time
from pathlib import Path
from statistics import median

import sympy as sp
from sympy import stats

import npnsym as ns
from benchmarks.timing import duration, print_table, timed

CASES = json.loads((Path(__file__).parents[1] / "tests/data/joint.json").read_text())
PATIENCE = 15  # seconds


def by_sympy(case):
    """Its best formulation: numbers for the covariance, and independent normals."""
    X = ns.Gaussian(len(case["cov"]), cov=case["cov"])
    normals = sp.Matrix([stats.Normal(f"z{k}", 0, 1) for k in range(len(X.symbols))])
    names = {str(symbol): value for symbol, value in zip(X.symbols, X.cov.cholesky() * normals)}
    named = {name: getattr(ns.transforms, name) for name in ("relu", "gelu", "Phi")}
    start = time.process_time()
    answer = stats.E(sp.sympify(case["h"], names | named))
    seconds = time.process_time() - start
    is_right = not answer.has(sp.Integral) and abs(answer.n() - case["at_zero_mean"]) < 1e-9
    return seconds if is_right else None


def within_patience(case):
    with multiprocessing.Pool(1) as pool:
        try:
            return pool.apply_async(by_sympy, [case]).get(PATIENCE)
        except Exception:  # it may time out, or raise anything
            return None


def rows():
    for name, letter in (("zero means", None), ("symbolic means", "m")):
        times = []
        for case in CASES:
            size = len(case["cov"])
            X = ns.Gaussian(size, mean=letter and sp.symbols(f"{letter}:{size}"))
            times.append(timed(X.expect, case["h"], repeats=3)[0])
        yield f"npnsym, symbolic covariance, {name}", *summary(times)
    solved = [seconds for case in CASES if (seconds := within_patience(case))]
    yield f"`sympy.stats`, numeric covariance, zero means, {PATIENCE} s each", *summary(solved)


def summary(times):
    return f"{len(times)} of {len(CASES)}", duration(median(times)), duration(max(times))


def main():
    print_table("Several variables", ["Tool", "Solved", "Median", "Slowest"], rows())
