"""Finding items, and the JSON rows behind their counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sushi_bridge.compare.comparison import Comparison
from sushi_bridge.compare.counts import ComparedItem, Count, Missing, Value
from sushi_bridge.compare.grid import Key
from sushi_bridge.compare.ledger import OTHER_METRIC, Fate, SourceRow, is_about_the_row
from sushi_bridge.model.text import fold
from sushi_bridge.translation.selection import folded


class Explanation(NamedTuple):
    """One count, and every count that the JSON has for its item and month."""

    cell: Count
    made_of: list[SourceRow]
    left_out: list[SourceRow]  # of its metric and year, but for TDM, another Data_Type and so on
    others: list[SourceRow]  # of other metrics or years

    @property
    def losses(self) -> str:
        """Such as "28 TDM"."""
        sums = Counter[str]()
        for row in self.left_out:
            sums[row.fate.reason] += row.value or 0
        return "; ".join(f"{total:,} {reason}" if total else reason for reason, total in sums.most_common())


class Detail(NamedTuple):
    item: ComparedItem
    explanations: list[Explanation]  # one for each count
    rows: list[SourceRow]  # summed over the months, and those of other metrics over their attributes too

    @property
    def totals(self) -> list[Explanation]:
        """For each metric, over the counts that both sides know."""
        by_metric = defaultdict[str, list[Explanation]](list)
        for each in self.explanations:
            if each.cell.difference is not None:
                by_metric[each.cell.metric].append(each)
        label = "Total" if sum(map(len, by_metric.values())) == len(self.explanations) else "Compared"
        return [_total(label, metric, parts) for metric, parts in by_metric.items()]


def _total(label: str, metric: str, parts: Sequence[Explanation]) -> Explanation:
    def total(values: Iterable[Value]) -> Value:
        listed = [value for value in values if isinstance(value, int)]
        return sum(listed) if listed else Missing.ABSENT

    cell = Count(label, metric, "", total(p.cell.soap for p in parts), total(p.cell.json for p in parts))
    return Explanation(cell, [], [row for part in parts for row in part.left_out], [])


class Page(NamedTuple):
    details: list[Detail]
    number: int  # from 1
    pages: int
    found: int


def search(comparison: Comparison, text: str = "", *, differing: bool = False) -> list[ComparedItem]:
    """The items with this text in a name or an identifier. Letter case and hyphens do not matter."""
    wanted = _searchable(text.strip())
    items = [item for item in comparison.items if item.differing or not differing]
    if not wanted:
        return items
    return [i for i in items if wanted in _searchable("\n".join([i.item.name, *i.other_names, *i.identifiers]))]


def _searchable(text: str) -> str:
    return text.casefold().replace("-", "")


def page(comparison: Comparison, items: Sequence[ComparedItem], number: int = 1, size: int = 50) -> Page:
    """A number past either end gives the nearest page."""
    pages = max(1, -(-len(items) // size))
    number = min(max(number, 1), pages)
    return Page(list(_details(comparison, items[(number - 1) * size : number * size])), number, pages, len(items))


def explain(comparison: Comparison, item: ComparedItem, month: str, metric: str, year: str = "") -> Explanation:
    """For any cell, also one that agrees or that neither side lists. Raises KeyError for one outside the report."""
    key = Key(month, metric, year)
    if month not in comparison.tables.grid.periods or bool(year) != comparison.recipe.by_year:
        raise KeyError(key)
    count = {each[:3]: each for each in comparison.tables.counts(item.pair, key)}[key]
    (rows,) = _rows(comparison, [item])
    return next(_explanations(comparison, [count], rows))


def _rows(comparison: Comparison, items: Sequence[ComparedItem]) -> Iterator[list[SourceRow]]:
    """Each item's rows, with their years as the SOAP side groups them."""
    tables = comparison.tables
    rows = tables.json.ledger.rows_of([each for item in items for each in item.pair.json])
    for item in items:
        year_of = tables.grid.years(tables.soap.counts(item.pair.soap))
        yield [row._replace(year=year_of(row.year)) for each in item.pair.json for row in rows[each]]


def _details(comparison: Comparison, items: Sequence[ComparedItem]) -> Iterator[Detail]:
    for item, rows in zip(items, _rows(comparison, items), strict=True):
        yield Detail(item, list(_explanations(comparison, comparison.counts(item), rows)), _summed(rows))


def _explanations(comparison: Comparison, counts: Iterable[Count], rows: Iterable[SourceRow]) -> Iterator[Explanation]:
    by_period = defaultdict[str, list[SourceRow]](list)
    for row in rows:
        by_period[comparison.tables.grid.period_of.get(row.month, row.month)].append(row)
    for count in counts:
        parts = comparison.recipe.parts
        sources = {source for part in parts for source in folded(part.measures.get(count.metric, frozenset()))}
        explanation = Explanation(count, [], [], [])
        for row in (*by_period[count.month], *by_period[""]):  # an unreadable count may have no month
            is_near = row.year == count.year and (not row.metric or fold(row.metric) in sources)
            if is_near and count.metric in row.fate.metrics:
                explanation.made_of.append(row)
            else:
                (explanation.left_out if is_near and is_about_the_row(row.fate) else explanation.others).append(row)
        yield explanation


def _summed(rows: Iterable[SourceRow]) -> list[SourceRow]:
    sums: dict[tuple[str, str, Fate], SourceRow] = {}
    for row in rows:
        row = row._replace(attributes="") if row.fate.reason == OTHER_METRIC else row
        key = (row.attributes, row.metric, row.fate)
        earlier = sums[key].value if key in sums else 0
        sums[key] = row._replace(month="", value=None if row.value is None else (earlier or 0) + row.value)
    return sorted(sums.values(), key=lambda row: (not row.fate.metrics, row.fate.reason == OTHER_METRIC, row.metric))
