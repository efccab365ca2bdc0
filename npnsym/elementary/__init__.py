"""The functions that f may be built from, and what is known of each."""
