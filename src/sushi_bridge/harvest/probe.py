"""A connection test: a provider's /status or, for a customer, its /reports. It asks for no usage."""

import time
from dataclasses import dataclass

from sushi_bridge.config import Provider
from sushi_bridge.counter.lists import read_report_list, read_status
from sushi_bridge.counter.query import roots
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.harvest.jobs import Job, Requester
from sushi_bridge.harvest.session import Providers, ProviderSession
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import day_of
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.store.provider_status import ProviderStatus
from sushi_bridge.translation.exceptions import usable_header


@dataclass(frozen=True)
class ProbeResult:
    words: str
    release: str = ""  # that answered; "" where none did
    window: str = ""


def probe(providers: Providers, provider: str, customer_id: str = "", requestor_id: str = "") -> ProbeResult:
    config, month = providers.config(), Month.of(day_of(providers.clock()))
    requester = Requester(customer_id, requestor_id)
    job = Job.of(config, provider, requester, ReportRequest("JR1", "4"), MonthRange(month, month))
    session = ProviderSession(providers, job, time.monotonic() + config.harvest.wait_seconds)
    releases: list[Release] = ["5.1", "5"] if job.settings.release == "auto" else [job.settings.release]
    failures: list[Notice] = []
    places = [(release, root) for release in releases for root in roots(job.url(release), release)]
    for release, root in places:
        try:
            return _probe_root(session, release, root)
        except Refusal as refusal:
            failures.append(refusal.notice.without(job.secrets))
            if not session.calls or not session.calls[-1].status:
                break
    # 3000 only says that a release is not there.
    failure = next((each for each in failures if each.number not in (3000, 3010)), failures[0])
    return ProbeResult(str(failure))


def describe_habits(settings: Provider, status: ProviderStatus) -> list[str]:
    """What harvests have found to work where the usual call did not, in sentences."""
    urls: dict[Release, str] = {"5.1": settings.url, "5": settings.release_5.url or settings.url}
    return [
        f"Release {release} {words}."
        for release, habits in status.habits.items()
        for words in habits.describe(roots(urls[release], release)[0])
    ]


def _probe_root(session: ProviderSession, release: Release, root: str) -> ProbeResult:
    has_customer = bool(session.job.requester.customer_id)
    status, body = session.get_list(release, f"{root}/{'reports' if has_customer else 'status'}")
    active = read_status(body) if status == 200 else None
    if active is False:
        raise Refusal(1000, "The provider says that its service is not active.")
    if active:
        window = read_report_list(body).get("TR")
        words = f"Release {release} {'accepts the account' if has_customer else 'answers'}"
        return ProbeResult(f"{words}{f', and holds {window}' if window else ''}.", release, str(window or ""))
    reply = read_reply(body, status)
    # Release 5's /status needs credentials, so a COUNTER exception that asks for them shows that it is there.
    if not has_customer and reply.codes & {1030, 2000, 2010, 2020}:
        return ProbeResult(f"Release {release} answers, and needs a customer ID to say more.", release)
    usable_header(reply)
    raise Refusal(1000, " ".join(["The reply is not what was asked for.", *map(str, reply.exceptions)]))
