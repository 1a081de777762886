"""From a job to its answer: the months of one customer, or those of each member of a consortium."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sushi_bridge.archive.storage import Archive, MemberList
from sushi_bridge.gateway.exchange_log import ExchangeLog
from sushi_bridge.harvest import states
from sushi_bridge.harvest.harvester import DirectHarvester, Harvester, Outcome
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.months import name_months
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import DAY, Clock, day_of, name_time
from sushi_bridge.model.usage import Answer, Member
from sushi_bridge.months.copies import ChosenCopies
from sushi_bridge.reports.answers import make_answer
from sushi_bridge.reports.consortium import combine, still_queued
from sushi_bridge.reports.options import read_options
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store.database import StoreError

QUIETLY_STALE_DAYS = 45  # A copy up to this age stands in for a slow or busy provider without a Warning.
STORED_REPORT = "Stored Report"  # the Message of that Warning


class Found(NamedTuple):
    holding: ChosenCopies
    failure: Notice | None = None  # why its missing or stale months could not be fetched

    def ends_in_failure(self, now: float) -> bool:
        """Whether the client gets the failure, since the archive cannot stand in for some month."""
        return bool(self.failure and self.holding.lacking(now))


def answer_from(archive: Archive, recipe: Recipe, found: Found, request: ReportRequest, now: float) -> Answer:
    """What one customer gets once the provider has had its turn. The console's grid shows the same. Raises Refusal."""
    holding, failure = found
    if failure and found.ends_in_failure(now):
        raise Refusal.of(_with_held_months(failure, holding))
    why_missing = f"no imported file gives {recipe.name}, and the provider has no API"
    answer = make_answer(request, recipe, holding.judged, archive.read_blocks, day_of(now), why_missing)
    if failure and (stale := holding.stale(now)):
        oldest = min(holding.chosen[month].copy.fetched_at for month in stale)
        return _standing_in(answer, oldest, failure, now)
    return answer


def _with_held_months(failure: Notice, holding: ChosenCopies) -> Notice:
    held = name_months(month for month, each in holding.chosen.items() if each.copy.month_state.is_known)
    if failure.queued or not held:
        return failure
    hint = f"The archive has {held}, which can be asked for alone."
    return replace(failure, data=f"{failure.data.removesuffix('.')}. {hint}")


def _standing_in(answer: Answer, fetched_at: float, failure: Notice, now: float) -> Answer:
    """A held copy that stands in for a new one says so, unless it is recent and the provider is only busy."""
    if failure.queued and now - fetched_at <= QUIETLY_STALE_DAYS * DAY:
        return answer
    data = (
        f"This is from the provider's reply of {name_time(fetched_at)}, "
        f"since a newer one cannot be had now ({failure.number} {failure.message})."
    )
    if answer.report:
        return replace(answer, notices=[*answer.notices, Notice(2, data, own_message=STORED_REPORT)])
    return replace(answer, notices=[answer.notices[0].led_by(data)])


@dataclass(frozen=True)
class ReportMaker:
    harvester: Harvester | DirectHarvester
    clock: Clock
    deadline: float  # on the monotonic clock
    exchange: ExchangeLog

    def make(self, job: Job, request: ReportRequest) -> Answer:
        """Raises Refusal, StoreError and Damaged."""
        self.exchange.forget_sources()
        if job.recipe.by_member:
            answer = self._consortium(job, request)
        else:
            answer = self._answer(job, self._find([job])[0], request)
        unapplied = read_options(request.options, job.recipe).notices() if answer.report else []
        return replace(answer, notices=[*answer.notices, *unapplied])

    def _find(self, jobs: Sequence[Job]) -> list[Found]:
        """Reads the archive, waits for the months that are missing or stale, and reads it again."""
        found = {job: Found(self.harvester.look_up(job)) for job in jobs}
        wanted = [job for job in jobs if job.settings.url and found[job].holding.stale(self.clock())]
        if len(wanted) < len(jobs) and jobs[0].settings.url:
            whose = f"for {len(jobs) - len(wanted)} members " if len(jobs) > 1 else ""
            self.exchange.note(f"What the archive holds {whose}is fresh, so no call is needed.")
        # A harvest that was already under way for another report may not bring what this one needs.
        for _ in range(2):
            is_needed = any(found[job].holding.lacking(self.clock()) for job in wanted)
            for job, outcome in zip(wanted, self._fetch(wanted, is_needed=is_needed), strict=True):
                found[job] = Found(self.harvester.look_up(job), outcome.notice)
            wanted = [job for job in wanted if not found[job].failure and found[job].holding.missing]
        return list(found.values())

    def _fetch(self, jobs: Sequence[Job], *, is_needed: bool) -> list[Outcome]:
        """A store that can be read but not written still serves the months that it holds."""
        try:
            outcomes = self.harvester.fetch(jobs, self.deadline) if jobs else []
        except StoreError:
            if is_needed:
                raise
            outcomes = [Outcome(states.without_store(Notice(1000)))] * len(jobs)
        for job, (notice, calls) in zip(jobs, outcomes, strict=True):
            self.exchange.note(f"{self._label(job)}: {notice or 'the provider has just replied.'}")
            self.exchange.calls += calls
        return outcomes

    def _label(self, job: Job) -> str:
        return job.account(self.harvester.archive.database.keys).label

    def _answer(self, job: Job, found: Found, request: ReportRequest) -> Answer:
        now = self.clock()
        if not found.ends_in_failure(now):
            if found.holding.missing and job.settings.url:
                raise Refusal(1000, f"The gateway could not keep {name_months(found.holding.missing)}. Ask again.")
            self.exchange.add_source(self._label(job), found.holding)
        return answer_from(self.harvester.archive, job.recipe, found, request, now)

    def _consortium(self, job: Job, request: ReportRequest) -> Answer:
        listed, failure = self._members(job)
        members = list(filter(job.allows, listed.members))
        withheld = len(listed.members) - len(members)
        self.exchange.note(f"The provider lists {len(listed.members)} members. The client is allowed {len(members)}.")
        if not members:
            raise Refusal(2010, "The gateway allows this client none of the consortium's members.")
        self.exchange.member_secrets.update(member.requestor_id for member in members)
        jobs = {member: own for member in members if (own := job.for_member(member))}
        found = dict(zip(jobs, self._find(list(jobs.values())), strict=True))
        lacking = {member: each.failure for member, each in found.items() if each.holding.lacking(self.clock())}
        if queued := {member: notice for member, notice in lacking.items() if notice and notice.queued}:
            raise Refusal.of(still_queued(queued, len(members)))

        def answer(member: Member) -> Answer:
            own = replace(request, customer_id=member.customer_id, customer_name=member.name)
            try:
                if member not in jobs:
                    raise Refusal(1030, "The provider's list has no usable IDs for it.")
                return self._answer(jobs[member], found[member], own)
            except Refusal as refusal:
                return Answer(own, [refusal.notice])

        whole = combine(request, [(member, answer(member)) for member in members], withheld)
        if failure:
            return _standing_in(whole, listed.fetched_at, failure, self.clock())
        return whole

    def _members(self, job: Job) -> tuple[MemberList, Notice | None]:
        """The list, and why no newer one could be fetched."""
        listed, failure = self.harvester.member_list(job), None
        if not (listed and listed.is_fresh(self.clock())):
            failure = self._fetch([job], is_needed=not listed)[0].notice
            listed = self.harvester.member_list(job)
        if not listed:
            raise Refusal.of(failure or Notice(1000, "The gateway could not keep the list of members. Ask again."))
        return listed, failure
