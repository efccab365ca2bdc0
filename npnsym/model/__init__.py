"""The nonparanormal distribution, and learning it from data."""
