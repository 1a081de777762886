"""Summing a reply's rows into one list of cells for each item: the hot loop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from sushi_bridge.model.months import Month
from sushi_bridge.model.usage import DamagedRow, Entry, Item, Line
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.selection import Selection

Sheet = dict[Item, list[int]]
Route = list[tuple[Sheet, int]]  # the sheets and columns that one kind of count is added to


def platform_of(item: Item) -> Item:
    return Item(item.platform, platform=item.platform)


class Tally:
    """An item's cells run month by month, with a column for each metric and a last month for strays."""

    def __init__(self, recipe: Recipe, selection: Selection, months: Iterable[Month]) -> None:
        self._recipe = recipe
        self._selection = selection
        self._metrics = recipe.metrics
        self._months = list(months)
        self._offsets = {str(month): i * len(self._metrics) for i, month in enumerate(self._months)}
        self._stray = len(self._months) * len(self._metrics)
        self._sheets = defaultdict[tuple[str, str], Sheet](dict)  # by data type and year
        self._unselected_months: set[str] = set()
        self._holes = defaultdict[Item, set[tuple[str, str]]](set)  # month "" stands for all
        self.dropped = 0

    def add(self, entries: Iterable[Entry]) -> None:
        routes: dict[tuple[str, ...], Route] = {}
        offset_of, stray = self._offsets.get, self._stray
        blank = [0] * (stray + len(self._metrics))
        unselected = self._unselected_months
        per_platform = self._recipe.by_platform
        for item, rows in entries:
            if per_platform:
                item = platform_of(item)
            for row in rows:
                for metric, counts in row.Performance.items():
                    kind = (row.Data_Type, row.Section_Type, row.YOP, row.Access_Type, row.Access_Method, metric)
                    route = routes.get(kind)
                    if route is None:
                        route = routes[kind] = self._route(kind[:-1], metric, row.YOP)
                    if not route and not unselected.issuperset(counts):
                        unselected.update(month for month, count in counts.items() if count)
                    for sheet, column in route:
                        cells = sheet.get(item)
                        if cells is None:
                            cells = sheet[item] = blank.copy()
                        for month, count in counts.items():
                            cells[offset_of(month, stray) + column] += count
                if type(row) is DamagedRow:
                    self._add_holes(item, row)
        self._selection.finish()

    def _route(self, attributes: Sequence[str], source: str, year: str) -> Route:
        return [
            (
                self._sheets[data_type, self._selection.year(year) if self._recipe.by_year else ""],
                self._metrics.index(metric),
            )
            for data_type, metric in self._selection.targets(attributes, source)
        ]

    def _add_holes(self, item: Item, row: DamagedRow) -> None:
        for holes in self._selection.holes(row, self._offsets):
            self._holes[item] |= holes
            self.dropped += bool(holes)

    def _any(self, cell_numbers: Iterable[int]) -> bool:
        return any(any(map(itemgetter(n), sheet.values())) for n in cell_numbers for sheet in self._sheets.values())

    def _cells_at(self, offset: int) -> range:
        return range(offset, offset + len(self._metrics))

    def months_with_usage(self) -> set[Month]:
        """Of any kind: usage that the report does not take still shows that the month was processed."""
        return {
            month
            for month in self._months
            if str(month) in self._unselected_months or self._any(self._cells_at(self._offsets[str(month)]))
        }

    def has_stray_usage(self) -> bool:
        return bool(self._unselected_months - self._offsets.keys()) or self._any(self._cells_at(self._stray))

    def known_metrics(self) -> list[str]:
        """Without those that this reply could not have held, which are unknown and not zero."""
        return [
            metric
            for column, metric in enumerate(self._metrics)
            if self._selection.can_hold(metric) or self._any(range(column, self._stray, len(self._metrics)))
        ]

    def lines(self, months: Sequence[Month], metrics: Sequence[str]) -> list[Line]:
        wanted = [(str(month), metric) for month in months for metric in metrics]
        if not wanted:
            return []
        lines = list(self._lines(wanted))
        if not self._recipe.by_year:
            return lines
        by_item = defaultdict[Item, list[Line]](list)
        for line in sorted(lines, key=lambda line: line.year, reverse=True):
            by_item[line.item].append(line.without_zeros())
        return [line for item_lines in by_item.values() for line in item_lines]

    def _lines(self, wanted: Sequence[tuple[str, str]]) -> Iterator[Line]:
        numbers = [self._offsets[month] + self._metrics.index(metric) for month, metric in wanted]
        pick = itemgetter(*numbers) if len(numbers) > 1 else lambda cells: (cells[numbers[0]],)
        for (data_type, year), sheet in self._sheets.items():
            for item, cells in sheet.items():
                counts: tuple[int | None, ...] = pick(cells)
                if not any(counts):
                    continue
                if self._holes and (holes := self._holes.get(item)):
                    counts = tuple(
                        None if not count and holes & {(month, metric), ("", metric)} else count
                        for count, (month, metric) in zip(counts, wanted, strict=True)
                    )
                yield Line(item, data_type, year, counts)
