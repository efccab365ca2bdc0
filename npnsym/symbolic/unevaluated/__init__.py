"""Moments with no closed form. They print as moments, and evaluate through the backend."""
