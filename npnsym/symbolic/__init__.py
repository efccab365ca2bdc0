"""The symbolic engine: closed forms by algebra."""
