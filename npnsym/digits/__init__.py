"""One number to any precision, from a formula or from the backend."""
