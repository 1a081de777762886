"""A connection test: a provider's /status or, for a customer, its /reports. It asks for no usage."""

import time
from dataclasses import dataclass

from sushi_bridge.config import Config
from sushi_bridge.counter.lists import read_status, read_windows
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.visit import Acquaintance, Visit
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import day_of
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.store.sightings import Sighting
from sushi_bridge.translation.exceptions import usable_header


@dataclass(frozen=True)
class Probed:
    words: str
    seen: Sighting | None = None  # None where it failed


def probe(shared: Acquaintance, config: Config, provider: str, customer_id: str = "", requestor_id: str = "") -> Probed:
    month = Month.of(day_of(shared.clock()))
    request = ReportRequest("JR1", "4", customer_id=customer_id, requestor_id=requestor_id)
    order = Order.of(config, provider, request, MonthRange(month, month))
    visit = Visit(shared, order, config, time.monotonic() + config.harvest.wait_seconds)
    releases: list[Release] = ["5.1", "5"] if order.settings.release == "auto" else [order.settings.release]
    failures: list[Notice] = []
    for release in releases:
        try:
            return _probe_release(visit, release, customer_id)
        except Refusal as refusal:
            failures.append(refusal.notice.without(order.secrets))
            if not visit.calls or not visit.calls[-1].status:
                break
    # 3000 only says that a release is absent.
    failure = next((each for each in failures if each.number not in (3000, 3010)), failures[0])
    return Probed(str(failure))


def _probe_release(visit: Visit, release: Release, customer_id: str) -> Probed:
    status, body, _ = visit.get(release, "reports" if customer_id else "status", {})
    active = read_status(body) if status == 200 else None
    if active is False:
        raise Refusal(1000, "The provider says that its service is not active.")
    if active:
        window = read_windows(body).get("TR")
        words = f"Release {release} {'accepts the account' if customer_id else 'answers'}"
        return Probed(f"{words}{f', and holds {window}' if window else ''}.", Sighting(release, str(window or "")))
    reply = read_reply(body, status)
    # Release 5's /status needs credentials, so a COUNTER exception that asks for them shows that it is there.
    if not customer_id and any(each.code in (1030, 2000, 2010, 2020) for each in reply.exceptions):
        return Probed(f"Release {release} answers, and needs a customer ID to say more.", Sighting(release))
    usable_header(reply)
    raise Refusal(1000, " ".join(["The reply is not what was asked for.", *map(str, reply.exceptions)]))
