"""Worked derivations: the steps by either route, how they are shown, and their check."""
