"""How a recipe reads a delivery. A plan is made from the summaries alone, so it needs no block."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

from sushi_bridge.model.delivery import Delivery, Summary
from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import Refusal
from sushi_bridge.reports.recipes import Part, Recipe
from sushi_bridge.reports.selection import Selection, Untold, unknown_words


class Route(NamedTuple):
    """The counts of one kind are added to this metric, on the item's line of this data type and year."""

    kind: int
    metric: str
    data_type: str = ""
    year: str = ""


@dataclass
class Reading:
    """How some parts of a recipe read one reply."""

    delivery: Delivery
    number: int  # of the reply, in its delivery
    routes: list[Route] = field(default_factory=list)
    doubts: list[Route] = field(default_factory=list)  # Such counts may belong there, so no 0 is written there.
    metrics: set[str] = field(default_factory=set)  # that the reply could hold
    narrower_filters: list[str] = field(default_factory=list)
    refusal: Refusal | None = None

    @property
    def summary(self) -> Summary:
        return self.delivery.summaries[self.number]

    def total(self, kind: int, months: Sequence[Month]) -> int:
        totals = self.summary.totals[kind]
        return sum(totals[self.delivery.months.index(month)] for month in months)


class Figures(NamedTuple):
    """A month's counts in brief, for telling whether two copies agree."""

    totals: dict[str, int]  # by legacy metric
    checksums: dict[Route, int]


class Plan:
    def __init__(self, recipe: Recipe, *deliveries: Delivery) -> None:
        """One delivery gives all the recipe's parts, or each part has its own."""
        self.recipe = recipe
        self.delivery = deliveries[0]
        self.deliveries = deliveries
        self.readings = [_read_part(recipe, part, own) for part, own in zip(recipe.parts, cycle(deliveries))]
        self.refusal = next((each.refusal for each in self.readings if each.refusal), None)
        self._figures: dict[Month, Figures] = {}

    @property
    def needed_views(self) -> list[tuple[str, ...]]:
        """For each part that the delivery cannot give, the views that might, unless they have been asked for."""
        parts = zip(self.recipe.parts, self.readings, strict=True)
        views = [part.views for part, reading in parts if reading.refusal and part.views]
        return [each for each in dict.fromkeys(views) if self.delivery.views.isdisjoint(each)]

    @property
    def is_answer(self) -> bool:
        """Whether asking the provider in more detail would bring nothing more for this recipe."""
        if self.delivery.file_name:  # A file cannot be asked again, so it answers whatever it can hold.
            return not self.refusal and all(reading.metrics for reading in self.readings)
        return self.delivery.query.covers(self.recipe.query(self.delivery.months)) and not self.needed_views

    @property
    def narrower_filters(self) -> frozenset[str]:
        """Those that have kept out usage which the report needs, as TR_J1's keep open access out of JR1."""
        return frozenset(name for reading in self.readings for name in reading.narrower_filters)

    @property
    def metrics(self) -> set[str]:
        """Without those that the delivery could not have held, which are unknown and not zero."""
        return {metric for reading in self.readings for metric in reading.metrics}

    def figures(self, month: Month) -> Figures:
        if month not in self._figures:
            self._figures[month] = self._summed(month)
        return self._figures[month]

    def identifiers(self, month: Month) -> list[int]:
        """For each type, how many items with usage have one. It is empty where that is not known."""
        reading = self.readings[0]
        return [by_month[reading.delivery.months.index(month)] for by_month in reading.summary.identifiers]

    def _summed(self, month: Month) -> Figures:
        totals, checksums = Counter[str](), Counter[Route]()
        if self.refusal:
            return Figures({}, {})
        for reading in self.readings:
            column = reading.delivery.months.index(month)
            for route in reading.routes:
                totals[route.metric] += reading.summary.totals[route.kind][column]
                checksums[route._replace(kind=0)] += reading.summary.checksums[route.kind][column]
        return Figures(dict(+totals), {route: total % 2**64 for route, total in checksums.items() if total})

    def has_usage(self, months: Sequence[Month]) -> bool:
        return any(each.total(route.kind, months) for each in self.readings for route in each.routes)

    def doubted(self, months: Sequence[Month]) -> Iterator[tuple[Reading, Route]]:
        for reading in self.readings:
            yield from ((reading, route) for route in reading.doubts if reading.total(route.kind, months))

    def gaps(self, months: Sequence[Month]) -> list[str]:
        """What the report lacks in these months, for people."""
        gaps = []
        if narrower := ", ".join(dict.fromkeys(name for each in self.readings for name in each.narrower_filters)):
            gaps.append(f"The provider's report is limited to {narrower}, and {self.recipe.name} needs more.")
        unknown, lost = set(), {}
        for reading, route in self.doubted(months):
            kind = reading.summary.kinds[route.kind]
            if kind.is_lost:
                lost[reading.delivery.id, reading.number, route.kind] = reading.total(route.kind, months)
            else:
                unknown.update(unknown_words(kind.attributes, kind.metric))
        if unknown:
            gaps.append(f"Left out: usage under a word that the Code does not have, such as {min(unknown)}.")
        if lost:
            gaps.append(f"Left out as unreadable or not a whole number from 0 up: {sum(lost.values())} of its counts.")
        return gaps

    def has_repeated_rows(self, months: Sequence[Month]) -> bool:
        return any(
            route.kind in reading.summary.repeated_kinds and reading.total(route.kind, months)
            for reading in self.readings
            for route in reading.routes
        )


def answering_plans(delivery: Delivery, recipes: Iterable[Recipe]) -> dict[str, Plan]:
    """By name, of the reports that the delivery answers."""
    plans = (Plan(recipe, delivery) for recipe in recipes)
    return {plan.recipe.name: plan for plan in plans if plan.is_answer}


def _read_part(recipe: Recipe, part: Part, delivery: Delivery) -> Reading:
    """From the full report, or from the part's view where the full report does not tell."""
    alone = replace(recipe, parts=(part,))
    readings = [
        _read_reply(alone, delivery, number)
        for number, summary in enumerate(delivery.summaries)
        if summary.scope.report_id in part.views or summary.scope.report_id not in delivery.views
    ]
    if not readings:
        offered = " nor ".join([recipe.source, *part.views])
        refusal = Refusal(3000, f"The provider offers neither {offered}, from which {recipe.name} could be made.")
        return Reading(delivery, 0, refusal=refusal)
    return next((each for each in readings if not each.refusal), readings[0])


def _read_reply(recipe: Recipe, delivery: Delivery, number: int) -> Reading:
    summary = delivery.summaries[number]
    selection, reading = Selection(recipe, summary.scope), Reading(delivery, number)
    try:
        for place, kind in enumerate(summary.kinds):
            if not any(summary.totals[place]):
                continue
            if not kind.is_lost:
                for data_type, metric in selection.targets(kind.attributes, kind.metric):
                    year = selection.year(kind.yop) if recipe.by_year else ""
                    reading.routes.append(Route(place, metric, data_type, year))
            doubted = selection.doubts(kind.attributes, kind.metric, is_lost=kind.is_lost)
            reading.doubts += [Route(place, metric) for metric in doubted]
        selection.finish()
    except Untold as untold:
        return Reading(delivery, number, refusal=untold.with_traceback(None))
    reading.metrics = {*filter(selection.can_hold, recipe.metrics), *(route.metric for route in reading.routes)}
    reading.narrower_filters = list(selection.narrower_filters())
    return reading
