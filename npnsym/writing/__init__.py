"""Formulas as a person writes them: with abbreviations, a common scale, and symmetry said once."""
