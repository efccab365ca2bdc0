"""The mpmath backend. It shares no formula with the symbolic engine."""
