"""Readers and writers: bytes in, bytes out."""
