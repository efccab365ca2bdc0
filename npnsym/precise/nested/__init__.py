"""E h(X) for any h that leaves up to four dimensions, by Gauss-Legendre rules inside one another.

Unlike the rest of the backend it proves nothing: its error is the difference between two runs.
"""
