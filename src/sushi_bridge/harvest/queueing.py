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
    calls: Sequence[ProviderCall] = ()  # likewise
    harvest: Harvest | None = None

    def or_last_refusal(self, *, only_late: bool) -> "Standing":
        if not (self.harvest and self.notice and self.notice.queued and not self.reply):
            return self
        refusal = patience.last_refusal(self.harvest, only_late=only_late)
        return Standing(notice=refusal, harvest=self.harvest) if refusal else self


def ask(connection: Connection, wanted: Sequence[Harvest], now: float) -> dict[str, Standing]:
    """Queues each harvest, unless a reply or another harvest already serves it."""
    providers = {each.provider for each in wanted}
    full = {name for name in providers if harvests.count_queued(connection, name) >= limits.QUEUED_HARVESTS}
    return {each.id: _ask(connection, each, now, has_room=each.provider not in full) for each in wanted}


def _ask(connection: Connection, wanted: Harvest, now: float, *, has_room: bool) -> Standing:
    reply, is_fresh = shelf.choose(connection, wanted.scope, wanted.months, now)
    if is_fresh:
        return Standing(reply)
    harvest = harvests.get(connection, wanted.id)
    if not harvest:
        if not has_room:
            return Standing(reply, Notice(1010, f"{limits.QUEUED_HARVESTS} harvests already wait for this provider."))
        harvests.add(connection, wanted)
        return standing_of(wanted, reply, now)
    changed = harvest
    if harvest.state == "done" or (harvest.state == "failed" and harvest.due_at <= now):
        changed = replace(patience.begun_anew(harvest, now), credentials=wanted.credentials)
    elif harvest.state == "waiting" and not harvest.setbacks:  # on the daily round, with no reply to show meanwhile
        changed = replace(harvest, due_at=min(now, harvest.due_at))
    if changed.state == "waiting" and changed.due_at <= now:
        changed = replace(changed, priority=min(changed.priority, wanted.priority))
    if changed != harvest:
        harvests.save(connection, changed)
    return standing_of(changed, reply, now)


def standing_of(harvest: Harvest, older: StoredReply | None, now: float) -> Standing:
    notice = patience.telling(harvest, now)
    return Standing(older if notice.number in RETRIED else None, notice, harvest.is_active(now), harvest=harvest)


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
