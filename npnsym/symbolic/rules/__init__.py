"""The rules of the engine. Each takes a goal, and gives its application or None."""
