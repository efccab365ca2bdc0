"""Where the symbolic engine and the backend meet."""
