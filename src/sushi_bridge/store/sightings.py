"""What each provider was last seen to offer, for people to look at."""

from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from sushi_bridge.store.tables import sightings


class Sighting(NamedTuple):
    release: str = ""
    window: str = ""


def note(connection: Connection, provider: str, seen: Sighting) -> None:
    """A window stays until another is seen, since most attempts do not ask for it."""
    values = seen._asdict() if seen.window or seen.release == "5" else {"release": seen.release}
    if not connection.execute(update(sightings).where(sightings.c.provider == provider).values(values)).rowcount:
        connection.execute(insert(sightings).values(provider=provider, **seen._asdict()))


def by_provider(connection: Connection) -> dict[str, Sighting]:
    return {provider: Sighting(*seen) for provider, *seen in connection.execute(select(sightings))}
