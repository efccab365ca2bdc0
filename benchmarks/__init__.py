"""Timings beside the fastest peers. Run `python -m benchmarks [suite]` in a checkout."""
