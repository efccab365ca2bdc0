"""The special functions that closed forms need and SymPy lacks."""
