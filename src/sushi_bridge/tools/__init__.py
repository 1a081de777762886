"""The tools for vendors and developers. None needs a store."""
