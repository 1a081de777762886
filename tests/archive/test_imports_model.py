"""Random imports and replies of the API, against a simple model of which copy counts."""

import io
import secrets
from contextlib import closing
from itertools import product
from typing import NamedTuple

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sheets import line, separated, view
from support import Clock
from sushi_bridge import config
from sushi_bridge.accounts import Requester
from sushi_bridge.admin.held_answers import held_answer
from sushi_bridge.admin.imports import Hints, Importer
from sushi_bridge.admin.upkeep import Upkeep
from sushi_bridge.archive import Archive
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.intake.saved import read_saved, take_in_saved
from sushi_bridge.model.delivery import Delivery, NewDelivery
from sushi_bridge.model.months import MonthRange, MonthState, Verdict
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.reports.selection import scope_of_saved
from sushi_bridge.store import deliveries
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Database

QUARTER = MonthRange.read("2025-01", "2025-03")
JOURNAL, BOOK = "JR1", "BR2"
# Each kind of source has a Report_ID, its filters, the reports that it gives, and whether it has all of their usage.
KINDS = {
    "API": ("TR", "", [JOURNAL, BOOK], True),
    "TR": ("TR", "", [JOURNAL, BOOK], True),
    "TR_J3": ("TR_J3", "", [JOURNAL], True),
    "TR_B3": ("TR_B3", "", [BOOK], True),
    "TR_J1": ("TR_J1", "", [JOURNAL], False),
    "one year": ("TR", "YOP=2020", [JOURNAL, BOOK], False),
}


class Source(NamedTuple):
    kind: str
    day: int  # of May, on which a file was made
    replaces: bool
    is_used: tuple[bool, ...]  # for each month
    empty_state: MonthState  # what the API says of its empty months
    size: int = 0  # No two sources have the same count, so a wrong copy cannot pass for the right one.

    @property
    def counts(self):
        return [self.size * is_used for is_used in self.is_used]

    @property
    def is_whole(self):
        return KINDS[self.kind][3]

    def as_file(self):
        report_id, filters, reports, _ = KINDS[self.kind]
        types = {JOURNAL: "Journal", BOOK: "Book"}
        lines = [line(name, self.counts, [types[name], "Controlled", "Regular"]) for name in reports]
        shown, created = ["Data_Type", "Access_Type", "Access_Method"], f"2025-05-{self.day:02}"
        return io.BytesIO(separated(view(report_id, *lines, shown=shown, Report_Filters=filters, Created=created)))


def best_of(sources, month):
    """Of sources that hold the same rows: the last --replace, the API's last usage, or the newest file's usage."""
    replacing = [each for each in sources if each.replaces and each.kind != "API"]
    used = [each for each in sources if each.is_used[month]]
    of_api = [each for each in used if each.kind == "API"]
    in_order = replacing or of_api or sorted(used, key=lambda each: each.day)
    return in_order[-1] if in_order else None


def expected(history, report, month):
    """The count, and whether it is all of the usage."""
    sources = [each for each in history if report in KINDS[each.kind][2]]
    if whole := best_of([each for each in sources if each.is_whole], month):
        return whole.counts[month], True
    parts = [best_of([each for each in sources if each.kind == kind], month) for kind in ("TR_J1", "one year")]
    used = [each for each in parts if each and each.is_used[month]]
    replacing = [each for each in sources if each in used and each.replaces]
    if replacing:
        return replacing[-1].size, False
    return max((each.size for each in used), default=0), False


class Library:
    def __init__(self, database):
        self.archive, self.clock = Archive(database), Clock()
        self.settings = config.Config({"p": config.Provider("")}, accounts={"p": {"demo": config.Account("demo")}})
        self.account = self.job(JOURNAL).account(database.keys)

    def job(self, report, months=QUARTER):
        return Job.of(self.settings, "p", Requester("demo"), ReportRequest(report, "4"), months)

    def load(self, source):
        importer = Importer(self.archive, self.settings, "p", "demo", self.clock(), Hints("", ""))
        (result,) = importer.run([("file", source.as_file())], {}, replaces=source.replaces, any_customer=True)
        return result

    def fetch(self, source):
        job, now, reply = self.job(JOURNAL), self.clock(), read_saved(source.as_file())
        kept = take_in_saved(reply, scope_of_saved(reply, {}), QUARTER)
        states = {True: MonthState.USAGE, False: source.empty_state}
        verdicts = {month: Verdict(states[is_used]) for month, is_used in zip(QUARTER, source.is_used, strict=True)}
        delivery = Delivery(secrets.token_hex(16), job.query(), "5.1", now, [kept.summary])
        new = NewDelivery(delivery, [kept], verdicts)
        deliveries.write(self.archive.database, new, now)
        with self.archive.database.writing() as connection:
            self.archive.make_current(connection, self.account, new, job.recipes, now)

    def totals(self, report):
        """By month. One that the report does not have is left out."""
        request = ReportRequest(report, "4", str(QUARTER.first), str(QUARTER.last))
        found = held_answer(self.archive, self.account, self.job(report).recipe, request, self.clock()).report
        if not found:
            return {}
        (customer,) = found.customers
        columns = zip(*(each.counts for page in customer.pages for each in page), strict=True)
        return dict(zip(customer.months, map(sum, columns), strict=True))

    def restatements(self):
        restated = [each.copy for each in Upkeep(self.archive, self.settings, Choice()).restatements()]
        return {(str(copy.month), change.report, change.old) for copy in restated for change in copy.changes}

    def sweep(self):
        self.clock.advance(7200)
        with self.archive.database.writing() as connection:
            deliveries.sweep(connection, self.clock())


SOURCES = st.builds(
    Source,
    st.sampled_from(["API", *KINDS]),
    st.integers(1, 4),
    st.sampled_from([False, False, True]),
    st.tuples(*[st.booleans()] * 3).filter(any),
    st.sampled_from([MonthState.NO_USAGE, MonthState.NOT_READY, MonthState.GONE]),
)


@settings(max_examples=max(60, settings().max_examples // 20), phases=[Phase.generate])  # Shrinking takes minutes.
@given(st.lists(SOURCES, min_size=3, max_size=7), st.permutations(range(1, 8)))
def test_each_report_comes_from_the_copy_that_the_rules_name(sources, sizes):
    with closing(Database.temporary()) as database:
        library, history, restated = Library(database), [], set()
        for source, size in zip(sources, sizes, strict=False):
            history.append(source._replace(size=size))
            if source.kind == "API":
                library.fetch(history[-1])
            else:
                library.load(history[-1])
                assert not library.load(history[-1]).is_new
            library.sweep()
            totals = {report: library.totals(report) for report in (JOURNAL, BOOK)}
            for report, (number, month) in product(totals, enumerate(QUARTER)):
                count, is_whole = expected(history, report, number)
                assert totals[report].get(month, 0) == count, (report, month)
                before, was_whole = expected(history[:-1], report, number)
                if is_whole and was_whole and before and before != count:
                    restated.add((str(month), report, before))
            assert restated <= library.restatements()
            for month, total in library.totals("TR1").items():
                assert total == totals[JOURNAL].get(month, 0) + totals[BOOK].get(month, 0)
