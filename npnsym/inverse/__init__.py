"""From a target for Y back to the Gaussian that gives it."""
