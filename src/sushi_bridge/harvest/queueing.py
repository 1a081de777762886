"""The queue's transactions: what becomes of an order that is asked for, and of a harvest that is taken up."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from sqlalchemy import Connection

from sushi_bridge.harvest import patience, shelf
from sushi_bridge.harvest.attempt import Content
from sushi_bridge.model import limits
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.notices import RETRIED, Notice
from sushi_bridge.store import harvests
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.replies import StoredReply

LEASE_SECONDS = 15


@dataclass(frozen=True)
class Standing:
    """Where an order stands. With both a reply and a notice, the reply is an older one that stands in."""

    reply: StoredReply | None = None
    notice: Notice | None = None
    active: bool = False  # an attempt is due or under way, so waiting may help
    content: Content | None = None  # of a reply that has just come, which saves reading it again
    calls: Sequence[ProviderCall] = ()


def ask(connection: Connection, wanted: Harvest, now: float) -> Standing:
    """Queues `wanted`, unless a reply or a harvest already serves it."""
    reply, is_fresh = shelf.choose(connection, wanted.scope, wanted.months, now)
    if is_fresh:
        return Standing(reply)
    harvest = harvests.get(connection, wanted.id)
    if not harvest:
        if harvests.count_queued(connection, wanted.provider) >= limits.QUEUED_HARVESTS:
            return Standing(reply, Notice(1010, f"{limits.QUEUED_HARVESTS} harvests already wait for this provider."))
        harvests.add(connection, wanted)
        return standing_of(wanted, reply, now)
    changed = harvest
    if harvest.state == "done" or (harvest.state == "failed" and harvest.due_at <= now):
        changed = replace(patience.begun_anew(harvest, now), credentials=wanted.credentials)
    elif harvest.state == "waiting" and harvest.number == patience.NOT_READY:  # its reply has made room for others
        changed = replace(harvest, due_at=min(now, harvest.due_at))
    if changed.state == "waiting" and changed.due_at <= now:
        changed = replace(changed, priority=min(changed.priority, wanted.priority))
    if changed != harvest:
        harvests.save(connection, changed)
    return standing_of(changed, reply, now)


def standing_of(harvest: Harvest, older: StoredReply | None, now: float) -> Standing:
    notice = patience.telling(harvest, now)
    return Standing(
        older if notice.number in RETRIED else None, notice, harvest.is_active(now), calls=harvest.last_calls
    )


def take_up(connection: Connection, provider: str, now: float, at_once: int, held: Collection[str]) -> Harvest | None:
    """Leases the provider's next harvest to the caller."""
    while harvest := harvests.next_due(connection, provider, now, at_once, held):
        if harvest.state == "running":
            harvest = replace(harvest, interruptions=harvest.interruptions + 1)
        if harvest.interruptions < patience.INTERRUPTIONS:
            lease = {"lease": secrets.token_hex(8), "due_at": now + LEASE_SECONDS}
            harvest = replace(harvest, state="running", attempts=harvest.attempts + 1, updated_at=now, **lease)
            harvests.save(connection, harvest)
            return harvest
        notice = Notice(1000, f"The gateway stopped or lost its store {harvest.interruptions} times during this call.")
        harvests.save(connection, patience.given_up(harvest, now, notice, patience.LONGEST_PAUSE))
    return None
