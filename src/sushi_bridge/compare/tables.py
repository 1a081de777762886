"""Setting the two sides against each other. Cells are worked out again on demand, so that few are held."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sushi_bridge.compare.counts import ComparedItem, Count, Missing, Status, Uncompared, Value
from sushi_bridge.compare.grid import Grid, Key
from sushi_bridge.compare.matching import Pair, match
from sushi_bridge.compare.sides import JsonSide, SoapSide
from sushi_bridge.compare.subject import Subject

_ORDER = {status: place for place, status in enumerate(Status)}
_UNKNOWN_TO = {
    (False, True): "the SOAP side has no count for it",
    (True, False): "the JSON leaves it unknown",
    (False, False): "neither side knows it",
}


class Tables:
    def __init__(self, subject: Subject, grid: Grid, soap: SoapSide, json: JsonSide) -> None:
        self.grid, self.soap, self.json = grid, soap, json
        self._soap_totals, self._json_totals = Counter[Key](), Counter[Key]()
        self.compared = 0  # counts that both sides know
        self.differing_metrics: set[str] = set()
        self.passed_over: list[str] = []  # the names of SOAP items whose usage is all in counts that fit no cell
        left_out = [item for item in json.ledger.left_out if item not in json.lines]
        pairs = match(soap.items, json.lines, left_out, by_platform=subject.recipe.by_platform)
        self.items = sorted(map(self._judge, pairs), key=lambda each: (_ORDER[each.status], -each.gap, -each.left_out))
        for number, item in enumerate(self.items):
            item.number = number
        self._sums = [_without_years(totals) for totals in (self._soap_totals, self._json_totals)]

    def _judge(self, pair: Pair) -> ComparedItem:
        soap = self.soap.counts(pair.soap)
        json = self.json.counts(pair.json, soap)
        for totals, counts in ((self._soap_totals, soap), (self._json_totals, json)):
            for key, count in counts.items():
                totals[key] += count
        left_out = sum(self.json.ledger.left_out[item] for item in pair.json)
        holes = self.json.holes(pair.json)
        if soap == json and json and not holes:  # the usual case, which needs no look at each cell
            self.compared += len(soap)
            return ComparedItem(pair, Status.AGREES, 0, 0, left_out)
        cells = list(self._counts(pair, soap, json))
        differences = [each for cell in cells if (each := cell.difference) is not None]
        self.compared += len(differences)
        gaps = [abs(each) for each in differences if each]
        if gaps:
            self.differing_metrics.update(cell.metric for cell in cells if cell.difference)
        status = _status(pair, cells, damaged=bool(holes))
        if status is Status.NO_USAGE and self.soap.has_usage(pair.soap):
            status = Status.NOT_COMPARED
            self.passed_over.append(pair.soap[0].name)
        return ComparedItem(pair, status, len(gaps), sum(gaps), left_out)

    def counts(self, pair: Pair, *also: Key) -> list[Count]:
        """The cells of the report's metrics that either side lists, and any others that are asked for."""
        soap = self.soap.counts(pair.soap)
        return sorted(self._counts(pair, soap, self.json.counts(pair.json, soap), also), key=lambda count: count[:3])

    def _counts(
        self, pair: Pair, soap: Mapping[Key, int], json: Mapping[Key, int], also: Iterable[Key] = ()
    ) -> Iterator[Count]:
        holes = self.json.holes(pair.json)
        omitted = 0 if pair.json else Missing.ABSENT  # Release 5 leaves its zeros out
        for key in {*soap, *json, *also}:
            if key.metric in self.grid.metrics:
                old = soap.get(key, Missing.ABSENT) if _knows(self.soap, key) else Missing.UNKNOWN
                is_known = _knows(self.json, key) and not (holes and key[:2] in holes)
                yield Count(*key, old, json.get(key, omitted) if is_known else Missing.UNKNOWN)

    def _totals(self, keys: Sequence[Key]) -> Iterator[Value]:
        """For each side, the sum over those of the cells that it knows. A sum with a hole in it is unknown."""
        sides: list[SoapSide | JsonSide] = [self.soap, self.json]
        for side, sums, holes in zip(sides, self._sums, (set(), self.json.all_holes), strict=True):
            known = [key for key in keys if _knows(side, key)]
            is_whole = known and holes.isdisjoint(key[:2] for key in known)
            yield sum(sums[key] for key in known) if is_whole else Missing.UNKNOWN

    def totals(self) -> dict[str, list[Count]]:
        keys = {metric: [Key(period, metric, "") for period in self.grid.periods] for metric in self.grid.metrics}
        return {metric: [Count(*key, *self._totals([key])) for key in keys[metric]] for metric in keys}

    def uncompared_months(self) -> Iterator[Uncompared]:
        for period in self.grid.periods:
            if reason := _UNKNOWN_TO.get((period in self.soap.periods, period in self.json.periods)):
                soap, json = self._totals([Key(period, metric, "") for metric in self.grid.metrics])
                yield Uncompared(period, soap, json, reason)

    def uncompared_metrics(self) -> Iterator[Uncompared]:
        for metric in (*self.grid.metrics, *sorted(self.soap.metrics.difference(self.grid.metrics))):
            if reason := _UNKNOWN_TO.get((metric in self.soap.metrics, metric in self.json.metrics)):
                soap, json = self._totals([Key(period, metric, "") for period in self.grid.periods])
                has_source = metric in self.grid.metrics
                yield Uncompared(metric, soap, json, reason if has_source else "Release 5 has no such count")


def _knows(side: SoapSide | JsonSide, key: Key) -> bool:
    return key.month in side.periods and key.metric in side.metrics


def _without_years(totals: Mapping[Key, int]) -> Counter[Key]:
    sums = Counter[Key]()
    for key, total in totals.items():
        sums[key._replace(year="")] += total
    return sums


def _status(pair: Pair, cells: Sequence[Count], *, damaged: bool) -> Status:
    if any(cell.difference for cell in cells):
        return Status.SOAP_ONLY if not pair.json else Status.DIFFERS if pair.soap else Status.JSON_ONLY
    used = [cell for cell in cells if any(isinstance(value, int) and value for value in (cell.soap, cell.json))]
    if damaged or (cells and all(cell.difference is None for cell in used or cells)):
        return Status.NOT_COMPARED
    if used:
        return Status.AGREES
    return Status.NO_USAGE if pair.soap else Status.LEFT_OUT
