"""Which Release 5 counts make which legacy report.

A recipe names a COUNTER Report and has one or more parts. A part takes the rows that pass its filters,
and sums the Release 5 metrics of each of its measures. Filters hold the words of both releases; ""
allows a row that lacks the attribute.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Filters, Query
from sushi_bridge.model.text import fold
from sushi_bridge.model.usage import Metric
from sushi_bridge.model.vocabulary import ATTRIBUTES, words

Measures = Mapping[Metric, frozenset[str]]


@dataclass(frozen=True)
class Part:
    data_type: str  # of the legacy items
    filters: Filters
    measures: Measures


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    source: str
    parts: tuple[Part, ...]
    by_year: bool = False

    @property
    def measures(self) -> Measures:
        merged: dict[Metric, frozenset[str]] = {}
        for part in self.parts:
            for metric, sources in part.measures.items():
                merged[metric] = merged.get(metric, frozenset()) | sources
        return merged

    @property
    def needs(self) -> Filters:
        """The narrowest filters that keep every row of every part."""
        tested_by_all = [name for name in ATTRIBUTES if all(name in part.filters for part in self.parts)]
        needs = {name: frozenset[str]().union(*(p.filters[name] for p in self.parts)) for name in tested_by_all}
        return {"Metric_Type": frozenset[str]().union(*self.measures.values()), **needs}

    def query(self, months: MonthRange) -> Query:
        # A provider's filter would drop the rows that lack the attribute, so "" is left to the bridge.
        filters = {name: values for name, values in self.needs.items() if "" not in values}
        tested = {name for part in self.parts for name in part.filters} | ({"YOP"} if self.by_year else set())
        return Query(self.source, months, filters, tuple(name for name in ATTRIBUTES if name in tested))


def _measures(category: str, **sources: str) -> dict[Metric, frozenset[str]]:
    return {Metric(category, name): words(source) for name, source in sources.items()}


REGULAR = {"Access_Method": words("Regular")}
JOURNALS = REGULAR | {"Data_Type": words("Journal")}
OPEN_JOURNALS = JOURNALS | {"Access_Type": words("OA_Gold Open")}
BOOKS = REGULAR | {"Data_Type": words("Book Reference_Work")}
SECTIONS = BOOKS | {"Section_Type": words("Chapter Section") | {""}}

REQUESTS = _measures("Requests", ft_total="Total_Item_Requests")
TITLE_REQUESTS = _measures("Requests", ft_total="Unique_Title_Requests")
DENIALS = _measures("Access_denied", turnaway="Limit_Exceeded", no_license="No_License")
VIEWS = _measures("Requests", result_click="Total_Item_Investigations", record_view="Total_Item_Investigations")
SEARCHES = _measures("Searches", search_reg="Searches_Regular", search_fed="Searches_Automated Searches_Federated")
PLATFORM_SEARCHES = _measures("Searches", search_reg="Searches_Platform")

# fmt: off
RECIPES = (
    Recipe("JR1",    "Journal Report 1",     "TR", (Part("Journal", JOURNALS, REQUESTS),)),
    Recipe("JR1GOA", "Journal Report 1 GOA", "TR", (Part("Journal", OPEN_JOURNALS, REQUESTS),)),
    Recipe("JR2",    "Journal Report 2",     "TR", (Part("Journal", JOURNALS, DENIALS),)),
    Recipe("JR5",    "Journal Report 5",     "TR", (Part("Journal", JOURNALS, REQUESTS),), by_year=True),
    Recipe("BR1",    "Book Report 1",        "TR", (Part("Book", BOOKS, TITLE_REQUESTS),)),
    Recipe("BR2",    "Book Report 2",        "TR", (Part("Book", SECTIONS, REQUESTS),)),
    Recipe("BR3",    "Book Report 3",        "TR", (Part("Book", BOOKS, DENIALS),)),
    Recipe("DB1",    "Database Report 1",    "DR", (Part("Database", REGULAR, SEARCHES | VIEWS),)),
    Recipe("DB2",    "Database Report 2",    "DR", (Part("Database", REGULAR, DENIALS),)),
    Recipe("PR1",    "Platform Report 1",    "PR", (Part("Platform", REGULAR, PLATFORM_SEARCHES | VIEWS),)),
)
# fmt: on


def find_recipe(name: str, release: str) -> Recipe:
    recipe = next((recipe for recipe in RECIPES if fold(recipe.name) == fold(name)), None)
    if not recipe:
        names = ", ".join(recipe.name for recipe in RECIPES)
        raise Refusal(3000, f'"{name}" is not one of the reports offered: {names}.')
    if release != "4":
        raise Refusal(3010, f'Release "{release}" is not offered; ask for Release 4.')
    return recipe
