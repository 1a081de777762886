"""One request, from end to end."""

import logging
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sushi_bridge.config import Config
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.model import limits, profiles
from sushi_bridge.model.notices import UNEXPECTED, Notice, Refusal
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import mask
from sushi_bridge.model.times import Clock, day_of, name_time
from sushi_bridge.model.usage import Answer, Member
from sushi_bridge.store.database import Database, StoreError, WrongStore
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.consortium import combine, still_queued
from sushi_bridge.translation.fitting import fit_to_client
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.translate import Counted, answer_from

log = logging.getLogger(__name__)


class Bridge:
    """Works on the queue between entering and leaving."""

    def __init__(self, config: Callable[[], Config], clock: Clock = time.time) -> None:
        self.config = config
        self.clock = clock
        self.database = Database(config().state_dir, config().server.database_url)
        self.harvester = Harvester(self.database, config, clock)

    def __enter__(self) -> Self:
        """Raises WrongStore. A store that is only away is tried again with each use."""
        try:
            self.database.open()
        except WrongStore:
            raise
        except StoreError:
            log.warning("Until the store can be used, providers are called directly and nothing is retried.")
        self.harvester.workers.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.harvester.workers.stop()
        self.database.close()

    def answer(self, provider_name: str, request: ReportRequest, profile: str = "") -> Answer:
        """Never raises: whatever goes wrong becomes the answer's one notice."""
        config = self.config()
        name = config.provider_named(provider_name)
        secrets: list[str] = []
        chosen = frozenset[Profile]()
        try:
            if not name:
                raise Refusal(1030, f'The URL names no configured provider: "{provider_name}".')
            chosen = _profiles(profile or config.providers[name].profile or config.server.profile)
            _check_complete(request)
            recipe = find_recipe(request, config.reports, config.providers[name].archive_until)
            request = replace(request, report=recipe.name)  # pycounter finds no rows under "jr1"
            today = day_of(self.clock())
            order = Order.of(config, name, request, request.months().ended_before(today))
            secrets += [request.requestor_id, *order.secrets]
            if not order.months:
                raise Refusal(3031, f"Not ready: {request.months()} (not over on {today}).")
            answer = _Job(self.harvester, time.monotonic() + config.harvest.wait_seconds).run(order, request)
        except Refusal as refusal:
            answer = Answer(request, [refusal.notice])
        except Exception:
            log.error("%s", mask(traceback.format_exc(), secrets))
            answer = Answer(request, [UNEXPECTED])
        answer = fit_to_client(replace(_without_secrets(answer, secrets), profiles=chosen))
        _log(provider_name, answer)
        return answer


@dataclass(frozen=True)
class _Job:
    harvester: Harvester
    deadline: float
    standings: list[Standing] = field(default_factory=list)

    def run(self, order: Order, request: ReportRequest) -> Answer:
        (standing,) = self._ask([order])
        answer = self._answer(order, standing, request)
        self.harvester.collect(self.standings)
        unapplied = read_options(request.options, order.recipe).notices() if answer.report else []
        return replace(answer, notices=[*answer.notices, *unapplied])

    def _ask(self, orders: Sequence[Order]) -> list[Standing]:
        standings = self.harvester.ask(orders, self.deadline)
        self.standings.extend(standings)
        return standings

    def _answer(self, order: Order, standing: Standing, request: ReportRequest) -> Answer:
        content = self.harvester.open(order, standing)
        if isinstance(content, Counted):
            for exception in content.evidence.exceptions:
                if exception.code == 0:
                    log.info("%r", mask(str(exception), [request.requestor_id, *order.secrets]))
            return _dated(answer_from(replace(content, recipe=order.recipe), request), standing)
        return _dated(self._consortium(order, content, request), standing)

    def _consortium(self, order: Order, members: Sequence[Member], request: ReportRequest) -> Answer:
        orders = {member: own for member in members if (own := order.for_member(member))}
        standings = dict(zip(orders, self._ask(list(orders.values())), strict=True))
        lacking = {member: each.notice for member, each in standings.items() if each.notice and not each.reply}
        # The replies that have come stay uncollected, and so are kept, until the whole can be served.
        if queued := {member: notice for member, notice in lacking.items() if notice.queued}:
            raise Refusal.of(still_queued(queued, len(members)))

        def answer(member: Member) -> Answer:
            own = replace(request, customer_id=member.customer_id, customer_name=member.name)
            try:
                if member not in orders:
                    raise Refusal(1030, "The provider's list has no usable IDs for it.")
                found = self._answer(orders[member], standings[member], own)
            except Refusal as refusal:
                found = Answer(own, [refusal.notice])
            return _without_secrets(found, [member.requestor_id])

        return combine(request, [(member, answer(member)) for member in members])


def _dated(answer: Answer, standing: Standing) -> Answer:
    """A report says when it was fetched. One that stands in for a failing provider also says why."""
    if not standing.reply:
        return answer
    report = answer.report and replace(answer.report, fetched_at=answer.report.fetched_at or standing.reply.fetched_at)
    notices = list(answer.notices)
    if standing.notice:
        data = (
            f"This is from the provider's reply of {name_time(standing.reply.fetched_at)}, "
            f"since a newer one cannot be had now ({standing.notice.number})."
        )
        if report:
            notices.append(Notice(2, data, own_message="Stored Report"))
        else:
            notices[0] = replace(notices[0], data=f"{data} {notices[0].data}")
    return replace(answer, notices=notices, report=report)


def _profiles(text: str) -> frozenset[Profile]:
    try:
        return profiles.read_profiles(text)
    except ValueError:
        raise Refusal(1030, f'The URL has profile "{text}"; expected {profiles.EXPECTED}.') from None


def _check_complete(request: ReportRequest) -> None:
    required = {
        "CustomerReference/ID": request.customer_id,
        "the report's Name": request.report,
        "Begin": request.begin,
        "End": request.end,
    }
    if missing := [name for name, value in required.items() if not value]:
        raise Refusal(1030, f"The request lacks {' and '.join(missing)}.")
    if max(len(request.customer_id), len(request.requestor_id)) > limits.ID_CHARACTERS:
        raise Refusal(1030, f"An ID in the request is longer than {limits.ID_CHARACTERS} characters.")


def _without_secrets(answer: Answer, secrets: Sequence[str]) -> Answer:
    return replace(answer, notices=[notice.without(secrets) for notice in answer.notices])


def _log(provider_name: str, answer: Answer) -> None:
    request = answer.request
    lines = sum(len(customer.lines) for customer in answer.report.customers) if answer.report else None
    log.info(
        "provider=%.80r report=%.20r begin=%.40r end=%.40r lines=%s exceptions=%.1000r",
        *(provider_name, request.report, request.begin, request.end, lines),
        [f"{notice.number} {notice.data}" for notice in answer.notices],
    )
