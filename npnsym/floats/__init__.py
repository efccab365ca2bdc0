"""Float64 arithmetic: formulas on arrays, and Hermite coefficients for many variables at once."""
