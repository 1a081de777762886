"""Getting a report from one release of a provider, whatever its habits.

The usual call asks for the full report, with a list of metrics and a list of attributes, between two full dates.
Where that fails in a known way, the next way is tried, and what worked is noted in the provider's habits.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from sushi_bridge.formats.counter.body import ReplyBody
from sushi_bridge.formats.counter.lists import ReportList, read_members, read_report_list
from sushi_bridge.formats.counter.reply import read_reply
from sushi_bridge.harvest.fetched import Fetched, Received
from sushi_bridge.harvest.session import ProviderSession
from sushi_bridge.intake.replies import take_in
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import BUSY, Refusal, TotalsOnly
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import fold
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Header, Member, Reply
from sushi_bridge.providers import absence as releases
from sushi_bridge.providers.query import SEPARATORS, report_parameters, roots
from sushi_bridge.reports import exceptions
from sushi_bridge.reports.catalogue import REGULAR
from sushi_bridge.reports.plans import Plan
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.reports.selection import Untold, folded, scope_of
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.provider_status import Habits
from sushi_bridge.store.replies import raw_reply
from sushi_bridge.workload import intake_slot

T = TypeVar("T")

_LARGE_REPLY_BYTES = 2**21


class NotOffered(Refusal):
    """The release, or its report, is not at the URL."""


class ReleaseClient:
    def __init__(self, session: ProviderSession, release: Release, habits: Habits, wanted: Sequence[Recipe]) -> None:
        """`wanted` are the reports that the replies must be able to give."""
        self._session = session
        self._job = job = session.job
        self._release = release
        self._habits = habits
        self._wanted = wanted
        self._roots = roots(job.url(release), release)
        if habits.root in self._roots:
            self._roots = [habits.root]
        this_month = Month.of(day_of(session.providers.clock()))
        self._account_key = (job.url(release), release, this_month, *job.credentials[release].items())
        self._listed: ReportList | Refusal | None = session.providers.report_lists.get(self._account_key)

    @property
    def has_seen_window(self) -> bool:
        if not isinstance(self._listed, dict):
            return False
        source = self._job.recipe.source
        return any(window for report_id, window in self._listed.items() if report_id.startswith(source))

    def fetch(self, months: MonthRange) -> list[Fetched]:
        """From the full report, or from the views where the provider lists only those. Raises Refusal."""
        source = self._job.recipe.source
        if self._session.providers.needs_window.get(self._account_key):
            # Ask for the window first, because only then is it evidence, and some providers refuse every second call.
            self.report_list()
        if source in self._habits.without_full_report:
            return self.fetch_views(months)
        if all(self._session.providers.needs_views.get((self._account_key, each.name)) for each in self._wanted):
            with suppress(NotOffered):
                return self._by_period(months, has_full_report=False)
        try:
            return self._by_period(months, has_full_report=True)
        except NotOffered as absent:
            listed = self.report_list() if self._release == "5.1" else {}
            if listed is None:
                raise Refusal.of(absent.notice) from None
            if source in listed:
                raise Refusal(1000, f"The provider lists {source}, but did not give it. {absent.notice.data}") from None
            if not any(view in listed for recipe in self._wanted for part in recipe.parts for view in part.views):
                raise
        return self.fetch_views(months)

    def fetch_views(self, months: MonthRange) -> list[Fetched]:
        source = self._job.recipe.source
        self._habits.without_full_report.discard(source)
        fetched = self._by_period(months, has_full_report=False)
        self._habits.without_full_report.add(source)
        return fetched

    def _by_period(self, months: MonthRange, *, has_full_report: bool) -> list[Fetched]:
        if not self._habits.month_by_month:
            try:
                return [self._fetch_period(months, has_full_report=has_full_report)]
            except TotalsOnly:
                if len(months) == 1:
                    raise
        fetched = [self._fetch_period(MonthRange(month, month), has_full_report=has_full_report) for month in months]
        self._habits.month_by_month = True
        return fetched

    def _fetch_period(self, months: MonthRange, *, has_full_report: bool) -> Fetched:
        fetched = Fetched(replace(self._job.query(tuple(self._wanted)), months=months), self._release)
        if has_full_report:
            found = self._full_report(fetched.query, self._wanted)
            fetched.replies.append(found)
            if _holds_the_metrics(found, self._wanted):  # A report that needs other metrics will cause another call.
                taken = _metrics_taken(found, fetched.query.filters["Metric_Type"])
                fetched.query = replace(fetched.query, filters={"Metric_Type": taken})
            plans = [Plan(recipe, fetched.delivery()) for recipe in self._wanted]
            needed = [views for plan in plans for views in plan.needed_views]
        else:
            plans, needed = [], [part.views for recipe in self._wanted for part in recipe.parts]
        self._add_views(fetched, needed)
        fetched.replies = list(self._up_to_date(fetched.replies))
        for recipe in (plan.recipe for plan in plans if len(plan.needed_views) == len(plan.recipe.parts)):
            # This is kept for each account, because one customer's odd rows say little of another's.
            self._session.providers.needs_views.put((self._account_key, recipe.name), True)
        return fetched

    def _add_views(self, fetched: Fetched, needed: Sequence[tuple[str, ...]]) -> None:
        """Adds the first view of each set that the provider offers. Raises NotOffered where no reply has come."""
        absent = NotOffered(3000, f"The provider offers no {fetched.query.source}.")
        for alternatives in dict.fromkeys(needed):
            for view in sorted(alternatives, key=lambda view: view not in self._habits.views):
                fetched.views.add(view)
                try:
                    fetched.replies.append(self._view(view, fetched.query.months))
                except NotOffered as refusal:
                    absent = refusal
                else:
                    self._habits.views.add(view)
                    break
        if not fetched.replies:
            raise absent

    def _up_to_date(self, replies: Sequence[Received]) -> Iterator[Received]:
        """The newest month may have been loaded between the calls, so those before its first usage are made again."""
        newest = max((month for each in replies for month in each.extract.used), default=None)
        first = next((number for number, each in enumerate(replies) if newest in each.extract.used), 0)
        yield from (self._receive(each.query) for each in replies[:first])
        yield from replies[first:]

    def _view(self, view: str, months: MonthRange) -> Received:
        if view != "IR":
            return self._receive(Query(view, months))
        media = [recipe for recipe in self._wanted if view in recipe.parts[0].views]
        metrics = {"Metric_Type": media[0].needs["Metric_Type"]}
        return self._full_report(Query(view, months, metrics, ("Data_Type", "Access_Method")), media)

    def _full_report(self, query: Query, wanted: Sequence[Recipe]) -> Received:
        if query.source in self._habits.hiding_access_method:
            found = self._receive(replace(query, filters=REGULAR))
        else:
            found = self._receive(query)
        if not _holds_the_metrics(found, wanted):
            found = self._without_lists(found, query, wanted)
        if self._untold(found, wanted) == {"Access_Method"} and found.query.filters != REGULAR:
            filtered = self._receive(replace(found.query, filters=REGULAR))
            if filtered.extract.used and not self._untold(filtered, wanted):
                self._habits.hiding_access_method.add(query.source)
                return filtered
        return found

    def _without_lists(self, doubtful: Received, query: Query, wanted: Sequence[Recipe]) -> Received:
        """An empty reply proves nothing until the plain query is empty too, since a list may have been misread."""
        if self._release == "5.1" and not doubtful.extract.used:
            self.report_list()
        plain = self._receive(Query(query.source, query.months))
        kinds, metrics = plain.extract.summary.kinds, folded(query.filters["Metric_Type"])
        if not plain.extract.used or metrics.isdisjoint(fold(kind.metric) for kind in kinds):
            return doubtful if doubtful.extract.used else plain
        if not self._untold(plain, wanted):
            return plain
        # The same separator comes first, because the usage may have been loaded just now.
        for separator in dict.fromkeys([self._habits.separator, *SEPARATORS]):
            with unless_busy():
                again = self._receive(query, separator)
                if _holds_the_metrics(again, wanted) and len(self._untold(again, wanted)) < 2:
                    self._habits.separator = separator
                    return again
        return plain

    def _untold(self, found: Received, wanted: Sequence[Recipe]) -> set[str]:
        """The attributes that these reports need and that the reply does not show."""
        delivery = Fetched(found.query, self._release, [found]).delivery()
        refusals = [reading.refusal for recipe in wanted for reading in Plan(recipe, delivery).readings]
        return {name for each in refusals if isinstance(each, Untold) for name in each.attributes}

    def _receive(self, query: Query, separator: str = "") -> Received:
        is_after_list = isinstance(self._listed, dict)
        reply, body = self._with_either_dates(query, separator or self._habits.separator)
        _check_report_id(reply, query.source)
        named = replace(reply, header=replace(reply.header or Header(), report_id=query.source))
        with intake_slot(is_large=body.size > _LARGE_REPLY_BYTES):
            extract = take_in(named, query.months, scope_of(named, query), self._job.secrets)
        if not (extract.used or query.filters or reply.header):
            exceptions.check_emptiness(reply)
        most_bytes = self._job.config.console.max_message_mib * 2**20
        raw = raw_reply(body, body.size, most_bytes, reply.status, query, self._job.secrets)
        return Received(query, extract, raw, is_after_list)

    def _with_either_dates(self, query: Query, separator: str) -> tuple[Reply, ReplyBody]:
        """Some providers refuse full dates, with 3020 or 1000. Others read a bare month as its first day."""

        def ask(full_dates: bool) -> tuple[Reply, ReplyBody]:
            parameters = report_parameters(query, self._release, full_dates=full_dates)
            path = f"reports/{query.source.lower()}"
            return self._at_any_root(
                path, lambda url: self._session.get_report(self._release, url, parameters, separator)
            )

        configured, known = self._job.settings.full_dates, self._habits.full_dates
        full_dates = next(each for each in (configured, known, True) if each is not None)
        reply, body = ask(full_dates)
        if configured is None and (3020 in reply.codes or (1000 in reply.codes and not known)):
            with unless_busy():
                full_dates, (reply, body) = _with_other_dates(ask, reply, were_full=full_dates)
        _check(reply)
        self._habits.full_dates = full_dates if configured is None else None
        return reply, body

    def _at_any_root(self, path: str, ask: Callable[[str], tuple[Reply, T]]) -> tuple[Reply, T]:
        """The first answer that comes from a COUNTER API, or else the first of all."""
        answers = []
        for root in self._roots:
            answers.append(ask(f"{root}/{path}"))
            reply = answers[-1][0]
            if not (releases.is_absent(reply) or releases.may_be_absent(reply)):
                # A failure is not remembered, because a proxy in front of the API may send one for any path.
                if reply.header or reply.members:
                    self._roots, self._habits.root = [root], root
                if reply.header or reply.members or reply.exceptions:
                    return answers[-1]
                break
        return answers[0]

    def members(self) -> Sequence[Member]:
        def ask(url: str) -> tuple[Reply, None]:
            status, body = self._session.get_list(self._release, url)
            return read_members(body, status), None

        reply, _ = self._at_any_root("members", ask)
        if not reply.members:
            _check(reply)
            raise Refusal(1000, " ".join(["The provider sent no list of members.", *map(str, reply.exceptions)]))
        return reply.members

    def report_list(self) -> ReportList | None:
        """Empty where that path is not there, and None where it fails. A busy provider raises Refusal."""
        if self._listed is None:
            try:
                self._listed = self._read_report_list()
                self._session.providers.report_lists.put(self._account_key, self._listed)
            except Refusal as refusal:
                self._listed = refusal.with_traceback(None)
            if self._listed:
                self._session.providers.needs_window.put(self._account_key, True)
        if isinstance(self._listed, Refusal) and self._listed.notice.number in BUSY:
            raise self._listed
        if isinstance(self._listed, Refusal):
            return None
        return self._listed

    def _read_report_list(self) -> ReportList:
        status, body = self._session.get_list(self._release, f"{self._roots[0]}/reports")
        if status == 200 and (listed := read_report_list(body)):
            return listed
        reply = read_reply(body, status)
        if releases.is_absent(reply) or (status == 200 and body.strip() == b"[]"):
            return {}
        exceptions.usable_header(reply)
        raise Refusal(1000, "The reply is not a list of reports.")


def _with_other_dates(
    ask: Callable[[bool], tuple[Reply, ReplyBody]], refused: Reply, *, were_full: bool
) -> tuple[bool, tuple[Reply, ReplyBody]]:
    """Gives whether full dates are to be used, and the reply. Raises Refusal where the other form fails too."""
    other = ask(not were_full)
    exceptions.usable_header(other[0])
    if were_full and 3020 not in refused.codes:
        again = ask(True)  # A 1000 may have been a passing failure, and then the safer full dates are kept.
        if 1000 not in again[0].codes:
            return True, again
    return not were_full, other


def _check_report_id(reply: Reply, asked: str) -> None:
    """A reply without a Report_ID is believed, except for an Item Report, which nothing else would tell apart."""
    sent = (reply.header or Header()).report_id
    if sent in (asked, asked[:2]):
        return
    if sent or (asked.startswith("IR") and any(reply.batches)):
        raise Refusal(1000, f"The provider was asked for {asked} and sent {sent or 'another report'}.")


def _check(reply: Reply) -> None:
    """Raises Refusal for a failure."""
    try:
        exceptions.usable_header(reply)
    except Refusal as refusal:
        if releases.is_absent(reply):
            raise NotOffered.of(refusal.notice) from None
        raise


def _holds_the_metrics(found: Received, wanted: Sequence[Recipe]) -> bool:
    """False also where the provider says that it took only a part of the list, which lacks a wanted metric."""
    needed = frozenset[str]().union(*(recipe.needs["Metric_Type"] for recipe in wanted))
    return bool(found.extract.used) and _metrics_taken(found, needed) == needed


def _metrics_taken(found: Received, metrics: frozenset[str]) -> frozenset[str]:
    applied = folded(found.extract.summary.scope.filters.get("Metric_Type", metrics))
    return frozenset(metric for metric in metrics if fold(metric) in applied)


@contextmanager
def unless_busy() -> Iterator[None]:
    """Another way of asking may fail without harm. A busy provider is still waited for."""
    try:
        yield
    except Refusal as refusal:
        if refusal.notice.number in BUSY:
            raise
