"""What outlives a request, in SQLite or PostgreSQL. Times are seconds since 1970."""


class StoreError(Exception):
    """The store cannot be used just now."""


class WrongStore(StoreError):
    """Waiting will not help: the key or the format is not this gateway's."""
