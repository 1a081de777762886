"""The words that every other package shares. No I/O, and no imports from the rest of the project."""
