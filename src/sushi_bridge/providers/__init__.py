"""Calling a provider. It needs no store."""
