"""Each side's counts by item and cell, and the months and metrics that it knows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sushi_bridge.compare.grid import Grid, Key
from sushi_bridge.compare.ledger import Ledger
from sushi_bridge.compare.subject import Choices, Incomparable, Subject, stated_months
from sushi_bridge.counter.mend import Names, identified
from sushi_bridge.model.notices import INCOMPLETE, Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.usage import Answer, Customer, Header, Item, Line, Reply
from sushi_bridge.sushi.received import ReceivedItem
from sushi_bridge.sushi.results import Result
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.selection import Selection
from sushi_bridge.translation.translate import translate

_NO_USAGE = 3030


class SoapSide:
    def __init__(self, subject: Subject, grid: Grid, result: Result, received: Iterable[ReceivedItem]) -> None:
        self._keys = grid.keys
        self.items = defaultdict[Item, list[ReceivedItem]](list)
        names = Names("")
        for each in received:
            types = ["ISBN" if kind.upper().endswith("ISBN") else kind for kind in each.id_types]
            ids = zip(types, each.id_values, strict=True)
            self.items[identified(each.name, each.publisher, each.platform, ids, names)].append(each)
        self.periods = {key.month for key in grid.keys.values()}
        self.metrics = {key.metric for key in grid.keys.values()}
        if _omits_only_zeros(subject, result):
            self.periods |= grid.whole_periods(stated_months(result.echo) or ())
            if self.metrics <= set(grid.metrics):  # a report of ft_pdf alone says nothing of ft_total
                self.metrics.update(grid.metrics)

    def counts(self, items: Iterable[Item]) -> dict[Key, int]:
        counts: dict[Key, int] = {}
        for item in items:
            for each in self.items[item]:
                for key, count in zip(map(self._keys.get, each.slots), each.counts, strict=True):
                    if key:
                        counts[key] = counts.get(key, 0) + count
        return counts


def _omits_only_zeros(subject: Subject, result: Result) -> bool:
    """Otherwise a month or metric with no count at all is unknown."""
    numbers = {each.number for each in result.exceptions}
    if not result.items:
        return numbers == {str(_NO_USAGE)}
    is_sparse = subject.recipe.by_year or read_options(subject.request.options, subject.recipe).without_zeros
    return is_sparse and not result.failed and numbers.isdisjoint(map(str, INCOMPLETE))


class JsonSide:
    """The JSON as the gateway translates it."""

    def __init__(self, subject: Subject, grid: Grid, reply: Reply, choices: Choices, *, soap_failed: bool) -> None:
        self._grid = grid
        recipe, header = subject.recipe, reply.header or Header()
        query = Query(recipe.source, subject.months.ended_before(choices.today), choices.filters)
        selection: Selection | None = Selection(recipe, query, reply, header)
        # As in `convert`, an empty month is judged as it stood when the report was made.
        today = min(choices.today, header.created or choices.today)
        try:
            answer = translate(subject.request, recipe, query, reply, today, lambda: choices.window)
        except Refusal as refusal:
            if not soap_failed and not _is_failure(reply):
                hint = " If you know its value, give it (--assume)." if "depends on" in refusal.notice.data else ""
                raise Incomparable(f"The JSON gives no {recipe.name}. {refusal.notice.data}{hint}") from None
            answer, selection = Answer(subject.request, [refusal.notice]), None
        self.notices = answer.notices
        usage = answer.report.customers[0] if answer.report else _no_usage(subject, answer, selection)

        self.periods = grid.whole_periods(usage.months)
        self.metrics = set(usage.metrics)
        self._cells = [(grid.period_of[str(month)], metric) for month in usage.months for metric in usage.metrics]
        self._keys: dict[str, Sequence[Key | None]] = {}
        self.lines = defaultdict[Item, list[Line]](list)
        for line in usage.lines:
            self.lines[line.item].append(line)
        self.ledger = Ledger(subject, reply.entries, selection, usage.months or query.months, self.lines)

    def counts(self, items: Iterable[Item], soap_keys: Collection[Key]) -> dict[Key, int]:
        counts: dict[Key, int] = {}
        year_of = self._grid.years(soap_keys)
        for item in items:
            for line in self.lines.get(item, ()):
                for key, count in zip(self._keys_of(year_of(line.year)), line.counts, strict=True):
                    if key and count is not None:
                        counts[key] = counts.get(key, 0) + count
        return counts

    def _keys_of(self, year: str) -> Sequence[Key | None]:
        if year not in self._keys:
            self._keys[year] = [Key(*cell, year) if cell[0] in self.periods else None for cell in self._cells]
        return self._keys[year]

    def holes(self, items: Iterable[Item]) -> set[tuple[str, str]]:
        """The periods and metrics in which these items lost a count."""
        return {
            (period, metric)
            for item in items
            for month, metric in self.ledger.holes.get(item, ())
            for period in ([self._grid.period_of[month]] if month else self._grid.periods)
        }


def _is_failure(reply: Reply) -> bool:
    """Whether the provider said that it failed, which is worth showing, unlike a report of the wrong kind."""
    try:
        usable_header(reply)
    except Refusal:
        return True
    return not reply.header


def _no_usage(subject: Subject, answer: Answer, selection: Selection | None) -> Customer:
    """Without a report, only 3030 means zero."""
    if not selection or answer.notices[0].number != _NO_USAGE:
        return Customer("", "", [], [], [])
    return Customer("", "", list(subject.months), list(filter(selection.can_hold, subject.recipe.metrics)), [])
