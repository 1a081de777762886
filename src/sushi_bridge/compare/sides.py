"""Each side's counts by item and cell, and the months and metrics that it knows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, compress

from sushi_bridge.archive.intake import Repairs
from sushi_bridge.archive.saved import translate_saved
from sushi_bridge.client.reports import doubted_months, item_of
from sushi_bridge.compare.grid import Grid, Key
from sushi_bridge.compare.ledger import Ledger
from sushi_bridge.compare.subject import Choices, Incomparable, Subject, stated_months
from sushi_bridge.counter.mend import Names
from sushi_bridge.model.notices import INCOMPLETE, Refusal
from sushi_bridge.model.usage import Answer, Customer, Item, Line, Reply
from sushi_bridge.sushi.received import ReceivedItem
from sushi_bridge.sushi.results import Result
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.selection import Selection, scope_of, scope_of_saved

PARTIAL = 3040

_NO_USAGE = 3030


class SoapSide:
    def __init__(self, subject: Subject, grid: Grid, result: Result, received: Iterable[ReceivedItem]) -> None:
        self._months = subject.months
        self.items = defaultdict[Item, list[ReceivedItem]](list)
        names = Names("")
        for each in received:
            self.items[item_of(each, names)].append(each)
        doubted_in_months = doubted_months(result, chain.from_iterable(self.items.values()), subject.months)
        doubted = {grid.period_of[str(month)] for month in doubted_in_months}
        self._keys = {slot: key for slot, key in grid.keys.items() if key.month not in doubted}
        self.periods = {key.month for key in self._keys.values()}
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

    def has_usage(self, items: Iterable[Item]) -> bool:
        """Within the dates, in any metric and over any period."""
        return any(
            slot.first <= self._months.last and slot.last >= self._months.first
            for item in items
            for each in self.items[item]
            for slot in compress(each.slots, each.counts)
        )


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
        recipe, repairs = subject.recipe, Repairs()
        scope = scope_of(reply, choices.query) if choices.query else scope_of_saved(reply, choices.filters)
        selection: Selection | None = Selection(recipe, scope)
        try:
            answer = translate_saved(
                subject.request,
                recipe,
                reply,
                scope,
                choices.today,
                choices.window,
                asked_plainly=choices.asked_plainly,
                repairs=repairs,
            )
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
        for line in chain.from_iterable(usage.pages):
            self.lines[line.item].append(line)
        known_months = usage.months or subject.months.ended_before(choices.today)
        self.ledger = Ledger(subject, reply, repairs, selection, known_months, self.lines)
        self.all_holes = self._holes(self.ledger.holes)
        self._nameless_holes = self._holes(item for item in self.ledger.holes if not item.name)
        self._by_platform = recipe.by_platform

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

    def holes(self, items: Collection[Item]) -> set[tuple[str, str]]:
        """The periods and metrics in which these items lost a count.

        An item that lost its name too may be any that the JSON seems to lack, or part of any platform's sum.
        """
        own = self._holes(items)
        return own | self._nameless_holes if self._by_platform or not items else own

    def _holes(self, items: Iterable[Item]) -> set[tuple[str, str]]:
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
