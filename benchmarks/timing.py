"""Timing with every cache cleared, and tables in Markdown."""

import json
import sys
import time
from pathlib import Path

from sympy.core.cache import clear_cache

REFERENCE = json.loads((Path(__file__).parents[1] / "tests/data/covariances.json").read_text())


def clear_caches():
    """SymPy's cache, and each of ours: derivations, compiled programs and quadrature nodes."""
    clear_cache()
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("npnsym.") else ():
            getattr(value, "cache_clear", lambda: None)()


def timed(function, *args, repeats=5, **kwargs):
    """The least CPU time of a few cold calls, in seconds, and the result."""
    times = []
    for _ in range(repeats):
        clear_caches()
        start = time.process_time()
        result = function(*args, **kwargs)
        times.append(time.process_time() - start)
    return min(times), result


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def print_table(title, header, rows):
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
