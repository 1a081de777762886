"""From an order to its answer: one reply, or one for each member of a consortium."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sushi_bridge.bridge.trail import Trail
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import mask
from sushi_bridge.model.times import name_time
from sushi_bridge.model.usage import Answer, Member
from sushi_bridge.translation.consortium import combine, still_queued
from sushi_bridge.translation.exceptions import describe_months
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.translate import Counted, answer_from

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gathering:
    harvester: Harvester
    deadline: float
    trail: Trail
    is_a_look: bool  # from the console, which must not use up a reply that waits for the ERM
    standings: list[Standing] = field(default_factory=list)

    def run(self, order: Order, request: ReportRequest) -> Answer:
        (standing,) = self._ask([order], are_members=False)
        answer = self._answer(order, standing, request)
        self.harvester.collect(each for each in self.standings if each.content or not self.is_a_look)
        unapplied = read_options(request.options, order.recipe).notices() if answer.report else []
        return replace(answer, notices=[*answer.notices, *unapplied])

    def _ask(self, orders: Sequence[Order], *, are_members: bool) -> list[Standing]:
        # Each request asks a refused member anew, and many such would keep the whole queued for ever.
        standings = [
            each.or_last_refusal(only_late=not are_members) for each in self.harvester.ask(orders, self.deadline)
        ]
        self.standings.extend(standings)
        for order, standing in zip(orders, standings, strict=True):
            self._note(order, standing)
        return standings

    def _note(self, order: Order, standing: Standing) -> None:
        trail, customer = self.trail, order.credentials["customer_id"]
        calls, echoed = self.harvester.behind(standing)
        trail.note(f"{order.account}: {_source(standing)}")
        trail.calls += calls
        if order.recipe.by_member:
            return
        trail.secret_ids.update({customer} & {*order.secrets})
        if standing.reply:
            trail.replies.append((order.account, standing.reply.id))
        if standing.reply or standing.content:
            trail.secrets_in_report.update({*(order.secrets if echoed is None else echoed)} - {customer})

    def _answer(self, order: Order, standing: Standing, request: ReportRequest) -> Answer:
        content = self.harvester.open(order, standing)
        if not isinstance(content, Counted):
            return _dated(self._consortium(order, content, request), standing)
        for exception in content.evidence.exceptions:
            self.trail.note(mask(str(exception), order.secrets))
            if exception.code == 0:
                log.info("%s", mask(str(exception), [*self.trail.secrets, *order.secrets]))
        self.trail.note(
            " ".join([f"Read as Release {content.release}.", *describe_months(content.evidence, content.verdicts)])
        )
        return _dated(answer_from(replace(content, recipe=order.recipe), request), standing)

    def _consortium(self, order: Order, listed: Sequence[Member], request: ReportRequest) -> Answer:
        members = list(filter(order.allows, listed))
        self.trail.note(f"The provider lists {len(listed)} members, and the client is allowed {len(members)}.")
        if not members:
            raise Refusal(2010, "The gateway allows this client none of the consortium's members.")
        orders = {member: own for member in members if (own := order.for_member(member))}
        standings = dict(zip(orders, self._ask(list(orders.values()), are_members=True), strict=True))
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
            return found.without([member.requestor_id])

        return combine(request, [(member, answer(member)) for member in members], len(listed) - len(members))


def _source(standing: Standing) -> str:
    reply, notice = standing.reply, standing.notice
    if standing.content:
        return f"the provider has just replied{'' if reply else ', and the reply could not be stored'}."
    stored = reply and f"the stored reply of {name_time(reply.fetched_at)}, for {reply.months},"
    if notice:
        return f"{notice.number} {notice.data}{f' So {stored} stands in.' if stored else ''}"
    return f"{stored} is fresh, so no call is needed."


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
            notices[0] = notices[0].led_by(data)
    return replace(answer, notices=notices, report=report)
