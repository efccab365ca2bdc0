"""What is proved about f: enclosures, branches, growth, symmetry and monotonicity."""
