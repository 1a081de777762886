"""Joining a provider's two releases, and judging each month that they give.

Under `auto`, Release 5.1 is asked first. Release 5 is asked for the months before 5.1's first usage, and in 5.1's place
only for an account that 5.1 has never answered. A retired Release 5 sends empty reports for ever, so its empty months
prove little.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sushi_bridge.archive.storage import NewDelivery, PastMonth
from sushi_bridge.harvest.fetched import Fetched
from sushi_bridge.harvest.session import ProviderSession
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import BUSY, REFUSED_CREDENTIALS, Notice, Refusal
from sushi_bridge.model.times import DAY, HOUR, day_of
from sushi_bridge.model.usage import Member
from sushi_bridge.months.copies import FRESH_SECONDS
from sushi_bridge.months.rules import BETWEEN_USAGE, Evidence, judge_months
from sushi_bridge.providers.asking import NotOffered, ReleaseClient
from sushi_bridge.reports.plans import Plan
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.provider_status import ProviderStatus

ABSENT_SECONDS = HOUR  # Release 5.1 must be absent for this long before Release 5's empty months are believed.
LIST_FAILURE_SECONDS = 3 * DAY  # A list of reports that fails for this long counts as not there.
_LIST_FAILURE_GAP = 7 * DAY  # Failures that are further apart are not one run.

_NO_WINDOW = "the provider's list of available months cannot be read just now"
_FELL_BACK = 'it came from Release 5, and Release 5.1 may have more; if there is no Release 5.1, set release = "5"'


class Fetcher:
    def __init__(
        self, session: ProviderSession, status: ProviderStatus, wanted: Sequence[Recipe], history: Sequence[PastMonth]
    ) -> None:
        """What is learned of the provider is noted in `status`."""
        self._job = job = session.job
        self._providers = session.providers
        self._status = status
        self._history = history
        self._newer = ReleaseClient(session, "5.1", status.habits["5.1"], wanted)
        self._older = ReleaseClient(session, "5", status.habits["5"], wanted)
        self._service_key = (job.url("5"), job.recipe.source)
        self._account_key = (*self._service_key, *job.credentials["5"].items())
        self.fetched: list[tuple[Fetched, MonthRange | None]] = []  # each with the window that it was judged by
        self.release_failures: dict[Release, Notice] = {}  # where the other release went on alone

    @property
    def answered(self) -> set[Release]:
        return {fetched.release for fetched, _ in self.fetched}

    def members(self) -> Sequence[Member]:
        if self._job.settings.release == "5":
            return self._older.members()
        if self._job.settings.release == "5.1":
            return self._newer.members()
        try:
            return self._newer.members()
        except Refusal as failure:
            if failure.notice.number in BUSY:
                raise
            try:
                return self._older.members()
            except Refusal as second:
                raise _better_reason(failure, second) from None

    def months(self) -> list[NewDelivery]:
        """Together they give every month of the job. Raises Refusal."""
        try:
            return self._from_either_release()
        finally:
            # Once the list has given a window, even in an attempt that failed, a 404 does not show that it has none.
            if self._newer.has_seen_window:
                self._status.sources_with_window.add(self._job.recipe.source)

    def _from_either_release(self) -> list[NewDelivery]:
        release = self._job.settings.release
        if release == "5":
            return self._arrivals(self._evidence(_full_or_views(self._older, self._job.months)))
        if release == "5.1":
            return self._arrivals(self._with_window(_full_or_views(self._newer, self._job.months)))
        try:
            fetched = self._newer.fetch(self._job.months)
        except Refusal as failure:
            return self._after_failure(failure)
        return self._with_earlier_months(fetched)

    def _after_failure(self, failure: Refusal) -> list[NewDelivery]:
        is_absent = isinstance(failure, NotOffered)
        if any(past.release == "5.1" for past in self._history):
            if not is_absent:
                raise failure
            words = "Release 5.1 has given this report before, and does not now."
            raise Refusal.of(replace(failure.notice, number=1000).led_by(words))
        if failure.notice.number in BUSY:
            raise failure
        if not is_absent and self._providers.release_5_failures.get(self._service_key):
            raise failure
        try:
            older = self._older.fetch(self._job.months)
        except Refusal as second:
            if isinstance(second, NotOffered):
                self._providers.release_5_failures.put(self._service_key, True)
            if not (is_absent and isinstance(second, NotOffered)):
                raise _better_reason(failure, second) from None
            with suppress(NotOffered):
                return self._with_earlier_months(self._newer.fetch_views(self._job.months))
            try:
                older = self._older.fetch_views(self._job.months)
            except NotOffered:
                raise failure from None
        return self._in_place_of_newer(older, failure)

    def _in_place_of_newer(self, older: list[Fetched], failure: Refusal) -> list[NewDelivery]:
        now, source = self._providers.clock(), self._job.recipe.source
        missing = _FELL_BACK
        if isinstance(failure, NotOffered):
            since = self._status.absent_since[source] = min(self._status.absent_since.get(source, now), now)
            if now - since >= ABSENT_SECONDS:
                missing = ""
        elif not any(each.used for each in older):
            raise failure
        else:
            self.release_failures["5.1"] = failure.notice
        evidence = [(each, replace(own, missing=missing)) for each, own in self._evidence(older)]
        return self._arrivals(evidence, is_settled=not missing)

    def _with_earlier_months(self, newer: list[Fetched]) -> list[NewDelivery]:
        self._status.absent_since.pop(self._job.recipe.source, None)
        evidence = self._with_window(newer)
        used = [month for each, _ in evidence for month in each.used] + self._past_usage("5.1")
        months = self._job.months
        earlier = MonthRange(months.first, min([months.last, *(month.plus(-1) for month in used)]))
        older = self._ask_older(earlier, by_views=any(each.views for each in newer))
        believed = list(map(_believed, self._arrivals(self._evidence(older or []))))
        if not any(each.used for each in older or []):
            believed = []  # A retired Release 5 sends empty reports for ever.
        taken = {month for arrival in believed for month in arrival.verdicts}
        only_older = [*taken, *(month for month in self._past_usage("5") if month in earlier or month < earlier.first)]
        evidence = [(each, replace(own, release_5_until=max(only_older, default=None))) for each, own in evidence]
        arrivals = self._arrivals(evidence, is_settled=older is not None)
        rest = [_only(arrival, arrival.verdicts.keys() - taken) for arrival in arrivals]
        return [arrival for arrival in (*believed, *rest) if arrival.verdicts]

    def _ask_older(self, months: MonthRange, *, by_views: bool) -> list[Fetched] | None:
        """None where Release 5 fails, which is remembered for a day."""
        failures = self._providers.release_5_failures
        absence_key = (*self._service_key, "views") if by_views else self._service_key
        if not months or failures.get(absence_key):
            return []
        if failures.get(self._account_key):
            return None
        try:
            if by_views:
                return _full_or_views(self._older, months)
            return self._older.fetch(months)
        except NotOffered as absence:
            self.release_failures["5"] = absence.notice
            failures.put(absence_key, True)
            return []
        except Refusal as refusal:
            if refusal.notice.number in BUSY:
                raise
            self.release_failures["5"] = refusal.notice
            failures.put(self._account_key, True)
            return None

    def _with_window(self, fetched: list[Fetched], *, may_ask_again: bool = True) -> list[tuple[Fetched, Evidence]]:
        """The window costs a call, so it is read only where it can matter."""
        evidence = self._evidence(fetched)
        if not any(own.has_empty_end for _, own in evidence):
            if self._status.list_failing_since:
                with suppress(Refusal):  # A list that works again ends its run of failures.
                    self._window(fetched[0])
            return evidence
        window, missing = self._window(fetched[0])
        evidence = [(each, replace(own, window=window, missing=missing)) for each, own in evidence]
        late = [own for _, own in evidence if window and own.is_window_late]
        if may_ask_again and any(verdict.is_undecided for own in late for verdict in judge_months(own).values()):
            return self._with_window(self._newer.fetch(self._job.months), may_ask_again=False)
        return evidence

    def _window(self, fetched: Fetched) -> tuple[MonthRange | None, str]:
        """The months that the provider says it holds, or else why that evidence is missing, if it is."""
        listed, status, now = self._newer.report_list(), self._status, self._providers.clock()
        report_ids = [each.query.source for each in fetched.replies]
        windows = [window for report_id in report_ids if (window := (listed or {}).get(report_id))]
        if windows:
            window = MonthRange(max(each.first for each in windows), min(each.last for each in windows))
            status.window, status.list_failing_since = str(window), 0
            status.sources_with_window.add(fetched.query.source)
            return window, ""
        if listed is not None and fetched.query.source not in status.sources_with_window:
            status.list_failing_since = 0
            return None, ""
        goes_on = status.list_failing_since and 0 <= now - status.list_failed_at <= _LIST_FAILURE_GAP
        if not goes_on:
            status.list_failing_since = now
        status.list_failed_at = now
        if now - status.list_failing_since >= LIST_FAILURE_SECONDS:
            return None, ""
        return None, _NO_WINDOW

    def _evidence(self, fetched: Sequence[Fetched]) -> list[tuple[Fetched, Evidence]]:
        """What the replies and the archive show, without the window."""
        now, found = self._providers.clock(), []
        for each in fetched:
            headers = [reply.extract.header for reply in each.replies]
            just_now = [month for other in fetched if other is not each for month in other.used]
            evidence = Evidence(
                each.query.months,
                day_of(now),
                used=each.used,
                codes={said.code for reply in each.replies for said in reply.extract.summary.exceptions},
                begins=max((header.first_month for header in headers if header.first_month), default=None),
                ends=min((header.last_day for header in headers if header.last_day), default=None),
                is_window_late=not all(reply.is_after_list for reply in each.replies),
                used_lately=[*just_now, *self._past_usage(each.release, since=_start_of_fresh(now))],
                used_once=self._past_usage(each.release),
            )
            found.append((each, evidence))
        return found

    def _past_usage(self, release: Release, since: float = 0) -> list[Month]:
        own = (past for past in self._history if past.release == release and past.fetched_at >= since)
        return [past.month for past in own if past.state.has_usage]

    def _arrivals(self, evidence: Sequence[tuple[Fetched, Evidence]], *, is_settled: bool = True) -> list[NewDelivery]:
        arrivals = []
        for each, own in evidence:
            delivery = each.delivery(self._providers.clock(), own.unexplained)
            blocks = [reply.extract.blocks for reply in each.replies]
            can_be_read = not Plan(self._job.recipe, delivery).refusal
            arrivals.append(NewDelivery(delivery, blocks, judge_months(own), is_settled and can_be_read))
            self.fetched.append((each, own.window))
            self._status.release = each.release
        return arrivals


def _start_of_fresh(now: float) -> float:
    """Providers delete their oldest month when a new one begins, so what they showed last month may be gone."""
    today = day_of(now)
    return max(now - FRESH_SECONDS, now - now % DAY - (today.day - 1) * DAY)


def _full_or_views(client: ReleaseClient, months: MonthRange) -> list[Fetched]:
    try:
        return client.fetch(months)
    except NotOffered as absent:
        with suppress(NotOffered):
            return client.fetch_views(months)
        raise absent from None


def _better_reason(newer: Refusal, older: Refusal) -> Refusal:
    """Of the two releases' failures, the one that the client is told."""
    if isinstance(newer, NotOffered) and not isinstance(older, NotOffered):
        return older
    if older.notice.number in BUSY and newer.notice.number not in REFUSED_CREDENTIALS:
        return older
    return newer


def _believed(older: NewDelivery) -> NewDelivery:
    """Beside Release 5.1, only Release 5's months with usage and those between them are believed."""
    verdicts = older.verdicts.items()
    return _only(older, {month for month, each in verdicts if each.state.has_usage or each.reason == BETWEEN_USAGE})


def _only(arrival: NewDelivery, months: set[Month]) -> NewDelivery:
    return replace(arrival, verdicts={month: each for month, each in arrival.verdicts.items() if month in months})
