"""Holding a service, or a saved message, against the standards."""
