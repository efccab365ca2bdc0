"""What callers pass in, read once into validated transforms and Gaussians."""
