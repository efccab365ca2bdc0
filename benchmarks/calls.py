"""Start-up, the command line, and the public calls that no other suite times."""

import subprocess
import sys

import numpy as np
import sympy as sp

import npnsym as ns
from benchmarks.matrices import covariance, fastest
from benchmarks.timing import duration, print_table

COMMANDS = (
    ("-c", "import sympy"),
    ("-c", "import npnsym"),
    ("-m", "npnsym", "derive", "sin(x)"),
    ("-m", "npnsym", "check", "sin(x)"),
)
VARIANCES = np.random.default_rng(0).uniform(1, 3, (2, 10**6))
QUANTISER = "quantize(x, [-1, 0, 1], [-3, -1, 1, 3])"


def run(arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def at_points(f, count):
    function = ns.lambdify([ns.sigma_ij], ns.tau(f, cov=[[1, ns.sigma_ij], [ns.sigma_ij, 2]]))
    return function(np.linspace(-1.4, 1.4, count))


CALLS = {
    "`derive` and `.latex()`, Huber with hard-swish": lambda: ns.derive(
        "huber(x, 1)", "hardswish(x)"
    ).latex(),
    "`tau_series`, GELU, order 40": lambda: ns.tau_series("gelu(x)", order=40),
    "`gaussian_moment(60, 80)` with means": lambda: ns.gaussian_moment(
        60, 80, mean=[ns.mu_i, ns.mu_j]
    ),
    "`check`, hard-swish": lambda: ns.check("hardswish(x)"),
    "`check`, Mish": lambda: ns.check("mish(x)"),
    "`lambdify`, GELU, a million points": lambda: at_points("gelu(x)", 10**6),
    "`lambdify`, tanh, 100 points": lambda: at_points("tanh(x)", 100),
    "`transform_pairs`, Mish, a million pairs with their own variances": lambda: ns.transform_pairs(
        "mish(x)", cov=np.linspace(-1, 1, 10**6), var=tuple(VARIANCES)
    ),
    "`transform_covariance`, GELU, d = 30, 40 digits": lambda: ns.transform_covariance(
        "gelu(x)", covariance(30, 40), dps=40
    ),
    "`transform_covariance`, tanh, d = 10, 40 digits": lambda: ns.transform_covariance(
        "tanh(x)", covariance(10, 40), dps=40
    ),
    "`structure`, tanh, 900 nodes": lambda: ns.structure("tanh(x)", ns.graphs.grid(30, 30, 0.1)),
    "`precision_expansion`, 25 nodes, order 4": lambda: ns.precision_expansion(
        "sin(x)", ns.graphs.grid(5, 5, sp.Symbol("w")), order=4
    ),
    "`latent_rho`, 2-bit quantiser, 10,000 targets to 0.99": lambda: ns.latent_rho(
        QUANTISER, target=np.linspace(-0.99, 0.99, 10**4)
    ),
    "`latent_rho`, softplus, 100 digits": lambda: ns.latent_rho("softplus(x)", target=0.4, dps=100),
}


def main():
    rows = ((f"`python {' '.join(c)}`", duration(fastest(run, c, repeats=5))) for c in COMMANDS)
    print_table("A new process", ["Command", "Time"], rows)
    rows = ((name, duration(fastest(call, repeats=1))) for name, call in CALLS.items())
    print_table("Other calls", ["Call", "Time"], rows)
