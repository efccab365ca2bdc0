"""LaTeX, tables and plots from plain data."""
