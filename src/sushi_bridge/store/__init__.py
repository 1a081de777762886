"""What outlives a request, in SQLite or PostgreSQL. Times are seconds since 1970."""


class StoreError(Exception):
    """The store cannot be used just now."""


class WrongStore(StoreError):
    """Waiting will not help: the key or the format is not this gateway's."""


class LostStore(WrongStore):
    """There once was a store, and none is made in its place unless someone asks for that."""

    ADVICE = (
        "If you have moved it or changed `database_url` by mistake, undo that. "
        "Otherwise bring it back with `sushi-bridge restore --config FILE BACKUP`. "
        "To start anew with an empty store, run `sushi-bridge init --config FILE --new-store`."
    )

    def __init__(self, place: str) -> None:
        self.problem = f"{place} is missing or empty, though there has been a store"
        super().__init__(f"it is lost: {self.problem}. {self.ADVICE}")
