import argparse
from importlib import import_module

SUITES = (
    "closed_forms",
    "joint",
    "digits",
    "regimes",
    "matrices",
    "inverse",
    "model",
    "learning",
    "calls",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suite", nargs="?", choices=SUITES, help="default: all of them")
chosen = parser.parse_args().suite
for suite in [chosen] if chosen else SUITES:
    import_module(f"benchmarks.{suite}").main()
