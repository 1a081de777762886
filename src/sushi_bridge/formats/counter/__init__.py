"""The new protocol: asking a COUNTER API, and reading its Release 5 and 5.1 replies."""
