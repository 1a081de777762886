"""What an operator can do to a harvest."""

from sqlalchemy import Connection

from sushi_bridge.harvest import patience
from sushi_bridge.store import harvests, replies
from sushi_bridge.store.harvests import Harvest


def can_retry(harvest: Harvest) -> bool:
    """Credentials are erased when a harvest is done, and when the provider refuses them."""
    return harvest.state != "running" and bool(harvest.credentials)


def retry(connection: Connection, harvest: Harvest, now: float) -> None:
    harvests.save(connection, patience.begun_anew(harvest, now))


def forget(connection: Connection, harvest: Harvest) -> None:
    """With every reply that could answer for its months, so that the next request calls the provider."""
    harvests.remove(connection, harvest)
    replies.remove_overlapping(connection, harvest.scope, harvest.months)


def reason(harvest: Harvest) -> str:
    return str(harvest.notice) if harvest.number else ""
